package celery

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"sync"

	"github.com/celery-headroom/headroom/internal/backend"
)

// CollectError says which results of a Collect gave no value.
type CollectError struct {
	// Errors has an entry for each result, which is nil if its value was stored.
	Errors []error
}

// Unwrap returns the errors that are not nil.
func (e *CollectError) Unwrap() []error {
	return slices.DeleteFunc(slices.Clone(e.Errors), func(err error) bool { return err == nil })
}

func (e *CollectError) Error() string {
	failed := e.Unwrap()
	if len(failed) == 0 {
		return "all results were collected"
	}
	return fmt.Sprintf("%d of %d results gave no value; the first: %v", len(failed), len(e.Errors), failed[0])
}

// Collect waits for many results at once, such as those of SendBatch, and stores
// their values in order in the slice that out points to. If out is nil it only
// waits. It reads Redis in batches, so it is far quicker than a Get for each.
//
// One failure does not end the wait. Where result i is nil, failed or was not
// ready when ctx ended, element i is the zero value, and the *CollectError holds
// the error that Get would have returned.
func (c *Client) Collect(ctx context.Context, results []*Result, out any) error {
	element, err := makeElements(out, len(results))
	if err != nil {
		return err
	}
	errs := make([]error, len(results))
	// Plain tasks share one wait. A canvas has a wait of its own, since any of its
	// steps can end it.
	steps := make([]backend.Step, 0, len(results))
	var plain, others []int
	for i, r := range results {
		if r.check() != nil || r.client != c || r.group || r.ignored || len(r.parents) > 0 {
			others = append(others, i)
			continue
		}
		plain = append(plain, i)
		steps = append(steps, backend.Step{Ref: r.ref(), Wanted: true, Independent: true})
	}
	var canvases sync.WaitGroup
	for _, i := range others {
		canvases.Go(func() { errs[i] = results[i].Get(ctx, element(i)) })
	}
	for n, outcome := range c.waitForEach(ctx, steps) {
		i := plain[n]
		if errs[i] = asTaskError(outcome.Err); errs[i] == nil {
			errs[i] = results[i].store(element(i), outcome.Value)
		}
	}
	canvases.Wait()

	var failed bool
	for i, err := range errs {
		if target := element(i); err != nil && target != nil {
			reflect.ValueOf(target).Elem().SetZero()
		}
		failed = failed || err != nil
	}
	if failed {
		return &CollectError{errs}
	}
	return nil
}

// waitForEach gives the steps that did not end the error that ended the wait.
func (c *Client) waitForEach(ctx context.Context, steps []backend.Step) []backend.Outcome {
	if len(steps) == 0 {
		return nil
	}
	outcomes, err := c.backend.Wait(ctx, steps)
	if outcomes == nil {
		outcomes = make([]backend.Outcome, len(steps))
	}
	for i := range outcomes {
		if !outcomes[i].Ended {
			outcomes[i].Err = err
		}
	}
	return outcomes
}

// makeElements points out at a new slice of n elements, and returns a function
// that gives a pointer to each, or nil if out is nil.
func makeElements(out any, n int) (func(i int) any, error) {
	if out == nil {
		return func(int) any { return nil }, nil
	}
	target := reflect.ValueOf(out)
	if target.Kind() != reflect.Pointer || target.Elem().Kind() != reflect.Slice {
		return nil, fmt.Errorf("results need a non-nil pointer to a slice to be stored in, not %T", out)
	}
	slice := reflect.MakeSlice(target.Elem().Type(), n, n)
	target.Elem().Set(slice)
	return func(i int) any { return slice.Index(i).Addr().Interface() }, nil
}
