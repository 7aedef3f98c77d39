// Package redisurl turns the Redis URLs that Celery accepts into go-redis
// clients, for the broker, the result backend and the store alike.
package redisurl

import (
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

const (
	defaultConnectTimeout = 5 * time.Second
	defaultTimeout        = 10 * time.Second
)

// Options hold what Celery configures beside the URL.
type Options struct {
	// MasterName is the Sentinel master. The URL's master_name does the same.
	MasterName string
	// TLS, if not nil, turns TLS on for any TCP scheme, as broker_use_ssl does.
	// The URL's ssl_ parameters are applied to a copy of it.
	TLS *tls.Config
	// NoRetry stops go-redis from repeating a command whose reply was lost.
	NoRetry bool
	// Timeout bounds a command where the URL has no socket_timeout. Zero means
	// ten seconds.
	Timeout time.Duration
}

// Target is one Redis database: on a server, or on the master that a group of
// Sentinels names.
type Target struct {
	// Location is the URL without credentials or parameters.
	Location string
	// DB is the database number.
	DB int

	network            string
	addrs              []string // the server, or the Sentinels
	username, password string
	tls                *tls.Config
	sentinel           *sentinelSettings // nil without Sentinels
	clientName         string
	poolSize           int
	connectTimeout     time.Duration
	timeout            time.Duration
	noRetry            bool
}

// IsRedis reports whether the URL has one of the schemes that Parse accepts.
func IsRedis(rawURL string) bool {
	scheme, _, found := strings.Cut(strings.TrimSpace(rawURL), "://")
	_, known := schemes[strings.ToLower(scheme)]
	return found && known
}

// NewClient parses the URL and returns a client that connects on first use.
func NewClient(rawURL string, opts Options) (*redis.Client, error) {
	target, err := Parse(rawURL, opts)
	if err != nil {
		return nil, err
	}
	return redis.NewClient(target.ClientOptions()), nil
}

// Parse reads a URL that names one database. It reads the certificate files
// that the URL names, and connects to nothing. Its errors hold no password.
func Parse(rawURL string, opts Options) (*Target, error) {
	targets, err := ParseAll(rawURL, opts)
	if err != nil {
		return nil, err
	}
	if len(targets) > 1 {
		return nil, errors.New("bad Redis URL: it lists several servers, which only a broker URL or sentinel:// may")
	}
	return targets[0], nil
}

// ParseAll is Parse for a broker URL, in which semicolons separate the servers
// to fail over between. A list of Sentinels is a single target.
func ParseAll(rawURL string, opts Options) ([]*Target, error) {
	targets, err := parseTargets(rawURL, opts)
	if err != nil {
		return nil, fmt.Errorf("bad Redis URL: %w", err)
	}
	return targets, nil
}

// ClientOptions returns new options for redis.NewClient, which the caller may
// adjust. They speak RESP2, which every server and proxy knows.
func (t *Target) ClientOptions() *redis.Options {
	opts := quietOptions(t.Dial)
	opts.Network, opts.Addr = t.network, t.addrs[0]
	opts.Username, opts.Password, opts.DB = t.username, t.password, t.DB
	opts.ClientName, opts.PoolSize = t.clientName, t.poolSize
	opts.ReadTimeout = t.timeout
	opts.DialTimeout = t.connectTimeout
	if t.sentinel != nil {
		opts.DialTimeout *= 2 // one to find the master, one to reach it
	}
	if !t.noRetry {
		opts.MaxRetries = 3
	}
	return opts
}

func quietOptions(dial DialFunc) *redis.Options {
	return &redis.Options{
		Dialer:                   dial.Quietly,
		Protocol:                 2,
		MaxRetries:               -1,
		ContextTimeoutEnabled:    true,
		DisableIdentity:          true,
		PipelinePoolSize:         -1,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	}
}
