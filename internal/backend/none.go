package backend

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/celery-headroom/headroom/protocol"
)

// ErrNoChords says that chords cannot run with this client's result backend.
var ErrNoChords = errors.New("chords need a Redis result backend")

// None returns a backend that lets tasks be sent, and refuses reads and chords
// for the given reason.
func None(reason string) Backend {
	return none{
		chordless: chordless{reason},
		refusal:   fmt.Errorf("%w: %s", ErrUnavailable, reason),
	}
}

type none struct {
	chordless
	refusal error
}

func (none) ReplyTo(context.Context) (string, error) { return "", nil }
func (none) Expect(string) *Slot                     { return nil }
func (none) Close() error                            { return nil }
func (n none) Forget(context.Context, []Step) error  { return n.refusal }

func (n none) State(context.Context, Ref) (protocol.TaskState, error) {
	return protocol.TaskState{}, n.refusal
}

func (n none) Follow(context.Context, Ref, func(protocol.TaskState) bool) error {
	return n.refusal
}

func (n none) Wait(context.Context, []Step) ([]Outcome, error) {
	return nil, n.refusal
}

// chordless is the chord half of a backend that cannot run them.
type chordless struct{ reason string }

func (c chordless) SupportsChords() error {
	return fmt.Errorf("%w: %s", ErrNoChords, c.reason)
}

func (c chordless) SetChordSize(context.Context, string, int, time.Duration) error {
	return c.SupportsChords()
}
