package transport

import (
	"errors"
	"fmt"
	"strings"
)

// Every *Error matches exactly one of these outcomes.
var (
	ErrNotSent        = errors.New("not sent")
	ErrOutcomeUnknown = errors.New("outcome unknown")
)

// An *Error matches at most one of these causes.
var (
	ErrUnroutable    = errors.New("unroutable")
	ErrRejected      = errors.New("rejected by the broker")
	ErrBlocked       = errors.New("blocked by a broker alarm")
	ErrAccessRefused = errors.New("access refused")
	ErrClosed        = errors.New("client is closed")
	// ErrRefit asks the owner to fit the message to the present FrameSize.
	ErrRefit = errors.New("the frame size shrank")
)

// Error says why a task was not confirmed, and whether the broker may have it.
type Error struct {
	// TaskID is empty if the error is not about one task.
	TaskID string
	// MaybeSent is false if the broker surely does not have the task.
	MaybeSent bool
	// Kind is the class of the cause, such as ErrUnroutable, or nil.
	Kind error
	// Code and Text are the broker's reply, if it gave one.
	Code int
	Text string
	// Err is the underlying error, or nil.
	Err error
}

// AsError returns the *Error in err, or else a new one around err.
func AsError(err error) *Error {
	if known, ok := errors.AsType[*Error](err); ok {
		return known
	}
	return &Error{Err: err}
}

func (e *Error) outcome() error {
	if e.MaybeSent {
		return ErrOutcomeUnknown
	}
	return ErrNotSent
}

func (e *Error) Error() string {
	text := e.outcome().Error()
	if e.TaskID != "" {
		text = "task " + e.TaskID + ": " + text
	}
	if cause := e.cause(); cause != "" {
		text += ": " + cause
	}
	return text
}

// cause is the text of the error without the task and its outcome.
func (e *Error) cause() string {
	var parts []string
	if e.Kind != nil {
		parts = append(parts, e.Kind.Error())
	}
	if e.Code != 0 {
		parts = append(parts, fmt.Sprintf("%d %s", e.Code, e.Text))
	} else if e.Text != "" {
		parts = append(parts, e.Text)
	}
	if e.Err != nil {
		parts = append(parts, e.Err.Error())
	}
	return strings.Join(parts, ": ")
}

// Unwrap lets errors.Is match the outcome, the kind and the underlying error.
func (e *Error) Unwrap() []error {
	errs := []error{e.outcome()}
	for _, err := range []error{e.Kind, e.Err} {
		if err != nil {
			errs = append(errs, err)
		}
	}
	return errs
}
