package backend

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/celery-headroom/headroom/internal/transport"
	"github.com/celery-headroom/headroom/protocol"
)

const (
	// RedisPoolSize is how many connections the Redis backend needs for commands.
	// It opens one more for its subscriptions.
	RedisPoolSize = maxPeeks + 2
	// maxPeeks is how many waits at a time may look for finished results on a
	// connection of their own. The rest share the subscriber's batched reads.
	maxPeeks = 4
)

// redisBackend reads the results that workers store in Redis.
type redisBackend struct {
	client      *redis.Client
	opts        Options
	taskPrefix  string
	groupPrefix string
	peeks       chan struct{}
	subscriber  *subscriber

	// life ends when the backend is closed.
	life context.Context
	kill context.CancelFunc
	// spawning keeps a goroutine from starting while Close waits for them.
	spawning   sync.RWMutex
	goroutines sync.WaitGroup
}

// NewRedis returns the Redis backend. It takes over client.
func NewRedis(client *redis.Client, opts Options) Backend {
	prefix := opts.KeyPrefix
	// Celery adds a separator unless the prefix ends in one.
	if prefix != "" && !strings.ContainsAny(prefix[len(prefix)-1:], ":_-.") {
		prefix += "_"
	}
	b := &redisBackend{
		client:      client,
		opts:        opts,
		taskPrefix:  prefix + "celery-task-meta-",
		groupPrefix: prefix + "celery-taskset-meta-",
		peeks:       make(chan struct{}, maxPeeks),
	}
	b.life, b.kill = context.WithCancel(context.Background())
	b.subscriber = newSubscriber(b)
	return b
}

func (*redisBackend) ReplyTo(context.Context) (string, error) { return "", nil }
func (*redisBackend) Expect(string) *Slot                     { return nil }
func (*redisBackend) SupportsChords() error                   { return nil }

func (b *redisBackend) SetChordSize(ctx context.Context, groupID string, n int, delay time.Duration) error {
	expiry := max(b.opts.Expiry+delay, b.opts.Expiry, delay) // the sum may overflow
	return b.do(ctx, func() error { return b.client.Set(ctx, b.groupPrefix+groupID+".s", n, expiry).Err() })
}

func (b *redisBackend) Forget(ctx context.Context, steps []Step) error {
	keys := make([]string, len(steps))
	for i, step := range steps {
		keys[i] = b.taskPrefix + step.ID
	}
	return b.do(ctx, func() error {
		for batch := range slices.Chunk(keys, batchKeys) {
			if err := b.client.Del(ctx, batch...).Err(); err != nil {
				return err
			}
		}
		return nil
	})
}

func (b *redisBackend) State(ctx context.Context, task Ref) (protocol.TaskState, error) {
	records, err := b.read(ctx, []string{b.taskPrefix + task.ID})
	if err != nil {
		return protocol.TaskState{}, err
	}
	return records[0].decode(b.opts.Reader)
}

func (b *redisBackend) Follow(ctx context.Context, task Ref, see func(protocol.TaskState) bool) error {
	keys := []string{b.taskPrefix + task.ID}
	w, release := b.subscriber.watch(ctx, keys, []int{0})
	defer release()
	return w.follow(ctx, b.opts.Reader, func() (record, bool) {
		records, err := b.read(ctx, keys)
		if err != nil {
			// The subscriber retries, and posts the state once it can be read.
			b.subscriber.refresh(keys[0])
			return record{}, false
		}
		return records[0], true
	}, see)
}

func (b *redisBackend) Wait(ctx context.Context, steps []Step) ([]Outcome, error) {
	t := newTally(b.opts.Reader, steps)
	select {
	case b.peeks <- struct{}{}:
		// Results that are already there need no subscription.
		b.peek(ctx, t, func(i int) bool { return steps[i].Wanted })
		<-b.peeks
	default:
	}
	if !t.over() {
		keys, indexes := b.unsettled(t, func(int) bool { return true })
		w, release := b.subscriber.watch(ctx, keys, indexes)
		defer release()
		if err := t.await(ctx, w); err != nil {
			return t.outcomes, err
		}
	}
	if t.failure() != nil {
		// The failure may be a copy of that of an earlier step.
		b.peek(ctx, t, func(i int) bool { return i < t.errStep && !steps[i].Wanted })
	}
	return t.outcomes, t.failure()
}

// peek reads the chosen steps once. A wait does not depend on it, so it leaves
// errors for the subscriber to meet and retry.
func (b *redisBackend) peek(ctx context.Context, t *tally, choose func(step int) bool) {
	keys, indexes := b.unsettled(t, choose)
	if len(keys) == 0 {
		return
	}
	records, _ := b.read(ctx, keys)
	for n, r := range records {
		t.add(indexes[n], r)
	}
}

// unsettled returns the keys and indexes of the chosen steps that t still needs.
func (b *redisBackend) unsettled(t *tally, choose func(step int) bool) (keys []string, indexes []int) {
	for i, step := range t.steps {
		if !t.outcomes[i].Ended && choose(i) {
			keys = append(keys, b.taskPrefix+step.ID)
			indexes = append(indexes, i)
		}
	}
	return keys, indexes
}

func (b *redisBackend) read(ctx context.Context, keys []string) ([]record, error) {
	records := make([]record, len(keys))
	err := b.do(ctx, func() error {
		return b.fetch(ctx, keys, func(i int, r record) { records[i] = r })
	})
	if err != nil {
		return nil, err
	}
	return records, nil
}

// do runs commands on a goroutine of its own, because go-redis does not notice
// a cancelled context while it waits on a socket.
func (b *redisBackend) do(ctx context.Context, commands func() error) error {
	done := make(chan error, 1)
	if !b.spawn(func() { done <- commands() }) {
		return transport.ErrClosed
	}
	var err error
	select {
	case err = <-done:
	case <-ctx.Done():
		err = ctx.Err()
	}
	switch {
	case err == nil:
		return nil
	case b.life.Err() != nil:
		return transport.ErrClosed
	}
	return fmt.Errorf("result backend: %w", err)
}

// spawn starts a goroutine that Close waits for, unless the backend is closed.
func (b *redisBackend) spawn(f func()) bool {
	b.spawning.RLock()
	defer b.spawning.RUnlock()
	if b.life.Err() != nil {
		return false
	}
	b.goroutines.Go(f)
	return true
}

func (b *redisBackend) Close() error {
	b.spawning.Lock()
	closed := b.life.Err() != nil
	b.kill()
	b.spawning.Unlock()
	if closed {
		return nil
	}
	b.subscriber.each(func(w *watch) { w.end(transport.ErrClosed) })
	err := b.client.Close()
	b.goroutines.Wait()
	return err
}
