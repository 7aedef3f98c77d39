package celery

import (
	"context"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/celery-headroom/headroom/budget"
	"github.com/celery-headroom/headroom/internal/transport"
	"github.com/celery-headroom/headroom/protocol"
)

const (
	// A buffer with more unused room is left to the garbage collector, so that a
	// large one lives only while the messages are large.
	maxSpareRoom   = 1 << 20
	maxPooledTable = 64
)

// outgoing is one message on the path that every task takes:
//
//	describe → encode → upload → publish → wait → finish
//
// outgoing_build.go has the first two steps, and outgoing_deliver.go the next three.
type outgoing struct {
	client *Client
	// hookCtx is what the middleware returned.
	hookCtx context.Context
	fitter  *budget.Fitter
	alone   budget.Fitter

	task    Task
	message protocol.Message
	plan    budget.Plan
	wire    transport.Message
	result  *Result
	// pending is set for an asynchronous send.
	pending *Pending
	// awaited is set if the sender waits for this message alone.
	awaited bool
	// embeds is set for a message of a canvas.
	embeds embedCache
	// published says that the message has been offered to the transport.
	published bool
	// argumentsEnd is where the part of body begins that depends on the plan.
	argumentsEnd int

	reusable
}

type reusable struct {
	table            amqp.Table
	body, compressed []byte
	settled          chan error
}

var outgoings = sync.Pool{New: func() any {
	return &outgoing{reusable: reusable{table: amqp.Table{}, settled: make(chan error, 1)}}
}}

// newOutgoing takes the fitter of a batch, or nil. The caller must call finish.
func (c *Client) newOutgoing(ctx context.Context, shared *budget.Fitter) *outgoing {
	o := outgoings.Get().(*outgoing)
	o.client, o.hookCtx, o.fitter = c, ctx, shared
	if shared == nil {
		o.alone.Policy, o.fitter = &c.config.Budget, &o.alone
	}
	o.message.Origin, o.message.Legacy, o.message.Sent = c.origin, c.legacy, time.Now()
	return o
}

// start takes task as far as the transport. If it returns nil, a wait must follow.
func (o *outgoing) start(ctx context.Context, task *Task) error {
	err := o.describe(ctx, task)
	if err == nil {
		err = o.encode()
	}
	if err == nil {
		err = o.upload(ctx)
	}
	if err != nil {
		return notSent(o.task.ID, err)
	}
	return o.publish(ctx)
}

// finish reports the outcome of the send, and gives o up.
func (o *outgoing) finish(err error) (*Result, error) {
	c, result := o.client, o.result
	if err != nil {
		result = nil
	} else {
		result.Budget = o.plan.Report
		if c.config.SendEvents {
			c.announce(o.hookCtx, &o.message)
		}
	}
	if c.config.Observer != nil {
		c.observe(o.hookCtx, o.outcome(err))
	}
	o.release()
	return result, err
}

func (o *outgoing) outcome(err error) Outcome {
	m := &o.message
	return Outcome{
		Task: o.task.Name, ID: o.task.ID, Queue: m.Queue, Exchange: m.Exchange, RoutingKey: m.RoutingKey,
		Err: err, Duration: time.Since(m.Sent), BodySize: len(o.plan.Properties.Body), Budget: o.plan.Report,
	}
}

func (o *outgoing) release() {
	if oversized(o.body) || oversized(o.compressed) || len(o.table) > maxPooledTable {
		return
	}
	clear(o.table)
	o.body, o.compressed = o.body[:0], o.compressed[:0]
	*o = outgoing{reusable: o.reusable}
	outgoings.Put(o)
}

func oversized(buffer []byte) bool { return cap(buffer)-len(buffer) > max(len(buffer), maxSpareRoom) }
