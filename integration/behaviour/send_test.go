package behaviour_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/integration/rig"
)

func TestSendInEveryFormat(t *testing.T) {
	everywhere(t, func(t *trial) {
		for _, serializer := range []string{"json", "pickle", "msgpack"} {
			for _, compression := range []string{"none", "zlib", "zstd"} {
				expect(t, t.send(celery.Task{
					Name: "rig.add", Args: []any{"中\"\x00"}, Kwargs: map[string]any{"y": "😀"},
					Serializer: serializer, Compression: compression,
				}), "中\"\x00😀")
			}
		}
	})
}

func TestOptionsReachTheRequest(t *testing.T) {
	everywhere(t, func(t *trial) {
		task := call("show", "id", "correlation_id", "root_id", "parent_id", "timelimit", "shadow", "retries")
		task.ID, task.RootID, task.ParentID, task.Shadow = `my "id" é`, "root", "parent", "alias"
		task.TimeLimit, task.SoftTimeLimit = time.Hour, 1800500*time.Millisecond
		expect(t, t.send(task), map[string]string{
			"id": `'my "id" \xe9'`, "correlation_id": `'my "id" \xe9'`, "root_id": "'root'", "parent_id": "'parent'",
			"timelimit": "[3600, 1800.5]", "shadow": "'alias'", "retries": "0",
		})
	})
}

func TestBatchSendsEveryValidTaskInOrder(t *testing.T) {
	everywhere(t, func(t *trial) {
		tasks := slices.Repeat([]celery.Task{call("turn")}, 60)
		tasks[7], tasks[30].Exchange = call("turn", make(chan int)), "media"
		results, err := t.client.SendBatch(t.ctx, tasks)
		if _, ok := errors.AsType[*celery.BatchError](err); !ok || results[7] != nil || results[30] != nil {
			t.Fatalf("got %v", err)
		}
		var turns []int
		t.check(t.client.Collect(t.ctx, slices.DeleteFunc(results, func(r *celery.Result) bool { return r == nil }), &turns))
		if len(turns) != 58 || !slices.IsSorted(turns) {
			t.Errorf("the tasks ran in turns %v", turns)
		}
	})
}

func TestAsyncSends(t *testing.T) {
	everywhere(t, func(t *trial) {
		var all []*celery.Pending
		for i := range 30 {
			pending, err := t.client.SendAsync(t.ctx, call("rig.add", i, i))
			t.check(err)
			all = append(all, pending)
		}
		t.check(t.client.Flush(t.ctx))
		for i, pending := range all {
			result, err := pending.Wait(t.ctx)
			t.check(err)
			expect(t, result, 2*i)
		}
	})
}

func TestETAAndExpiry(t *testing.T) {
	everywhere(t, func(t *trial) {
		due := time.Now().Add(time.Second).Truncate(time.Microsecond)
		timed := t.send(celery.Task{Name: "now", ETA: due.In(time.FixedZone("", 8*3600))})
		counted := t.send(celery.Task{Name: "now", Countdown: time.Second})
		for _, result := range []*celery.Result{timed, counted} {
			if early := float64(due.UnixMicro())/1e6 - get[float64](t, result); early > 0.01 {
				t.Errorf("a task ran %.3f s early", early)
			}
		}
		// RabbitMQ may drop an expired task, where a Redis worker revokes it. Neither runs it.
		name := rig.Name("expired")
		t.send(celery.Task{Name: "mark", Args: []any{name}, Expires: time.Now().Add(-time.Second)})
		expect(t, t.send(celery.Task{Name: "count_marks", Args: []any{name}, ExpiresIn: time.Hour}), 0)
	})
}

func TestPriorities(t *testing.T) {
	everywhere(t, func(t *trial) {
		queue := rig.Name("priority")
		t.configure(func(c *celery.Config) { c.Queues = []celery.Queue{{Name: queue, MaxPriority: 9}} })
		results := map[int]*celery.Result{}
		for _, priority := range []int{4, 200, 0, 6} {
			results[priority] = t.send(celery.Task{Name: "turn", Queue: queue, Priority: &priority})
		}
		if status, err := t.client.InspectQueue(t.ctx, queue); err != nil || !status.Exists || status.Messages != 4 {
			t.Errorf("got %+v, %v", status, err)
		}
		t.check(t.client.Control().To(t.worker.Node).Broadcast(t.ctx, "add_consumer", map[string]any{"queue": queue}))
		var turns []int
		t.check(t.client.Collect(t.ctx, []*celery.Result{results[200], results[6], results[4], results[0]}, &turns))
		if t.redis { // as for Python's senders, low numbers come first there
			slices.Reverse(turns)
		}
		if !slices.IsSorted(turns) {
			t.Errorf("the tasks ran in turns %v", turns)
		}
	})
}

func TestRouting(t *testing.T) {
	everywhere(t, func(t *trial) {
		t.configure(func(c *celery.Config) {
			c.Routes = []celery.Route{{Pattern: "mark", Exchange: "media", RoutingKey: "media.video"}}
			c.Queues = []celery.Queue{{Name: "everyone", ExchangeType: "fanout"}}
		})
		for _, c := range []struct {
			to   celery.Task
			runs int
		}{
			{celery.Task{}, 1},
			{celery.Task{Queue: "audit"}, 1},
			{celery.Task{Exchange: "logs", RoutingKey: "orders.eu.paid"}, 1},
			{celery.Task{Exchange: "logs", RoutingKey: "orders.failed"}, 2},
			{celery.Task{Queue: "everyone"}, 1},
		} {
			c.to.Name, c.to.Args = "mark", []any{rig.Name("mark")}
			t.send(c.to)
			rig.Eventually(t, c.to.Queue+c.to.RoutingKey+" to be reached", func() bool {
				return get[int](t, t.send(call("count_marks", c.to.Args...))) == c.runs
			})
		}
		for _, to := range []celery.Task{{Exchange: "media", RoutingKey: "media.audio"}, {Exchange: "logs", RoutingKey: "users.new"}, {Exchange: "none", RoutingKey: "x"}} {
			to.Name = "turn"
			if _, err := t.client.Send(t.ctx, to); !errors.Is(err, celery.ErrUnroutable) || !errors.Is(err, celery.ErrNotSent) {
				t.Errorf("to %s by %s: got %v", to.Exchange, to.RoutingKey, err)
			}
		}
	})
}
