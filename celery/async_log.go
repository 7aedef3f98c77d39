package celery

import (
	"container/list"
	"context"
	"sync"
)

// maxListedFailures bounds the memory of a program that never looks at them.
const maxListedFailures = 10_000

// pendingLog keeps the asynchronous sends that are open, and the failures that
// nobody has seen.
type pendingLog struct {
	mu     sync.Mutex
	begun  uint64
	open   list.List // of *Pending, oldest first
	unseen *failures
}

type failures struct {
	count  int
	listed list.List // of error
}

func (l *pendingLog) begin() *Pending {
	p := &Pending{log: l}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.begun++
	p.number, p.entry = l.begun, l.open.PushBack(p)
	return p
}

// drop ends a send whose caller got the error at once.
func (l *pendingLog) drop(p *Pending) { l.end(p, nil, nil) }

func (l *pendingLog) end(p *Pending, result *Result, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.open.Remove(p.entry)
	p.ended, p.result, p.err, p.entry = true, result, err, nil
	if p.done != nil {
		close(p.done)
	}
	if err == nil {
		return
	}
	if l.unseen == nil {
		l.unseen = &failures{}
	}
	p.tally = l.unseen
	p.tally.count++
	if p.tally.listed.Len() < maxListedFailures {
		p.entry = p.tally.listed.PushBack(err)
	}
}

var alreadyDone = func() chan struct{} {
	done := make(chan struct{})
	close(done)
	return done
}()

// doneOf makes p's channel on demand, since most sends are never waited for.
func (l *pendingLog) doneOf(p *Pending) <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	if p.ended {
		return alreadyDone
	}
	if p.done == nil {
		p.done = make(chan struct{})
	}
	return p.done
}

// read returns p's outcome, which then counts as seen.
func (l *pendingLog) read(p *Pending) (_ *Result, ended bool, _ error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if p.tally != nil {
		p.tally.count--
		if p.entry != nil {
			p.tally.listed.Remove(p.entry)
		}
		p.tally, p.entry = nil, nil
	}
	return p.result, p.ended, p.err
}

// wait returns when the sends begun so far have ended, or with ctx's error.
func (l *pendingLog) wait(ctx context.Context) error {
	l.mu.Lock()
	last := l.begun
	l.mu.Unlock()
	for p := l.oldest(); p != nil && p.number <= last; p = l.oldest() {
		select {
		case <-p.Done():
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (l *pendingLog) oldest() *Pending {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.open.Len() == 0 {
		return nil
	}
	return l.open.Front().Value.(*Pending)
}

// takeFailures returns the unseen failures as a *FlushError, or nil.
func (l *pendingLog) takeFailures() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	unseen := l.unseen
	l.unseen = nil
	if unseen == nil || unseen.count == 0 {
		return nil
	}
	report := &FlushError{Failed: unseen.count}
	for unseen.listed.Len() > 0 {
		report.Errors = append(report.Errors, unseen.listed.Remove(unseen.listed.Front()).(error))
	}
	return report
}
