package faults

import (
	"slices"
	"strconv"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/celery-headroom/headroom/budget"
	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/integration/rig"
)

func TestQueueDeletedUnderTheClient(t *testing.T) {
	t.Parallel()
	rig.EachPair(t, func(t *testing.T, pair rig.Pair) {
		vhost := pair.Vhost(t)
		admin, theirs := rig.Channel(t, vhost.URL), vhost.Queue(t, nil)
		listing := newClient(t, celery.Config{BrokerURL: vhost.URL, Queues: []celery.Queue{
			{Name: "ranked", MaxPriority: 9},
			{Name: "quorum", Quorum: true, ExchangeType: "topic", Exchange: "tasks"},
		}})
		declaring := newClient(t, celery.Config{BrokerURL: vhost.URL, DeclareMissing: &celery.Queue{}})
		rig.Check(t, listing.send(t.Context(), task(theirs, "")))
		_, err := admin.QueueDelete(theirs, false, false, false)
		rig.Check(t, err)
		wantError(t, listing.send(t.Context(), task(theirs, "")), celery.ErrUnroutable, celery.ErrNotSent, theirs)

		for _, ours := range []struct {
			client    *client
			queue     string
			arguments amqp.Table
		}{
			{listing, "ranked", amqp.Table{"x-max-priority": 9}},
			{listing, "quorum", amqp.Table{"x-queue-type": "quorum"}},
			{declaring, "any", nil},
		} {
			for round := range 3 {
				var tasks []celery.Task
				var ids []string
				for i := range 50 {
					ids = append(ids, strconv.Itoa(i))
					tasks = append(tasks, task(ours.queue, ids[i]))
				}
				_, err := ours.client.SendBatch(t.Context(), tasks)
				rig.Check(t, err)
				// As a worker would, which fails if the arguments differ.
				_, err = admin.QueueDeclare(ours.queue, true, false, false, false, ours.arguments)
				rig.Check(t, err)
				if got := drain(t, vhost.URL, ours.queue); len(got) != len(ids) || round == 0 && !slices.Equal(got, ids) {
					t.Fatalf("%s, round %d: queued %v", ours.queue, round, got)
				}
				_, err = admin.QueueDelete(ours.queue, false, false, false)
				rig.Check(t, err)
				if round == 1 {
					rig.Check(t, admin.ExchangeDelete("tasks", false, false))
				}
			}
		}
	})
}

func TestExistingQueueKeepsItsArguments(t *testing.T) {
	t.Parallel()
	vhost := rig.Newest.Vhost(t)
	queue := vhost.Queue(t, amqp.Table{"x-max-priority": 5})
	c := newClient(t, celery.Config{BrokerURL: vhost.URL, Queues: []celery.Queue{{Name: queue, Quorum: true}}})
	rig.Check(t, c.send(t.Context(), task(queue, "")))
	if status, err := c.InspectQueue(t.Context(), queue); err != nil || status != (celery.QueueStatus{Exists: true, Messages: 1}) {
		t.Fatal(status, err)
	}
	if status, err := c.InspectQueue(t.Context(), "typo"); err != nil || status.Exists {
		t.Fatal(status, err)
	}
}

func TestNativeDelayedDelivery(t *testing.T) {
	t.Parallel()
	vhost := rig.Newest.Vhost(t)
	admin := rig.Channel(t, vhost.URL)
	config := celery.Config{BrokerURL: vhost.URL, DeclareMissing: &celery.Queue{Quorum: true, ExchangeType: "topic"}}
	delayed := func(queue string, countdown time.Duration) celery.Task {
		return celery.Task{Name: "rig.add", Args: []any{1, 2}, Queue: queue, Countdown: countdown, ExpiresIn: time.Hour}
	}
	receive := func(queue string) (delivery amqp.Delivery) {
		rig.Eventually(t, "a task in "+queue, func() (ok bool) {
			delivery, ok, _ = admin.Get(queue, true)
			return ok
		})
		return delivery
	}

	// Until a worker has built the delay queues, the task goes straight to its own.
	rig.Check(t, newClient(t, config).send(t.Context(), delayed("unread", 30*time.Minute)))
	plain := receive("unread")

	backend := rig.RedisDB(t)
	rig.App{Broker: vhost.URL, Backend: backend.URL, Config: map[string]any{
		"task_default_queue_type": "quorum", "task_default_exchange_type": "topic",
	}}.Start(t, rig.WorkerOptions{})
	c := newClient(t, config)
	countdown := scale(3*time.Second, 63*time.Second) + 900*time.Millisecond
	run, err := c.Send(t.Context(), delayed("celery", 3*time.Second))
	rig.Check(t, err)
	measured, err := c.Send(t.Context(), delayed("unread", countdown))
	rig.Check(t, err)

	// The configuration is wrong about this exchange, which the delay queues cannot lead through.
	rig.Check(t, admin.ExchangeDeclare("straight", "direct", true, false, false, false, nil))
	rig.Check(t, c.send(t.Context(), delayed("straight", 30*time.Minute)))
	receive("straight")

	var sum int
	if backend.Result(t, run.ID, &sum); sum != 3 {
		t.Fatalf("the task returned %d", sum)
	}
	arrived := receive("unread")
	hops, _ := arrived.Headers["x-death"].([]any)
	growth := tableSize(t, arrived.Headers) - tableSize(t, plain.Headers)
	direct, err := c.Send(t.Context(), delayed("unread", 0))
	rig.Check(t, err)
	allowed := direct.Budget.Limit - measured.Budget.Limit
	t.Logf("%d hops added %d bytes, of %d set aside", len(hops), growth, allowed)
	if len(hops) == 0 || growth > allowed {
		t.Fatalf("it arrived with %v", arrived.Headers)
	}
}

func tableSize(t *testing.T, headers amqp.Table) int {
	size, err := budget.Size(amqp.Publishing{Headers: headers})
	rig.Check(t, err)
	return size
}
