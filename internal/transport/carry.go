package transport

import (
	"context"
	"errors"
)

// Carrier is a Session that can send a lone message on its sender's goroutine.
// Next to a broker on the same host, going through the writer and back takes a
// third of the time.
type Carrier interface {
	// Reserve does not block. If it returns true, Carry follows at once, and
	// Close waits for that.
	Reserve(m *Message) bool
	// Carry is Send for one flight, and may overlap with Send. While it waits
	// it asks givenUp every so often, and returns once that is true.
	Carry(f *Flight, givenUp func() bool)
}

// carry sends f, which has just been queued, if it is alone and the session
// agrees. It has then released e.mu.
func (e *Engine) carry(ctx context.Context, f *Flight, m *Message) bool {
	carrier, ok := e.session.(Carrier)
	if !ok || !m.Awaited || e.inFlight() > 1 || !e.canWrite() || !carrier.Reserve(m) {
		return false
	}
	e.queued.remove(f)
	e.sent.insert(f, nil)
	e.mu.Unlock()
	carrier.Carry(f, func() bool {
		if ctx.Err() != nil {
			e.Abandon(m, AbandonCause(ctx))
		}
		return f.Settled()
	})
	return true
}

// AbandonCause matches both ctx's error and the cause that it was given.
func AbandonCause(ctx context.Context) error {
	if cause := context.Cause(ctx); !errors.Is(cause, ctx.Err()) {
		return errors.Join(ctx.Err(), cause)
	}
	return context.Cause(ctx)
}
