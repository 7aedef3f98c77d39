package faults

import (
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/integration/rig"
)

// sendAmongNeighbours sends bad three times among good tasks. It checks that
// those arrive and, if exact, that they arrive once and in order.
func sendAmongNeighbours(t *testing.T, c *client, vhost *rig.Vhost, bad celery.Task, exact bool, wants ...any) {
	t.Helper()
	queue := vhost.Queue(t, nil)
	var tasks []celery.Task
	var good []string
	for i := range 400 {
		if i%100 == 99 && i < 300 {
			tasks = append(tasks, bad)
			continue
		}
		tasks, good = append(tasks, task(queue, strconv.Itoa(i))), append(good, strconv.Itoa(i))
		if exact || i >= 300 {
			tasks[i].Delivery = celery.AtMostOnce
		}
	}
	for i, err := range batchErrors(t.Context(), t, c, tasks) {
		if tasks[i].Queue == queue {
			rig.Check(t, err)
		} else {
			wantError(t, err, wants...)
		}
	}
	ids := drain(t, vhost.URL, queue)
	if len(counts(ids)) != len(good) || exact && !slices.Equal(ids, good) {
		t.Fatalf("queued %v", ids)
	}
}

func routed(exchange, key string) celery.Task {
	return celery.Task{Name: "rig.echo", Exchange: exchange, RoutingKey: key}
}

func TestBodyOverTheBrokersLimit(t *testing.T) {
	vhost := privateBroker(t).Vhost(t)
	c := newClient(t, celery.Config{BrokerURL: vhost.URL})
	big := padded(task(vhost.Queue(t, nil), ""), maxMessageSize)
	sendAmongNeighbours(t, c, vhost, big, true, celery.ErrRejected, celery.ErrNotSent, "406", "max size")
	rig.Check(t, c.send(t.Context(), padded(big, maxMessageSize/2)))
	if c.connections() != 1 {
		t.Fatal("the connection was lost")
	}
}

func TestBadRouteHarmsNoNeighbour(t *testing.T) {
	t.Parallel()
	rig.EachPair(t, func(t *testing.T, pair rig.Pair) {
		vhost := pair.Vhost(t)
		admin, user := rig.Channel(t, vhost.URL), rig.Name("user")
		vhost.Broker.API(t, http.MethodPut, "/users/"+user, map[string]string{"password": "guest", "tags": ""})
		t.Cleanup(func() { vhost.Broker.API(t, http.MethodDelete, "/users/"+user, nil) })
		vhost.Broker.API(t, http.MethodPut, "/permissions/"+vhost.Name+"/"+user,
			map[string]string{"configure": "^$", "read": "^$", "write": "^(amq.default|amq.topic|missing|doomed)$"})
		vhost.Broker.API(t, http.MethodPut, "/topic-permissions/"+vhost.Name+"/"+user,
			map[string]string{"exchange": "amq.topic", "read": "^$", "write": "^open$"})
		c := newClient(t, celery.Config{BrokerURL: strings.Replace(vhost.URL, "guest", user, 1), Queues: []celery.Queue{{Name: "ours"}}})

		sendAmongNeighbours(t, c, vhost, task("typo", ""), true, celery.ErrUnroutable, celery.ErrNotSent, `"typo"`, "Config.Queues", "Config.DeclareMissing")
		sendAmongNeighbours(t, c, vhost, routed("missing", "k"), true, celery.ErrUnroutable, celery.ErrNotSent, "404", "no exchange 'missing'")
		sendAmongNeighbours(t, c, vhost, routed("amq.direct", "k"), true, celery.ErrAccessRefused, celery.ErrNotSent, "403")
		sendAmongNeighbours(t, c, vhost, task("ours", ""), true, celery.ErrAccessRefused, celery.ErrNotSent, "'ours'")

		sink := vhost.Queue(t, nil)
		rig.Check(t, admin.ExchangeDeclare("doomed", "fanout", false, false, false, false, nil))
		for _, exchange := range []string{"doomed", "amq.topic"} {
			rig.Check(t, admin.QueueBind(sink, "open", exchange, false, nil))
			rig.Check(t, c.send(t.Context(), routed(exchange, "open")))
		}
		sendAmongNeighbours(t, c, vhost, routed("amq.topic", "shut"), false, celery.ErrAccessRefused)
		rig.Check(t, c.send(t.Context(), routed("doomed", "open")))
		rig.Check(t, admin.ExchangeDelete("doomed", false, false))
		sendAmongNeighbours(t, c, vhost, routed("doomed", "open"), false, celery.ErrUnroutable, "404")
	})
}

func TestFullQueueNacksTheRightCaller(t *testing.T) {
	t.Parallel()
	rig.EachPair(t, func(t *testing.T, pair rig.Pair) {
		vhost := pair.Vhost(t)
		full := vhost.Queue(t, amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish"})
		c := newClient(t, celery.Config{BrokerURL: vhost.URL})
		rig.Check(t, c.send(t.Context(), task(full, "")))
		sendAmongNeighbours(t, c, vhost, task(full, ""), true, celery.ErrRejected, celery.ErrNotSent, full)
	})
}

// The tasks differ only in a header that decides whether they find a queue.
func TestReturnFindsItsTaskAmongEqualIDs(t *testing.T) {
	t.Parallel()
	vhost := rig.Newest.Vhost(t)
	queue := vhost.Queue(t, nil)
	rig.Check(t, rig.Channel(t, vhost.URL).QueueBind(queue, "", "amq.headers", false, amqp.Table{"way": "in"}))
	c := newClient(t, celery.Config{BrokerURL: vhost.URL})
	tasks := make([]celery.Task, 300)
	for i := range tasks {
		tasks[i] = routed("amq.headers", "k")
		tasks[i].ID, tasks[i].Headers = "same", map[string]any{"way": []string{"in", "in", "no"}[i%3]}
	}
	for i, err := range batchErrors(t.Context(), t, c, tasks) {
		if errors.Is(err, celery.ErrUnroutable) != (i%3 == 2) {
			t.Fatalf("task %d: %v", i, err)
		}
	}
}
