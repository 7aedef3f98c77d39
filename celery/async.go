package celery

import (
	"container/list"
	"context"
	"errors"
	"fmt"

	"github.com/celery-headroom/headroom/internal/transport"
)

// SendAsync encodes task, queues it, and returns without waiting for the
// broker's confirm. The caller may then change the task's values. It blocks
// while the bounds on tasks in flight are reached, and to write to a store.
//
// An error means that the task is not sent. Otherwise its outcome comes from
// Pending.Wait, or else from the next Flush or Close. The send has until ctx's
// deadline, or Config.Timeout; once SendAsync has returned, cancelling ctx does
// not stop it.
func (c *Client) SendAsync(ctx context.Context, task Task) (*Pending, error) {
	pending := c.pendings.begin()
	out := c.newOutgoing(ctx, nil)
	out.pending = pending
	if err := out.start(ctx, &task); err != nil {
		defer c.pendings.drop(pending)
		_, err = out.finish(err)
		return nil, err
	}
	return pending, nil
}

// Flush waits until the asynchronous sends made before it have ended, or ctx has.
// It returns a *FlushError for the failures that no Pending.Wait and no earlier
// Flush has returned.
func (c *Client) Flush(ctx context.Context) error {
	// No bound of its own is needed: each send has a deadline.
	if err := c.pendings.wait(ctx); err != nil {
		return errors.Join(fmt.Errorf("asynchronous sends are still in flight: %w", err), c.pendings.takeFailures())
	}
	return c.pendings.takeFailures()
}

// Pending is an asynchronous send. It is safe for concurrent use.
type Pending struct {
	// ID is the task id.
	ID string

	log    *pendingLog
	number uint64
	// attended says that a goroutine waits for the transport's answer.
	attended bool

	// The log's mutex guards the rest.
	ended  bool
	done   chan struct{}
	result *Result
	err    error
	// entry is in the log's open list, and after a failure in its failed list.
	entry *list.Element
	// tally counts this failure until somebody has seen it.
	tally *failures
}

// Done returns a channel that is closed when the send has ended.
func (p *Pending) Done() <-chan struct{} { return p.log.doneOf(p) }

// Wait returns what Send would have. If ctx ends first, the send goes on, and
// the error matches ErrOutcomeUnknown.
func (p *Pending) Wait(ctx context.Context) (*Result, error) {
	select {
	case <-p.Done():
	case <-ctx.Done():
	}
	if result, ended, err := p.log.read(p); ended {
		return result, err
	}
	return nil, &SendError{TaskID: p.ID, MaybeSent: true, Err: ctx.Err()}
}

// settleUnattended ends an asynchronous send. It runs on a goroutine of the
// transport, so anything that may block gets one of its own.
func (o *outgoing) settleUnattended(err error) {
	c, pending := o.client, o.pending
	end := func(err error) {
		result, err := o.finish(err)
		c.pendings.end(pending, result, err)
	}
	if c.config.Observer == nil && !c.config.SendEvents && !errors.Is(err, transport.ErrRefit) {
		end(err)
		return
	}
	pending.attended = true
	o.hookCtx = context.WithoutCancel(o.hookCtx)
	o.settled <- err
	go func() { end(o.wait(c.lifetime)) }()
}
