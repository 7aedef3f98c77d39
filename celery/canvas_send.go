package celery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/celery-headroom/headroom/protocol/codec"
)

// maxHeldBytes bounds the encoded messages that wait for the rest of their
// canvas to be checked. Further ones are encoded again when their turn comes.
const maxHeldBytes = 32 << 20

func (c *Client) sendCanvas(ctx context.Context, canvas Canvas) (*Result, error) {
	batch := c.newBatch(0)
	b := c.newBuilder(ctx, &batch.fitter)
	var whole line
	start, result, err := b.prepare(&whole, canvas)
	if err != nil {
		// Each message has been through the middleware, so the observer is owed its end.
		for _, out := range b.messages {
			_, _ = out.finish(notSent(out.task.ID, err))
		}
		return nil, notSent("", err)
	}

	firsts, err := start.publish(ctx, batch)
	if err != nil {
		return start.failure(c, &whole, firsts, err)
	}
	// As in Python, a group of one that is sent by itself adds no list to a list.
	if len(whole.stages) == 1 && len(result.members) == 1 && result.members[0].group {
		result.members, result.parents = result.members[0].members, result.members[0].parents
	}
	if len(firsts) > 0 {
		result.Budget = firsts[0].Budget
	}
	return result, nil
}

// prepare does all that can fail before the first publish.
func (b *builder) prepare(whole *line, canvas Canvas) (start opening, result *Result, err error) {
	c, ctx := b.client, b.ctx
	if c.closed.Load() {
		return start, nil, &SendError{Kind: ErrClosed}
	}
	if err = checkExtent([]Signature{canvas}); err == nil {
		err = b.addCanvas(whole, canvas, "")
	}
	if err == nil {
		b.routeRelays()
		err = b.complete(whole)
	}
	if err == nil && len(b.messages) > 0 {
		err = c.connect(ctx)
	}
	if err == nil {
		result, err = c.expectResults(ctx, whole.stages, nil)
	}
	if err != nil {
		return start, nil, err
	}
	start.messages = make([]*outgoing, 0, len(b.messages))
	start.add(whole.stages, membership{})
	if err = start.encode(ctx); err == nil {
		err = start.announceChords(ctx, c)
	}
	return start, result, cmp.Or(err, ctx.Err())
}

// expectResults returns the Result of stages, which run after parents.
func (c *Client) expectResults(ctx context.Context, stages []stage, parents []*Result) (result *Result, err error) {
	for i := range stages {
		s := &stages[i]
		var own *Result
		if s.isGroup() {
			own = &Result{ID: s.groupID, client: c, group: true, members: make([]*Result, len(s.members))}
		} else if own, err = c.expectResult(ctx, s.call); err != nil {
			return nil, err
		}
		if s.out != nil {
			s.out.result = own
		}
		if s.relay {
			continue
		}
		if result != nil {
			parents = []*Result{result}
		}
		result, own.parents = own, parents
		for i := range s.members {
			if own.members[i], err = c.expectResults(ctx, s.members[i].stages, parents); err != nil {
				return nil, err
			}
		}
	}
	return result, nil
}

// encode checks every message, and then writes their blobs to the store.
func (o *opening) encode(ctx context.Context) error {
	var held int
	var spare []byte
	embeds := embedCache{}
	for i, out := range o.messages {
		out.embeds = embeds
		if spare != nil {
			out.body, spare = spare, nil
		}
		if err := cmp.Or(ctx.Err(), out.encode()); err != nil {
			return invalidAt(err, "message", i)
		}
		if held += len(out.body); held > maxHeldBytes {
			spare = out.dropBody()
		}
	}
	for _, out := range o.messages {
		if err := out.upload(ctx); err != nil {
			return err
		}
		out.wire.Deadline = time.Time{} // the publish has its own time
	}
	return nil
}

// dropBody gives up the buffer of an encoded message, which must be encoded again.
func (o *outgoing) dropBody() []byte {
	buffer := o.body
	o.body, o.compressed, o.plan.Embed = nil, nil, nil
	o.plan.Properties.Body, o.wire.Publishing.Body = nil, nil
	return buffer
}

func (o *opening) announceChords(ctx context.Context, c *Client) error {
	for _, group := range o.chords {
		ctx, cancel := c.bound(ctx)
		now := time.Now()
		err := c.backend.SetChordSize(ctx, group.groupID, len(group.members), group.due(now).Sub(now))
		cancel()
		if err != nil {
			return fmt.Errorf("telling the result backend of a chord: %w", err)
		}
	}
	return nil
}

// publish returns what SendBatch would for the first tasks.
func (o *opening) publish(ctx context.Context, b *batch) ([]*Result, error) {
	b.results = make([]*Result, len(o.messages))
	for i, out := range o.messages {
		b.stopped = cmp.Or(b.stopped, ctx.Err())
		err := b.stopped
		if err == nil && out.body == nil {
			err = out.encode()
		}
		if err != nil {
			b.end(i, out, notSent(out.task.ID, err))
			continue
		}
		b.track(ctx, i, out, out.publish(ctx))
	}
	return b.wait(ctx)
}

// failure returns what Send does if some of the first tasks were not confirmed.
func (o *opening) failure(c *Client, whole *line, firsts []*Result, err error) (*Result, error) {
	lead := whole.stages[0]
	if failed, ok := errors.AsType[*BatchError](err); ok && len(lead.members) == 0 && len(firsts) == 1 {
		return nil, failed.Errors[0]
	}
	if len(o.chords) > 0 {
		err = fmt.Errorf("%w; the members that were sent will run, but a chord that lacks one never runs its body", err)
	}
	return &Result{ID: lead.groupID, client: c, group: true, members: firsts}, err
}

// embedCache lets the members of a chord share the encoding of its body.
type embedCache map[embedKey][]byte

type embedKey struct {
	// body is the fitted signature, of which the fitter makes one for each frame size.
	body       any
	serializer codec.Serializer
}

// appendEmbed completes the body of o, which ends with its arguments.
func (o *outgoing) appendEmbed(dst []byte) ([]byte, error) {
	m, embed := &o.message, o.plan.Embed
	const followerKeys = 4 // any more are moved headers
	if o.embeds == nil || m.Chord == nil || len(embed) > followerKeys ||
		embed["callbacks"] != nil || embed["errbacks"] != nil || embed["chain"] != nil {
		return m.AppendEmbed(dst, embed)
	}
	key := embedKey{embed["chord"], m.Serializer}
	if encoded, ok := o.embeds[key]; ok {
		return append(dst, encoded...), nil
	}
	body, err := m.AppendEmbed(dst, embed)
	if err == nil {
		clear(o.embeds) // the members of a chord come together
		o.embeds[key] = append([]byte(nil), body[len(dst):]...)
	}
	return body, err
}
