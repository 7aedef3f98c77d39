package stores_test

import (
	"bytes"
	"errors"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/celery-headroom/headroom/budget"
	"github.com/celery-headroom/headroom/budget/storetest"
	"github.com/celery-headroom/headroom/integration/rig"
)

func key(text string) string { return storetest.Key([]byte(text)) }

func TestConformance(t *testing.T) {
	t.Parallel()
	eachStore(t, func(t *testing.T, _ string, s store) { storetest.Run(t, s) })
}

func TestGoAndPythonShareBlobs(t *testing.T) {
	t.Parallel()
	eachPeer(t, func(t *testing.T, python *peer) {
		eachStore(t, func(t *testing.T, url string, s store) {
			ctx, long := t.Context(), time.Now().Add(time.Hour)
			// Redis forgets a blob on time, and must not do so before it is prolonged.
			short := func() time.Time {
				if _, waitsForSweep := s.(budget.Sweeper); waitsForSweep {
					return time.Now().Add(-time.Hour)
				}
				return time.Now().Add(3 * time.Second)
			}
			goPut := func(text string, until time.Time) { rig.Check(t, s.Put(ctx, key(text), []byte(text), until)) }
			pythonDo := func(op, text string, until time.Time) string {
				return python.do(t, command{Op: op, URL: url, Key: key(text), Text: text, Size: len(text), Until: until.Unix()}).Value
			}
			large := strings.Repeat("0123456789", 900_000)
			pythonDo("put", "", long)
			pythonDo("put", "Python's", long)
			goPut("Python's", short())
			goPut(large, long)
			pythonDo("put", large, short())
			pythonDo("renew", large, short())
			goPut("renewed by Python", short())
			pythonDo("renew", "renewed by Python", long)
			goPut("put again by Python", short())
			pythonDo("put", "put again by Python", long)
			pythonDo("put", "put again by Go", short())
			goPut("put again by Go", long)
			goPut("Go's, expiring", short())
			pythonDo("put", "Python's, expiring", short())

			if sweeper, ok := s.(budget.Sweeper); ok {
				if swept, err := sweeper.Sweep(ctx); err != nil || swept != (budget.Swept{Blobs: 2, Bytes: 32}) {
					t.Errorf("swept %+v, %v", swept, err)
				}
			}
			for _, text := range []string{"Go's, expiring", "Python's, expiring"} {
				rig.Eventually(t, text+" to go", func() bool {
					_, err := s.Get(ctx, key(text))
					return errors.Is(err, budget.ErrBlobNotFound)
				})
				python.fails(t, command{Op: "get", URL: url, Key: key(text), Size: len(text)}, "BlobMissingError")
				python.fails(t, command{Op: "renew", URL: url, Key: key(text), Until: long.Unix()}, "BlobMissingError")
			}
			for _, text := range []string{"", "Python's", large, "renewed by Python", "put again by Python", "put again by Go"} {
				if got, err := s.Get(ctx, key(text)); err != nil || string(got) != text || pythonDo("get", text, long) != key(text) {
					t.Errorf("%.20q: Go got %.20q, %v", text, got, err)
				}
			}
			if got := pythonDo("fork", "Python's", long); got != key("Python's") {
				t.Errorf("beside its children Python read %s", got)
			}
			for _, size := range []int{0, len(large) - 1, len(large) + 1} {
				python.fails(t, command{Op: "get", URL: url, Key: key(large), Size: size}, "BlobSizeError")
			}
		})
	})
}

// Data that does not match its key shows whether it was uploaded.
func TestPutUploadsOnlyToRepair(t *testing.T) {
	t.Parallel()
	eachPeer(t, func(t *testing.T, python *peer) {
		eachStore(t, func(t *testing.T, url string, s store) {
			until := time.Now()
			for name, put := range map[string]func(key, text string){
				"Go": func(key, text string) { rig.Check(t, s.Put(t.Context(), key, []byte(text), until)) },
				"Python": func(key, text string) {
					python.do(t, command{Op: "put", URL: url, Key: key, Text: text, Until: until.Unix()})
				},
			} {
				for _, text := range []string{"cut", "whole", "again"} {
					until = until.Add(time.Hour)
					put(key(name), text)
				}
				if got, err := s.Get(t.Context(), key(name)); err != nil || string(got) != "whole" {
					t.Errorf("%s left %q, %v", name, got, err)
				}
			}
		})
	})
}

func allocated(work func()) int {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc - before.TotalAlloc)
}

// It is not parallel, as it counts the allocations of the whole process.
func TestLargeBlobsAreNotCopied(t *testing.T) {
	size := 40_000_000
	if rig.Soak() {
		size = 200_000_000
	}
	eachStore(t, func(t *testing.T, url string, s store) {
		ctx, until := t.Context(), time.Now().Add(time.Hour)
		ours, theirs := bytes.Repeat([]byte("g"), size), key(strings.Repeat("p", size))
		oursKey := storetest.Key(ours)
		inPython := func(c command) int {
			python := startPeer(t, rig.Celery56)
			python.do(t, command{Op: "put", URL: url, Key: key(""), Until: until.Unix()}) // imports the library
			return python.do(t, c).PeakGrowth
		}
		expect := func(what string, used int, limit float64) {
			ratio := float64(used) / float64(size)
			t.Logf("%s took %.2f times the blob's size", what, ratio)
			if ratio > limit {
				t.Errorf("the limit is %.1f", limit)
			}
		}
		expect("Go's Put", allocated(func() { rig.Check(t, s.Put(ctx, oursKey, ours, until)) }), 0.2)
		expect("Python's put, with the value,", inPython(command{Op: "put", URL: url, Key: theirs, Text: "p", Repeat: size, Until: until.Unix()}), 1.5)
		expect("Python's get", inPython(command{Op: "get", URL: url, Key: oursKey, Size: size}), 2)
		expect("Go's Get", allocated(func() {
			if got, err := s.Get(ctx, theirs); err != nil || storetest.Key(got) != theirs {
				t.Errorf("got %d bytes, %v", len(got), err)
			}
		}), 2.5) // go-redis doubles its buffer as the data comes
	})
}
