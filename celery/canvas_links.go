package celery

import (
	"context"

	"github.com/celery-headroom/headroom/protocol"
)

// link gives a task that is sent outside a canvas its callbacks and errbacks.
func (o *outgoing) link(ctx context.Context) error {
	b := o.client.newBuilder(ctx, o.fitter)
	b.home, b.givenIDs[o.task.ID] = &o.message.Signature, true
	err := b.linkTask(b.home, &o.task)
	b.routeRelays()
	return err
}

func (b *builder) linkTask(call *protocol.Signature, task *Task) (err error) {
	if call.Link, err = b.callbacks(task.Link); err == nil {
		call.LinkError, err = b.errbacks(task.LinkError)
	}
	return err
}

// linkResult hangs callbacks on the result of l.
func (b *builder) linkResult(l *line, link []Signature) error {
	if l.endsInGroup() {
		if err := b.addRelay(l); err != nil {
			return err
		}
	}
	callbacks, err := b.callbacks(link)
	last := l.last().call
	last.Link = append(last.Link, callbacks...)
	return err
}

// linkErrors has each failure in lines call the errbacks.
func (b *builder) linkErrors(linkError []Signature, lines ...line) error {
	if len(linkError) == 0 {
		return nil
	}
	errbacks, err := b.errbacks(linkError)
	if err != nil || len(errbacks) == 0 {
		return err
	}
	return b.watch(lines, errbacks)
}

func (b *builder) callbacks(list []Signature) ([]*protocol.Signature, error) {
	if len(list) == 0 {
		return nil, nil
	}
	// A middleware or a default may have brought these.
	if err := checkExtent(list); err != nil {
		return nil, err
	}
	if err := b.descend(); err != nil {
		return nil, err
	}
	defer b.ascend()
	defer func(was bool) { b.inCallback = was }(b.inCallback)
	b.inCallback = true

	signatures := make([]*protocol.Signature, 0, len(list))
	for _, s := range list {
		l := line{later: true}
		if err := b.add(&l, s, ""); err != nil {
			return nil, err
		}
		if err := b.complete(&l); err != nil {
			return nil, err
		}
		if signature := l.signature(); signature != nil {
			signatures = append(signatures, signature)
		}
	}
	return signatures, nil
}

func (b *builder) errbacks(list []Signature) ([]*protocol.Signature, error) {
	defer func(was bool) { b.inErrback = was }(b.inErrback)
	b.inErrback = true
	errbacks, err := b.callbacks(list)
	for i, errback := range errbacks {
		// A worker would call a bare chain with objects that no message can carry.
		if errback.Kind == protocol.KindChain {
			errbacks[i] = &protocol.Signature{Kind: protocol.KindGroup, Tasks: []*protocol.Signature{errback}}
		}
	}
	return errbacks, err
}

// complete is for a line to which nothing more is added.
func (b *builder) complete(l *line) error {
	if err := b.watchHeaders(l.stages); err != nil {
		return err
	}
	_, _, err := b.checkCopies(l.stages, 0, false)
	return err
}

// watch adds errbacks to the tasks of lines. The members of a chord are left
// out, since watchHeaders has its body speak for them.
func (b *builder) watch(lines []line, errbacks []*protocol.Signature) error {
	for _, l := range lines {
		for _, s := range l.stages {
			if s.isGroup() {
				continue
			}
			if err := b.addErrbacks(s.call, errbacks); err != nil {
				return err
			}
		}
		if l.endsInGroup() {
			if err := b.watch(l.last().members, errbacks); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *builder) addErrbacks(call *protocol.Signature, errbacks []*protocol.Signature) error {
	call.LinkError = append(call.LinkError, errbacks...)
	return b.growBy(errbacks)
}

// watchHeaders makes sure that the errbacks of each chord's body hear of any
// failure in its header.
func (b *builder) watchHeaders(stages []stage) error {
	for i, s := range stages {
		for _, member := range s.members {
			if i+1 < len(stages) && len(stages[i+1].call.LinkError) > 0 {
				if err := b.watchUnreported(member.stages, stages[i+1].call.LinkError); err != nil {
					return err
				}
			}
			if err := b.watchHeaders(member.stages); err != nil {
				return err
			}
		}
	}
	return nil
}

// watchUnreported adds errbacks where a failure inside a member of a chord never
// reaches that chord. A worker reports only that of the member's last task, and
// of a task that has the last one in its chain, outside any inner chord.
func (b *builder) watchUnreported(stages []stage, errbacks []*protocol.Signature) error {
	last := len(stages) - 1
	endsInChord := last > 0 && len(stages[last-1].members) > 0
	reported := func(i int) bool { return i == last || !endsInChord }
	for i, s := range stages {
		var err error
		switch {
		case !s.isGroup() && !reported(i):
			err = b.addErrbacks(s.call, errbacks)
		case s.isGroup() && reported(i+1):
			err = b.watch(s.members, errbacks)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
