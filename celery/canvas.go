package celery

import "slices"

// Canvas is a chain, a group or a chord. It is a value: its methods return a
// changed copy, and it may be sent many times and from many goroutines.
type Canvas struct {
	kind canvasKind
	// parts are a chain's steps, a group's members, or a chord's header and body.
	parts     []Signature
	id        string
	link      []Signature
	linkError []Signature
}

type canvasKind uint8

const (
	chainKind canvasKind = iota
	groupKind
	chordKind
)

func (Canvas) isSignature() {}

// Chain runs its steps one after another. Each gets the result of the one before
// as its first argument, unless it is Immutable. Its result is the last step's.
//
// A group followed by a step is a chord. As in Python, a group of one member
// stands for that member here and gives no list, unless it directly follows a
// group that starts the chain. Chord always passes a list.
func Chain(steps ...Signature) Canvas {
	return Canvas{kind: chainKind, parts: slices.DeleteFunc(slices.Clone(steps), doesNothing)}
}

func doesNothing(step Signature) bool {
	c, ok := step.(Canvas)
	return ok && c.kind == chainKind && c.id == "" && len(c.parts)+len(c.link)+len(c.linkError) == 0
}

// Group runs its members side by side. Its result is the list of theirs, in
// order. As in Python, a group among them adds its own members to that list.
func Group(members ...Signature) Canvas {
	return Canvas{kind: groupKind, parts: slices.Clone(members)}
}

// Chord runs body with the list of the results of header's members, once all
// have succeeded. A header that is no group is the only member. The result is
// body's. Chords need the Redis result backend.
func Chord(header, body Signature) Canvas {
	return Canvas{kind: chordKind, parts: []Signature{header, body}}
}

// ChainOf is Chain for a slice of tasks.
func ChainOf(steps []Task) Canvas { return Canvas{kind: chainKind, parts: signaturesOf(steps)} }

// GroupOf is Group for a slice of tasks.
func GroupOf(members []Task) Canvas { return Canvas{kind: groupKind, parts: signaturesOf(members)} }

func signaturesOf(tasks []Task) []Signature {
	tasks = slices.Clone(tasks)
	signatures := make([]Signature, len(tasks))
	for i := range tasks {
		signatures[i] = &tasks[i]
	}
	return signatures
}

// WithID sets the ID of the canvas's Result: the id of a group, or that of the
// last step of a chain or a chord.
func (c Canvas) WithID(id string) Canvas {
	c.id = id
	return c
}

// Link adds callbacks that get the canvas's result, once, when it has succeeded.
// If that is the result of a group, they need the Redis backend, as a chord does.
func (c Canvas) Link(callbacks ...Signature) Canvas {
	c.link = slices.Concat(c.link, callbacks)
	return c
}

// LinkError adds errbacks that are called when a step of the canvas fails. The
// plain members of a chord are reported together, once all have ended.
func (c Canvas) LinkError(errbacks ...Signature) Canvas {
	c.linkError = slices.Concat(c.linkError, errbacks)
	return c
}

// openSignature returns the task or the canvas that s is, or neither.
func openSignature(s Signature) (*Task, *Canvas) {
	switch s := s.(type) {
	case Task:
		return &s, nil
	case *Task:
		return s, nil
	case Canvas:
		return nil, &s
	case *Canvas:
		return nil, s
	}
	return nil, nil
}
