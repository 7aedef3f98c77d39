// Package storetest checks an implementation of [budget.Store], and has one in
// memory for unit tests.
package storetest

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/celery-headroom/headroom/budget"
)

// brief is a life that ends during a test. Stores may round it up to a second.
const brief = 500 * time.Millisecond

// Run checks store in subtests of t, in about three seconds. If store is a
// [budget.Sweeper] it is swept, so give it a place of its own. The blobs that
// Run leaves behind expire within two hours.
func Run(t *testing.T, store budget.Store) {
	for _, c := range []struct {
		name  string
		check func(checker)
	}{
		{"RoundTrip", checker.roundTrip},
		{"MissingBlob", checker.missingBlob},
		{"KeepsNoReference", checker.keepsNoReference},
		{"RefusesPaths", checker.refusesPaths},
		{"HeedsContext", checker.heedsContext},
		{"LongestLifeWins", checker.longestLifeWins},
		{"SweepsBesideWriters", checker.sweepsBesideWriters},
	} {
		t.Run(c.name, func(t *testing.T) { c.check(checker{t, store}) })
	}
}

// Key returns the key under which data is stored.
func Key(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

type checker struct {
	*testing.T
	store budget.Store
}

func random(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.Read(data) // it never fails
	return data
}

func (c checker) put(data []byte, life time.Duration) {
	c.Helper()
	if err := c.store.Put(c.Context(), Key(data), data, time.Now().Add(life)); err != nil {
		c.Errorf("Put of %d bytes for %v: %v", len(data), life, err)
	}
}

func (c checker) expect(what string, data []byte) {
	c.Helper()
	if got, err := c.store.Get(c.Context(), Key(data)); err != nil {
		c.Errorf("Get of %s: %v", what, err)
	} else if !bytes.Equal(got, data) {
		c.Errorf("Get of %s: got %d bytes that are not the %d put", what, len(got), len(data))
	}
}

func (c checker) sweep() {
	c.Helper()
	if sweeper, ok := c.store.(budget.Sweeper); ok {
		if _, err := sweeper.Sweep(c.Context()); err != nil {
			c.Errorf("Sweep: %v", err)
		}
	}
}

func (c checker) roundTrip() {
	for _, size := range []int{0, 1, 245_000, 5<<20 + 1} {
		data := random(size)
		c.put(data, time.Hour)
		c.expect("a new blob", data)
		c.expect("a blob that has been read", data)
	}
}

func (c checker) missingBlob() {
	if _, err := c.store.Get(c.Context(), Key(random(16))); !errors.Is(err, budget.ErrBlobNotFound) {
		c.Errorf("got %v, want an error that wraps budget.ErrBlobNotFound", err)
	}
}

func (c checker) keepsNoReference() {
	data := random(64)
	lent := bytes.Clone(data)
	c.put(lent, time.Hour)
	if !bytes.Equal(lent, data) {
		c.Error("Put changed its data")
	}
	clear(lent)
	got, _ := c.store.Get(c.Context(), Key(data))
	clear(got)
	c.expect("a blob whose buffers were reused", data)
}

func (c checker) refusesPaths() {
	data := random(16)
	key := Key(data)
	c.put(data, time.Hour)
	for _, bad := range []string{"", "..", "x/../" + key, "./" + key, key + "/", strings.Repeat("./", 32)} {
		if _, err := c.store.Get(c.Context(), bad); err == nil {
			c.Errorf("Get accepted the key %q", bad)
		}
	}
}

func (c checker) heedsContext() {
	ctx, cancel := context.WithCancel(c.Context())
	cancel()
	data := random(16)
	if err := c.store.Put(ctx, Key(data), data, time.Now().Add(time.Hour)); !errors.Is(err, context.Canceled) {
		c.Errorf("Put: got %v, want context.Canceled", err)
	}
	if _, err := c.store.Get(ctx, Key(data)); !errors.Is(err, context.Canceled) {
		c.Errorf("Get: got %v, want context.Canceled", err)
	}
}

func (c checker) longestLifeWins() {
	prolonged, shared, expiring := random(16), random(16), random(16)
	c.put(prolonged, brief)
	c.put(prolonged, time.Hour)
	c.put(shared, time.Hour)
	c.put(shared, brief)
	raced := make([][]byte, 8)
	for i := range raced {
		raced[i] = random(16)
		var writers sync.WaitGroup
		for writer := range raced {
			life := brief
			if writer == i {
				life = time.Hour
			}
			writers.Go(func() { c.put(raced[i], life) })
		}
		writers.Wait()
	}
	c.put(expiring, brief)

	for deadline := time.Now().Add(time.Minute); ; time.Sleep(200 * time.Millisecond) {
		c.sweep()
		if _, err := c.store.Get(c.Context(), Key(expiring)); errors.Is(err, budget.ErrBlobNotFound) {
			break
		} else if time.Now().After(deadline) {
			c.Fatalf("a blob is still there a minute after its time (Get: %v): let it expire, or implement budget.Sweeper", err)
		}
	}
	c.expect("a blob that was prolonged", prolonged)
	c.expect("a blob that was put again for a shorter time", shared)
	for _, data := range raced {
		c.expect("a blob that was put for several times at once", data)
	}
}

// sweepsBesideWriters revives expired blobs while two sweeps go for them.
func (c checker) sweepsBesideWriters() {
	for range 5 {
		blobs := [][]byte{random(16), random(16), random(16), random(16)}
		for _, data := range blobs {
			c.put(data, -time.Hour)
		}
		var all sync.WaitGroup
		all.Go(c.sweep)
		all.Go(c.sweep)
		for _, data := range blobs {
			all.Go(func() { c.put(data, time.Hour) })
		}
		all.Wait()
		c.sweep()
		for _, data := range blobs {
			c.expect("a blob that was put during a sweep", data)
		}
	}
}
