package celerytest

import (
	"cmp"
	"errors"
	"slices"

	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/protocol"
	"github.com/celery-headroom/headroom/protocol/codec"
)

// outcome is the record that a worker leaves in the result backend.
type outcome struct {
	record []byte
	failed bool
}

func newOutcome(state string, result any, traceback string) (outcome, error) {
	fields := map[string]any{"status": state, "result": result, "traceback": traceback}
	record, err := codec.JSON.Append(nil, fields, codec.Options{})
	return outcome{record, state != celery.StateSuccess}, err
}

func failure(exception celery.TaskError) (outcome, error) {
	return newOutcome(cmp.Or(exception.State, celery.StateFailure), map[string]any{
		"exc_module":  cmp.Or(exception.Module, "builtins"),
		"exc_type":    cmp.Or(exception.Type, "Exception"),
		"exc_message": append([]any{}, exception.Args...),
	}, exception.Traceback)
}

// Return makes each task of that name that is sent from now on succeed with
// value, also as a later step. A task with no script stays PENDING. The error
// is for a value that JSON cannot carry.
func (c *Client) Return(name string, value any) error {
	return c.script(name)(newOutcome(celery.StateSuccess, value, ""))
}

// Raise makes each task of that name that is sent from now on fail with the
// exception, of which the Type is enough.
func (c *Client) Raise(name string, exception celery.TaskError) error {
	return c.script(name)(failure(exception))
}

func (c *Client) script(name string) func(outcome, error) error {
	return func(o outcome, err error) error {
		if err == nil {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.outcomes[name] = o
		}
		return err
	}
}

// SetState records a state of the task with the given id, and wakes whoever
// waits for it: celery.StateSuccess with the return value, or a custom state
// with its metadata.
func (c *Client) SetState(id, state string, info any) error {
	o, err := newOutcome(state, info, "")
	if err == nil {
		c.results.Set(id, o.record)
	}
	return err
}

// SetFailure records that the task with the given id has raised the exception.
func (c *Client) SetFailure(id string, exception celery.TaskError) error {
	o, err := failure(exception)
	if err == nil {
		c.results.Set(id, o.record)
	}
	return err
}

// FailSends makes each send of the named task fail, or of every task if name is
// empty. cause may be a kind such as celery.ErrUnroutable, or any other error.
// With celery.ErrOutcomeUnknown the task is recorded all the same. A nil cause
// ends the script.
func (c *Client) FailSends(name string, cause error) {
	var refusal *celery.SendError
	kinds := []error{celery.ErrUnroutable, celery.ErrRejected, celery.ErrBlocked, celery.ErrAccessRefused, celery.ErrClosed}
	if cause != nil {
		refusal = &celery.SendError{MaybeSent: errors.Is(cause, celery.ErrOutcomeUnknown), Err: cause}
		if slices.Contains(kinds, cause) {
			refusal.Kind, refusal.Err = cause, nil
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.refusals[name] = refusal
}

// play records the scripted results of call and of the steps that follow from
// it. The caller holds the mutex.
func (c *Client) play(call *protocol.Signature) {
	if call == nil {
		return
	}
	o, scripted := c.outcomes[call.Task]
	if scripted && call.ID != "" {
		c.results.Set(call.ID, o.record)
	}
	next := call.LinkError
	if !o.failed {
		next = slices.Concat(call.Tasks, []*protocol.Signature{call.Body}, call.Link)
	}
	for _, step := range next {
		c.play(step)
	}
	if !o.failed {
		for _, step := range slices.Backward(call.Chain) {
			c.play(step)
		}
		c.play(call.Chord)
	}
}
