package celery

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"github.com/celery-headroom/headroom/budget"
	"github.com/celery-headroom/headroom/internal/backend"
	"github.com/celery-headroom/headroom/protocol"
	"github.com/celery-headroom/headroom/protocol/pyvalue"
)

// Reasons why a result cannot be read, for errors.Is.
var (
	// ErrResultUnavailable is returned at once where waiting is of no use: the
	// client has no backend that it reads, or the task ignores its result.
	ErrResultUnavailable = backend.ErrUnavailable
	// ErrResultTooLarge says that a result exceeds ResultOptions.MaxSize.
	ErrResultTooLarge = protocol.ErrResultTooLarge
	// ErrMalformedResult says that a result is damaged or nested too deeply.
	ErrMalformedResult = protocol.ErrMalformedResult
	// ErrPickleRefused says that ResultOptions.AcceptPickle is needed.
	ErrPickleRefused = protocol.ErrPickleRefused
)

// Result is a handle on the outcome of a task, a chain, a group or a chord. It
// is safe for concurrent use, and needs no closing whether it is read or not.
type Result struct {
	// ID is the id of the task, of the last step of a chain, of the body of a
	// chord, or of a group.
	ID string
	// Budget tells how the task's headers were fitted to the broker's frame.
	Budget budget.Report

	client *Client
	slot   *backend.Slot
	// parents are the steps that must succeed first.
	parents []*Result
	members []*Result
	group   bool
	ignored bool
}

// Result returns a handle on the task with the given id, whoever sent it. It
// needs the Redis backend. An id that Redis does not know reads as PENDING.
func (c *Client) Result(id string) *Result {
	return &Result{ID: id, client: c}
}

// expect must precede the publish, since the reply can beat the confirm.
func (r *Result) expect() {
	r.slot = r.client.backend.Expect(r.ID)
}

// Members returns the members of a group in order, or nil for anything else.
func (r *Result) Members() []*Result { return slices.Clone(r.members) }

// Parents returns the steps that run just before this one: the previous step of
// a chain, or the group that leads a chord.
func (r *Result) Parents() []*Result { return slices.Clone(r.parents) }

// Get waits for the result and stores it in the value that out points to, or
// discards it if out is nil. A group's result is the list of its members'.
//
// If the task or a step before it fails, is revoked or expires, the error is a
// *TaskError. A group's wait ends with its first such member.
//
// Get waits until ctx ends or the client is closed, and outlasts lost
// connections. If ctx has no deadline it waits for the task without limit, but
// gives up once Redis has been unreachable for Results.MaxOutage. Ending a
// wait does not affect the task, and Get may be called again.
func (r *Result) Get(ctx context.Context, out any) error {
	if target := reflect.ValueOf(out); out != nil && (target.Kind() != reflect.Pointer || target.IsNil()) {
		return fmt.Errorf("a result needs a non-nil pointer to be stored in, not %T", out)
	}
	plan, err := r.readPlan()
	if err != nil {
		return err
	}
	var outcomes []backend.Outcome
	if len(plan.steps) > 0 {
		if outcomes, err = r.client.backend.Wait(ctx, plan.steps); err != nil {
			return asTaskError(err)
		}
	}
	return r.store(out, plan.value(r, outcomes))
}

func (r *Result) store(out, value any) error {
	if out == nil {
		return nil
	}
	if err := pyvalue.Assign(out, value); err != nil {
		return fmt.Errorf("result of %s: %w", r.ID, err)
	}
	return nil
}

// Forget removes the result from the backend, with those of the members and of
// the steps before it. On Redis, a task that is still running stores its result
// all the same.
func (r *Result) Forget(ctx context.Context) error {
	if err := r.check(); err != nil {
		return err
	}
	ctx, cancel := r.client.bound(ctx)
	defer cancel()
	return r.client.backend.Forget(ctx, planOf(r).steps)
}

// check refuses a Result that names no task, such as that of a failed send.
func (r *Result) check() error {
	switch {
	case r == nil || r.client == nil:
		return fmt.Errorf("%w: the Result comes neither from a successful send nor from Client.Result", ErrResultUnavailable)
	case r.ID == "" && !r.group:
		return fmt.Errorf("%w: the task id is empty", ErrResultUnavailable)
	}
	return nil
}

// TypedResult is a Result whose value has the type R.
type TypedResult[R any] struct {
	*Result
}

// Get waits for the result as Result.Get does, and returns it.
func (r *TypedResult[R]) Get(ctx context.Context) (R, error) {
	var value, zero R
	if r == nil {
		return zero, (*Result)(nil).check()
	}
	if err := r.Result.Get(ctx, &value); err != nil {
		return zero, err
	}
	return value, nil
}
