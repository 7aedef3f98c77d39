package redislink

import (
	"context"
	"errors"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/redis/go-redis/v9"

	"github.com/celery-headroom/headroom/internal/transport"
)

const (
	// popFor is the shortest wait that every server takes. An empty answer
	// shows that the connection is alive.
	popFor = time.Second
	// tidyFor bounds the removal of an inbox.
	tidyFor = time.Second
)

// listener reads an inbox on a connection of its own, as it blocks.
type listener struct {
	link     *link
	inbox    transport.Inbox
	lists    []string
	failover *transport.Failover

	connection *connection // the latest one, open or not
}

func (l *link) Listen(ctx context.Context, inbox transport.Inbox, receive func(amqp.Delivery)) (func(), error) {
	// The engine waits for a server, and knows when to give up.
	if err := l.Connect(ctx); err != nil {
		return nil, err
	}
	r := &listener{
		link: l, inbox: inbox, lists: l.keys.lists(inbox.Queue),
		failover: transport.NewFailover(l.Addresses(), l.log.With("inbox", inbox.Queue)),
	}
	if err := r.open(ctx); err != nil {
		return nil, err
	}
	life, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	err := l.Go(func(linkLife context.Context) {
		defer close(done)
		defer context.AfterFunc(linkLife, cancel)()
		r.run(life, receive)
	})
	if err != nil {
		cancel()
		r.remove()
		return nil, err
	}
	return sync.OnceFunc(func() { cancel(); <-done }), nil
}

func (r *listener) binding() (set, member string) {
	k := &r.link.keys
	return k.bindings(r.inbox.Exchange.Name), r.inbox.RoutingKey + k.separator + k.separator + r.inbox.Queue
}

// open tries each node once.
func (r *listener) open(ctx context.Context) *transport.Error {
	return r.failover.Dial(ctx, func(node int) error {
		c, err := connect(ctx, r.link.nodes[node])
		if err != nil {
			return err
		}
		if set, member := r.binding(); r.inbox.Exchange.Name != "" {
			if err := c.within(ctx, func() error { return c.SAdd(ctx, set, member).Err() }); err != nil {
				c.close()
				return describe(err)
			}
		}
		c.socket.timeout += popFor
		r.connection = c
		return nil
	})
}

// run delivers until ctx ends, and then removes the inbox.
func (r *listener) run(ctx context.Context, receive func(amqp.Delivery)) {
	defer r.remove()
	for {
		err := r.connection.within(ctx, func() error { return r.deliver(ctx, receive) })
		r.connection.close()
		if ctx.Err() != nil {
			return
		}
		r.failover.Lost(describe(err))
		for opened := false; !opened; opened = r.open(ctx) == nil {
			if r.failover.Pause(ctx); ctx.Err() != nil {
				return
			}
		}
	}
}

func (r *listener) deliver(ctx context.Context, receive func(amqp.Delivery)) error {
	for {
		popped, err := r.connection.BRPop(ctx, popFor, r.lists...).Result()
		if err != nil && !errors.Is(err, redis.Nil) {
			return err
		}
		r.failover.Reset()
		if len(popped) != 2 {
			continue
		}
		if delivery, err := readEnvelope([]byte(popped[1])); err != nil {
			r.link.log.Warn("dropped a reply that cannot be read", "inbox", r.inbox.Queue, "error", err)
		} else {
			receive(delivery)
		}
	}
}

// remove unbinds the inbox first, so that a late reply does not bring it back.
func (r *listener) remove() {
	r.connection.close()
	ctx, cancel := context.WithTimeout(context.Background(), tidyFor)
	defer cancel()
	err := ask(ctx, r.connection.node, func(c *connection) error {
		_, err := c.Pipelined(ctx, func(p redis.Pipeliner) error {
			if set, member := r.binding(); r.inbox.Exchange.Name != "" {
				p.SRem(ctx, set, member)
			}
			p.Del(ctx, r.lists...)
			return nil
		})
		return err
	})
	if err != nil {
		r.link.log.Warn("could not remove a reply queue", "inbox", r.inbox.Queue, "error", err)
	}
}
