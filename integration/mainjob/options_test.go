package mainjob

import (
	"strings"
	"testing"
	"time"

	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/integration/rig"
)

func TestOptionsMatchApplyAsync(t *testing.T) {
	past := time.Date(2020, time.March, 4, 5, 6, 7, 0, time.UTC)
	future := time.Now().UTC().AddDate(0, 6, 0).Truncate(time.Second)
	futureInPython := "datetime.fromisoformat('" + future.Format("2006-01-02T15:04:05") + "+00:00')"
	type task = celery.Task
	calls := []call{
		{name: "none"},
		{name: "queue", task: task{Queue: "other"}, python: "queue='other'"},
		{name: "exchange and routing key", task: task{Exchange: "events", RoutingKey: "a.b"}, python: "exchange='events', routing_key='a.b'"},
		{name: "routing key alone", task: task{RoutingKey: "a.b"}, python: "routing_key='a.b'"},
		{name: "priority", task: task{Priority: new(7)}, python: "priority=7"},
		{name: "priority 0", task: task{Priority: new(0)}, python: "priority=0"},
		{name: "priority 255", task: task{Priority: new(255)}, python: "priority=255"},
		{name: "ETA", task: task{ETA: past}, python: "eta=datetime(2020, 3, 4, 5, 6, 7, tzinfo=timezone.utc)"},
		{
			name:   "ETA with a zone and nanoseconds",
			task:   task{ETA: past.Add(500_000_123).In(time.FixedZone("", -(3*3600 + 1800)))},
			python: "eta=datetime(2020, 3, 4, 1, 36, 7, 500000, tzinfo=timezone(-timedelta(hours=3.5)))",
		},
		{name: "countdown", task: task{Countdown: 250 * time.Millisecond}, python: "countdown=0.25"},
		{name: "expiry at a time", task: task{Expires: future}, python: "expires=" + futureInPython},
		{name: "expiry after a while", task: task{ExpiresIn: time.Hour}, python: "expires=3600"},
		{name: "time limits", task: task{TimeLimit: time.Minute, SoftTimeLimit: 30500 * time.Millisecond}, python: "time_limit=60, soft_time_limit=30.5"},
		{name: "soft time limit alone", task: task{SoftTimeLimit: time.Minute}, python: "soft_time_limit=60"},
		{name: "parent and root", task: task{ParentID: "parent", RootID: "root"}, python: "parent_id='parent', root_id='root'"},
		{name: "parent alone", task: task{ParentID: "parent"}, python: "parent_id='parent'"},
		{name: "shadow", task: task{Shadow: "报表"}, python: "shadow='报表'"},
		{name: "ignore result", task: task{IgnoreResult: new(true)}, python: "ignore_result=True"},
		{name: "keep result", task: task{IgnoreResult: new(false)}, python: "ignore_result=False"},
		{
			name:   "reprs",
			task:   task{Args: []any{"secret"}, Kwargs: map[string]any{"key": "secret"}, ArgsRepr: "(***,)", KwargsRepr: "{***}"},
			python: "args=('secret',), kwargs={'key': 'secret'}, argsrepr='(***,)', kwargsrepr='{***}'",
		},
		// Headroom moves this one, and Python just gets it into a frame.
		{name: "moved header", task: task{Headers: map[string]any{"context": text(118_000), "tenant": "a"}}, python: "headers={'context': 'x' * 118000, 'tenant': 'a'}"},
		{name: "transient", task: task{Transient: new(true)}, python: "delivery_mode=1"},
		{
			name:   "headers",
			task:   task{Headers: map[string]any{"tenant": "中", "n": -3, "big": 1 << 40, "f": 2.0, "no": nil, "deep": map[string]any{"list": []any{true, "a"}}}},
			python: "headers={'tenant': '中', 'n': -3, 'big': 1 << 40, 'f': 2.0, 'no': None, 'deep': {'list': [True, 'a']}}",
		},
	}
	for _, serializer := range serializers {
		for _, compression := range []string{"gzip", "zlib", "zstd"} {
			calls = append(calls, call{
				name:   serializer + " and " + compression,
				task:   task{Args: []any{1, "a"}, Serializer: serializer, Compression: compression},
				python: "args=(1, 'a'), serializer='" + serializer + "', compression='" + compression + "'",
			})
		}
	}

	eachPair(t, func(t *testing.T, pair rig.Pair) { compareWithPython(t, stockSite(t, pair), calls) })
}

func TestWorkerHonoursOptions(t *testing.T) {
	eachPair(t, func(t *testing.T, pair rig.Pair) {
		site := stockSite(t, pair)
		client := clientFor(t, site, celery.Config{})

		later := send(t, client, celery.Task{Name: "jobs.arguments", Countdown: time.Hour})
		ignored := send(t, client, celery.Task{Name: "jobs.arguments", IgnoreResult: new(true)})
		slow := send(t, client, celery.Task{Name: "rig.sleep", Args: []any{60}, SoftTimeLimit: 200 * time.Millisecond})
		shadowed := send(t, client, celery.Task{Name: "jobs.observe", Shadow: "in.disguise"})
		site.Backend.Wait(t, shadowed.ID)

		// The worker takes one task at a time, in order.
		site.Worker.WaitLog(t, "jobs.arguments["+later.ID+"] received")
		site.Worker.WaitLog(t, "jobs.arguments["+ignored.ID+"] succeeded")
		site.Worker.WaitLog(t, "in.disguise["+shadowed.ID+"] succeeded")
		if meta := site.Backend.Wait(t, slow.ID); !strings.Contains(string(meta.Result), "SoftTimeLimitExceeded") {
			t.Errorf("the task with a soft time limit is %s: %s", meta.Status, meta.Result)
		}
		wantEqual(t, "the task that is due in an hour", site.Backend.Meta(t, later.ID).Status, "PENDING")
		wantEqual(t, "the task that ignores its result", site.Backend.Meta(t, ignored.ID).Status, "PENDING")
	})
}
