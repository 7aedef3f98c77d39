// Package redisstore keeps spilled headers in Redis, each as a string under
// headroom:blob:<key> that expires by itself.
package redisstore

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/celery-headroom/headroom/budget"
	"github.com/celery-headroom/headroom/budget/internal/blob"
	"github.com/celery-headroom/headroom/internal/redisurl"
)

// MaxSize is the largest blob, which is the largest string that Redis takes.
const MaxSize = 512 << 20

const (
	keyPrefix = "headroom:blob:"
	// timeout is long enough for MaxSize over a slow link.
	timeout   = time.Minute
	prolonged = -1
)

// prolong returns prolonged, or else the milliseconds of life that a blob of
// the wrong size hands on. The data is not among its arguments: Lua would copy
// it, and it is mostly not needed.
const prolong = `
local left = redis.call('PTTL', KEYS[1])
if left == -2 then return 0 end
if redis.call('STRLEN', KEYS[1]) ~= tonumber(ARGV[2]) then
  redis.call('DEL', KEYS[1])
  return math.max(left, 0)
end
if left >= 0 and left < tonumber(ARGV[1]) then redis.call('PEXPIRE', KEYS[1], ARGV[1]) end
return -1
`

// Store is a [budget.Store] on Redis. It needs no sweep.
type Store struct {
	client   redis.UniversalClient
	owned    bool
	location string
	writes   blob.Writes
}

var _ budget.Store = (*Store)(nil)

// New returns a store on a client that stays the caller's to close.
func New(client redis.UniversalClient) (*Store, error) {
	s := &Store{client: client, location: "redis"}
	single, isSingle := client.(*redis.Client)
	if client == nil || isSingle && single == nil {
		return nil, errors.New("redisstore: the client is nil")
	}
	if isSingle {
		s.location = fmt.Sprintf("redis://%s/%d", single.Options().Addr, single.Options().DB)
	}
	return s, nil
}

// Open returns the store at a redis://, rediss://, redis+socket:// or
// sentinel:// URL, as the plug-in takes it. It connects on first use.
func Open(url string) (*Store, error) {
	target, err := redisurl.Parse(url, redisurl.Options{Timeout: timeout})
	if err != nil {
		return nil, err
	}
	return &Store{client: redis.NewClient(target.ClientOptions()), owned: true, location: target.Location}, nil
}

// Close closes the connections of a store that Open made.
func (s *Store) Close() error {
	if !s.owned {
		return nil
	}
	return s.client.Close()
}

// Location names the store as the plug-in does, without credentials.
func (s *Store) Location() string { return s.location }

// Put implements [budget.Store].
func (s *Store) Put(ctx context.Context, key string, data []byte, until time.Time) error {
	if len(data) > MaxSize {
		return s.wrap(fmt.Errorf("a blob of %d bytes is more than the %d that Redis takes", len(data), MaxSize))
	}
	return s.wrap(s.writes.Put(ctx, key, until, func(until int64) (int64, error) {
		// A life is sent as a span, so the server's clock does not matter.
		life := max(1, until*1000-time.Now().UnixMilli())
		for range blob.Attempts {
			left, err := s.client.Eval(ctx, prolong, []string{keyPrefix + key}, life, len(data)).Int64()
			if err != nil || left == prolonged {
				return until, err
			}
			life = max(life, left)
			// Nil means that another writer was first, perhaps with a shorter life.
			if err := s.client.Do(ctx, "set", keyPrefix+key, data, "px", life, "nx").Err(); !errors.Is(err, redis.Nil) {
				return until, err
			}
		}
		return 0, blob.ErrContended
	}))
}

// Get implements [budget.Store].
func (s *Store) Get(ctx context.Context, key string) ([]byte, error) {
	if err := blob.CheckKey(key); err != nil {
		return nil, s.wrap(err)
	}
	data, err := s.client.Get(ctx, keyPrefix+key).Bytes()
	if errors.Is(err, redis.Nil) {
		err = fmt.Errorf("%w: %s", budget.ErrBlobNotFound, key)
	}
	return data, s.wrap(err)
}

func (s *Store) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", s.location, err)
}
