// Package exit holds the command's exit codes, and finds the one for an error.
package exit

import (
	"context"
	"errors"

	"github.com/celery-headroom/headroom/budget"
	"github.com/celery-headroom/headroom/celery"
)

// Code is an exit status.
type Code int

// The exit codes. Scripts depend on their numbers.
const (
	OK          Code = 0
	Failed      Code = 1
	Invalid     Code = 2
	Overflow    Code = 3
	Unavailable Code = 4
	Unknown     Code = 5
	NoAnswer    Code = 6
	Partial     Code = 7
	Interrupted Code = 130
)

// Help lists the codes for the user.
const Help = `Exit codes:
  0    done
  1    the task failed or was revoked, or doctor found a problem
  2    bad flags or input; nothing was sent
  3    the headers would not fit their frame unmoved (explain, send --refuse)
  4    the broker, backend or store refused or could not be reached
  5    a task may or may not have been sent
  6    no result or reply came in time
  7    send --from sent some records and not others
  130  interrupted`

var names = map[Code]string{
	OK: "ok", Failed: "failed", Invalid: "invalid", Overflow: "overflow", Unavailable: "unavailable",
	Unknown: "outcome_unknown", NoAnswer: "no_answer", Partial: "partial", Interrupted: "interrupted",
}

// String returns the code's name in JSON output.
func (c Code) String() string { return names[c] }

// ErrSaid is the cause with which a command ends when it has already said why.
var ErrSaid = errors.New("already reported")

// Wrap gives err this code, unless err is nil.
func (c Code) Wrap(err error) error {
	if err == nil {
		return nil
	}
	return &codedError{c, err}
}

type codedError struct {
	code Code
	err  error
}

func (e *codedError) Error() string { return e.err.Error() }
func (e *codedError) Unwrap() error { return e.err }

// Of returns the code for err. An error of no known kind is the user's input.
func Of(err error) Code {
	coded, isCoded := errors.AsType[*codedError](err)
	_, overflows := errors.AsType[*budget.OverflowError](err)
	switch {
	case err == nil:
		return OK
	case isCoded && coded.code != Unavailable:
		return coded.code
	case errors.Is(err, context.Canceled) && !errors.Is(err, celery.ErrOutcomeUnknown):
		return Interrupted
	case isCoded:
		return coded.code
	case errors.Is(err, celery.ErrOutcomeUnknown):
		return Unknown
	case overflows:
		return Overflow
	case errors.Is(err, celery.ErrNotSent) && !errors.Is(err, celery.ErrInvalid):
		return Unavailable
	}
	return Invalid
}
