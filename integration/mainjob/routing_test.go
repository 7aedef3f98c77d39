package mainjob

import (
	"encoding/json"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/integration/rig"
)

func TestRoutesMatchTaskRoutes(t *testing.T) {
	routes := []celery.Route{
		{Pattern: "reports.*", Queue: "reports"},
		{Pattern: "reports.urgent", Queue: "urgent"},
		{Pattern: "*.images.*", Queue: "images"},
		{Pattern: "mail.send", Queue: "mail"},
		{Pattern: "*_slow", Queue: "slow"},
	}
	names := []string{
		"reports.render", "reports.urgent", "reports.a.b", "reports.", "reports", "reportsXrender", "Reports.render", "my.reports.render",
		"reports.images.crop", "web.images.crop", "a/b.images.c/d", "mail.send", "mail.sender", "report_slow", "report_slower",
	}
	eachPair(t, func(t *testing.T, pair rig.Pair) {
		taskRoutes := make([]any, len(routes))
		for i, route := range routes {
			taskRoutes[i] = []any{route.Pattern, map[string]string{"queue": route.Queue}}
		}
		app := rig.App{Celery: pair.Celery, Config: map[string]any{"task_routes": []any{taskRoutes}, "task_default_queue": "rest"}}
		var want []string
		rig.Check(t, json.Unmarshal([]byte(app.Run(t, `
import json, sys
print(json.dumps([app.amqp.router.route({}, name)["queue"].name for name in sys.argv[1:]]))`, names...)), &want))

		vhost := pair.Vhost(t)
		client := newClient(t, celery.Config{BrokerURL: vhost.URL, Routes: routes, DefaultQueue: "rest", DeclareMissing: &celery.Queue{}})
		channel := rig.Channel(t, vhost.URL)
		wantIn := func(queue string, task celery.Task) {
			t.Helper()
			id := send(t, client, task).ID
			delivery, _, err := channel.Get(queue, true)
			if err != nil || delivery.CorrelationId != id {
				t.Fatalf("%s is not in the queue %s (%v)", task.Name, queue, err)
			}
		}
		for i, name := range names {
			wantIn(want[i], celery.Task{Name: name})
		}
		wantIn("own", celery.Task{Name: "reports.render", Queue: "own"})
	})
}

func TestExchangesAndCCRoute(t *testing.T) {
	eachPair(t, func(t *testing.T, pair rig.Pair) {
		vhost := pair.Vhost(t)
		byTopic, byHeader, copied := vhost.Queue(t, nil), vhost.Queue(t, nil), vhost.Queue(t, nil)
		channel := rig.Channel(t, vhost.URL)
		rig.Check(t, channel.QueueBind(byTopic, "video.*", "amq.topic", false, nil))
		rig.Check(t, channel.QueueBind(byHeader, "", "amq.headers", false, amqp.Table{"region": "eu"}))
		client := newClient(t, celery.Config{BrokerURL: vhost.URL, Routes: []celery.Route{
			{Pattern: "video.*", Exchange: "amq.topic", RoutingKey: "video.encode", Priority: new(4)},
		}})
		nextByTopic, big := consume(t, vhost, byTopic), text(bigHeader)

		send(t, client, celery.Task{Name: "video.encode"})
		wantEqual(t, "the route's priority", nextByTopic().Priority, 4)
		send(t, client, celery.Task{Name: "video.encode", Priority: new(0)})
		wantEqual(t, "the task's own priority", nextByTopic().Priority, 0)

		// A spill leaves in the table what the broker routes on.
		id := send(t, client, celery.Task{Name: "any", Exchange: "amq.headers", Headers: map[string]any{"region": "eu", "context": big}}).ID
		wantEqual(t, "routed by a header", consume(t, vhost, byHeader)().CorrelationId, id)
		id = send(t, client, celery.Task{Name: "any", Queue: byTopic, Headers: map[string]any{"CC": []string{copied}, "context": big}}).ID
		wantEqual(t, "the original", nextByTopic().CorrelationId, id)
		wantEqual(t, "the copy", consume(t, vhost, copied)().CorrelationId, id)
	})
}

