package transport

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Engine is the part of a Transport that is the same for every broker: it
// bounds, queues, resends and times out messages, and keeps a Session of its
// Link alive while there is work. A transport embeds it and adds the rest.
type Engine struct {
	link     Link
	log      *slog.Logger
	maxCount int
	maxBytes int

	frameSize    atomic.Int64
	confirmedAny atomic.Bool // on the present session
	life         context.Context
	end          context.CancelFunc
	workers      sync.WaitGroup
	wake         chan struct{}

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
	if e.carry(ctx, f, m) {
		return nil
	}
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
	return m.failed(e.explain(fmt.Errorf("waiting for room among the tasks in flight: %w", ctx.Err()), nil))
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
// setback, which may be nil, is what last went wrong with the message itself.
func (e *Engine) explain(reason error, setback *Error) *Error {
	if e.trouble == nil && e.session == nil {
		reason = fmt.Errorf("connecting to %s: %w", strings.Join(e.link.Addresses(), ", "), reason)
	}
	err := *cmp.Or(e.trouble, setback, &Error{})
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
	if len(flights) == 0 {
		return
	}
	e.confirmedAny.Store(true)
	e.mu.Lock()
	e.conclude(nil, flights...)
}

func (e *Engine) requeue(f *Flight, setback *Error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if f.list != &e.sent {
		return
	}
	e.sent.remove(f)
	f.setback = setback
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
		e.conclude(e.explain(cause, f.setback), f)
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
			e.decide(f, e.explain(context.DeadlineExceeded, f.setback))
			late = append(late, f)
		}
	}
	e.conclude(nil, late...)
}
