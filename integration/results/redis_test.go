package results_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/goleak"

	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/integration/rig"
	"github.com/celery-headroom/headroom/internal/backend"
)

const keyPrefix = "celery-task-meta-"

// reader returns a client that only reads results, and so never dials its broker.
func reader(t testing.TB, url string, options celery.ResultOptions) *celery.Client {
	broker := rig.SharedBroker(t, rig.Pairs()[0].Rabbit)
	return rig.Client(t, celery.Config{BrokerURL: broker.URL(), ResultBackend: url, Results: options})
}

// finish does what a worker does when task id returns n.
func finish(ctx context.Context, to redis.Cmdable, id string, n int) {
	record := fmt.Sprintf(`{"status": "SUCCESS", "result": %d, "task_id": %q}`, n, id)
	to.Set(ctx, keyPrefix+id, record, time.Hour)
	to.Publish(ctx, keyPrefix+id, record)
}

func info(t *testing.T, db *rig.Database, field string) int {
	t.Helper()
	text, err := db.Client.Info(t.Context()).Result()
	rig.Check(t, err)
	_, rest, _ := strings.Cut(text, "\n"+field+":")
	value, _, _ := strings.Cut(rest, "\r")
	n, err := strconv.Atoi(value)
	rig.Check(t, err)
	return n
}

func awaitSubscriptions(t *testing.T, db *rig.Database, n int) {
	t.Helper()
	rig.Eventually(t, fmt.Sprint(n, " subscriptions"), func() bool { return info(t, db, "pubsub_channels") == n })
}

// storeScript has Celery's own backend record n as the result of tasks from..to.
const storeScript = `
import sys
for n in range(int(sys.argv[1]), int(sys.argv[2])):
    app.backend.mark_as_done(str(n), n)
`

func TestTenThousandWaitsOutliveARestart(t *testing.T) {
	const waits = 10_000
	t.Parallel()
	rig.EachPair(t, func(t *testing.T, pair rig.Pair) {
		server := rig.StartRedis(t, rig.RedisOptions{Config: []string{"appendonly yes", "appendfsync everysec"}})
		db := rig.OpenRedis(t, server.URL)
		workers := rig.App{Celery: pair.Celery, Backend: server.URL}
		ctx, client := patient(t), reader(t, server.URL, celery.ResultOptions{})

		var all sync.WaitGroup
		var right atomic.Int32
		for n := range waits {
			all.Go(func() {
				var got int
				if err := client.Result(strconv.Itoa(n)).Get(ctx, &got); err == nil && got == n {
					right.Add(1)
				} else if n%1000 == 0 {
					t.Errorf("task %d: got %d, %v", n, got, err)
				}
			})
		}
		checkConnections := func(waiting int) {
			awaitSubscriptions(t, db, waiting)
			// Beside the pool: the subscriber's connection and this test's.
			if got, limit := info(t, db, "connected_clients"), backend.RedisPoolSize+2; got > limit {
				t.Errorf("%d connections, want at most %d", got, limit)
			}
		}
		checkConnections(waits)
		workers.Run(t, storeScript, "0", "1000")
		checkConnections(waits - 1000)

		// These are stored with no push, so only the file on disk can bring them.
		_, err := db.Client.Pipelined(ctx, func(pipe redis.Pipeliner) error {
			for n := 1000; n < 9000; n++ {
				pipe.Set(ctx, keyPrefix+strconv.Itoa(n), fmt.Sprintf(`{"status": "SUCCESS", "result": %d}`, n), time.Hour)
			}
			return nil
		})
		rig.Check(t, err)
		rig.Check(t, db.Client.ConfigSet(ctx, "appendfsync", "always").Err())
		rig.Check(t, db.Client.Set(ctx, "flush", 1, 0).Err())
		server.Kill()
		server.Start(t)
		rig.Eventually(t, "Redis to load its data", func() bool { return db.Client.Exists(ctx, "flush").Val() == 1 })
		checkConnections(waits - 9000)
		workers.Run(t, storeScript, "9000", "10000")
		all.Wait()
		if right.Load() != waits {
			t.Errorf("%d of %d waits gave the right value", right.Load(), waits)
		}
		checkConnections(0)
	})
}

func TestNoWakeUpIsLost(t *testing.T) {
	t.Parallel()
	server := rig.StartRedis(t, rig.RedisOptions{})
	db := rig.OpenRedis(t, server.URL)
	ctx, client := patient(t), reader(t, server.URL, celery.ResultOptions{})
	var all sync.WaitGroup
	for caller := range 8 {
		all.Go(func() {
			for n := range 150 {
				id := fmt.Sprint(caller, "-", n)
				// Results come before, during and after the subscription; some after a drop.
				all.Go(func() {
					time.Sleep(time.Duration(n%10) * 100 * time.Microsecond)
					if n%50 == 49 {
						db.Client.ClientKillByFilter(ctx, "TYPE", "pubsub")
					}
					finish(ctx, db.Client, id, n)
				})
				var got int
				if err := client.Result(id).Get(ctx, &got); err != nil || got != n {
					t.Errorf("task %s: got %d, %v", id, got, err)
					return
				}
			}
		})
	}
	all.Wait()
	awaitSubscriptions(t, db, 0)
}

