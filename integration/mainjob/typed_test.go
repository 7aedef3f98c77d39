package mainjob

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/integration/rig"
)

type addends struct {
	X float64 `json:"x"`
	Y float64 `json:"y"`
}

// callTyped sends a typed task and returns its typed result.
func callTyped[A, R any](t *testing.T, client *celery.Client, definition celery.Definition[A, R], args A) R {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	defer cancel()
	result, err := definition.Send(ctx, client, args)
	rig.Check(t, err)
	value, err := result.Get(ctx)
	rig.Check(t, err)
	return value
}

func TestTypedTasksPassTheirArguments(t *testing.T) {
	eachPair(t, func(t *testing.T, pair rig.Pair) {
		site := stockSite(t, pair)
		client := clientFor(t, site, celery.Config{ResultBackend: site.Backend.URL})
		const echo = "jobs.arguments"
		wantEqual(t, "the sum", callTyped(t, client, celery.Define[addends, float64]("rig.add"), addends{2, 0.5}), 2.5)
		wantEqual(t, "a struct", callTyped(t, client, celery.Define[addends, string](echo), addends{2, 3}), "() {'x': 2.0, 'y': 3.0}")
		wantEqual(t, "a pointer", callTyped(t, client, celery.Define[*addends, string](echo), &addends{2, 3}), "() {'x': 2.0, 'y': 3.0}")
		wantEqual(t, "a map", callTyped(t, client, celery.Define[map[string]int, string](echo), map[string]int{"n": 1}), "() {'n': 1}")
		wantEqual(t, "a tuple", callTyped(t, client, celery.Define[celery.Tuple, string](echo), celery.Tuple{1, "a"}), "(1, 'a') {}")
		wantEqual(t, "a list", callTyped(t, client, celery.Define[[]int, string](echo), []int{1, 2}), "([1, 2]) {}")
		wantEqual(t, "nothing", callTyped(t, client, celery.Define[struct{}, string](echo), struct{}{}), "() {}")
	})
}

func TestCallBeatsDefinitionBeatsClient(t *testing.T) {
	eachPair(t, func(t *testing.T, pair rig.Pair) {
		site := stockSite(t, pair)
		client := clientFor(t, site, celery.Config{Serializer: "msgpack", Defaults: celery.Task{
			Priority: new(3), TimeLimit: time.Minute, Shadow: "client", Headers: map[string]any{"a": "client", "b": "client", "c": "client"},
		}})
		observe := celery.Define[struct{}, any]("jobs.observe", celery.Task{
			Queue: "other", Priority: new(5), Shadow: "definition", Headers: map[string]any{"b": "definition", "c": "definition"},
		})
		for _, row := range []struct {
			options celery.Task
			want    request
		}{
			{
				celery.Task{Queue: "celery", Priority: new(0), Serializer: "json", Shadow: "call", Headers: map[string]any{"c": "call"}},
				request{
					"delivery_info.routing_key": "'celery'", "delivery_info.priority": "None", "properties.content_type": "'application/json'",
					"shadow": "'call'", "timelimit": "[60, None]", "a": "'client'", "b": "'definition'", "c": "'call'",
				},
			},
			{
				celery.Task{},
				request{
					"delivery_info.routing_key": "'other'", "delivery_info.priority": "5", "properties.content_type": "'application/x-msgpack'",
					"shadow": "'definition'", "timelimit": "[60, None]", "a": "'client'", "b": "'definition'", "c": "'definition'",
				},
			},
		} {
			result, err := observe.Send(t.Context(), client, struct{}{}, row.options)
			rig.Check(t, err)
			seen := observed(t, site, result.ID)
			for name, want := range row.want {
				wantEqual(t, "request."+name, seen[name], want)
			}
		}
	})
}

// Buffers are reused between sends, and the header map is the caller's.
func TestConcurrentSendsKeepTheirOwnData(t *testing.T) {
	eachPair(t, func(t *testing.T, pair rig.Pair) {
		vhost := pair.Vhost(t)
		queue := vhost.Queue(t, nil)
		client := newClient(t, celery.Config{BrokerURL: vhost.URL, DefaultQueue: queue})
		shared := paddedTask(defaultFrame)
		tasks := map[string]celery.Task{}
		for i := range 200 {
			task := paddedTask(i * 37)
			if i%10 == 0 {
				task = shared
			}
			task.ID = fmt.Sprint("task-", i)
			tasks[task.ID] = task
		}
		var senders sync.WaitGroup
		for _, task := range tasks {
			senders.Go(func() {
				if _, err := client.Send(t.Context(), task); err != nil {
					t.Error(err)
				}
			})
		}
		senders.Wait()

		wantEqual(t, "tasks in the queue", queued(t, vhost, queue), len(tasks))
		next := consume(t, vhost, queue)
		for len(tasks) > 0 && !t.Failed() {
			delivery := next()
			wantPadding(t, delivery, tasks[delivery.CorrelationId])
			delete(tasks, delivery.CorrelationId)
			wantEqual(t, "the delivery mode", delivery.DeliveryMode, 2)
		}
		wantConnectionsUp(t, vhost)
	})
}
