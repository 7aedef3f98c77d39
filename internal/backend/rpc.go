package backend

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/google/uuid"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/celery-headroom/headroom/internal/transport"
	"github.com/celery-headroom/headroom/protocol"
)

var (
	errNotExpected = fmt.Errorf("%w: rpc:// delivers it only to the Result that Send returned", ErrUnavailable)
	errForgotten   = fmt.Errorf("%w: it was forgotten", ErrUnavailable)
)

// Slot keeps the latest reply about one task. The backend refers to it weakly,
// so replies are kept exactly as long as someone could still ask for them.
type Slot struct {
	latest  record
	waiters waiters
	cleanup runtime.Cleanup
}

// rpc receives results as messages on a queue of its own.
type rpc struct {
	chordless
	transport transport.Transport
	opts      Options
	queue     string

	listening atomic.Bool
	// setup is a lock that a caller can give up on. It guards stop.
	setup chan struct{}
	stop  func()
	// life ends when the backend is closed.
	life context.Context
	kill context.CancelFunc

	// mu guards the fields below and the contents of every slot.
	mu sync.Mutex
	// open holds the slots whose final state has not arrived.
	open    map[string]weak.Pointer[Slot]
	watches map[*watch]struct{}
}

// NewRPC returns the rpc:// backend, which listens on t.
func NewRPC(t transport.Transport, opts Options) (Backend, error) {
	queue, err := uuid.NewRandom()
	if err != nil {
		return nil, fmt.Errorf("naming the reply queue: %w", err)
	}
	b := &rpc{
		chordless: chordless{"rpc:// cannot count a chord's members"},
		transport: t,
		opts:      opts,
		queue:     queue.String(),
		setup:     make(chan struct{}, 1),
		open:      map[string]weak.Pointer[Slot]{},
		watches:   map[*watch]struct{}{},
	}
	b.life, b.kill = context.WithCancel(context.Background())
	return b, nil
}

func (b *rpc) ReplyTo(ctx context.Context) (string, error) {
	if !b.listening.Load() {
		if err := b.listen(ctx); err != nil {
			return "", fmt.Errorf("creating the rpc:// reply queue: %w", err)
		}
	}
	return b.queue, nil
}

func (b *rpc) listen(ctx context.Context) error {
	select {
	case b.setup <- struct{}{}:
		defer func() { <-b.setup }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if b.life.Err() != nil {
		return transport.ErrClosed
	}
	if b.stop != nil {
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(b.life, cancel)()
	stop, err := b.transport.Listen(ctx, transport.Inbox{Queue: b.queue, Linger: b.opts.Expiry}, b.receive)
	if err != nil {
		return err
	}
	b.stop = stop
	b.listening.Store(true)
	return nil
}

func (b *rpc) Expect(id string) *Slot {
	b.mu.Lock()
	defer b.mu.Unlock()
	slot := b.open[id].Value()
	if slot == nil {
		slot = new(Slot)
		b.open[id] = weak.Make(slot)
		slot.cleanup = runtime.AddCleanup(slot, b.dropIfCollected, id)
	}
	return slot
}

func (b *rpc) dropIfCollected(id string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	// The id may have been sent again since.
	if b.open[id].Value() == nil {
		delete(b.open, id)
	}
}

func (b *rpc) receive(d amqp.Delivery) {
	b.mu.Lock()
	slot := b.open[d.CorrelationId].Value()
	b.mu.Unlock()
	if slot == nil {
		return
	}
	// The slot keeps the bytes, so that each reader gets a value of its own.
	state, err := b.opts.Reader.TaskState(d.Body)
	r := record{data: d.Body}
	if err != nil {
		r = record{err: err}
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	if b.open[d.CorrelationId].Value() != slot {
		return
	}
	slot.set(r)
	// A RETRY can arrive after the end of the next attempt, and must not replace it.
	if protocol.IsFinal(state.Status) {
		b.seal(Ref{d.CorrelationId, slot})
	}
}

func (s *Slot) set(r record) {
	s.latest = r
	s.waiters.post(r)
}

// seal makes a slot deaf to further replies.
func (b *rpc) seal(task Ref) {
	if b.open[task.ID].Value() == task.Slot {
		delete(b.open, task.ID)
		task.Slot.cleanup.Stop()
	}
}

func (b *rpc) latest(slot *Slot) record {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slot.latest
}

func (b *rpc) State(_ context.Context, task Ref) (protocol.TaskState, error) {
	if task.Slot == nil {
		return protocol.TaskState{}, errNotExpected
	}
	r := b.latest(task.Slot)
	if r.empty() && b.life.Err() != nil {
		return protocol.TaskState{}, transport.ErrClosed
	}
	return r.decode(b.opts.Reader)
}

func (b *rpc) Follow(ctx context.Context, task Ref, see func(protocol.TaskState) bool) error {
	if task.Slot == nil {
		return errNotExpected
	}
	w, release := b.watch([]Step{{Ref: task}})
	defer release()
	return w.follow(ctx, b.opts.Reader, func() (record, bool) { return b.latest(task.Slot), true }, see)
}

func (b *rpc) Wait(ctx context.Context, steps []Step) ([]Outcome, error) {
	w, release := b.watch(steps)
	defer release()
	return w.wait(ctx, b.opts.Reader, steps)
}

// watch posts what the steps' slots hold now, and what reaches them later.
func (b *rpc) watch(steps []Step) (w *watch, release func()) {
	w = newWatch()
	b.mu.Lock()
	defer b.mu.Unlock()
	b.watches[w] = struct{}{}
	if b.life.Err() != nil {
		w.end(transport.ErrClosed)
	}
	for i, step := range steps {
		place := waiter{w, i}
		if step.Slot == nil {
			place.post(record{err: errNotExpected})
			continue
		}
		if !step.Slot.latest.empty() {
			place.post(step.Slot.latest)
		}
		if b.open[step.ID].Value() == step.Slot {
			if step.Slot.waiters == nil {
				step.Slot.waiters = waiters{}
			}
			step.Slot.waiters[place] = struct{}{}
		}
	}
	return w, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(b.watches, w)
		for i, step := range steps {
			if step.Slot != nil {
				delete(step.Slot.waiters, waiter{w, i})
			}
		}
	}
}

func (b *rpc) Forget(_ context.Context, steps []Step) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, step := range steps {
		if step.Slot != nil {
			step.Slot.set(record{err: errForgotten})
			b.seal(step.Ref)
		}
	}
	return nil
}

func (b *rpc) Close() error {
	b.kill()
	b.setup <- struct{}{}
	if b.stop != nil {
		b.stop()
		b.stop = nil
	}
	b.listening.Store(false)
	<-b.setup

	b.mu.Lock()
	defer b.mu.Unlock()
	for w := range b.watches {
		w.end(transport.ErrClosed)
	}
	return nil
}
