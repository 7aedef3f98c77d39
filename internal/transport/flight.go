package transport

import (
	"sync"
	"time"
)

// Flight is one Publish of a message, from the call until it is settled. Unlike
// the Message, which its owner reuses, a session may keep it for as long as it likes.
type Flight struct {
	// Marks is for the session's own use. It outlives Retry and reconnections.
	Marks uint8

	engine    *Engine
	deadline  time.Time
	size      int
	frameSize int

	// Guarded by engine.mu.
	order      uint64
	list       *flightList // nil once the outcome is decided
	prev, next *Flight
	failure    *Error
	setback    *Error        // why its last attempt failed
	admitted   chan struct{} // only while it waits for room

	// mu is held while the message is read, and while its owner is told.
	mu      sync.Mutex
	message *Message // nil once settled
	written bool     // the present attempt may have reached the broker
}

// Take lends the message until Release, or returns nil if it is settled
// already. Abandon waits for Release, so no I/O may come between the two.
func (f *Flight) Take() *Message {
	f.mu.Lock()
	m := f.message
	if m == nil {
		f.mu.Unlock()
	}
	return m
}

// Release ends a Take that returned a message. With written, the message counts
// as possibly delivered until the session answers.
func (f *Flight) Release(written bool) {
	f.written = f.written || written
	f.mu.Unlock()
}

// Settled reports whether the owner has stopped waiting for an answer.
func (f *Flight) Settled() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.message == nil
}

// Fail settles the message with a copy of cause, whose MaybeSent is about the
// present attempt alone.
func (f *Flight) Fail(cause *Error) {
	f.endAttempt(cause.MaybeSent)
	f.engine.finish(f, cause)
}

// Retry queues the message again, ahead of younger ones. If cause.MaybeSent is
// set and the message is AtMostOnce, it fails with cause instead.
func (f *Flight) Retry(cause *Error) {
	if f.endAttempt(cause.MaybeSent) {
		f.engine.requeue(f, cause)
	} else {
		f.engine.finish(f, cause)
	}
}

// endAttempt records what a write came to, and reports whether another may follow.
func (f *Flight) endAttempt(mayHaveArrived bool) bool {
	m := f.Take()
	if m == nil {
		return false
	}
	defer f.mu.Unlock()
	m.maybeSent = m.maybeSent || f.written && mayHaveArrived
	f.written = false
	return !m.maybeSent || !m.AtMostOnce
}

// settle tells the owner the outcome, unless that is done. Either way it
// returns after the owner's Settle has.
func (f *Flight) settle() {
	m := f.Take()
	if m == nil {
		return
	}
	defer f.mu.Unlock()
	f.message = nil
	if f.failure == nil {
		m.maybeSent = false
		m.Owner.Settle(nil)
		return
	}
	m.maybeSent = m.maybeSent || f.written
	f.written = m.maybeSent
	m.Owner.Settle(m.failed(f.failure))
}

// failed returns cause as the error of this message.
func (m *Message) failed(cause *Error) *Error {
	err := *cause
	err.TaskID, err.MaybeSent = m.TaskID, m.maybeSent
	return &err
}

// flightList is a queue that a flight can leave from any place, without allocating.
type flightList struct {
	first, last  *Flight
	count, bytes int
}

// insert puts f before next, or at the end if next is nil.
func (l *flightList) insert(f, next *Flight) {
	f.list, f.next = l, next
	if next == nil {
		f.prev, l.last = l.last, f
	} else {
		f.prev, next.prev = next.prev, f
	}
	if f.prev == nil {
		l.first = f
	} else {
		f.prev.next = f
	}
	l.count++
	l.bytes += f.size
}

func (l *flightList) remove(f *Flight) {
	if f.prev == nil {
		l.first = f.next
	} else {
		f.prev.next = f.next
	}
	if f.next == nil {
		l.last = f.prev
	} else {
		f.next.prev = f.prev
	}
	f.list, f.prev, f.next = nil, nil, nil
	l.count--
	l.bytes -= f.size
}

func (l *flightList) appendTo(flights []*Flight) []*Flight {
	for f := l.first; f != nil; f = f.next {
		flights = append(flights, f)
	}
	return flights
}
