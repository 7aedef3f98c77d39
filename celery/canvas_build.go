package celery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/celery-headroom/headroom/budget"
	"github.com/celery-headroom/headroom/protocol"
)

// relayTask is built into every worker. With index=0 it returns its argument.
const relayTask = "celery.accumulate"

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

// addRelay gives the group at the end of l a task that returns its results.
func (b *builder) addRelay(l *line) (err error) {
	relay := stage{call: &protocol.Signature{Task: relayTask, Kwargs: map[string]any{"index": 0}}}
	switch {
	case !l.later:
		relay, err = b.resolve(&Task{Name: relayTask, Kwargs: relay.call.Kwargs}, false)
	case !b.inErrback:
		relay.call.ID, err = newID()
	}
	if err != nil {
		return err
	}
	relay.relay = true
	b.relays = append(b.relays, relay.call)
	return b.place(l, relay)
}

// routeRelays sends the relays to the one queue that surely has a worker.
func (b *builder) routeRelays() {
	if b.home == nil {
		return
	}
	route := b.home.Options
	b.client.router.address(&route)
	if b.home.Exchange == "" {
		route.Exchange, route.RoutingKey = "", ""
	}
	for _, relay := range b.relays {
		relay.Queue, relay.Exchange, relay.RoutingKey = route.Queue, route.Exchange, route.RoutingKey
		relay.Serializer = route.Serializer
	}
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
