package celery

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/celery-headroom/headroom/budget"
	"github.com/celery-headroom/headroom/protocol"
)

// builder resolves the tasks of one send, and arranges them in lines.
type builder struct {
	client *Client
	ctx    context.Context
	// laterCtx is what the middleware gets for a later step.
	laterCtx context.Context
	fitter   *budget.Fitter

	// messages must all be finished, whatever happens.
	messages []*outgoing
	// home is the first task. The relays go where it goes.
	home   *protocol.Signature
	relays []*protocol.Signature
	// givenIDs leaves out the random ones.
	givenIDs map[string]bool

	size, depth           int
	inCallback, inErrback bool
	scale                 *scale
}

func (c *Client) newBuilder(ctx context.Context, fitter *budget.Fitter) *builder {
	return &builder{
		client: c, ctx: ctx, laterCtx: context.WithValue(ctx, laterStepKey{}, true),
		fitter: fitter, givenIDs: map[string]bool{},
	}
}

// add appends s to l. If id is not empty, it is that of s's result.
func (b *builder) add(l *line, s Signature, id string) error {
	task, canvas := openSignature(s)
	switch {
	case task != nil:
		return b.addTask(l, *task, id)
	case canvas != nil:
		return b.addCanvas(l, *canvas, id)
	}
	return invalid("", fmt.Errorf("a step, member or callback is %v; want a Task, chain, group or chord that is not nil", reflect.TypeOf(s)))
}

func (b *builder) addCanvas(l *line, c Canvas, id string) (err error) {
	if id, err = oneID(c.id, id); err != nil {
		return err
	}
	start := len(l.stages)
	switch c.kind {
	case chainKind:
		err = b.addSteps(l, c.parts, id)
	case groupKind:
		err = b.addGroup(l, c.parts, id)
	case chordKind:
		err = b.addChord(l, c.parts[0], c.parts[1], id)
	}
	if err == nil && len(c.link) > 0 {
		err = b.linkResult(l, c.link)
	}
	if err != nil {
		return err
	}
	return b.linkErrors(c.linkError, *l.since(start))
}

func (b *builder) addSteps(l *line, steps []Signature, id string) error {
	if len(steps) == 0 {
		return invalid("", errors.New("a chain has no steps"))
	}
	start := len(l.stages)
	for i, step := range steps {
		var stepID string
		if i == len(steps)-1 {
			stepID = id
		}
		// Python takes the step after a leading group as a chord's body, as it is.
		if i != 1 || !l.since(start).isJustGroup() {
			step = unrolled(step)
		}
		if err := b.add(l, step, stepID); err != nil {
			return located(err, steps[i], "step", i)
		}
	}
	return nil
}

// located says which part is invalid. Only the innermost canvas does, so that
// the text stays short.
func located(err error, part Signature, role string, index int) error {
	if _, canvas := openSignature(part); canvas != nil {
		return err
	}
	return invalidAt(err, role, index)
}

func invalidAt(err error, role string, index int) error {
	if cause := notSent("", err); errors.Is(cause.Kind, ErrInvalid) {
		return invalid("", fmt.Errorf("the %s at index %d: %w", role, index, cause.Err))
	}
	return err
}

// unrolled does to a group of one what Python's chain does.
func unrolled(step Signature) Signature {
	if group := plainGroup(step); group != nil && len(group.parts) == 1 {
		return Canvas{kind: chainKind, parts: group.parts, linkError: group.linkError}
	}
	return step
}

// plainGroup returns s if it is a group whose list no callback waits for.
func plainGroup(s Signature) *Canvas {
	if _, isTask := s.(Task); isTask {
		return nil
	}
	if _, c := openSignature(s); c != nil && c.kind == groupKind && len(c.link) == 0 {
		return c
	}
	return nil
}

func (b *builder) addChord(l *line, header, body Signature, id string) error {
	if _, c := openSignature(header); c == nil || c.kind != groupKind {
		header = Group(header)
	}
	if err := b.add(l, header, ""); err != nil {
		return err
	}
	return b.add(l, body, id)
}

func (b *builder) addGroup(l *line, members []Signature, id string) (err error) {
	if l.endsInGroup() {
		if err := b.addRelay(l); err != nil {
			return err
		}
	}
	if id == "" {
		id, err = newID()
	} else if err = protocol.CheckName("the group id", id); err != nil {
		err = invalid("", err)
	} else {
		err = b.claimID(id)
	}
	if err != nil {
		return err
	}
	if err := b.descend(); err != nil {
		return err
	}
	defer b.ascend()
	group := stage{groupID: id, members: make([]line, 0, len(members))}
	if err := b.addMembers(&group, members, l.later); err != nil {
		return err
	}
	l.stages, l.later = append(l.stages, group), l.later || len(group.members) > 0
	return nil
}

func (b *builder) addMembers(group *stage, members []Signature, later bool) error {
	for i, s := range members {
		if inner := plainGroup(s); inner != nil {
			start := len(group.members)
			if err := b.addMembers(group, inner.parts, later); err != nil {
				return err
			}
			if err := b.linkErrors(inner.linkError, group.members[start:]...); err != nil {
				return err
			}
			continue
		}
		member := line{later: later}
		if err := b.add(&member, s, ""); err != nil {
			return located(err, s, "member", i)
		}
		if member.isJustGroup() {
			group.members = append(group.members, member.last().members...)
		} else {
			group.members = append(group.members, member)
		}
	}
	return nil
}
