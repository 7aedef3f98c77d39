package backend

import (
	"context"
	"errors"
	"fmt"

	"github.com/celery-headroom/headroom/protocol"
)

// tally decides when a wait is over, and how it ended.
type tally struct {
	reader   protocol.ReplyReader
	steps    []Step
	outcomes []Outcome
	// missing counts the wanted steps that are still owed.
	missing int
	// err is the trouble of the earliest step that has any, at errStep. Celery
	// copies a failure to later steps, so the earliest is the cause.
	err     error
	errStep int
}

func newTally(reader protocol.ReplyReader, steps []Step) *tally {
	t := &tally{reader: reader, steps: steps, outcomes: make([]Outcome, len(steps))}
	for _, step := range steps {
		if step.Wanted {
			t.missing++
		}
	}
	return t
}

func (t *tally) add(i int, r record) {
	if t.outcomes[i].Ended || r.empty() {
		return
	}
	step := t.steps[i]
	state, err := r.decode(t.reader)
	switch {
	case err != nil:
		// The value of an earlier step is of no concern, but a refused pickle
		// would hide its failure as well.
		if step.Wanted || errors.Is(err, protocol.ErrPickleRefused) {
			t.fail(i, fmt.Errorf("task %s: %w", step.ID, err))
		}
	case state.Status == protocol.StateSuccess:
		t.outcomes[i].Ended = true
		if step.Wanted {
			t.outcomes[i].Value = state.Result
			t.missing--
		}
	case protocol.IsFinal(state.Status):
		t.fail(i, &StepError{ID: step.ID, State: state})
	}
}

func (t *tally) fail(i int, err error) {
	t.outcomes[i] = Outcome{Ended: true, Err: err}
	switch {
	case t.steps[i].Independent:
		t.missing--
	case t.err == nil || i < t.errStep:
		t.err, t.errStep = err, i
	}
}

func (t *tally) over() bool { return t.missing == 0 || t.err != nil }

// failure returns what ended the wait early, if anything did.
func (t *tally) failure() error {
	if t.missing == 0 {
		return nil
	}
	return t.err
}

// await feeds the tally from w until it is over.
func (t *tally) await(ctx context.Context, w *watch) error {
	for !t.over() {
		updates, err := w.next(ctx)
		if err != nil {
			return fmt.Errorf("waiting for %s: %w", t.describeMissing(), err)
		}
		for _, u := range updates {
			t.add(u.step, u.record)
		}
	}
	return nil
}

func (t *tally) describeMissing() string {
	for i, step := range t.steps {
		switch {
		case !step.Wanted || t.outcomes[i].Ended:
		case t.missing == 1:
			return "task " + step.ID
		default:
			return fmt.Sprintf("task %s and %d more", step.ID, t.missing-1)
		}
	}
	return "no task"
}
