package bulk

import (
	"sync"

	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/cmd/headroom/internal/input"
)

// Two batches exist at a time, so these bound the memory of a run.
const (
	maxRecords = 16384
	maxBytes   = 24 << 20
)

// batch is a run of records. The good ones have their tasks in order.
type batch struct {
	entries []entry
	tasks   []celery.Task
	size    int
}

type entry struct {
	line int
	err  error
}

func (b *batch) reset() {
	clear(b.tasks)
	b.entries, b.tasks, b.size = b.entries[:0], b.tasks[:0], 0
}

// backlog passes records from the reader to the sender. The sender takes all
// that there is, so batches are large for a file, and a slow pipe waits for nothing.
type backlog struct {
	mu      sync.Mutex
	changed sync.Cond
	filling *batch
	limit   int
	// ended is io.EOF, a read error, or why the sender has stopped.
	ended error
}

func newBacklog(limit int) *backlog {
	q := &backlog{filling: &batch{}, limit: limit}
	q.changed.L = &q.mu
	return q
}

// fill reads records until they end or the backlog does.
func (q *backlog) fill(records *input.Records) {
	var record input.Record
	for {
		if err := records.Next(&record); err != nil {
			q.end(err)
			return
		}
		if !q.add(&record) {
			return
		}
	}
}

func (q *backlog) add(record *input.Record) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.ended == nil && (len(q.filling.entries) >= q.limit || q.filling.size >= maxBytes) {
		q.changed.Wait()
	}
	if q.ended != nil {
		return false
	}
	b := q.filling
	b.entries, b.size = append(b.entries, entry{record.Line, record.Err}), b.size+record.Size
	if record.Err == nil {
		b.tasks = append(b.tasks, record.Task)
	}
	q.changed.Broadcast()
	return true
}

func (q *backlog) end(cause error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.ended == nil {
		q.ended = cause
	}
	q.changed.Broadcast()
}

// exchange takes a spent batch and the most records for a later one. It returns
// the next batch, or else why there is none.
func (q *backlog) exchange(spent *batch, limit int) (*batch, error) {
	spent.reset()
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.filling.entries) == 0 {
		if q.ended != nil {
			return nil, q.ended
		}
		q.changed.Wait()
	}
	full := q.filling
	q.filling, q.limit = spent, limit
	q.changed.Broadcast()
	return full, nil
}
