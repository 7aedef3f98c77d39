package celery

import (
	"context"
	"slices"

	"github.com/celery-headroom/headroom/protocol/pyvalue"
)

// Definition is a task whose arguments have the type A and whose result has the
// type R, so that the compiler checks each call. It is safe for concurrent use.
type Definition[A, R any] struct {
	defaults Task
}

// Define declares a task once, with its default options; a later set of them
// beats an earlier one.
//
// If A is a struct or a map with string keys, its fields are the task's keyword
// arguments, named by their json tags; struct{} is for a task that takes none.
// A Tuple holds the positional arguments. Any other A is the only argument.
func Define[A, R any](name string, defaults ...Task) Definition[A, R] {
	return Definition[A, R]{layer(Task{Name: name}, defaults)}
}

// Name returns the task's name.
func (d Definition[A, R]) Name() string { return d.defaults.Name }

// Task returns a call of the task, for a batch, a canvas or SendAsync. The
// options beat the definition's. Their Args come before those that args gives,
// and their Kwargs are added.
func (d Definition[A, R]) Task(args A, options ...Task) Task {
	task := layer(d.defaults, options)
	if positional, ok := any(args).(Tuple); ok {
		task.Args = slices.Concat(task.Args, positional)
		return task
	}
	keywords, named, err := pyvalue.Fields(args)
	switch {
	case err != nil:
		task.err = pyvalue.Within("kwargs", err)
	case named:
		task.Kwargs = overlay(keywords, task.Kwargs)
	default:
		task.Args = slices.Concat(task.Args, []any{args})
	}
	return task
}

// Send sends a call of the task, as Client.Send does.
func (d Definition[A, R]) Send(ctx context.Context, client *Client, args A, options ...Task) (*TypedResult[R], error) {
	result, err := client.Send(ctx, d.Task(args, options...))
	if err != nil {
		return nil, err
	}
	return &TypedResult[R]{result}, nil
}

// layer puts each set of options over base, which keeps its name.
func layer(base Task, options []Task) Task {
	for _, upper := range options {
		upper.inherit(&base)
		upper.Name, upper.Kwargs = base.Name, overlay(upper.Kwargs, base.Kwargs)
		if upper.Args == nil {
			upper.Args = base.Args
		}
		base = upper
	}
	return base
}
