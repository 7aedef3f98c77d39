package amqplink

import (
	"context"
	"errors"
	"sync"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/celery-headroom/headroom/internal/transport"
)

// inboxPrefetch bounds the replies that wait in our memory.
const inboxPrefetch = 256

// listener reads an inbox on a connection of its own, which an alarm does not
// block and whose faults cost no task.
type listener struct {
	link     *link
	inbox    transport.Inbox
	receive  func(amqp.Delivery)
	failover *transport.Failover

	connection *connection
	deliveries <-chan amqp.Delivery
}

func (l *link) Listen(ctx context.Context, inbox transport.Inbox, receive func(amqp.Delivery)) (func(), error) {
	r := &listener{link: l, inbox: inbox, receive: receive, failover: transport.NewFailover(l.Addresses(), l.log.With("inbox", inbox.Queue))}
	life, cancel := context.WithCancel(context.Background())
	ready, done := make(chan error, 1), make(chan struct{})
	err := l.Go(func(linkLife context.Context) {
		defer close(done)
		defer context.AfterFunc(linkLife, cancel)()
		endSetUp := context.AfterFunc(ctx, cancel)
		err := r.connect(life, true)
		if !endSetUp() {
			err = interrupted(err, ctx.Err())
		} else if linkLife.Err() != nil {
			err = &transport.Error{Kind: transport.ErrClosed}
		}
		if err != nil {
			ready <- err
		} else {
			ready <- nil
		}
		r.run(life)
	})
	if err == nil {
		err = <-ready
	}
	if err != nil {
		cancel()
		return nil, err
	}
	return sync.OnceFunc(func() { cancel(); <-done }), nil
}

// interrupted adds to the last failure, which may be nil, why we stopped trying.
func interrupted(last *transport.Error, reason error) *transport.Error {
	if last == nil {
		return &transport.Error{Err: reason}
	}
	err := *last
	err.Err = errors.Join(reason, last.Err)
	return &err
}

// connect tries until ctx ends or, if it is picky, the broker refuses.
func (r *listener) connect(ctx context.Context, picky bool) *transport.Error {
	var last *transport.Error
	for ctx.Err() == nil {
		err := r.failover.Dial(ctx, func(node int) error { return r.open(ctx, node) })
		if err == nil || picky && err.Kind != nil {
			return err
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		r.failover.Pause(ctx)
	}
	return last
}

func (r *listener) open(ctx context.Context, node int) error {
	c, err := r.link.nodes[node].dial(ctx)
	if err != nil {
		return err
	}
	c.watch(nil)
	defer context.AfterFunc(ctx, func() { _ = c.socket.Close() })()
	if r.deliveries, err = r.subscribe(c); err != nil {
		lost := c.close(ctx, nil)
		if refused := refusal(err); refused != nil {
			return refused
		}
		return lost
	}
	r.connection = c
	return nil
}

func (r *listener) subscribe(c *connection) (<-chan amqp.Delivery, error) {
	in := r.inbox
	if err := c.ensureExchange(in.Exchange.Name, in.Exchange.Kind, in.Exchange.Durable); err != nil {
		return nil, err
	}
	channel, err := c.Channel()
	if err != nil {
		return nil, err
	}
	// RabbitMQ is phasing out queues that are neither durable nor exclusive.
	lingers := in.Linger > 0
	arguments := amqp.Table{amqp.QueueTypeArg: amqp.QueueTypeClassic}
	if lingers {
		arguments[amqp.QueueTTLArg] = max(in.Linger.Milliseconds(), 1)
	}
	if _, err := channel.QueueDeclare(in.Queue, lingers, false, !lingers, false, arguments); err != nil {
		return nil, err
	}
	if in.Exchange.Name != "" {
		if err := channel.QueueBind(in.Queue, in.RoutingKey, in.Exchange.Name, false, nil); err != nil {
			return nil, err
		}
	}
	if err := channel.Qos(inboxPrefetch, 0, false); err != nil {
		return nil, err
	}
	return channel.Consume(in.Queue, "", false, false, false, false, nil)
}

// run delivers until ctx ends, and then deletes the inbox.
func (r *listener) run(ctx context.Context) {
	for r.connection != nil {
		r.deliver(ctx)
		c := r.connection
		r.connection = nil
		if ctx.Err() != nil {
			c.close(context.WithoutCancel(ctx), func() {
				_ = c.withChannel(func(channel *amqp.Channel) error { // Failing this, it expires.
					_, err := channel.QueueDelete(r.inbox.Queue, false, false, false)
					return err
				})
			})
			return
		}
		r.failover.Lost(c.close(ctx, nil))
		r.failover.Reset()
		r.failover.Pause(ctx)
		_ = r.connect(ctx, false) // It fails only when ctx ends, which ends the loop.
	}
}

// deliver returns when ctx ends, or the connection or the queue is gone.
func (r *listener) deliver(ctx context.Context) {
	for ctx.Err() == nil {
		select {
		case delivery, open := <-r.deliveries:
			if !open {
				return
			}
			r.receive(delivery)
			_ = delivery.Ack(false) // Failing this, it comes again.
		case <-ctx.Done():
		}
	}
}
