package celery

import (
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/celery-headroom/headroom/protocol"
	"github.com/celery-headroom/headroom/protocol/pyvalue"
)

// Celery's built-in states. With update_state, a task may report any other.
const (
	// StatePending means that the backend has no record: the task is waiting, is
	// running untracked or is unknown, or its result is gone.
	StatePending = protocol.StatePending
	// StateStarted is recorded only by workers with task_track_started.
	StateStarted = protocol.StateStarted
	StateRetry   = protocol.StateRetry
	StateSuccess = protocol.StateSuccess
	StateFailure = protocol.StateFailure
	StateRevoked = protocol.StateRevoked
)

// State is what the backend says of a task at one moment.
type State struct {
	// Name is StatePending, another built-in state, or a custom one.
	Name string
	// Info is the return value on success, and the metadata of STARTED or of a
	// custom state. Decode turns it into a Go type.
	Info any
	// Err is the exception behind FAILURE, REVOKED or RETRY, if there is one.
	Err *TaskError
	// DoneAt is when the task ended. It is zero until then, and with rpc://.
	DoneAt time.Time
	// Fields is the worker's whole record, with what result_extended adds.
	Fields map[string]any
}

// Ready reports whether the task has ended, in any way.
func (s State) Ready() bool { return protocol.IsFinal(s.Name) }

// Decode stores Info in the value that out points to.
func (s State) Decode(out any) error { return pyvalue.Assign(out, s.Info) }

func newState(id string, s protocol.TaskState) State {
	state := State{Name: s.Status, DoneAt: s.DoneAt(), Fields: s.Fields}
	if s.Status == StateFailure || s.Status == StateRevoked || s.Status == StateRetry && s.Result != nil {
		state.Err = newTaskError(id, s)
	} else {
		state.Info = s.Result
	}
	return state
}

// State returns the task's present state without waiting for it to end. A group
// has none; ask its Members.
func (r *Result) State(ctx context.Context) (State, error) {
	if err := r.checkHasState(); err != nil {
		return State{}, err
	}
	ctx, cancel := r.client.bound(ctx)
	defer cancel()
	state, err := r.client.backend.State(ctx, r.ref())
	if err != nil {
		return State{}, fmt.Errorf("task %s: %w", r.ID, err)
	}
	return newState(r.ID, state), nil
}

// States yields the task's present state and then each change, up to the final
// state or an error. A state that is soon replaced may be skipped. It waits as
// Get does, but looks at this task alone, not at the steps before it.
func (r *Result) States(ctx context.Context) iter.Seq2[State, error] {
	return func(yield func(State, error) bool) {
		if err := r.checkHasState(); err != nil {
			yield(State{}, err)
			return
		}
		err := r.client.backend.Follow(ctx, r.ref(), func(s protocol.TaskState) bool {
			return yield(newState(r.ID, s), nil) && !protocol.IsFinal(s.Status)
		})
		if err != nil {
			yield(State{}, fmt.Errorf("task %s: %w", r.ID, err))
		}
	}
}

func (r *Result) checkHasState() error {
	if r != nil && r.group {
		return fmt.Errorf("%w: group %s has no state of its own; ask its Members", ErrResultUnavailable, r.ID)
	}
	_, err := r.readPlan()
	return err
}
