package results_test

import (
	"bufio"
	"encoding/json"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/integration/rig"
)

func eachBroker(t *testing.T, test func(t *testing.T, site *rig.Site, config celery.Config, namespace string)) {
	t.Parallel()
	rig.EachPair(t, func(t *testing.T, pair rig.Pair) {
		t.Run("rabbitmq", func(t *testing.T) {
			site := siteOf(t, pair)
			test(t, site, celery.Config{BrokerURL: site.App.Broker, ResultBackend: site.App.Backend}, "")
		})
		t.Run("redis", func(t *testing.T) {
			site := redisBrokerOf(t, pair)
			config := celery.Config{BrokerURL: site.App.Broker, ResultBackend: "rpc://", Serializer: "pickle"}
			config.Results.AcceptPickle = true
			test(t, site, config, "shop")
		})
	})
}

func TestInspect(t *testing.T) {
	eachBroker(t, func(t *testing.T, site *rig.Site, config celery.Config, namespace string) {
		ctx, node := patient(t), site.Worker.Node
		client := rig.Client(t, config)
		if got := get[int](t, send(t, client, celery.Task{Name: "rig.add", Args: []any{1, 2}})); got != 3 {
			t.Errorf("1 + 2 = %d", got)
		}
		all := client.Control().Namespace(namespace).Within(rig.Patience)
		if got, err := all.Limit(1).Ping(ctx); err != nil || !slices.Equal(got, []string{node}) {
			t.Errorf("Ping: %v, %v", got, err)
		}
		if got, err := all.To("nobody@localhost").Within(200 * time.Millisecond).Ping(ctx); err != nil || len(got) > 0 {
			t.Errorf("Ping of nobody: %v, %v", got, err)
		}

		one := all.To(node)
		if got, err := one.Registered(ctx); err != nil || !slices.Contains(got[node], "rig.add") || !slices.Contains(got[node], "limited") {
			t.Errorf("Registered: %v, %v", got, err)
		}
		want := celery.ActiveQueue{Name: "celery", Exchange: "celery", ExchangeType: "direct", RoutingKey: "celery", Durable: true, Arguments: map[string]any{}}
		if priority := site.App.Config["task_queue_max_priority"]; priority != nil {
			want.Arguments["x-max-priority"] = int64(priority.(int))
		}
		if got, err := one.ActiveQueues(ctx); err != nil || !reflect.DeepEqual(got[node], []celery.ActiveQueue{want}) {
			t.Errorf("ActiveQueues: %+v, %v", got, err)
		}

		ask := func(command string, arguments map[string]any) celery.Reply {
			replies, err := one.Inspect(ctx, command, arguments)
			if err != nil || len(replies) != 1 || replies[0].Worker != node {
				t.Fatalf("%s: %v, %v", command, replies, err)
			}
			return replies[0]
		}
		var answer struct {
			PID        int    `json:"pid"`
			Serializer string `json:"task_serializer"`
			Report     string `json:"ok"`
		}
		rig.Check(t, ask("stats", nil).Decode(&answer))
		if answer.PID != site.Worker.Pid() {
			t.Errorf("stats: %+v", answer)
		}
		rig.Check(t, ask("conf", map[string]any{"with_defaults": true}).Decode(&answer))
		if answer.Serializer == "" {
			t.Errorf("conf: %+v", answer)
		}
		rig.Check(t, ask("report", nil).Decode(&answer))
		if answer.Report == "" {
			t.Errorf("report: %+v", answer)
		}
		wantError(t, ask("no_such_command", nil).Err, celery.ErrCommandFailed)

		config.Results.MaxSize = 100
		_, err := rig.Client(t, config).Control().Namespace(namespace).Within(rig.Patience).Inspect(ctx, "stats", nil)
		wantError(t, err, celery.ErrResultTooLarge)
	})
}

func TestRevoke(t *testing.T) {
	eachBroker(t, func(t *testing.T, site *rig.Site, config celery.Config, namespace string) {
		client := rig.Client(t, config)
		control := client.Control().Namespace(namespace)
		task := celery.Task{ID: rig.Name("revoked"), Name: "rig.add", Args: []any{1, 2}}
		// A worker on Redis may subscribe to commands a moment after it is ready.
		rig.Eventually(t, "a pong", func() bool {
			workers, err := control.Limit(1).Ping(patient(t))
			return err == nil && len(workers) == 1
		})
		rig.Check(t, control.Revoke(patient(t), task.ID))
		site.Worker.WaitLog(t, "Tasks flagged as revoked: "+task.ID)
		taskError(t, send(t, client, task).Get(patient(t), nil), celery.ErrRevoked)
		site.Worker.WaitLog(t, "Discarding revoked task: rig.add["+task.ID)
	})
}

