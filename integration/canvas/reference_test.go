package canvas_test

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"slices"
)

// ending is how a canvas ended, and which tasks were called with what.
type ending struct {
	State string
	Value any
	Calls []string
}

func (e ending) String() string { return fmt.Sprint(e.State, " ", asJSON(e.Value), " ", e.Calls) }

func asJSON(v any) string {
	text, _ := json.Marshal(v) // only lists and strings
	return string(text)
}

// evaluator gives a canvas its plain meaning, as docs/canvas.md states it.
type evaluator struct{ calls []string }

type verdict int

const (
	succeeded verdict = iota
	failed
	// groupFailed is a failure that the next task, a chord's body, has yet to hear of.
	groupFailed
)

func plainMeaning(n *node) ending {
	var e evaluator
	value, verdict := e.run(n, []any{})
	slices.Sort(e.calls)
	if verdict != succeeded {
		return ending{State: "failure", Calls: e.calls}
	}
	// As in Python, a whole canvas that is a group of one adds no list to a list.
	if isJustGroup(n) && len(value.([]any)) == 1 {
		if inner, ok := value.([]any)[0].([]any); ok {
			value = inner
		}
	}
	return ending{"success", value, e.calls}
}

func (e *evaluator) run(n *node, args []any) (value any, v verdict) {
	switch n.Kind {
	case "chain":
		value, v = e.sequence(unrollAll(n.Parts), args)
	case "chord":
		value, v = e.sequence(n.Parts, args)
	case "group":
		value, v = e.group(n.Parts, args)
	case "step":
		if n.Immutable {
			args = []any{}
		}
		e.calls = append(e.calls, n.Label+asJSON(args))
		if value = fmt.Sprint(n.Label, "#", crc32.ChecksumIEEE([]byte(asJSON(args)))); n.Fail {
			v = failed
		}
	default:
		e.calls, value = append(e.calls, n.Label+"!"), n.Label
	}
	if v == succeeded {
		e.call(n.Link, value)
		return value, v
	}
	e.call(n.LinkError, nil)
	if n.Link != nil {
		v = failed // the callbacks were the body
	}
	return nil, v
}

func (e *evaluator) call(callbacks []*node, argument any) {
	for _, callback := range callbacks {
		e.run(callback, []any{argument})
	}
}

func (e *evaluator) sequence(steps []*node, args []any) (value any, v verdict) {
	for i, step := range steps {
		if value, v = e.run(step, args); v == groupFailed && i+1 < len(steps) {
			e.failBody(steps[i+1])
			return nil, failed
		} else if v != succeeded {
			return nil, v
		}
		args = []any{value}
	}
	return value, v
}

// failBody calls the errbacks of the task that n starts with, if it starts with one.
func (e *evaluator) failBody(n *node) bool {
	if n.Kind == "group" || n.Kind == "chord" || n.Kind == "chain" && !e.failBody(unrollAll(n.Parts)[0]) {
		return false
	}
	e.call(n.LinkError, nil)
	return true
}

func (e *evaluator) group(members []*node, args []any) (any, verdict) {
	values, all := []any{}, succeeded
	for _, member := range members {
		switch value, v := e.run(member, args); {
		case v != succeeded:
			all = groupFailed
		case isJustGroup(member):
			values = append(values, value.([]any)...)
		default:
			values = append(values, value)
		}
	}
	return values, all
}

func isJustGroup(n *node) bool {
	if n.Link == nil && n.Kind == "chain" && len(n.Parts) == 1 {
		return isJustGroup(unrollAll(n.Parts)[0])
	}
	return n.Link == nil && n.Kind == "group"
}

// unrollAll lets each group of one in a chain stand for its member.
func unrollAll(steps []*node) []*node {
	steps = slices.Clone(steps)
	for i, step := range steps {
		if i == 1 && isJustGroup(steps[0]) {
			continue
		}
		if step.Kind == "group" && len(step.Parts) == 1 && step.Link == nil {
			steps[i] = &node{Kind: "chain", Parts: step.Parts, LinkError: step.LinkError}
		}
	}
	return steps
}
