package transport

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Engine is the part of a Transport that is the same for every broker: it
// bounds, queues, resends and times out messages, and keeps a Session of its
// Link alive while there is work. A transport embeds it and adds the rest.
type Engine struct {
	link     Link
	log      *slog.Logger
	maxCount int
	maxBytes int

	frameSize atomic.Int64
	life      context.Context
	end       context.CancelFunc
	workers   sync.WaitGroup
	wake      chan struct{}

	mu sync.Mutex
	// A flight moves from waiting (for room) through queued to sent.
	waiting, queued, sent flightList
	published             uint64
	expiry                alarm
	linger                alarm
	started               bool
	writerIdle            bool
	session               Session
	dial                  *dialRound // the round that callers of Session wait for
	trouble               *Error     // why messages do not move, if we know
	drained               chan struct{}
	closing               bool
}

// NewEngine returns an engine that has not connected, and has no goroutine yet.
func NewEngine(link Link, options Options) *Engine {
	e := &Engine{
		link:     link,
		log:      options.Logger,
		maxCount: options.MaxInFlight,
		maxBytes: options.MaxInFlightBytes,
		wake:     make(chan struct{}, 1),
		drained:  make(chan struct{}),
	}
	e.life, e.end = context.WithCancel(context.Background())
	e.frameSize.Store(DefaultFrameSize)
	e.expiry.ring, e.linger.ring = e.expire, e.endLinger
	return e
}

// FrameSize implements Transport.
func (e *Engine) FrameSize() int { return int(e.frameSize.Load()) }

// Publish implements Transport. A message above the byte bound travels alone.
func (e *Engine) Publish(ctx context.Context, m *Message) error {
	if err := ctx.Err(); err != nil {
		return m.failed(&Error{Err: err})
	}
	f := &Flight{
		engine:    e,
		message:   m,
		deadline:  m.Deadline,
		size:      m.HeaderSize + len(m.Publishing.Body),
		frameSize: m.FrameSize,
	}
	e.mu.Lock()
	if e.closing {
		e.mu.Unlock()
		return m.failed(&Error{Kind: ErrClosed})
	}
	m.flight = f
	if e.waiting.count > 0 || !e.hasRoom(f) {
		f.admitted = make(chan struct{})
		e.waiting.insert(f, nil)
		e.mu.Unlock()
		return e.awaitRoom(ctx, f, m)
	}
	e.enqueue(f)
	e.nudge()
	e.mu.Unlock()
	return nil
}

func (e *Engine) inFlight() int { return e.queued.count + e.sent.count }

func (e *Engine) hasRoom(f *Flight) bool {
	count := e.inFlight()
	return count == 0 || count < e.maxCount && e.queued.bytes+e.sent.bytes+f.size <= e.maxBytes
}

func (e *Engine) enqueue(f *Flight) {
	e.published++
	f.order = e.published
	e.queued.insert(f, nil)
	e.expiry.setBy(f.deadline)
}

func (e *Engine) awaitRoom(ctx context.Context, f *Flight, m *Message) error {
	ctx, cancel := context.WithDeadline(ctx, f.deadline)
	defer cancel()
	select {
	case <-f.admitted:
	case <-ctx.Done():
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if f.order != 0 {
		return nil
	}
	m.flight = nil
	if f.list == nil {
		return m.failed(&Error{Kind: ErrClosed})
	}
	e.waiting.remove(f)
	e.madeRoom()
	return m.failed(e.explain(fmt.Errorf("waiting for room among the tasks in flight: %w", ctx.Err())))
}

// madeRoom lets everything go on that waited for flights to end.
func (e *Engine) madeRoom() {
	for f := e.waiting.first; f != nil && e.hasRoom(f); f = e.waiting.first {
		e.waiting.remove(f)
		e.enqueue(f)
		close(f.admitted)
	}
	e.nudge()
	if e.drained != nil && e.closing && e.inFlight() == 0 {
		close(e.drained)
		e.drained = nil
	}
}

// explain adds what we know of the broker's state to the reason for giving up.
func (e *Engine) explain(reason error) *Error {
	if e.trouble == nil {
		return &Error{Err: reason}
	}
	err := *e.trouble
	if err.Err != nil {
		reason = fmt.Errorf("%w; last failure: %w", reason, err.Err)
	}
	err.Err = reason
	return &err
}

// decide fixes f's outcome, unless it has one. The caller then settles f
// outside the lock, because owners are slow and may come straight back.
func (e *Engine) decide(f *Flight, failure *Error) {
	if f.list != nil {
		f.list.remove(f)
		f.failure = failure
	}
}

// conclude decides the flights and settles them. It releases e.mu.
func (e *Engine) conclude(failure *Error, flights ...*Flight) {
	for _, f := range flights {
		e.decide(f, failure)
	}
	e.madeRoom()
	e.mu.Unlock()
	for _, f := range flights {
		f.settle()
	}
}

func (e *Engine) finish(f *Flight, failure *Error) {
	e.mu.Lock()
	e.conclude(failure, f)
}

// Confirm settles flights that the broker has taken.
func (e *Engine) Confirm(flights ...*Flight) {
	e.mu.Lock()
	e.conclude(nil, flights...)
}

func (e *Engine) requeue(f *Flight) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if f.list != &e.sent {
		return
	}
	e.sent.remove(f)
	next := e.queued.first
	for next != nil && next.order < f.order {
		next = next.next
	}
	e.queued.insert(f, next)
	e.nudge()
}

