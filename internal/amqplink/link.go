// Package amqplink carries messages to RabbitMQ, through amqp091-go.
package amqplink

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"time"

	"github.com/celery-headroom/headroom/internal/transport"
)

// link adds to the engine what is particular to AMQP.
type link struct {
	*transport.Engine
	nodes   []node
	catalog *catalog
	log     *slog.Logger
}

// New validates the options and returns a transport that has not connected yet.
func New(options transport.Options) (transport.Transport, error) {
	nodes, err := parseURLs(options.URL)
	if err != nil {
		return nil, err
	}
	for i := range nodes {
		n := &nodes[i]
		// AMQP counts heartbeats in whole seconds, in 16 bits.
		n.heartbeat = min(max(cmp.Or(n.heartbeat, options.Heartbeat), time.Second), math.MaxUint16*time.Second)
		// TLS settings turn TLS on, as Celery's broker_use_ssl does.
		if n.secure || options.TLS != nil {
			if n.tls, err = n.tlsOptions.config(options.TLS, n.address); err != nil {
				return nil, fmt.Errorf("broker URL: %w", err)
			}
		}
	}
	l := &link{nodes: nodes, log: options.Logger}
	if l.catalog, err = newCatalog(options); err != nil {
		return nil, err
	}
	l.Engine = transport.NewEngine(l, options)
	return l, nil
}

func (l *link) Addresses() []string {
	addresses := make([]string, len(l.nodes))
	for i := range l.nodes {
		addresses[i] = l.nodes[i].address
	}
	return addresses
}

func (l *link) Dial(ctx context.Context, node int) (transport.Session, error) {
	c, err := l.nodes[node].dial(ctx)
	if err != nil {
		return nil, err
	}
	return newSession(l, c), nil
}

func (l *link) Growth(m *transport.Message) int {
	if m.ETA.IsZero() {
		return 0
	}
	return l.catalog.growth(routeOf(m))
}

func (l *link) Ping(ctx context.Context) error {
	_, err := ask(ctx, l, func(c *connection) (struct{}, error) { return struct{}{}, c.roundTrip() })
	return err
}

func (l *link) InspectQueue(ctx context.Context, name string) (transport.QueueStatus, error) {
	if name == "" || len(name) > maxShortString {
		return transport.QueueStatus{}, &transport.Error{Err: fmt.Errorf("a queue's name has 1 to %d bytes", maxShortString)}
	}
	return ask(ctx, l, func(c *connection) (transport.QueueStatus, error) {
		queue, err := c.inspectQueue(name)
		if isNotFound(err) {
			return transport.QueueStatus{}, nil
		}
		return transport.QueueStatus{Exists: err == nil, Messages: queue.Messages, Consumers: queue.Consumers}, err
	})
}

// ask puts a question on the publishing connection, and again on the next one
// if that is lost. amqp091-go's calls take no context, hence the goroutine.
func ask[T any](ctx context.Context, l *link, question func(*connection) (T, error)) (none T, _ error) {
	for {
		present, err := l.Session(ctx)
		if err != nil {
			return none, err
		}
		s := present.(*session)
		if alarm := s.blocked.Load(); alarm != nil {
			return none, new(*alarm)
		}
		var answer T
		done := make(chan error, 1)
		s.waiters.Add(1)
		go func() {
			defer s.waiters.Add(-1)
			var err error
			answer, err = question(s.connection)
			done <- err
		}()
		select {
		case err = <-done:
		case <-ctx.Done():
			failure := *cmp.Or(s.blocked.Load(), &transport.Error{})
			failure.Err = ctx.Err()
			return none, &failure
		}
		if err == nil {
			return answer, nil
		}
		if refused := refusal(err); refused != nil {
			return none, refused
		}
		if !s.IsClosed() {
			return none, &transport.Error{Err: err}
		}
		<-s.Done()
	}
}

func (l *link) Nodes(ctx context.Context) []transport.NodeStatus {
	statuses := make([]transport.NodeStatus, len(l.nodes))
	var dials sync.WaitGroup
	for i := range l.nodes {
		dials.Go(func() { statuses[i] = l.nodes[i].status(ctx) })
	}
	dials.Wait()
	return statuses
}

func (n *node) status(ctx context.Context) transport.NodeStatus {
	status := transport.NodeStatus{Address: n.address}
	c, err := n.dial(ctx)
	if err != nil {
		status.Err = err
		return status
	}
	defer c.close(ctx, nil)
	status.Product, _ = c.Properties["product"].(string)
	status.Version, _ = c.Properties["version"].(string)
	status.FrameSize = c.frameSize()
	return status
}
