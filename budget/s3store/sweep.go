package s3store

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/celery-headroom/headroom/budget"
	"github.com/celery-headroom/headroom/budget/internal/blob"
)

// sweepers is how many blobs are deleted at once; each takes five round trips.
const sweepers = 10

// Sweep implements [budget.Sweeper]. It goes on past a blob that it cannot
// delete, and returns the first such error.
func (s *Store) Sweep(ctx context.Context) (budget.Swept, error) {
	var (
		mu      sync.Mutex
		total   budget.Swept
		first   error
		running sync.WaitGroup
	)
	slots := make(chan struct{}, sweepers)
	err := s.walk(ctx, "", func(f folder) {
		slots <- struct{}{}
		running.Go(func() {
			swept, err := s.sweepFolder(ctx, f, time.Now().Unix())
			<-slots
			mu.Lock()
			defer mu.Unlock()
			total.Blobs += swept.Blobs
			total.Bytes += swept.Bytes
			first = cmp.Or(first, err)
		})
	})
	running.Wait()
	return total, s.wrap(cmp.Or(err, first))
}

func (s *Store) sweepFolder(ctx context.Context, f folder, now int64) (swept budget.Swept, err error) {
	if f.life() < now {
		if swept, err = s.deleteCopies(ctx, f, now); err != nil {
			return swept, err
		}
	}
	for _, until := range f.leases {
		if until < now {
			err = cmp.Or(err, s.remove(ctx, f.key, blob.TimeName(leasePrefix, until)))
		}
	}
	return swept, err
}

func (s *Store) deleteCopies(ctx context.Context, f folder, now int64) (swept budget.Swept, err error) {
	for _, c := range f.copies {
		if err := s.put(ctx, f.key, markPrefix+c.id, nil); err != nil {
			return swept, err
		}
	}
	// A mark outlives its copy even if a lease has come: another sweep may have
	// missed that lease, and be about to delete the copy.
	again, err := s.look(ctx, f.key)
	if err != nil || again.life() >= now {
		return swept, err
	}
	sizes := map[string]int64{}
	for _, c := range again.copies {
		sizes[c.id] = c.size
	}
	// Only marks from before the second look count, as it may have missed the
	// lease of a writer that did not see a later one.
	doomed := map[string]bool{}
	for _, c := range f.copies {
		doomed[c.id] = true
	}
	for _, id := range f.condemned {
		doomed[id] = true
	}
	for id := range doomed {
		if err := s.remove(ctx, f.key, dataPrefix+id); err != nil {
			return swept, err
		}
		if size, existed := sizes[id]; existed {
			swept.Blobs = 1
			swept.Bytes += size
		}
		if err := s.remove(ctx, f.key, markPrefix+id); err != nil {
			return swept, err
		}
	}
	return swept, nil
}
