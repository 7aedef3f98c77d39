package backend

import (
	"context"
	"sync"
	"time"

	"github.com/celery-headroom/headroom/internal/transport"
	"github.com/celery-headroom/headroom/protocol"
)

// Memory is a backend for tests that have no server. It behaves as Redis does,
// and Set plays the worker. The zero value is ready for use.
type Memory struct {
	// Reader decodes the records.
	Reader protocol.ReplyReader

	mu      sync.Mutex
	records map[string]record
	// watches gives the indexes of each watch's steps, by task id.
	watches map[*watch]map[string][]int
	closed  bool
}

// Set stores a task's state, serialized as a worker would, and wakes its waiters.
func (m *Memory) Set(id string, state []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.records == nil {
		m.records = map[string]record{}
	}
	m.records[id] = record{data: state}
	for w, steps := range m.watches {
		for _, step := range steps[id] {
			waiter{w, step}.post(m.records[id])
		}
	}
}

// ReplyTo returns no address.
func (*Memory) ReplyTo(context.Context) (string, error) { return "", nil }

// Expect returns no slot.
func (*Memory) Expect(string) *Slot { return nil }

// SupportsChords returns nil.
func (*Memory) SupportsChords() error { return nil }

// SetChordSize keeps nothing, since no worker will count the members.
func (*Memory) SetChordSize(context.Context, string, int, time.Duration) error { return nil }

// State implements Backend.
func (m *Memory) State(_ context.Context, task Ref) (protocol.TaskState, error) {
	return m.latest(task.ID).decode(m.Reader)
}

// Follow implements Backend.
func (m *Memory) Follow(ctx context.Context, task Ref, see func(protocol.TaskState) bool) error {
	w, release := m.watch([]Step{{Ref: task}})
	defer release()
	return w.follow(ctx, m.Reader, func() (record, bool) { return m.latest(task.ID), true }, see)
}

// Wait implements Backend.
func (m *Memory) Wait(ctx context.Context, steps []Step) ([]Outcome, error) {
	w, release := m.watch(steps)
	defer release()
	return w.wait(ctx, m.Reader, steps)
}

// Forget implements Backend.
func (m *Memory) Forget(_ context.Context, steps []Step) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, step := range steps {
		delete(m.records, step.ID)
	}
	return nil
}

// Close implements Backend.
func (m *Memory) Close() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.closed = true
	for w := range m.watches {
		w.end(transport.ErrClosed)
	}
	return nil
}

func (m *Memory) latest(id string) record {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.records[id]
}

func (m *Memory) watch(steps []Step) (w *watch, release func()) {
	w = newWatch()
	byID := make(map[string][]int, len(steps))
	m.mu.Lock()
	defer m.mu.Unlock()
	for i, step := range steps {
		byID[step.ID] = append(byID[step.ID], i)
		waiter{w, i}.post(m.records[step.ID])
	}
	if m.closed {
		w.end(transport.ErrClosed)
	}
	if m.watches == nil {
		m.watches = map[*watch]map[string][]int{}
	}
	m.watches[w] = byID
	return w, func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.watches, w)
	}
}
