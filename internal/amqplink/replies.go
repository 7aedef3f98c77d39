package amqplink

import (
	"errors"
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/celery-headroom/headroom/internal/transport"
)

// brokerReply returns what the broker said, or nil if err is not from the broker.
func brokerReply(err error) *amqp.Error {
	if reply, ok := errors.AsType[*amqp.Error](err); ok && reply != nil && reply.Server {
		return reply
	}
	return nil
}

// refusal returns the error for a request that the broker closed the channel
// over. It returns nil for any other error, such as a lost connection.
func refusal(err error) *transport.Error {
	reply := brokerReply(err)
	if reply == nil {
		return nil
	}
	refused := &transport.Error{Code: reply.Code, Text: reply.Reason}
	switch reply.Code {
	case amqp.NotFound:
		refused.Kind = transport.ErrUnroutable
	case amqp.AccessRefused:
		refused.Kind = transport.ErrAccessRefused
	case amqp.ContentTooLarge, amqp.ResourceLocked, amqp.PreconditionFailed:
		refused.Kind = transport.ErrRejected
	default:
		return nil
	}
	return refused
}

func isNotFound(err error) bool {
	reply := brokerReply(err)
	return reply != nil && reply.Code == amqp.NotFound
}

// unroutable returns the error for a message that the broker handed back.
func unroutable(r route, returned *amqp.Return) *transport.Error {
	const remedy = "start a worker that consumes it, list it in Config.Queues, or set Config.DeclareMissing"
	err := &transport.Error{Kind: transport.ErrUnroutable, Code: int(returned.ReplyCode), Text: returned.ReplyText}
	switch {
	case r.exchange == "":
		err.Err = fmt.Errorf("queue %q does not exist: %s", r.key, remedy)
	case r.queue != "":
		err.Err = fmt.Errorf("queue %q does not exist, or exchange %q does not route key %q to it: %s", r.queue, r.exchange, r.key, remedy)
	default:
		err.Err = fmt.Errorf("exchange %q routes key %q to no queue: start a worker that binds one, or list one in Config.Queues", r.exchange, r.key)
	}
	return err
}