func TestDamagedRecordsHarmNoOther(t *testing.T) {
	t.Parallel()
	db := rig.RedisDB(t)
	ctx, client := patient(t), reader(t, db.URL, celery.ResultOptions{AcceptPickle: true})
	var results []*celery.Result
	for id, record := range map[string]string{
		"cut":     `{"status": "SUCC`,
		"deep":    `{"status": "SUCCESS", "result": ` + strings.Repeat("[", 1e6) + strings.Repeat("]", 1e6) + "}",
		"msgpack": "\x81\xa6result\xdd\xff\xff\xff\xff",
		"pickle":  "\x80\x04\x8e\x00\x00\x00\x00\x00\x01\x00\x00",
		"yaml":    "status: SUCCESS",
	} {
		rig.Check(t, db.Client.Set(ctx, keyPrefix+id, record, 0).Err())
		wantError(t, client.Result(id).Get(ctx, nil), celery.ErrMalformedResult)
		results = append(results, client.Result(id))
	}
	rig.Check(t, db.Client.LPush(ctx, keyPrefix+"list", 1).Err())
	finish(ctx, db.Client, "good", 7)
	var values []int
	err := client.Collect(ctx, append(results, client.Result("list"), client.Result("good")), &values)
	if values[6] != 7 || !strings.HasPrefix(fmt.Sprint(err), "6 of 7") {
		t.Errorf("got %v, %v", values, err)
	}
}

func TestRecordsOfEverySize(t *testing.T) {
	t.Parallel()
	db := rig.RedisDB(t)
	ctx, client := patient(t), reader(t, db.URL, celery.ResultOptions{})
	const frame = `{"status": "SUCCESS", "result": "%s"}`
	var results []*celery.Result
	var want []string
	for _, size := range []int{100, 2047, 2048, 2049, 3 << 20, 5 << 20, 3 << 20, 100} {
		id, text := strconv.Itoa(len(want)), strings.Repeat("x", size-len(frame)+2)
		rig.Check(t, db.Client.Set(ctx, keyPrefix+id, fmt.Sprintf(frame, text), 0).Err())
		results, want = append(results, client.Result(id)), append(want, text)
	}
	var got []string
	if err := client.Collect(ctx, results, &got); err != nil || !slices.Equal(got, want) {
		t.Errorf("the values differ, or: %v", err)
	}
}

func TestLargeResultOutgrowsThePushBuffer(t *testing.T) {
	t.Parallel()
	// Redis drops a subscriber rather than push it more than this.
	server := rig.StartRedis(t, rig.RedisOptions{Config: []string{"client-output-buffer-limit pubsub 1mb 0 0"}})
	db := rig.OpenRedis(t, server.URL)
	ctx, result := patient(t), reader(t, server.URL, celery.ResultOptions{}).Result("large")
	var got string
	done := make(chan error)
	go func() { done <- result.Get(ctx, &got) }()
	awaitSubscriptions(t, db, 1)
	record := `{"status": "SUCCESS", "result": "` + strings.Repeat("x", 8<<20) + `"}`
	rig.Check(t, db.Client.Set(ctx, keyPrefix+"large", record, 0).Err())
	rig.Check(t, db.Client.Publish(ctx, keyPrefix+"large", record).Err())
	if err := <-done; err != nil || len(got) != 8<<20 {
		t.Errorf("got %d bytes, %v", len(got), err)
	}
}

func TestWaitsEndWhenRedisIsOfNoUse(t *testing.T) {
	t.Parallel()
	server := rig.StartRedis(t, rig.RedisOptions{Config: []string{"requirepass right"}})
	wrong := reader(t, "redis://:secret@"+server.Addr, celery.ResultOptions{})
	if err := wrong.Result("a").Get(patient(t), nil); !strings.Contains(fmt.Sprint(err), "WRONGPASS") || strings.Contains(err.Error(), "secret") {
		t.Errorf("a wrong password: %v", err)
	}
	server.Kill()
	gone := reader(t, server.URL, celery.ResultOptions{MaxOutage: 100 * time.Millisecond})
	if err := gone.Result("a").Get(t.Context(), nil); !strings.Contains(fmt.Sprint(err), "unreachable") {
		t.Errorf("no server: %v", err)
	}
}

func TestKeyPrefix(t *testing.T) {
	t.Parallel()
	db := rig.RedisDB(t)
	options := map[string]any{"global_keyprefix": "shop"}
	rig.App{Backend: db.URL, Config: map[string]any{"result_backend_transport_options": options}}.Run(t, storeScript, "7", "8")
	if got := get[int](t, reader(t, db.URL, celery.ResultOptions{KeyPrefix: "shop"}).Result("7")); got != 7 {
		t.Errorf("got %d", got)
	}
}

// It is not parallel, so that it sees only its own goroutines.
func TestCloseEndsWaitsAndLeavesNoGoroutine(t *testing.T) {
	server := rig.StartRedis(t, rig.RedisOptions{})
	db, site := rig.OpenRedis(t, server.URL), siteOf(t, rig.Pairs()[0])
	awaitSubscriptions(t, db, 0)
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())

	for _, url := range []string{server.URL, "rpc://"} {
		client := rig.Client(t, celery.Config{BrokerURL: site.App.Broker, ResultBackend: url})
		// The worker stores this result elsewhere, so it never comes.
		result := send(t, client, celery.Task{Name: "rig.add", Args: []any{1, 2}})
		_, err := client.Control().Limit(1).Ping(patient(t))
		rig.Check(t, err)
		done := make(chan error)
		go func() { done <- result.Get(t.Context(), nil) }()
		if url == server.URL {
			awaitSubscriptions(t, db, 1)
		}
		rig.Check(t, client.Close(patient(t)))
		wantError(t, <-done, celery.ErrClosed)
		wantError(t, result.Get(t.Context(), nil), celery.ErrClosed)
	}
}
