package backend

import (
	"bytes"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/celery-headroom/headroom/protocol"
)

// update is news of one step of a watch.
type update struct {
	step int
	record
}

// watch carries news from a backend's shared connection to one waiting
// goroutine. Posting never blocks, and decoding is left to that goroutine, so
// that one slow waiter delays no other.
type watch struct {
	wake signal
	// patience is how long the backend may be unreachable; zero is for ever.
	patience time.Duration

	mu          sync.Mutex
	updates     []update
	ended       error
	outage      error
	outageSince time.Time
}

func newWatch() *watch { return &watch{wake: newSignal()} }

// waiter is the place of one step in a watch.
type waiter struct {
	watch *watch
	step  int
}

// waiters is everyone who waits for one task.
type waiters map[waiter]struct{}

func (ws waiters) post(r record) {
	for w := range ws {
		w.post(r)
	}
}

func (w waiter) post(r record) {
	w.watch.mu.Lock()
	w.watch.updates = append(w.watch.updates, update{w.step, r})
	w.watch.mu.Unlock()
	w.watch.wake.raise()
}

// end makes next return err, after the updates that are already posted.
func (w *watch) end(err error) {
	w.mu.Lock()
	if w.ended == nil {
		w.ended = err
	}
	w.mu.Unlock()
	w.wake.raise()
}

// setOutage notes why the backend is unreachable, or with nil that it is back.
func (w *watch) setOutage(err error) {
	w.mu.Lock()
	if w.outage == nil {
		w.outageSince = time.Now()
	}
	w.outage = err
	exhausted := err != nil && w.patience > 0 && time.Since(w.outageSince) >= w.patience
	w.mu.Unlock()
	if exhausted {
		w.end(fmt.Errorf("the result backend has been unreachable for %v: %w", w.patience, err))
	}
}

// next blocks until there are updates, and returns all of them.
func (w *watch) next(ctx context.Context) ([]update, error) {
	for {
		w.mu.Lock()
		updates, ended, outage := w.updates, w.ended, w.outage
		w.updates = nil
		w.mu.Unlock()
		switch {
		case len(updates) > 0:
			return updates, nil
		case ended != nil:
			return nil, ended
		case ctx.Err() != nil && outage != nil:
			return nil, fmt.Errorf("%w; the result backend is unreachable: %w", ctx.Err(), outage)
		case ctx.Err() != nil:
			return nil, ctx.Err()
		}
		select {
		case <-w.wake:
		case <-ctx.Done():
		}
	}
}

// wait is Backend.Wait for a watch that is told of every step's present state.
func (w *watch) wait(ctx context.Context, reader protocol.ReplyReader, steps []Step) ([]Outcome, error) {
	t := newTally(reader, steps)
	if err := t.await(ctx, w); err != nil {
		return t.outcomes, err
	}
	return t.outcomes, t.failure()
}

// follow calls read at once and after each update, and hands see the states
// that differ from the one before. It reads anew because updates can overtake
// each other, while what a backend holds only moves forward.
func (w *watch) follow(ctx context.Context, reader protocol.ReplyReader, read func() (record, bool), see func(protocol.TaskState) bool) error {
	var last *record
	for {
		if r, ok := read(); ok && (last == nil || r.err != nil || !bytes.Equal(r.data, last.data)) {
			state, err := r.decode(reader)
			if err != nil || !see(state) {
				return err
			}
			last = &r
		}
		if _, err := w.next(ctx); err != nil {
			return err
		}
	}
}

// signal wakes one goroutine. Raising it again before that changes nothing.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
