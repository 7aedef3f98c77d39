package celery

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/celery-headroom/headroom/budget"
)

// SendBatch sends the tasks in order without waiting for each confirm, and
// returns once all have ended. A header that they share is uploaded once.
//
// Every valid task is sent. Where task i failed, results[i] is nil and the
// *BatchError holds its error. If ctx has no deadline, each task gets
// Config.Timeout, and those that have not started when one runs out are not sent.
func (c *Client) SendBatch(ctx context.Context, tasks []Task) ([]*Result, error) {
	b := c.newBatch(len(tasks))
	if len(tasks) > 0 {
		b.stopped = c.connect(ctx)
	}
	for i := range tasks {
		out := c.newOutgoing(ctx, &b.fitter)
		if b.stopped = cmp.Or(b.stopped, ctx.Err()); b.stopped == nil {
			b.track(ctx, i, out, out.start(ctx, &tasks[i]))
			continue
		}
		// It is still resolved, for the observer and for a fault of its own.
		err := cmp.Or(out.resolve(ctx, &tasks[i]), b.stopped)
		b.end(i, out, notSent(out.task.ID, err))
	}
	return b.wait(ctx)
}

// batch collects the outcomes of messages that are in flight together.
type batch struct {
	fitter  budget.Fitter
	flying  []flight
	results []*Result
	errors  []error
	// stopped is why the remaining tasks are not worth trying.
	stopped error
}

type flight struct {
	index int
	out   *outgoing
}

func (c *Client) newBatch(size int) *batch {
	return &batch{fitter: budget.Fitter{Policy: &c.config.Budget}, results: make([]*Result, size)}
}

// track takes a message with the error of its publish. It also finishes those
// that have ended meanwhile, so that a long batch reuses their buffers.
func (b *batch) track(ctx context.Context, index int, out *outgoing, err error) {
	if err != nil {
		b.end(index, out, err)
	} else {
		b.flying = append(b.flying, flight{index, out})
	}
	for len(b.flying) > 0 && len(b.flying[0].out.settled) > 0 {
		b.advanceOldest(ctx)
	}
}

func (b *batch) advanceOldest(ctx context.Context) {
	oldest := b.flying[0]
	b.flying = b.flying[1:]
	if ended, err := oldest.out.advance(ctx); ended {
		b.end(oldest.index, oldest.out, err)
	} else {
		b.flying = append(b.flying, oldest)
	}
}

func (b *batch) end(index int, out *outgoing, err error) {
	if err != nil && b.stopped == nil && out.published && errors.Is(err, context.DeadlineExceeded) {
		b.stopped = stoppedBy(index, err)
	}
	if b.results[index], err = out.finish(err); err == nil {
		return
	}
	if b.errors == nil {
		b.errors = make([]error, len(b.results))
	}
	b.errors[index] = err
}

// stoppedBy keeps the kind and the reply of a timeout, such as an alarm's reason.
func stoppedBy(index int, timeout error) error {
	cause := notSent("", timeout)
	cause.Err = fmt.Errorf("the batch stopped at index %d: %w", index, cause.Err)
	return cause
}

func (b *batch) wait(ctx context.Context) ([]*Result, error) {
	for len(b.flying) > 0 {
		b.advanceOldest(ctx)
	}
	if b.errors != nil {
		return b.results, &BatchError{Errors: b.errors}
	}
	return b.results, nil
}
