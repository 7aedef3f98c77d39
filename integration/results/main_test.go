// Package results_test reads results from real workers, and controls them.
package results_test

import (
	"context"
	"errors"
	"testing"

	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/integration/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// siteOf returns the pair's prefork worker, which has the tasks of outcomes.py.
func siteOf(t rig.T, pair rig.Pair) *rig.Site {
	return rig.Shared(t, pair.String(), func(t rig.T) *rig.Site {
		app := rig.App{Modules: []string{"outcomes"}, Config: map[string]any{"task_queue_max_priority": 5}}
		return pair.Start(t, app, rig.WorkerOptions{Pool: "prefork", Concurrency: 3})
	})
}

// redisBrokerOf returns an app whose worker has Redis as its broker and rpc://
// as its backend, and speaks nothing but pickle.
func redisBrokerOf(t rig.T, pair rig.Pair) *rig.Site {
	return rig.Shared(t, "redis "+pair.String(), func(t rig.T) *rig.Site {
		app := rig.App{
			Celery: pair.Celery, Broker: rig.RedisDB(t).URL, Backend: "rpc://", Modules: []string{"outcomes"},
			Config: map[string]any{
				"task_serializer": "pickle", "result_serializer": "pickle", "accept_content": []string{"pickle"},
				"control_exchange": "shop",
			},
		}
		return &rig.Site{App: app, Worker: app.Start(t, rig.WorkerOptions{})}
	})
}

// flavour is a backend and a result serializer on one pair.
type flavour struct {
	*rig.Site
	pair       rig.Pair
	backend    string
	serializer string
}

func eachFlavour(t *testing.T, test func(t *testing.T, f flavour)) {
	t.Parallel()
	rig.EachPair(t, func(t *testing.T, pair rig.Pair) {
		for _, backend := range []string{"redis", "rpc"} {
			for _, serializer := range []string{"json", "msgpack", "pickle"} {
				t.Run(backend+"/"+serializer, func(t *testing.T) {
					test(t, flavour{siteOf(t, pair), pair, backend, serializer})
				})
			}
		}
	})
}

func (f flavour) config() celery.Config {
	config := celery.Config{BrokerURL: f.App.Broker, ResultBackend: f.App.Backend}
	config.Results.AcceptPickle = f.serializer == "pickle"
	if f.backend == "rpc" {
		config.ResultBackend = "rpc://"
	}
	return config
}

func (f flavour) task(name string, args ...any) celery.Task {
	return celery.Task{Name: f.backend + "." + f.serializer + "." + name, Args: args}
}

func patient(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	t.Cleanup(cancel)
	return ctx
}

func send(t testing.TB, client *celery.Client, task celery.Signature) *celery.Result {
	t.Helper()
	result, err := client.Send(patient(t), task)
	rig.Check(t, err)
	return result
}

func get[V any](t testing.TB, result *celery.Result) (value V) {
	t.Helper()
	rig.Check(t, result.Get(patient(t), &value))
	return value
}

func wantError(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

// taskError returns the *TaskError in err, which must be of that kind alone.
func taskError(t testing.TB, err, kind error) celery.TaskError {
	t.Helper()
	failure, ok := errors.AsType[*celery.TaskError](err)
	if !ok {
		t.Fatalf("got error %v, want a *TaskError", err)
	}
	for _, other := range []error{celery.ErrTaskFailed, celery.ErrRevoked, celery.ErrExpired} {
		if errors.Is(err, other) != errors.Is(kind, other) {
			t.Fatalf("got error %v, want one that matches %q alone", err, kind)
		}
	}
	return *failure
}
