package celery

import (
	"errors"
	"fmt"

	"github.com/celery-headroom/headroom/internal/transport"
)

// SendError says why a task was not confirmed, and whether the broker may have
// it. It has the task id, and the broker's reply code and text if there are any.
type SendError = transport.Error

// For errors.Is, the error of a send matches exactly one of these outcomes.
var (
	// ErrNotSent says that the broker surely does not have the task.
	ErrNotSent = transport.ErrNotSent
	// ErrOutcomeUnknown says that the broker may have the task.
	ErrOutcomeUnknown = transport.ErrOutcomeUnknown
)

// It also matches at most one of these causes.
var (
	// ErrInvalid says that the task cannot be sent as it is, however often it is tried.
	ErrInvalid = errors.New("invalid task")
	// ErrUnroutable says that the queue or the exchange does not exist.
	ErrUnroutable = transport.ErrUnroutable
	// ErrRejected says that the broker refused the task, as for a full queue.
	ErrRejected = transport.ErrRejected
	// ErrBlocked says that the broker is short of memory or disk.
	ErrBlocked = transport.ErrBlocked
	// ErrAccessRefused says that the credentials, the vhost or a permission is wrong.
	ErrAccessRefused = transport.ErrAccessRefused
	// ErrClosed says that the client was closed.
	ErrClosed = transport.ErrClosed
)

// BodySizeError says that a message is larger than BrokerOptions.MaxBodySize.
type BodySizeError struct {
	// Size and Limit are in bytes.
	Size, Limit int
	// Headers is what headers add to Size, before they are serialized.
	Headers int
}

func (e *BodySizeError) Error() string {
	text := fmt.Sprintf("the body has %d bytes, over the limit of %d (Config.Broker.MaxBodySize)", e.Size, e.Limit)
	if e.Headers > e.Size/10 {
		text += fmt.Sprintf("; headers of %d bytes are in it, which a Config.Budget.Store would take out", e.Headers)
	}
	return text
}

// BatchError says which tasks of a batch or a group were not confirmed. The
// others were. errors.Is and errors.As look at each task's error.
type BatchError struct {
	// Errors has an entry for each task, in order: nil, or its *SendError.
	Errors []error
}

func (e *BatchError) Error() string {
	for i, err := range e.Errors {
		if err != nil {
			return fmt.Sprintf("%d of %d tasks failed; the first is at index %d: %v", len(e.Unwrap()), len(e.Errors), i, err)
		}
	}
	return "no task failed"
}

// Unwrap returns the errors that are not nil.
func (e *BatchError) Unwrap() []error {
	var failures []error
	for _, err := range e.Errors {
		if err != nil {
			failures = append(failures, err)
		}
	}
	return failures
}

// FlushError reports the asynchronous sends that failed with nobody waiting.
type FlushError struct {
	// Failed counts them all.
	Failed int
	// Errors has the *SendError of up to 10,000 of them, oldest first.
	Errors []error
}

func (e *FlushError) Error() string {
	text := fmt.Sprintf("%d asynchronous sends failed", e.Failed)
	if len(e.Errors) > 0 {
		text += fmt.Sprintf("; the first: %v", e.Errors[0])
	}
	return text
}

// Unwrap returns Errors.
func (e *FlushError) Unwrap() []error { return e.Errors }

// notSent turns what stopped a task before its publish into that task's error.
func notSent(id string, cause error) *SendError {
	// Only an error that is wholly the transport's gives its kind: one inside a
	// middleware's error may be about another task.
	if own, ok := cause.(*SendError); ok { //nolint:errorlint // see above
		return &SendError{TaskID: id, Kind: own.Kind, Code: own.Code, Text: own.Text, Err: own.Err}
	}
	return &SendError{TaskID: id, Err: cause}
}

// invalid is the cause of a send that no retry can mend.
func invalid(name string, err error) error {
	if name != "" {
		err = fmt.Errorf("%.80q: %w", name, err)
	}
	return &SendError{Kind: ErrInvalid, Err: err}
}
