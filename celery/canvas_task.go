package celery

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/celery-headroom/headroom/protocol"
)

func (b *builder) addTask(l *line, task Task, id string) (err error) {
	if task.ID, err = oneID(task.ID, id); err != nil {
		return err
	}
	if b.inCallback {
		// A default callback would otherwise be its own callback, without end.
		task.Link, task.LinkError = notNil(task.Link), notNil(task.LinkError)
	}
	s, err := b.resolve(&task, l.later)
	if err != nil {
		return err
	}
	b.home = cmp.Or(b.home, s.call)
	if err := b.linkTask(s.call, &task); err != nil {
		return err
	}
	return b.place(l, s)
}

// resolve puts task through the first step of the send path.
func (b *builder) resolve(task *Task, later bool) (s stage, err error) {
	if err := b.grow(1); err != nil {
		return s, err
	}
	var random string
	if task.ID == "" {
		if random, err = newID(); err != nil {
			return s, err
		}
		task.ID = random
	}
	if later {
		s.call = new(protocol.Signature)
		step := new(*task) // only a later step's copy goes to the heap
		_, err = b.client.resolve(b.laterCtx, step, s.call)
		*task = *step
	} else {
		s.out = b.client.newOutgoing(b.ctx, b.fitter)
		b.messages = append(b.messages, s.out)
		s.call = &s.out.message.Signature
		err = s.out.resolve(b.ctx, task)
		*task = s.out.task
	}
	switch {
	case err != nil:
		return s, err
	case task.ID != random:
		return s, b.claimID(task.ID)
	case b.inErrback:
		s.call.ID = "" // it may be called more than once, so the worker makes its id
	}
	return s, nil
}

// place appends a task to l. After a group, the task is the body of a chord.
func (b *builder) place(l *line, task stage) error {
	if l.endsInGroup() {
		if err := b.client.backend.SupportsChords(); err != nil {
			return invalid(task.call.Task, fmt.Errorf("it waits for a group, which makes a chord: %w", err))
		}
		members := l.last().members
		for i := range members {
			if !members[i].endsInGroup() {
				continue
			}
			if err := b.addRelay(&members[i]); err != nil {
				return err
			}
		}
		if call := task.call; len(members) == 0 && !call.Immutable {
			call.Args, call.Immutable = slices.Concat([]any{[]any{}}, call.Args), true
		}
	}
	l.stages, l.later = append(l.stages, task), true
	return nil
}

func (b *builder) claimID(id string) error {
	if b.givenIDs[id] {
		return invalid("", fmt.Errorf("the id %.80q is used twice; leave an id empty to get a new one for each use", id))
	}
	b.givenIDs[id] = true
	return nil
}

// oneID returns the id of a step whose result is also that of a canvas.
func oneID(own, outer string) (string, error) {
	if own != "" && outer != "" && own != outer {
		return "", invalid("", fmt.Errorf("a canvas has the id %.80q and its last step the id %.80q, but they share one result", outer, own))
	}
	return cmp.Or(own, outer), nil
}

func notNil(list []Signature) []Signature {
	if list == nil {
		return []Signature{}
	}
	return list
}