func TestTerminate(t *testing.T) {
	t.Parallel()
	rig.EachPair(t, func(t *testing.T, pair rig.Pair) {
		for _, f := range []flavour{{siteOf(t, pair), pair, "redis", "json"}, {siteOf(t, pair), pair, "rpc", "pickle"}} {
			client, gate := rig.Client(t, f.config()), t.TempDir()
			result := send(t, client, f.task("progress", gate))
			for state, err := range result.States(patient(t)) {
				if rig.Check(t, err); state.Name == "PROGRESS" {
					break
				}
			}
			rig.Check(t, client.Control().Terminate(patient(t), "kill", result.ID))
			taskError(t, result.Get(patient(t), nil), celery.ErrRevoked)
			f.Worker.WaitLog(t, "Terminating "+result.ID)
			rig.Eventually(t, "the task to be gone", func() bool {
				replies, err := client.Control().Limit(1).Inspect(patient(t), "query_task", map[string]any{"ids": []string{result.ID}})
				return err == nil && len(replies) == 1 && reflect.DeepEqual(replies[0].Value, map[string]any{})
			})
		}
	})
}

func TestTaskSentEvents(t *testing.T) {
	eachBroker(t, func(t *testing.T, site *rig.Site, config celery.Config, _ string) {
		monitor := site.App.Command(t, "-m", "monitor")
		monitor.Stderr = t.Output()
		output, err := monitor.StdoutPipe()
		rig.Check(t, err)
		rig.Check(t, monitor.Start())
		defer func() { _, _ = monitor.Process.Kill(), monitor.Wait() }()
		defer time.AfterFunc(rig.Patience, func() { _ = monitor.Process.Kill() }).Stop()
		lines := bufio.NewScanner(output)
		if !lines.Scan() {
			t.Fatal("the monitor did not start")
		}

		task := celery.Task{Name: "rig.echo", Args: []any{1, "x"}, Kwargs: map[string]any{"k": nil}}
		send(t, rig.Client(t, config), task) // with no event
		config.SendEvents = true
		client, start := rig.Client(t, config), time.Now()
		single := send(t, client, task)
		batch, err := client.SendBatch(patient(t), []celery.Task{task})
		rig.Check(t, err)

		for _, result := range []*celery.Result{single, batch[0]} {
			var seen struct {
				Event       map[string]any
				Name, State string
			}
			lines.Scan()
			rig.Check(t, json.Unmarshal(lines.Bytes(), &seen))
			for field, want := range map[string]any{
				"uuid": result.ID, "root_id": result.ID, "args": "(1, 'x')", "kwargs": "{'k': None}", "retries": 0.0,
				"queue": "celery", "exchange": "", "routing_key": "celery", "eta": nil, "pid": float64(os.Getpid()),
			} {
				if got, ok := seen.Event[field]; !ok || got != want {
					t.Errorf("%s: got %v, want %v", field, got, want)
				}
			}
			at := time.UnixMicro(int64(seen.Event["timestamp"].(float64) * 1e6))
			if seen.Name != task.Name || seen.State != celery.StatePending || at.Before(start.Add(-time.Second)) || at.After(time.Now()) {
				t.Errorf("the monitor saw %+v", seen)
			}
		}
	})
}

func TestRefusedEventsHarmNoTask(t *testing.T) {
	t.Parallel()
	rig.EachPair(t, func(t *testing.T, pair rig.Pair) {
		vhost, user := pair.Vhost(t), rig.Name("user")
		queue := vhost.Queue(t, nil)
		vhost.Broker.API(t, "PUT", "/users/"+user, map[string]any{"password": "guest", "tags": ""})
		defer vhost.Broker.API(t, "DELETE", "/users/"+user, nil)
		vhost.Broker.API(t, "PUT", "/permissions/"+vhost.Name+"/"+user, map[string]any{"configure": ".*", "read": ".*", "write": "^amq.default$"})

		client := rig.Client(t, celery.Config{BrokerURL: strings.Replace(vhost.URL, "guest", user, 1), SendEvents: true})
		const tasks = 300
		for range 3 {
			_, err := client.SendBatch(patient(t), slices.Repeat([]celery.Task{{Name: "a", Queue: queue}}, tasks/3))
			rig.Check(t, err)
		}
		if status, err := client.InspectQueue(patient(t), queue); err != nil || status.Messages != tasks {
			t.Errorf("got %+v, %v; want %d messages", status, err, tasks)
		}
		rig.Check(t, client.Close(patient(t)))
	})
}
