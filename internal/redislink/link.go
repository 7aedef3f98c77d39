// Package redislink carries messages to Redis, as kombu's transport does.
package redislink

import (
	"context"
	"log/slog"
	"time"

	"github.com/celery-headroom/headroom/internal/redisurl"
	"github.com/celery-headroom/headroom/internal/transport"
)

// link adds to the engine what is particular to Redis.
type link struct {
	*transport.Engine
	nodes     []*redisurl.Target
	keys      keys
	declared  declared
	heartbeat time.Duration
	log       *slog.Logger
}

// New validates the options and returns a transport that has not connected yet.
func New(options transport.Options) (transport.Transport, error) {
	l := &link{heartbeat: max(options.Heartbeat, time.Second), log: options.Logger}
	var err error
	// Only the engine may repeat a push: it knows which tasks allow that.
	l.nodes, err = redisurl.ParseAll(options.URL, redisurl.Options{
		MasterName: options.MasterName, TLS: options.TLS, NoRetry: true, Timeout: l.heartbeat,
	})
	if err != nil {
		return nil, err
	}
	if l.keys, err = newKeys(options); err != nil {
		return nil, err
	}
	if l.declared, err = newDeclared(options); err != nil {
		return nil, err
	}
	l.Engine = transport.NewEngine(l, options)
	return l, nil
}

func (l *link) Addresses() []string {
	addresses := make([]string, len(l.nodes))
	for i, node := range l.nodes {
		addresses[i] = node.Location
	}
	return addresses
}

func (l *link) Dial(ctx context.Context, node int) (transport.Session, error) {
	c, err := connect(ctx, l.nodes[node])
	if err != nil {
		return nil, err
	}
	return newSession(l, c), nil
}

func (l *link) Growth(*transport.Message) int { return 0 }

// canFailOver reports whether another server may take what one refuses.
func (l *link) canFailOver() bool { return len(l.nodes) > 1 || l.nodes[0].HasSentinels() }
