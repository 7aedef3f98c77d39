package blob

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestSecondsNeverShorten(t *testing.T) {
	for moment, want := range map[time.Time]int64{{}: 0, time.Unix(7, 0): 7, time.Unix(7, 1): 8, time.Unix(1e15, 0): lastSecond} {
		got, ok := ParseTimeName("t-", TimeName("t-", Seconds(moment)))
		if !ok || got != want {
			t.Errorf("%v: got %d, want %d", moment, got, want)
		}
	}
}

func TestConcurrentPutsShareAWriteOnlyIfItServesThem(t *testing.T) {
	broken := errors.New("broken")
	for _, c := range []struct {
		name          string
		firstUntil    int64
		firstErr      error
		writes        int64
		othersErr     error
		firstPatience time.Duration
	}{
		{"long enough", 100, nil, 1, nil, time.Hour},
		{"too short", 99, nil, 2, nil, time.Hour},
		{"the store fails", 100, broken, 1, broken, time.Hour},
		{"the first gives up", 100, context.DeadlineExceeded, 2, nil, time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			var ws Writes
			var writes atomic.Int64
			put := func(ctx context.Context, until int64, result error) error {
				return ws.Put(ctx, strings.Repeat("a", 64), time.Unix(until, 0), func(until int64) (int64, error) {
					writes.Add(1)
					time.Sleep(time.Second)
					return until, result
				})
			}
			ctx, cancel := context.WithTimeout(t.Context(), c.firstPatience)
			defer cancel()
			var all sync.WaitGroup
			all.Go(func() { _ = put(ctx, c.firstUntil, c.firstErr) })
			synctest.Wait()
			for range 50 {
				all.Go(func() {
					if err := put(t.Context(), 100, nil); !errors.Is(err, c.othersErr) {
						t.Errorf("%s: got %v", c.name, err)
					}
				})
			}
			all.Wait()
			if writes.Load() != c.writes {
				t.Errorf("%s: %d writes, want %d", c.name, writes.Load(), c.writes)
			}
		})
	}
}
