// Package backend reads task results from Redis and from rpc://.
package backend

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/celery-headroom/headroom/protocol"
)

// ErrUnavailable says that a result cannot be had from this client, however
// long it waits.
var ErrUnavailable = errors.New("result is not available")

// Backend is where workers leave results. It connects on first use and is safe
// for concurrent use.
type Backend interface {
	// ReplyTo returns the reply_to property of a task whose result is wanted,
	// and makes sure that a reply can arrive.
	ReplyTo(ctx context.Context) (string, error)
	// Expect is called before a task is published. Where results are not stored,
	// it returns the slot that keeps this one for as long as the slot is held.
	Expect(id string) *Slot

	// SupportsChords returns nil, or the reason why chords cannot run.
	SupportsChords() error
	// SetChordSize tells the workers how many members a chord has. The count
	// expires Options.Expiry after the last of them is due, which is after delay.
	SetChordSize(ctx context.Context, groupID string, n int, delay time.Duration) error

	// State returns the present state of a task.
	State(ctx context.Context, task Ref) (protocol.TaskState, error)
	// Follow calls see with the present state and after each change, until see
	// returns false. It may miss a state that is soon replaced.
	Follow(ctx context.Context, task Ref, see func(protocol.TaskState) bool) error
	// Wait returns once every wanted step has succeeded, or with a *StepError once
	// any step has ended otherwise. Earlier steps come first in steps. Outcomes
	// are at the steps' indexes; with an error they may be nil or incomplete.
	Wait(ctx context.Context, steps []Step) ([]Outcome, error)
	// Forget drops the results of the steps.
	Forget(ctx context.Context, steps []Step) error

	// Close ends every wait with transport.ErrClosed and leaves no goroutine.
	Close() error
}

// Options are the settings that backends share.
type Options struct {
	Reader protocol.ReplyReader
	// Expiry is how long chord counters and an orphaned reply queue are kept.
	Expiry time.Duration
	// KeyPrefix is Celery's global_keyprefix.
	KeyPrefix string
	// Patience is how long a wait with no deadline bears with an unreachable Redis.
	Patience time.Duration
}

// Ref names a task.
type Ref struct {
	ID string
	// Slot is what Expect returned for the task, if it was called.
	Slot *Slot
}

// Step is a task that a wait depends on.
type Step struct {
	Ref
	// Wanted is false for a step that only must not fail.
	Wanted bool
	// Independent keeps a wanted step's trouble in its Outcome, and the wait going.
	Independent bool
}

// Outcome is how a step ended.
type Outcome struct {
	Ended bool
	// Value is the result of a wanted step that has succeeded.
	Value any
	// Err is a *StepError, or the reason why the result cannot be read.
	Err error
}

// StepError is the end of a step that failed or was revoked.
type StepError struct {
	ID    string
	State protocol.TaskState
}

func (f *StepError) Error() string {
	return fmt.Sprintf("task %s ended in %s", f.ID, f.State.Status)
}

// record is a task's state before it is decoded. The zero value is no state.
type record struct {
	data []byte
	err  error
}

func (r record) empty() bool { return len(r.data) == 0 && r.err == nil }

func (r record) decode(reader protocol.ReplyReader) (protocol.TaskState, error) {
	switch {
	case r.err != nil:
		return protocol.TaskState{}, r.err
	case r.empty():
		return protocol.TaskState{Status: protocol.StatePending}, nil
	}
	return reader.TaskState(r.data)
}
