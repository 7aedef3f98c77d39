// Package rig runs real brokers, stores and Celery workers for the integration
// tests, the benchmarks and the demo. Everything listens on loopback only.
//
// Shared servers are started once, by the command in ./servers; a test takes a
// fresh vhost, Redis database or S3 prefix on them. Workers and private servers
// belong to the test that starts them, or to its package through [Shared].
package rig

import (
	"crypto/rand"
	"os"
	"strings"
	"testing"
	"time"
)

// T is the part of testing.TB that the rig needs. Programs get one from [Run].
type T interface {
	Helper()
	Cleanup(func())
	Failed() bool
	Fatalf(format string, args ...any)
	Logf(format string, args ...any)
}

// The versions that the rig can run.
const (
	Rabbit42  = "4.2"
	Rabbit310 = "3.10"

	Celery56 = "5.6"
	Celery55 = "5.5"
	Celery54 = "5.4"
	Celery52 = "5.2"
)

// Patience bounds every wait of the rig. It is long because a wait that
// succeeds ends early, and CI machines are slow.
const Patience = 2 * time.Minute

// Pair is a RabbitMQ version and the Celery version that is tested with it.
type Pair struct{ Rabbit, Celery string }

// The newest and the oldest supported pair.
var (
	Newest = Pair{Rabbit42, Celery56}
	Oldest = Pair{Rabbit310, Celery52}
)

// String names the pair, as its subtests are named.
func (p Pair) String() string { return "rabbit" + p.Rabbit + "+celery" + p.Celery }

// Pairs returns [Newest] and [Oldest], or only the one that HEADROOM_PAIR names
// as "newest" or "oldest".
func Pairs() []Pair {
	switch os.Getenv("HEADROOM_PAIR") {
	case "newest":
		return []Pair{Newest}
	case "oldest":
		return []Pair{Oldest}
	}
	return []Pair{Newest, Oldest}
}

// EachPair runs test as a parallel subtest for each of [Pairs].
func EachPair(t *testing.T, test func(t *testing.T, pair Pair)) {
	t.Helper()
	for _, pair := range Pairs() {
		t.Run(pair.String(), func(t *testing.T) {
			t.Parallel()
			test(t, pair)
		})
	}
}

// Soak reports whether tests should take their long form, as under `make soak`.
func Soak() bool { return os.Getenv("HEADROOM_SOAK") != "" }

// Name returns prefix with a random suffix, for a queue or anything else that
// tests must not share.
func Name(prefix string) string { return prefix + "-" + strings.ToLower(rand.Text()[:10]) }

// Eventually polls until done reports true, and fails the test after [Patience].
func Eventually(t T, what string, done func() bool) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := time.Millisecond; !done(); pause = min(2*pause, 50*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v for %s", Patience, what)
		}
		time.Sleep(pause)
	}
}

// TempDir returns a directory that is removed when t ends. Unlike that of
// testing.T, its path is short enough for a Unix socket.
func TempDir(t T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "headroom-")
	Check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// Check fails the test if err is not nil.
func Check(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}
