package celery

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/celery-headroom/headroom/budget"
)

// Middleware may change a task, or refuse it with an error, before it is routed
// and measured. The task has its ID. It is a copy, and so are its Args, Kwargs
// and Headers, the last of which is never nil; the values in them are the caller's.
//
// The context that it returns carries values to the next middleware, the store
// and the Observer. It does not bound the send.
type Middleware func(ctx context.Context, task *Task) (context.Context, error)

// Observer is told the outcome of each send, once, with the context that the
// last Middleware returned. It runs before Send or SendBatch returns, and on a
// goroutine of its own for SendAsync. It must be safe for concurrent use.
type Observer func(ctx context.Context, outcome Outcome)

// Outcome describes a send that has ended.
type Outcome struct {
	// Task is the task's name, and ID its id.
	Task string
	ID   string
	// Queue, Exchange and RoutingKey are its address, as far as it is known.
	Queue      string
	Exchange   string
	RoutingKey string
	// Err is nil if the broker has confirmed the task.
	Err      error
	Duration time.Duration
	// BodySize is in bytes, after compression.
	BodySize int
	// Budget has the header bytes, their limit and the moves.
	Budget budget.Report
}

type laterStepKey struct{}

// IsLaterStep reports to a Middleware that its task is a later step of a canvas,
// which a worker will publish. The Observer hears nothing of such a task.
func IsLaterStep(ctx context.Context) bool { return ctx.Value(laterStepKey{}) != nil }

// runMiddleware returns the latest context even with an error, so that the
// observer can end what an earlier middleware began.
func (c *Client) runMiddleware(ctx context.Context, task *Task) (latest context.Context, err error) {
	if len(c.config.Middleware) == 0 {
		return ctx, nil
	}
	task.Args, task.Kwargs = slices.Clone(task.Args), maps.Clone(task.Kwargs)
	if task.Headers = maps.Clone(task.Headers); task.Headers == nil {
		task.Headers = map[string]any{}
	}
	latest = ctx
	defer recoverInto(&err, "a middleware")
	for _, middleware := range c.config.Middleware {
		next, err := middleware(latest, task)
		if next != nil {
			latest = next
		}
		if err != nil {
			return latest, err
		}
	}
	return latest, nil
}

func (c *Client) observe(ctx context.Context, outcome Outcome) {
	var err error
	defer func() {
		if err != nil {
			c.logger.ErrorContext(ctx, "the observer failed", "task_id", outcome.ID, "error", err)
		}
	}()
	defer recoverInto(&err, "the observer")
	c.config.Observer(ctx, outcome)
}

// recoverInto, when deferred, turns a panic in the user's code into an error.
func recoverInto(err *error, who string) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("%s panicked: %v", who, cause)
	}
}
