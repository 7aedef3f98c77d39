package transport

import (
	"context"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Broadcast implements Transport. The session sees a Message with Broadcast set.
func (e *Engine) Broadcast(ctx context.Context, to Exchange, routingKey string, msg amqp.Publishing) error {
	deadline, ok := ctx.Deadline()
	if !ok {
		deadline = time.Now().Add(broadcastTimeout)
	}
	outcome := make(outcomeChannel, 1)
	m := &Message{Exchange: to.Name, RoutingKey: routingKey, Publishing: msg, Broadcast: &to, Deadline: deadline, Owner: outcome}
	if err := e.Publish(ctx, m); err != nil {
		return err
	}
	select {
	case err := <-outcome:
		return err
	case <-ctx.Done():
		e.Abandon(m, ctx.Err())
		return <-outcome
	}
}

const broadcastTimeout = 30 * time.Second

type outcomeChannel chan error

func (c outcomeChannel) Settle(err error) { c <- err }