// Abandon implements Transport.
func (e *Engine) Abandon(m *Message, cause error) {
	e.mu.Lock()
	if f := m.flight; f != nil && f.order != 0 {
		e.conclude(e.explain(cause), f)
	} else {
		e.mu.Unlock()
	}
}

func (e *Engine) unsettled() []*Flight {
	return e.queued.appendTo(e.sent.appendTo(make([]*Flight, 0, e.inFlight())))
}

// expiryStep bounds how often all flights are searched for passed deadlines.
const expiryStep = 10 * time.Millisecond

func (e *Engine) expire() {
	e.mu.Lock()
	e.expiry.stop()
	now := time.Now()
	var late []*Flight
	for _, f := range e.unsettled() {
		if left := f.deadline.Sub(now); left > 0 {
			e.expiry.setBy(now.Add(max(left, expiryStep)))
		} else {
			late = append(late, f)
		}
	}
	e.conclude(e.explain(context.DeadlineExceeded), late...)
}

// Broadcast implements Transport. The session sees a Message with Broadcast set.
func (e *Engine) Broadcast(ctx context.Context, to Exchange, routingKey string, msg amqp.Publishing) error {
	deadline, ok := ctx.Deadline()
	if !ok {
		deadline = time.Now().Add(broadcastTimeout)
	}
	outcome := make(outcomeChannel, 1)
	m := &Message{Exchange: to.Name, RoutingKey: routingKey, Publishing: msg, Broadcast: &to, Deadline: deadline, Owner: outcome}
	if err := e.Publish(ctx, m); err != nil {
		return err
	}
	select {
	case err := <-outcome:
		return err
	case <-ctx.Done():
		e.Abandon(m, ctx.Err())
		return <-outcome
	}
}

const broadcastTimeout = 30 * time.Second

type outcomeChannel chan error

func (c outcomeChannel) Settle(err error) { c <- err }

// Go runs work in a goroutine. Close cancels its context and waits for it.
// Once the engine is closing, Go returns an error instead.
func (e *Engine) Go(work func(ctx context.Context)) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closing {
		return &Error{Kind: ErrClosed}
	}
	e.workers.Go(func() { work(e.life) })
	return nil
}

// Close implements Transport. Its error counts the messages that it gave up.
func (e *Engine) Close(ctx context.Context) error {
	e.mu.Lock()
	drained := e.drained
	e.closing = true
	for f := e.waiting.first; f != nil; f = e.waiting.first {
		e.waiting.remove(f)
		close(f.admitted)
	}
	e.madeRoom()
	e.mu.Unlock()
	if drained != nil {
		select {
		case <-drained:
		case <-ctx.Done():
		}
	}

	e.mu.Lock()
	rest, session := e.unsettled(), e.session
	cause := &Error{Kind: ErrClosed, Err: ctx.Err()}
	if e.trouble != nil && len(rest) > 0 {
		cause.Err = fmt.Errorf("%w; last failure: %s", ctx.Err(), e.trouble.cause())
	}
	e.expiry.stop()
	e.linger.stop()
	e.conclude(cause, rest...)

	e.end()
	if session != nil {
		_ = session.Close(ctx) // Every message has its outcome by now.
	}
	e.workers.Wait()
	return undelivered(rest, cause)
}

func undelivered(rest []*Flight, cause *Error) error {
	if len(rest) == 0 {
		return nil
	}
	unknown := 0
	for _, f := range rest {
		f.mu.Lock()
		if f.written {
			unknown++
		}
		f.mu.Unlock()
	}
	err := *cause
	err.MaybeSent = unknown > 0
	err.Text = fmt.Sprintf("%d tasks were not sent and %d more were not confirmed", len(rest)-unknown, unknown)
	return &err
}
