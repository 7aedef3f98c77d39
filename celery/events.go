package celery

import (
	"context"
	"log/slog"
	"os"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/celery-headroom/headroom/internal/transport"
	"github.com/celery-headroom/headroom/protocol"
	"github.com/celery-headroom/headroom/protocol/codec"
)

var eventExchange = transport.Exchange{Name: protocol.EventExchange, Kind: amqp.ExchangeTopic, Durable: true}

// announce tells monitors of a task that the broker has confirmed. It does not
// wait for the event's own confirm, which would cost a batch a round trip for
// each task, and a lost event does not fail the send.
func (c *Client) announce(ctx context.Context, m *protocol.Message) {
	owner := &eventOwner{c.logger, m.ID}
	// Celery's event receiver reads JSON whatever its settings are.
	event, err := c.transient(codec.JSON, m.SentEvent(os.Getpid()))
	if err == nil {
		err = c.transport.Publish(ctx, &transport.Message{
			Exchange: eventExchange.Name, RoutingKey: protocol.TaskSentRoutingKey, Broadcast: &eventExchange,
			Publishing: event, Deadline: time.Now().Add(c.timeout), Owner: owner,
		})
	}
	if err != nil {
		owner.Settle(err)
	}
}

// eventOwner logs the loss of an event.
type eventOwner struct {
	logger *slog.Logger
	taskID string
}

func (o *eventOwner) Settle(err error) {
	if err != nil {
		o.logger.Warn("task-sent event was not published", "task_id", o.taskID, "error", err)
	}
}

// transient returns the message that carries an event or a control command.
func (c *Client) transient(serializer codec.Serializer, body map[string]any) (amqp.Publishing, error) {
	data, err := serializer.Append(nil, body, codec.Options{})
	return amqp.Publishing{
		Headers:         amqp.Table{"hostname": c.origin},
		ContentType:     serializer.ContentType(),
		ContentEncoding: serializer.ContentEncoding(),
		DeliveryMode:    amqp.Transient,
		Body:            data,
	}, err
}
