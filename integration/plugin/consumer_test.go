package plugin_test

import (
	"strings"
	"testing"
	"time"

	"github.com/celery-headroom/headroom/budget"
	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/integration/rig"
)

// The consumer decides these from the table, where a stand-in has another task's name.
func TestTheConsumerTreatsASpilledTaskAsItself(t *testing.T) {
	t.Parallel()
	rig.EachPair(t, func(t *testing.T, pair rig.Pair) {
		s, value := start(t, pair, true, setup{"prefork", "file"}), randomBytes(headerSize)
		for _, store := range []budget.Store{nil, s.store} {
			client := s.client(t, store)
			delayed, expired := watch(value, 0), watch(value, 0)
			delayed.Countdown, expired.Expires = 200*time.Millisecond, time.Now().Add(time.Second)
			first := watch("small", 0)
			first.Countdown = time.Second
			slow := celery.Task{
				Name: "rig.sleep", Args: []any{600}, Headers: delayed.Headers, TimeLimit: time.Second,
				LinkError: []celery.Signature{celery.Task{Name: "errback"}},
			}
			send(t, client, delayed)
			id := send(t, client, slow)
			// A later step has no time to live, so the broker leaves its expiry to the worker.
			second := send(t, client, celery.Chain(first, expired))

			s.checkSucceeds(t, delayed.ID, value, 1)
			s.Worker.WaitLog(t, "Task watch["+delayed.ID+"] received")
			s.checkFails(t, id, "TimeLimitExceeded", "1")
			if meta := s.Backend.Wait(t, second); meta.Status != "REVOKED" {
				t.Errorf("an expired task is %s", meta.Status)
			}
			s.checkRuns(t, expired.ID, value, 0)
		}
		if strings.Contains(s.Worker.Log(), "celery.accumulate[") {
			t.Errorf("the log names the stand-in:\n%s", s.Worker.Log())
		}
	})
}

func TestAPoolThatSpawnsItsProcesses(t *testing.T) {
	t.Parallel()
	store, url := openStore(t, "file")
	app := rig.App{Plugin: true, Store: url, Modules: []string{"spilled", "spawning"}}
	s := &site{rig.Newest.Start(t, app, rig.WorkerOptions{Pool: "prefork", Concurrency: 1}), store}
	value := randomBytes(headerSize)
	for _, store := range []budget.Store{nil, store} {
		s.checkSucceeds(t, send(t, s.client(t, store), watch(value, 3)), value, 4)
	}
	s.Worker.WaitLog(t, "SpawnPoolWorker")
}