func TestExistingQueuesAreUsedAsTheyAre(t *testing.T) {
	eachPair(t, func(t *testing.T, pair rig.Pair) {
		vhost := pair.Vhost(t)
		for kind, arguments := range map[string]amqp.Table{
			"priority":    {"x-max-priority": int32(9)},
			"quorum":      {"x-queue-type": "quorum"},
			"dead-letter": {"x-dead-letter-exchange": "dead", "x-message-ttl": int32(3_600_000), "x-max-length": int32(100)},
		} {
			queue := vhost.Queue(t, arguments)
			next := consume(t, vhost, queue)
			for how, config := range map[string]celery.Config{
				"by default":            {},
				"listed with others":    {Queues: []celery.Queue{{Name: queue, MaxPriority: 3}}},
				"declared when missing": {DeclareMissing: &celery.Queue{}},
			} {
				config.BrokerURL = vhost.URL
				id := send(t, newClient(t, config), celery.Task{Name: "any", Queue: queue}).ID
				wantEqual(t, kind+", "+how, next().CorrelationId, id)
			}
		}
		wantNoBrokerError(t, vhost)
	})
}

func TestMissingDestinationIsAnError(t *testing.T) {
	eachPair(t, func(t *testing.T, pair rig.Pair) {
		vhost := pair.Vhost(t)
		queue := vhost.Queue(t, nil)
		client := newClient(t, celery.Config{BrokerURL: vhost.URL})
		good := celery.Task{Name: "any", Queue: queue}
		rows := []badTask{
			bad(celery.Task{}, `"celery"`, "DeclareMissing"),
			bad(celery.Task{Queue: "reprots"}, `"reprots"`, "DeclareMissing"),
			bad(celery.Task{Exchange: "absent", RoutingKey: "key"}, "absent"),
			bad(celery.Task{Exchange: "amq.topic", RoutingKey: "unbound"}, "amq.topic", "unbound"),
		}
		for _, row := range rows {
			results, err := client.SendBatch(t.Context(), []celery.Task{good, row.task, good})
			wantNotSent(t, err, celery.ErrUnroutable, row.words...)
			if results[0] == nil || results[1] != nil || results[2] == nil {
				t.Errorf("the results are %v, with the error %v", results, err)
			}
		}
		wantEqual(t, "tasks in the queue", queued(t, vhost, queue), 2*len(rows))
		channel := rig.Channel(t, vhost.URL)
		if _, err := channel.QueueDeclarePassive("reprots", true, false, false, false, nil); err == nil {
			t.Error("the missing queue was created")
		}

		// The same client notices when the workers have declared it.
		_, err := rig.Channel(t, vhost.URL).QueueDeclare("reprots", true, false, false, false, nil)
		rig.Check(t, err)
		send(t, client, rows[1].task)
		if log := brokerLog(t, vhost); strings.Contains(log, "closing AMQP connection") {
			t.Errorf("a connection was closed:\n%s", log)
		}
	})
}

// A worker exits at its start if a queue exists with other arguments than its own.
func TestWorkerAcceptsDeclaredQueues(t *testing.T) {
	eachPair(t, func(t *testing.T, pair rig.Pair) {
		site := &rig.Site{Vhost: pair.Vhost(t), Backend: rig.RedisDB(t)}
		site.App = rig.App{Celery: pair.Celery, Broker: site.Vhost.URL, Backend: site.Backend.URL, Modules: []string{"jobs", "queues"}}
		client := clientFor(t, site, celery.Config{
			Queues: []celery.Queue{
				{Name: "ranked", MaxPriority: 9},
				{Name: "media", Exchange: "assets", ExchangeType: "topic", RoutingKey: "media.#"},
				{Name: "replicated", Quorum: true},
			},
			DeclareMissing: &celery.Queue{},
		})
		sendTo := func(task celery.Task) string {
			task.Name = "jobs.nothing"
			return send(t, client, task).ID
		}
		low, high := sendTo(celery.Task{Queue: "ranked", Priority: new(1)}), sendTo(celery.Task{Queue: "ranked", Priority: new(8)})
		ids := []string{low, high, sendTo(celery.Task{}), sendTo(celery.Task{Queue: "media", RoutingKey: "media.video"})}

		// Celery 5.2 cannot read a quorum queue, so its declaration is checked without a worker.
		sendTo(celery.Task{Queue: "replicated"})
		_, err := rig.Channel(t, site.Vhost.URL).QueueDeclare("replicated", true, false, false, false, amqp.Table{"x-queue-type": "quorum"})
		rig.Check(t, err)

		worker := site.App.Start(t, rig.WorkerOptions{})
		for _, id := range ids {
			worker.WaitLog(t, "["+id+"] succeeded")
		}
		if log := worker.Log(); strings.Index(log, high) > strings.Index(log, low) {
			t.Error("the task of low priority ran first")
		}
	})
}
