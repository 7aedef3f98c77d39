package storetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/celery-headroom/headroom/budget"
	"github.com/celery-headroom/headroom/budget/internal/blob"
)

// Memory is a [budget.Sweeper] for unit tests. The zero value is an empty store.
type Memory struct {
	mu      sync.Mutex
	blobs   map[string]entry
	uploads int
}

type entry struct {
	data  []byte
	until time.Time
}

// Put implements [budget.Store].
func (m *Memory) Put(ctx context.Context, key string, data []byte, until time.Time) error {
	if err := errors.Join(blob.CheckKey(key), ctx.Err()); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.blobs == nil {
		m.blobs = map[string]entry{}
	}
	e, found := m.blobs[key]
	if !found {
		e.data = bytes.Clone(data)
		m.uploads++
	}
	if until.After(e.until) {
		e.until = until
	}
	m.blobs[key] = e
	return nil
}

// Get implements [budget.Store].
func (m *Memory) Get(ctx context.Context, key string) ([]byte, error) {
	if err := errors.Join(blob.CheckKey(key), ctx.Err()); err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	e, found := m.blobs[key]
	if !found {
		return nil, fmt.Errorf("%w: %s", budget.ErrBlobNotFound, key)
	}
	return bytes.Clone(e.data), nil
}

// Sweep implements [budget.Sweeper].
func (m *Memory) Sweep(ctx context.Context) (swept budget.Swept, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(m.blobs, func(_ string, e entry) bool {
		if !e.until.Before(now) {
			return false
		}
		swept.Blobs++
		swept.Bytes += int64(len(e.data))
		return true
	})
	return swept, ctx.Err()
}

// Uploads counts the calls of Put that brought a new blob.
func (m *Memory) Uploads() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.uploads
}
