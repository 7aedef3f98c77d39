package celery

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/celery-headroom/headroom/internal/backend"
	"github.com/celery-headroom/headroom/internal/redisurl"
	"github.com/celery-headroom/headroom/internal/transport"
	"github.com/celery-headroom/headroom/protocol"
)

const (
	defaultResultExpiry = 24 * time.Hour
	defaultMaxOutage    = time.Minute
)

// ResultOptions say how results and workers' replies are read. The zero value
// suits workers with Celery's default settings.
type ResultOptions struct {
	// AcceptPickle lets results and control replies be read from pickles, as well
	// as from JSON and msgpack. Reading a pickle runs no code.
	AcceptPickle bool
	// MaxSize is the size in bytes of the largest result that is read, and of all
	// replies to one control command together. The default is 128 MiB.
	MaxSize int
	// Expiry is how long a chord's counter and an abandoned rpc:// queue are kept.
	// It should equal the workers' result_expires. The default is one day.
	Expiry time.Duration
	// MaxOutage is how long a wait whose context has no deadline bears with an
	// unreachable Redis. The default is one minute.
	MaxOutage time.Duration

	// KeyPrefix is global_keyprefix in result_backend_transport_options. Celery
	// 5.2 ignores that setting.
	KeyPrefix string
	// MasterName names the master of a sentinel:// backend.
	MasterName string
	// TLS turns TLS on for a Redis backend, as redis_backend_use_ssl does.
	TLS *tls.Config
}

func (o ResultOptions) validate() error {
	switch {
	case o.MaxSize < 0:
		return fmt.Errorf("setting Results.MaxSize is %d; it must be positive, or 0 for the default", o.MaxSize)
	case o.Expiry != 0 && o.Expiry < time.Second:
		return fmt.Errorf("setting Results.Expiry is %v; it must be at least a second, or 0 for the default", o.Expiry)
	case o.MaxOutage < 0:
		return fmt.Errorf("setting Results.MaxOutage is %v; it must be positive, or 0 for the default", o.MaxOutage)
	}
	return nil
}

func (o ResultOptions) reader() protocol.ReplyReader {
	return protocol.ReplyReader{AcceptPickle: o.AcceptPickle, MaxSize: o.MaxSize}
}

// backendName matches a URL's scheme, an alias or the path of a Python class.
// Anything else may hold a password, and is not repeated in an error.
var backendName = regexp.MustCompile(`^[a-z][a-z0-9_.+-]*$`)

// openBackend connects to nothing. A backend that only Python reads is no
// error, since tasks can be sent all the same.
func openBackend(url string, opts ResultOptions, t transport.Transport) (backend.Backend, error) {
	if err := opts.validate(); err != nil {
		return nil, err
	}
	settings := backend.Options{
		Reader:    opts.reader(),
		Expiry:    cmp.Or(opts.Expiry, defaultResultExpiry),
		KeyPrefix: opts.KeyPrefix,
		Patience:  cmp.Or(opts.MaxOutage, defaultMaxOutage),
	}
	url = strings.TrimSpace(url)
	name, _, _ := strings.Cut(strings.ToLower(url), "://")
	switch {
	case url == "", name == "disabled":
		return backend.None("ResultBackend is not set"), nil
	case name == "rpc":
		return backend.NewRPC(t, settings)
	case redisurl.IsRedis(url):
		return openRedisBackend(url, opts, settings)
	case name == "redis":
		return nil, errors.New("setting ResultBackend needs Redis's address, as in redis://localhost:6379/0")
	case backendName.MatchString(name):
		return backend.None(fmt.Sprintf("ResultBackend is %q, and only Redis and rpc:// can be read from Go", name)), nil
	}
	return backend.None("ResultBackend starts with neither redis:// nor rpc://, the only ones that can be read from Go"), nil
}

func openRedisBackend(url string, opts ResultOptions, settings backend.Options) (backend.Backend, error) {
	target, err := redisurl.Parse(url, redisurl.Options{MasterName: opts.MasterName, TLS: opts.TLS})
	if err != nil {
		return nil, fmt.Errorf("setting ResultBackend: %w", err)
	}
	options := target.ClientOptions()
	options.PoolSize = cmp.Or(options.PoolSize, backend.RedisPoolSize)
	return backend.NewRedis(redis.NewClient(options), settings), nil
}
