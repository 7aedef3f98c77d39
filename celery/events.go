package celery

import (
	"context"
	"os"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/celery-headroom/headroom/internal/transport"
	"github.com/celery-headroom/headroom/protocol"
	"github.com/celery-headroom/headroom/protocol/codec"
)

var eventExchange = transport.Exchange{Name: protocol.EventExchange, Kind: amqp.ExchangeTopic, Durable: true}

// announce tells monitors of a task that the broker has confirmed. It blocks
// while the event is written. A lost event does not fail the send.
func (c *Client) announce(ctx context.Context, m *protocol.Message) {
	if !c.config.SendEvents {
		return
	}
	// Celery's event receiver reads JSON whatever its settings are.
	err := c.broadcast(ctx, eventExchange, protocol.TaskSentRoutingKey, codec.JSON, m.SentEvent(os.Getpid()))
	if err != nil {
		c.logger.WarnContext(ctx, "task-sent event was not published", "task_id", m.ID, "error", err)
	}
}

// broadcast publishes body as a transient message for whoever listens.
func (c *Client) broadcast(ctx context.Context, to transport.Exchange, key string, serializer codec.Serializer, body map[string]any) error {
	data, err := serializer.Append(nil, body, codec.Options{})
	if err != nil {
		return err
	}
	ctx, cancel := c.bound(ctx)
	defer cancel()
	return c.transport.Broadcast(ctx, to, key, amqp.Publishing{
		// A worker fails on a control message that has no header table.
		Headers:         amqp.Table{"hostname": c.origin},
		ContentType:     serializer.ContentType(),
		ContentEncoding: serializer.ContentEncoding(),
		DeliveryMode:    amqp.Transient,
		Body:            data,
	})
}
