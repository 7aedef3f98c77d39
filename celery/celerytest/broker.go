package celerytest

import (
	"bytes"
	"cmp"
	"context"
	"maps"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/celery-headroom/headroom/internal/transport"
	"github.com/celery-headroom/headroom/protocol/codec"
	"github.com/celery-headroom/headroom/protocol/pyvalue"
	"github.com/celery-headroom/headroom/protocol/spill"
)

// broker is the transport of a Client. It answers every message at once.
type broker struct{ *Client }

func (b *broker) FrameSize() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.frameSize
}

func (b *broker) Publish(ctx context.Context, m *transport.Message) error {
	if err := ctx.Err(); err != nil {
		return &transport.Error{TaskID: m.TaskID, Err: err}
	}
	if m.Broadcast != nil {
		m.Owner.Settle(nil) // an event, which nobody hears
		return nil
	}
	task, err := b.decode(ctx, m)
	if err != nil {
		return &transport.Error{TaskID: m.TaskID, Kind: transport.ErrRejected, Err: err}
	}
	m.Owner.Settle(b.accept(task))
	return nil
}

// decode keeps nothing that the client reuses or the caller may change.
func (b *broker) decode(ctx context.Context, m *transport.Message) (Task, error) {
	published := m.Publishing
	published.Headers, published.Body = maps.Clone(published.Headers), bytes.Clone(published.Body)
	var fetch spill.Fetch
	if b.store != nil {
		fetch = func(key string) ([]byte, error) { return b.store.Get(ctx, key) }
	}
	message, err := spill.Decode(published, fetch)
	if err == nil {
		err = message.Detach()
	}
	if err != nil {
		return Task{}, err
	}
	message.Queue, message.Exchange, message.RoutingKey = m.Queue, m.Exchange, m.RoutingKey
	return Task{Name: message.Task, Signature: message.Signature, Publishing: published}, nil
}

func (b *broker) accept(task Task) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	refusal := cmp.Or(b.refusals[task.Name], b.refusals[""])
	if refusal == nil || refusal.MaybeSent {
		b.sent = append(b.sent, task)
		b.play(&task.Signature)
	}
	if refusal == nil {
		return nil
	}
	err := *refusal
	err.TaskID = task.ID
	return &err
}

// Broadcast records revocations. No worker answers any command.
func (b *broker) Broadcast(_ context.Context, _ transport.Exchange, _ string, m amqp.Publishing) error {
	serializer, err := codec.ForContentType(m.ContentType)
	if err != nil {
		return err
	}
	body, err := serializer.Decode(m.Body)
	if err != nil {
		return err
	}
	var command struct {
		Method    string `json:"method"`
		Arguments struct {
			IDs []string `json:"task_id"`
		} `json:"arguments"`
	}
	if pyvalue.Assign(&command, body) == nil && command.Method == "revoke" {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.revoked = append(b.revoked, command.Arguments.IDs...)
	}
	return nil
}

func (b *broker) Listen(context.Context, transport.Inbox, func(amqp.Delivery)) (func(), error) {
	return func() {}, nil
}

func (b *broker) Nodes(context.Context) []transport.NodeStatus {
	return []transport.NodeStatus{{Address: "celerytest", Product: "celerytest", FrameSize: b.FrameSize()}}
}

func (b *broker) InspectQueue(_ context.Context, name string) (transport.QueueStatus, error) {
	status := transport.QueueStatus{Exists: true}
	for _, task := range b.Sent() {
		if task.Queue == name {
			status.Messages++
		}
	}
	return status, nil
}

func (*broker) Growth(*transport.Message) int     { return 0 }
func (*broker) Abandon(*transport.Message, error) {}
func (*broker) Connect(ctx context.Context) error { return ctx.Err() }
func (*broker) Ping(ctx context.Context) error    { return ctx.Err() }
func (*broker) Close(context.Context) error       { return nil }
