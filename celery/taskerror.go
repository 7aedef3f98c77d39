package celery

import (
	"errors"
	"fmt"
	"math/big"
	"strconv"
	"strings"

	"github.com/celery-headroom/headroom/internal/backend"
	"github.com/celery-headroom/headroom/protocol"
)

// The *TaskError of a task that has ended matches exactly one of these.
var (
	// ErrTaskFailed says that the task raised an exception or lost its process.
	ErrTaskFailed = errors.New("failed")
	// ErrRevoked says that the task was revoked or terminated.
	ErrRevoked = errors.New("revoked")
	// ErrExpired says that a worker met the task after its expiry time.
	ErrExpired = errors.New("expired")
)

// An error's text shows this much of the exception. Its fields hold all of it.
const (
	shownArgs  = 8
	shownRunes = 500
)

// TaskError is the exception that a worker recorded for a task.
type TaskError struct {
	// TaskID names the task, which may be a member or an earlier step of the one
	// that was waited for.
	TaskID string
	// State is StateFailure or StateRevoked; in a State it may be StateRetry.
	State string
	// Module and Type name the exception's class, as "builtins" and "ValueError".
	Module string
	Type   string
	// Args are the exception's arguments.
	Args []any
	// Traceback is Python's text for the stack, if the worker recorded one.
	Traceback string
}

func newTaskError(id string, state protocol.TaskState) *TaskError {
	exception := state.Exception()
	return &TaskError{
		TaskID:    id,
		State:     state.Status,
		Module:    exception.Module,
		Type:      exception.Type,
		Args:      exception.Args,
		Traceback: state.Traceback(),
	}
}

// asTaskError turns the end of a failed step into a *TaskError.
func asTaskError(err error) error {
	if failure, ok := errors.AsType[*backend.StepError](err); ok {
		return newTaskError(failure.ID, failure.State)
	}
	return err
}

// Unwrap returns ErrTaskFailed, ErrRevoked or ErrExpired, or nil for a retry.
func (e *TaskError) Unwrap() error {
	switch {
	case e.State == StateFailure:
		return ErrTaskFailed
	case e.State != StateRevoked:
		return nil
	case len(e.Args) > 0 && e.Args[0] == "expired":
		return ErrExpired
	}
	return ErrRevoked
}

func (e *TaskError) Error() string {
	outcome := "will be retried"
	if kind := e.Unwrap(); kind != nil {
		outcome = kind.Error()
	}
	class := e.Type
	if e.Module != "" && e.Module != "builtins" {
		class = e.Module + "." + e.Type
	}
	var args []string
	for i, arg := range e.Args {
		if i == shownArgs {
			args = append(args, "...")
			break
		}
		args = append(args, showArg(arg))
	}
	return fmt.Sprintf("task %s %s: %s(%s)", e.TaskID, outcome, strings.Trim(showArg(class), `"`), strings.Join(args, ", "))
}

// showArg gives a short form on one line, whatever the worker recorded.
func showArg(arg any) string {
	switch arg := arg.(type) {
	case nil:
		return "None"
	case string, []byte:
		return fmt.Sprintf("%.*q", shownRunes, arg)
	case bool, int64, float64:
		return fmt.Sprint(arg)
	case *big.Int:
		if arg.BitLen() <= shownRunes {
			return arg.String()
		}
	case []any:
		return "[" + strconv.Itoa(len(arg)) + " items]"
	case map[string]any:
		return "{" + strconv.Itoa(len(arg)) + " keys}"
	}
	return fmt.Sprintf("<%T>", arg)
}
