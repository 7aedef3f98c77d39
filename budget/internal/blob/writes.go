package blob

import (
	"context"
	"sync"
	"time"
)

// Writes lets the goroutines that put the same blob share one write. The zero
// value is ready.
type Writes struct{ running sync.Map }

type write struct {
	done    chan struct{}
	reached int64 // the end of the blob's life; -1 after a failure
	err     error // one that the others would meet too
}

// Put checks key and calls put, unless a concurrent call secures the blob for
// long enough. put gets Unix seconds, and returns those that it reached.
func (ws *Writes) Put(ctx context.Context, key string, until time.Time, put func(until int64) (int64, error)) error {
	if err := CheckKey(key); err != nil {
		return err
	}
	seconds := Seconds(until)
	own := &write{done: make(chan struct{}), reached: -1}
	for ctx.Err() == nil {
		running, busy := ws.running.LoadOrStore(key, own)
		if !busy {
			return ws.lead(ctx, key, own, func() (int64, error) { return put(seconds) })
		}
		other := running.(*write)
		select {
		case <-ctx.Done():
		case <-other.done:
			if other.err != nil || other.reached >= seconds {
				return other.err
			}
		}
	}
	return ctx.Err()
}

func (ws *Writes) lead(ctx context.Context, key string, own *write, put func() (int64, error)) error {
	defer close(own.done)
	defer ws.running.Delete(key)
	reached, err := put()
	if err == nil {
		own.reached = reached
	} else if deadline, ok := ctx.Deadline(); ctx.Err() == nil && (!ok || time.Now().Before(deadline)) {
		own.err = err
	}
	return err
}
