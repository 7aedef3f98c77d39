package celery

import (
	"context"
	"fmt"
	"reflect"
)

// Send sends a task or a canvas, and returns once the broker has confirmed it.
// It outlasts lost connections until ctx ends, or for Config.Timeout if ctx has
// no deadline. Concurrent calls share the connection and the wait for confirms.
//
// The error is a *SendError, which matches ErrNotSent or ErrOutcomeUnknown: a
// task that was on its way when ctx ended may still run. Nothing of a canvas is
// sent unless all of it is valid. If it starts with a group that was sent in
// part, the error is a *BatchError, and comes with a Result whose Members are the
// first tasks, nil where they failed.
func (c *Client) Send(ctx context.Context, signature Signature) (*Result, error) {
	switch signature := signature.(type) {
	case Task:
		return c.sendTask(ctx, &signature)
	case *Task:
		if signature != nil {
			return c.sendTask(ctx, signature)
		}
	case Canvas:
		return c.sendCanvas(ctx, signature)
	case *Canvas:
		if signature != nil {
			return c.sendCanvas(ctx, *signature)
		}
	}
	return nil, invalid("", fmt.Errorf("got %v; want a Task, chain, group or chord that is not nil", reflect.TypeOf(signature)))
}

func (c *Client) sendTask(ctx context.Context, task *Task) (*Result, error) {
	out := c.newOutgoing(ctx, nil)
	out.awaited = true
	if err := out.start(ctx, task); err != nil {
		return out.finish(err)
	}
	return out.finish(out.wait(ctx))
}
