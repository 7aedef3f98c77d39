package celery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// Ping returns the sorted names of the workers that reply.
func (c Control) Ping(ctx context.Context) ([]string, error) {
	pongs, err := inspectAs[any](ctx, c, "ping")
	return slices.Sorted(maps.Keys(pongs)), err
}

// taskDetails is what a worker appends to the name of a task with these settings.
var taskDetails = regexp.MustCompile(` \[(exchange|routing_key|rate_limit)=.*\]$`)

// Registered returns the sorted names of each worker's tasks, by the worker's
// name. Celery's built-in tasks are left out.
func (c Control) Registered(ctx context.Context) (map[string][]string, error) {
	tasks, err := inspectAs[[]string](ctx, c, "registered")
	for _, names := range tasks {
		for i, name := range names {
			names[i] = taskDetails.ReplaceAllString(name, "")
		}
	}
	return tasks, err
}

// ActiveQueue is a queue that a worker consumes, as the worker declares it.
type ActiveQueue struct {
	Name         string
	Exchange     string
	ExchangeType string
	RoutingKey   string
	Durable      bool
	// Arguments holds such settings as x-max-priority and x-queue-type.
	Arguments map[string]any
}

// ActiveQueues returns the queues that each worker consumes, by its name.
func (c Control) ActiveQueues(ctx context.Context) (map[string][]ActiveQueue, error) {
	type described struct {
		Name     string `json:"name"`
		Exchange struct {
			Name string `json:"name"`
			Type string `json:"type"`
		} `json:"exchange"`
		RoutingKey  string         `json:"routing_key"`
		Durable     bool           `json:"durable"`
		Arguments   map[string]any `json:"queue_arguments"`
		MaxPriority *int64         `json:"max_priority"`
	}
	replies, err := inspectAs[[]described](ctx, c, "active_queues")
	queues := make(map[string][]ActiveQueue, len(replies))
	for worker, list := range replies {
		queues[worker] = make([]ActiveQueue, len(list))
		for i, q := range list {
			arguments := map[string]any{}
			maps.Copy(arguments, q.Arguments)
			// Queue(max_priority=n) becomes an argument only when it is declared.
			if q.MaxPriority != nil {
				arguments["x-max-priority"] = *q.MaxPriority
			}
			queues[worker][i] = ActiveQueue{q.Name, q.Exchange.Name, q.Exchange.Type, q.RoutingKey, q.Durable, arguments}
		}
	}
	return queues, err
}

// inspectAs decodes each worker's reply. One that fails hides no other.
func inspectAs[V any](ctx context.Context, c Control, command string) (map[string]V, error) {
	replies, err := c.Inspect(ctx, command, nil)
	errs := []error{err}
	values := make(map[string]V, len(replies))
	for _, reply := range replies {
		var value V
		if err := reply.Decode(&value); err != nil {
			errs = append(errs, err)
			continue
		}
		values[reply.Worker] = value
	}
	return values, errors.Join(errs...)
}

// Revoke tells the running workers to skip the tasks with these ids, and waits
// for no reply. A task that has started runs on; see Terminate.
func (c Control) Revoke(ctx context.Context, ids ...string) error {
	return c.revoke(ctx, ids, map[string]any{"terminate": false})
}

// terminationSignals are the signals that end or interrupt a pool process.
var terminationSignals = []string{"SIGTERM", "SIGKILL", "SIGINT", "SIGQUIT", "SIGHUP", "SIGABRT", "SIGALRM", "SIGUSR1", "SIGUSR2"}

// Terminate is Revoke that also sends a signal, such as "SIGKILL", to the process
// that runs each task. The empty signal means "SIGTERM". The solo and threads
// pools cannot stop a running task.
func (c Control) Terminate(ctx context.Context, signal string, ids ...string) error {
	name := "SIG" + strings.TrimPrefix(strings.ToUpper(cmp.Or(signal, "TERM")), "SIG")
	if !slices.Contains(terminationSignals, name) {
		return fmt.Errorf("signal %q is not one of %s", signal, strings.Join(terminationSignals, ", "))
	}
	return c.revoke(ctx, ids, map[string]any{"terminate": true, "signal": name})
}

func (c Control) revoke(ctx context.Context, ids []string, arguments map[string]any) error {
	// A worker forgets older ids past this many (CELERY_WORKER_REVOKES_MAX).
	const maxRevoked = 50_000
	switch {
	case len(ids) == 0:
		return nil
	case len(ids) > maxRevoked:
		return fmt.Errorf("cannot revoke %d tasks: a worker remembers %d", len(ids), maxRevoked)
	case slices.Contains(ids, ""):
		return errors.New("cannot revoke a task whose id is empty")
	}
	arguments["task_id"] = ids
	return c.Broadcast(ctx, "revoke", arguments)
}

// TaskIDs returns the ids of all tasks behind r, earlier steps first: its own,
// its members' and those of the steps before it.
func (r *Result) TaskIDs() []string {
	steps := planOf(r).steps
	ids := make([]string, len(steps))
	for i, step := range steps {
		ids[i] = step.ID
	}
	return ids
}

// Revoke is Control.Revoke for r's TaskIDs, on all workers.
func (r *Result) Revoke(ctx context.Context) error {
	if err := r.check(); err != nil {
		return err
	}
	return r.client.Control().Revoke(ctx, r.TaskIDs()...)
}
