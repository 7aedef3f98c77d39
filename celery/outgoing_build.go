package celery

import (
	"context"
	"slices"

	"github.com/celery-headroom/headroom/budget"
	"github.com/celery-headroom/headroom/internal/transport"
	"github.com/celery-headroom/headroom/protocol"
	"github.com/celery-headroom/headroom/protocol/codec"
)

// describe turns task into the message and its Result.
func (o *outgoing) describe(ctx context.Context, task *Task) (err error) {
	if err = o.resolve(ctx, task); err != nil {
		return err
	}
	if len(o.task.Link)+len(o.task.LinkError) > 0 {
		if err = o.link(ctx); err != nil {
			return err
		}
	}
	if o.result, err = o.client.expectResult(ctx, &o.message.Signature); err != nil {
		return err
	}
	if o.pending != nil {
		o.pending.ID = o.task.ID
		if err := o.message.Detach(); err != nil {
			return invalid(o.task.Name, err)
		}
	}
	return nil
}

func (o *outgoing) resolve(ctx context.Context, task *Task) (err error) {
	o.task = *task
	o.hookCtx, err = o.client.resolve(ctx, &o.task, &o.message.Signature)
	return err
}

// resolve gives task its id, applies the middleware, its route and the client's
// defaults to it, and writes it into call. It returns the middleware's context.
func (c *Client) resolve(ctx context.Context, task *Task, call *protocol.Signature) (_ context.Context, err error) {
	if c.closed.Load() {
		return ctx, &SendError{Kind: ErrClosed}
	}
	id := task.ID
	if id == "" {
		if id, err = newID(); err != nil {
			return ctx, err
		}
		task.ID = id
	}
	if len(c.config.Middleware) > 0 {
		task.Link, task.LinkError = slices.Clone(task.Link), slices.Clone(task.LinkError)
	}
	if ctx, err = c.runMiddleware(ctx, task); err != nil {
		return ctx, err
	}
	if task.ID == "" {
		task.ID = id
	}
	if route := c.router.match(task.Name); route != nil {
		task.inheritRoute(route)
	}
	task.inherit(&c.config.Defaults)
	if err := task.lower(call); err != nil {
		return ctx, invalid(task.Name, err)
	}
	return ctx, nil
}

// expectResult returns call's Result, and tells call where to reply.
func (c *Client) expectResult(ctx context.Context, call *protocol.Signature) (_ *Result, err error) {
	result := &Result{ID: call.ID, client: c, ignored: call.IgnoreResult != nil && *call.IgnoreResult}
	if result.ignored {
		return result, nil
	}
	if call.ReplyTo, err = c.replyTo(ctx); err != nil {
		return nil, err
	}
	result.expect()
	return result, nil
}

// replyTo waits for the backend's reply queue once, and then costs no timer.
func (c *Client) replyTo(ctx context.Context) (string, error) {
	if known := c.replyAddress.Load(); known != nil {
		return *known, nil
	}
	ctx, cancel := c.bound(ctx)
	defer cancel()
	address, err := c.backend.ReplyTo(ctx)
	if err == nil {
		c.replyAddress.Store(new(address))
	}
	return address, err
}

// encode makes the message ready for the wire. It does no I/O.
func (o *outgoing) encode() error {
	m := &o.message
	o.client.router.address(&m.Options)
	body, err := m.AppendArguments(o.body[:0])
	if err != nil {
		return invalid(m.Task, err)
	}
	o.body, o.argumentsEnd = body, len(body)
	o.wire = transport.Message{
		TaskID: m.ID, Exchange: m.Exchange, RoutingKey: m.RoutingKey, Queue: m.Queue,
		ETA: m.Due(), AtMostOnce: o.task.Delivery == AtMostOnce, Owner: o,
	}
	return o.fit()
}

// fit completes the message for the transport's present frame size.
func (o *outgoing) fit() (err error) {
	c := o.client
	frame := budget.Frame{Size: c.transport.FrameSize(), Growth: c.transport.Growth(&o.wire), Nominal: c.frameless}
	clear(o.table)
	if o.plan, err = o.fitter.Fit(&o.message, frame, o.table); err == nil {
		err = o.completeBody()
	}
	if err != nil {
		return invalid(o.message.Task, err)
	}
	o.wire.Publishing, o.wire.FrameSize, o.wire.HeaderSize = o.plan.Properties, frame.Size, o.plan.Report.Size
	return nil
}

func (o *outgoing) completeBody() error {
	body, err := o.appendEmbed(o.body[:o.argumentsEnd])
	if err != nil {
		return err
	}
	o.body = body
	if o.message.Compression != codec.None {
		if body, err = o.message.Compression.Append(o.compressed[:0], body); err != nil {
			return err
		}
		o.compressed = body
	}
	o.plan.Properties.Body = body
	return o.checkSize()
}

func (o *outgoing) checkSize() error {
	var tableSize int
	if o.client.frameless {
		tableSize = o.plan.Report.Size
	}
	size, limit := len(o.plan.Properties.Body)+tableSize, o.client.config.Broker.MaxBodySize
	if size <= limit {
		return nil
	}
	err := &BodySizeError{Size: size, Limit: limit, Headers: tableSize}
	for _, move := range o.plan.Report.Moves {
		if move.To == budget.InBody {
			err.Headers += move.Size
		}
	}
	return err
}
