package transport

import "context"

// Link is what an Engine needs to know of a kind of broker.
type Link interface {
	// Addresses names the nodes, without credentials, in failover order.
	Addresses() []string
	// Dial connects to one node, within a timeout of its own and until ctx ends.
	// An *Error of the kind ErrAccessRefused fails the waiting messages at once;
	// any other error is tried again.
	Dial(ctx context.Context, node int) (Session, error)
}

// Session is one connection to a broker.
type Session interface {
	// FrameSize returns the negotiated frame size, or DefaultFrameSize.
	FrameSize() int
	// Send writes a batch in order, and does not keep the slice. Calls do not
	// overlap; they may block until Close. Now or later, the session answers each
	// flight that it could Take with one of Engine.Confirm, Flight.Fail and
	// Flight.Retry. If the connection is lost it need not: the engine then takes
	// back all that is unanswered.
	Send(batch []*Flight)
	// Done is closed when the connection is lost or closed.
	Done() <-chan struct{}
	// Close ends the session, politely until ctx ends, and returns why the
	// connection was lost. Afterwards the session touches no flight, except in a
	// Send that is about to return. It may be called twice, and concurrently.
	Close(ctx context.Context) error
}
