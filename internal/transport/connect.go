package transport

import (
	"context"
	"errors"
	"time"
)

// A session that confirms nothing and ends sooner than steadyAfter counts as one
// more failed attempt, so the pauses go on growing.
const steadyAfter = time.Second

// dialRound is one try of every node.
type dialRound struct {
	done chan struct{}
	err  *Error
}

func (e *Engine) wantsSession() bool { return e.queued.count > 0 || e.dial != nil }

// run is the engine's one goroutine. It connects when there is work, and writes.
func (e *Engine) run() {
	failover := NewFailover(e.link.Addresses(), e.log)
	for e.awaitWork() {
		var session Session
		err := failover.Dial(e.life, func(node int) (err error) {
			session, err = e.link.Dial(e.life, node)
			return err
		})
		if err != nil {
			e.dialFailed(err)
			failover.Pause(e.life)
			continue
		}
		start := time.Now()
		if e.adopt(session) {
			e.write(session)
		}
		lost := e.retire(session)
		if e.life.Err() != nil {
			return
		}
		failover.Lost(lost)
		if e.confirmedAny.Swap(false) || time.Since(start) >= steadyAfter {
			failover.Reset()
		}
		failover.Pause(e.life)
	}
}

// awaitWork returns false if the engine is closed instead.
func (e *Engine) awaitWork() bool {
	for e.life.Err() == nil {
		e.mu.Lock()
		wanted := e.wantsSession()
		e.writerIdle = !wanted
		e.mu.Unlock()
		if wanted {
			return true
		}
		select {
		case <-e.wake:
		case <-e.life.Done():
		}
	}
	return false
}

func (e *Engine) endRound(err *Error) {
	if e.dial != nil {
		e.dial.err = err
		close(e.dial.done)
		e.dial = nil
	}
}

func (e *Engine) dialFailed(err *Error) {
	e.mu.Lock()
	e.endRound(err)
	if errors.Is(err, ErrAccessRefused) {
		e.trouble = nil
		e.conclude(err, e.unsettled()...)
		return
	}
	e.trouble = err
	e.mu.Unlock()
}

// adopt makes session the present one, unless Close would no longer see it.
func (e *Engine) adopt(session Session) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closing && e.inFlight() == 0 {
		e.end()
		return false
	}
	e.frameSize.Store(int64(session.FrameSize()))
	e.session, e.trouble = session, nil
	e.endRound(nil)
	return true
}

// retire closes a session and takes back what it did not answer.
func (e *Engine) retire(session Session) error {
	now, cancel := context.WithCancel(e.life)
	cancel()
	lost := session.Close(now)
	cause := AsError(lost)
	e.mu.Lock()
	e.session, e.trouble = nil, cause
	unanswered := e.sent.appendTo(nil)
	e.mu.Unlock()
	unknown := *cause
	unknown.MaybeSent = true
	// Youngest first, so that each goes straight to the head of the queue.
	for i := len(unanswered) - 1; i >= 0; i-- {
		unanswered[i].Retry(&unknown)
	}
	return lost
}

// Connect implements Transport.
func (e *Engine) Connect(ctx context.Context) error {
	_, err := e.awaitSession(ctx, true)
	return err
}

// Session returns the present session, or tries each node once to get one.
func (e *Engine) Session(ctx context.Context) (Session, error) {
	return e.awaitSession(ctx, false)
}

func (e *Engine) awaitSession(ctx context.Context, persist bool) (Session, error) {
	for {
		session, round, err := e.sessionOrRound()
		if round == nil {
			return session, err
		}
		select {
		case <-round.done:
			if round.err != nil && (!persist || errors.Is(round.err, ErrAccessRefused)) {
				failure := *round.err // The caller may fill in a task id.
				return nil, &failure
			}
		case <-e.life.Done():
			return nil, &Error{Kind: ErrClosed}
		case <-ctx.Done():
			e.mu.Lock()
			defer e.mu.Unlock()
			return nil, e.explain(ctx.Err(), nil)
		}
	}
}

func (e *Engine) sessionOrRound() (Session, *dialRound, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closing {
		return nil, nil, &Error{Kind: ErrClosed}
	}
	if e.session != nil {
		select {
		case <-e.session.Done():
		default:
			return e.session, nil, nil
		}
	}
	if e.dial == nil {
		e.dial = &dialRound{done: make(chan struct{})}
		e.nudge()
	}
	return nil, e.dial, nil
}
