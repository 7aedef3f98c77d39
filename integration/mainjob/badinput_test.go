package mainjob

import (
	"errors"
	"fmt"
	"math/big"
	"testing"
	"time"

	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/integration/rig"
)

// badTask is a task that must be refused, with the words that its error must have.
type badTask struct {
	task  celery.Task
	words []string
}

func bad(task celery.Task, words ...string) badTask {
	if task.Name == "" {
		task.Name = "any"
	}
	return badTask{task, words}
}

const notUTF8 = "caf\xe9"

func badOptions() map[string]badTask {
	type task = celery.Task
	header := func(name string, value any) task { return task{Headers: map[string]any{name: value}} }
	tasks := map[string]badTask{
		"empty name":            {task{}, []string{"task name", "empty"}},
		"blank name":            bad(task{Name: " \n"}, "task name", "empty"),
		"CC as a string":        bad(header("CC", "other"), "CC", "list of strings"),
		"CC with a number":      bad(header("CC", []any{1}), "CC", "list of strings"),
		"CC with a long key":    bad(header("CC", []string{text(256)}), "CC", "255"),
		"BCC as nil":            bad(header("BCC", nil), "BCC", "list of strings"),
		"long key in a header":  bad(header("outer", map[string]any{text(256): 1}), "outer", "255"),
		"priority 256":          bad(task{Priority: new(256)}, "priority", "256"),
		"negative priority":     bad(task{Priority: new(-1)}, "priority", "-1"),
		"ETA and countdown":     bad(task{ETA: time.Now(), Countdown: time.Second}, "ETA", "Countdown"),
		"ETA past 9999":         bad(task{ETA: time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC)}, "ETA", "10000"),
		"negative time limit":   bad(task{TimeLimit: -time.Second}, "time limit"),
		"unknown serializer":    bad(task{Serializer: "yaml"}, "serializer", "yaml"),
		"unknown compression":   bad(task{Compression: "lz4"}, "compression", "lz4"),
		"kwarg name not UTF-8":  bad(task{Kwargs: map[string]any{notUTF8: 1}}, "kwargs", "UTF-8"),
		"argsrepr not UTF-8":    bad(task{ArgsRepr: notUTF8}, "argsrepr", "UTF-8"),
		"instance in JSON":      bad(task{Args: []any{celery.Object{Module: "jobs", Class: "Context"}}}, "args[0]", "pickle"),
		"JSON envelope":         bad(task{Args: []any{map[string]any{"__type__": "x", "__value__": 1}}}, "args[0]", "__type__"),
		"big integer, msgpack":  bad(task{Args: []any{new(big.Int).Lsh(big.NewInt(1), 70)}, Serializer: "msgpack"}, "args[0]", "msgpack"),
		"malformed decimal":     bad(task{Args: []any{celery.Decimal("1,5")}}, "args[0]", "decimal"),
		"body over the setting": bad(task{Args: []any{text(maxBody)}}, "body", "MaxBodySize"),
		"header over it":        bad(header("context", text(maxBody)), "body", "Store"),
	}
	for field, set := range map[string]func(string) task{
		"task name":   func(s string) task { return task{Name: s} },
		"task_id":     func(s string) task { return task{ID: s} },
		"parent_id":   func(s string) task { return task{ParentID: s} },
		"root_id":     func(s string) task { return task{RootID: s} },
		"shadow":      func(s string) task { return task{Shadow: s} },
		"queue":       func(s string) task { return task{Queue: s} },
		"exchange":    func(s string) task { return task{Exchange: s} },
		"routing_key": func(s string) task { return task{Exchange: "amq.topic", RoutingKey: s} },
		"header name": func(s string) task { return header(s, 1) },
	} {
		tasks["long "+field] = bad(set(text(256)), field, "255")
		tasks[field+" not UTF-8"] = bad(set(notUTF8), field, "UTF-8")
	}
	for _, name := range []string{"task", "id", "eta", "callbacks", "args", "headers", "_children", "get", "self", "__class__", "x-death"} {
		tasks["reserved header "+name] = bad(header(name, "x"), fmt.Sprintf("%q", name), "reserved")
	}
	return tasks
}

// badValues puts each value that Python cannot get in each place that takes a value.
func badValues() map[string]badTask {
	cyclic := map[string]any{}
	cyclic["self"] = cyclic
	type node struct{ Next *node }
	ring := &node{}
	ring.Next = ring
	var deep any
	for range 100_000 {
		deep = []any{deep}
	}

	tasks := map[string]badTask{}
	for name, row := range map[string]struct {
		value any
		cause string
	}{
		"channel":        {make(chan int), "chan int"},
		"function":       {func() {}, "func()"},
		"complex number": {1i, "complex128"},
		"not UTF-8":      {notUTF8, "UTF-8"},
		"cyclic map":     {cyclic, "itself"},
		"cyclic struct":  {ring, "itself"},
		"deep nesting":   {deep, "nested"},
		"channel field":  {struct{ Done chan int }{}, "Done"},
	} {
		tasks[name+" in a header"] = bad(celery.Task{Headers: map[string]any{"context": row.value}}, "headers", "context", row.cause)
		tasks[name+" in a pickle"] = bad(celery.Task{Headers: map[string]any{"context": celery.Pickle(row.value)}}, "headers", "context", row.cause)
		for _, serializer := range serializers {
			tasks[name+" in args, "+serializer] = bad(celery.Task{Args: []any{1, row.value}, Serializer: serializer}, "args[1]", row.cause)
			tasks[name+" in kwargs, "+serializer] = bad(celery.Task{Kwargs: map[string]any{"user": row.value}, Serializer: serializer}, "kwargs", "user", row.cause)
		}
	}
	return tasks
}

const maxBody = 300_000

func TestBadInput(t *testing.T) {
	eachPair(t, func(t *testing.T, pair rig.Pair) {
		vhost := pair.Vhost(t)
		queue := vhost.Queue(t, nil)
		client := newClient(t, celery.Config{BrokerURL: vhost.URL, DefaultQueue: queue, Broker: celery.BrokerOptions{MaxBodySize: maxBody}})
		good := celery.Task{Name: "any"}
		send(t, client, good)

		var batch []celery.Task
		for _, tasks := range []map[string]badTask{badOptions(), badValues()} {
			for name, row := range tasks {
				t.Run(name, func(t *testing.T) {
					_, err := client.Send(t.Context(), row.task)
					wantNotSent(t, err, celery.ErrInvalid, row.words...)
					if size := len(err.Error()); size > 600 {
						t.Errorf("the error has %d bytes: %.600v", size, err)
					}
				})
				batch = append(batch, row.task, good)
			}
		}
		wantEqual(t, "tasks in the queue", queued(t, vhost, queue), 1)

		results, err := client.SendBatch(t.Context(), batch)
		failed, ok := errors.AsType[*celery.BatchError](err)
		if !ok {
			t.Fatalf("the batch's error is %v", err)
		}
		for i := range batch {
			if isGood := i%2 == 1; (results[i] != nil) != isGood || (failed.Errors[i] == nil) != isGood {
				t.Errorf("index %d of the batch: the result is %v, and the error %v", i, results[i], failed.Errors[i])
			}
		}
		wantEqual(t, "tasks in the queue after the batch", queued(t, vhost, queue), 1+len(batch)/2)
		wantConnectionsUp(t, vhost)
	})
}
