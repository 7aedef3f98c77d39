// Package transport defines what the client needs of a broker, and holds the
// delivery logic that all brokers share.
package transport

import (
	"context"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// DefaultFrameSize is the largest frame that we ask a broker for. It also
// stands in where no frame has been negotiated, or the broker has none.
const DefaultFrameSize = 131072

// Transport carries messages to one broker. It connects on first use and is
// safe for concurrent use.
type Transport interface {
	// FrameSize returns the frame size of the latest connection, or
	// DefaultFrameSize before the first. It does not block.
	FrameSize() int
	// Growth returns the bytes that the broker is known to add to the header
	// frame of a message with m's route and ETA.
	Growth(m *Message) int

	// Publish queues m. It blocks only while the in-flight bounds are reached,
	// until ctx ends or m.Deadline passes. If it returns nil, m.Owner.Settle is
	// called exactly once; otherwise never, and the error is an *Error.
	Publish(ctx context.Context, m *Message) error
	// Abandon settles m at once, if it is not settled yet, with an *Error that
	// wraps cause. It returns after m.Owner.Settle has.
	Abandon(m *Message, cause error)

	// Broadcast publishes a transient message that nobody has to receive.
	Broadcast(ctx context.Context, to Exchange, routingKey string, msg amqp.Publishing) error
	// Listen creates inbox and hands its messages to receive, one at a time and
	// across reconnections, until stop is called or the transport is closed.
	// ctx bounds only the set-up.
	Listen(ctx context.Context, inbox Inbox, receive func(amqp.Delivery)) (stop func(), err error)

	// Connect returns as soon as there is a connection.
	Connect(ctx context.Context) error
	// Ping makes a round trip to the broker.
	Ping(ctx context.Context) error
	// Nodes dials each configured node once and reports on it.
	Nodes(ctx context.Context) []NodeStatus
	// InspectQueue looks at a queue without changing it.
	InspectQueue(ctx context.Context, name string) (QueueStatus, error)

	// Close refuses new messages, waits for the queued ones until ctx ends,
	// settles the rest with ErrClosed and leaves no goroutine.
	Close(ctx context.Context) error
}

// Message is a task on its way to the broker.
type Message struct {
	TaskID     string
	Exchange   string
	RoutingKey string
	// Queue is the queue that the message is meant for, if it is known.
	Queue string
	// ETA is zero for a task that may run at once.
	ETA        time.Time
	Publishing amqp.Publishing
	// FrameSize is the frame size that the headers were fitted to. A connection
	// with a smaller one does not write the message: it settles it with ErrRefit.
	FrameSize int
	// HeaderSize is the payload size of the header frame.
	HeaderSize int
	// AtMostOnce forbids a second write after one whose outcome is unknown.
	AtMostOnce bool
	// Awaited says that the caller of Publish has nothing to do but wait for the
	// outcome, so Publish may block until then.
	Awaited bool
	// Deadline is when the transport gives up. It is never zero.
	Deadline time.Time
	Owner    Owner
	// Broadcast is set on a message that nobody has to receive.
	Broadcast *Exchange

	flight    *Flight
	maybeSent bool
}

// Owner learns what became of a message.
type Owner interface {
	// Settle gets nil once the broker has confirmed the message, or an *Error.
	// It must not block. From this call on the transport does not read the
	// Publishing, so its buffers may be reused, and the owner may publish the
	// same Message again; it remembers whether an earlier write may have arrived.
	Settle(err error)
}

// Exchange names an exchange and says how to declare it.
type Exchange struct {
	Name    string
	Kind    string // direct, topic or fanout
	Durable bool
}

// Inbox is a private queue for replies.
type Inbox struct {
	Queue string
	// Exchange, if it has a name, is bound to the queue by RoutingKey.
	Exchange   Exchange
	RoutingKey string
	// Linger is how long the queue and its messages outlive a lost connection.
	Linger time.Duration
}

// NodeStatus is what one broker node says of itself.
type NodeStatus struct {
	Address   string // without credentials
	Product   string
	Version   string
	FrameSize int // 0 where the broker has no frames
	Err       error
}

// QueueStatus describes a queue.
type QueueStatus struct {
	Exists    bool
	Messages  int
	Consumers int // -1 where the broker cannot tell
}
