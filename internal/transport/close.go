package transport

import (
	"context"
	"fmt"
)

// Go runs work in a goroutine. Close cancels its context and waits for it.
// Once the engine is closing, Go returns an error instead.
func (e *Engine) Go(work func(ctx context.Context)) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closing {
		return &Error{Kind: ErrClosed}
	}
	e.workers.Go(func() { work(e.life) })
	return nil
}

// Close implements Transport. Its error counts the messages that it gave up.
func (e *Engine) Close(ctx context.Context) error {
	e.mu.Lock()
	drained := e.drained
	e.closing = true
	for f := e.waiting.first; f != nil; f = e.waiting.first {
		e.waiting.remove(f)
		close(f.admitted)
	}
	e.madeRoom()
	e.mu.Unlock()
	if drained != nil {
		select {
		case <-drained:
		case <-ctx.Done():
		}
	}

	e.mu.Lock()
	rest, session := e.unsettled(), e.session
	cause := &Error{Kind: ErrClosed, Err: ctx.Err()}
	if e.trouble != nil && len(rest) > 0 {
		cause.Err = fmt.Errorf("%w; last failure: %s", ctx.Err(), e.trouble.cause())
	}
	e.expiry.stop()
	e.linger.stop()
	e.conclude(cause, rest...)

	e.end()
	if session != nil {
		_ = session.Close(ctx) // Every message has its outcome by now.
	}
	e.workers.Wait()
	return undelivered(rest, cause)
}

func undelivered(rest []*Flight, cause *Error) error {
	if len(rest) == 0 {
		return nil
	}
	unknown := 0
	for _, f := range rest {
		f.mu.Lock()
		if f.written {
			unknown++
		}
		f.mu.Unlock()
	}
	err := *cause
	err.MaybeSent = unknown > 0
	err.Text = fmt.Sprintf("tasks left over: %d not sent, %d not confirmed", len(rest)-unknown, unknown)
	return &err
}
