package celery

import (
	"context"
	"errors"
	"time"

	"github.com/celery-headroom/headroom/internal/transport"
)

// deadline starts the send's time when it is first asked for.
func (o *outgoing) deadline(ctx context.Context) time.Time {
	if o.wire.Deadline.IsZero() {
		var ok bool
		if o.wire.Deadline, ok = ctx.Deadline(); !ok {
			o.wire.Deadline = time.Now().Add(o.client.timeout)
		}
	}
	return o.wire.Deadline
}

// upload writes the message's blobs to the store.
func (o *outgoing) upload(ctx context.Context) (err error) {
	if !o.plan.NeedsUpload() {
		return nil
	}
	storeCtx, cancel := context.WithDeadline(context.WithoutCancel(o.hookCtx), o.deadline(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() {
		// A deadline that has passed ends storeCtx too, with the right error.
		if !errors.Is(ctx.Err(), context.DeadlineExceeded) {
			cancel()
		}
	})()
	defer recoverInto(&err, "the store")
	return o.fitter.Upload(storeCtx, &o.plan)
}

// publish hands the message to the transport. If it returns nil, Settle follows.
func (o *outgoing) publish(ctx context.Context) error {
	o.deadline(ctx)
	o.published, o.wire.Awaited = true, o.awaited
	return o.client.transport.Publish(ctx, &o.wire)
}

// Settle implements transport.Owner.
func (o *outgoing) Settle(err error) {
	if o.pending != nil && !o.pending.attended {
		o.settleUnattended(err)
		return
	}
	o.settled <- err
}

// wait returns the outcome of a published message.
func (o *outgoing) wait(ctx context.Context) error {
	for {
		if ended, err := o.advance(ctx); ended {
			return err
		}
	}
}

// advance waits for the transport's answer. If that is a smaller frame size, it
// fits and publishes the message again, and the send has not ended.
func (o *outgoing) advance(ctx context.Context) (ended bool, err error) {
	if ctx.Done() == nil {
		err = <-o.settled
	} else {
		select {
		case err = <-o.settled:
		case <-ctx.Done():
			o.client.transport.Abandon(&o.wire, transport.AbandonCause(ctx))
			err = <-o.settled
		}
	}
	if !errors.Is(err, transport.ErrRefit) {
		return true, err
	}
	maybeSent := errors.Is(err, ErrOutcomeUnknown)
	if err = o.fit(); err == nil {
		err = o.upload(ctx)
	}
	if err == nil {
		err = o.publish(ctx)
	}
	if err == nil {
		return false, nil
	}
	failure := notSent(o.task.ID, err)
	failure.MaybeSent = maybeSent
	return true, failure
}
