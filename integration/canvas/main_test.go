// Package canvas_test runs chains, groups and chords on real workers.
package canvas_test

import (
	"context"
	"testing"

	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/integration/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// stockSite returns the pair's worker without the plug-in. It has the tasks of
// flows.py, and routes flow.routed to its second queue.
func stockSite(t rig.T, pair rig.Pair) *rig.Site {
	return rig.Shared(t, pair.String(), func(t rig.T) *rig.Site {
		app := rig.App{Modules: []string{"flows"}, Config: map[string]any{
			"task_routes": map[string]any{"flow.routed": map[string]any{"queue": "routed"}},
		}}
		return pair.Start(t, app, rig.WorkerOptions{Queues: []string{"celery", "routed", "named"}, Args: quiet})
	})
}

var quiet = []string{"--loglevel=ERROR"}

func configOf(site *rig.Site) celery.Config {
	config := celery.Config{BrokerURL: site.App.Broker, ResultBackend: site.App.Backend}
	config.Workers = celery.Workers(site.App.Celery)
	return config
}

// patience is long because the large canvases share their worker.
const patience = 2 * rig.Patience

func patient(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

func send(t testing.TB, client *celery.Client, signature celery.Signature) *celery.Result {
	t.Helper()
	result, err := client.Send(patient(t), signature)
	rig.Check(t, err)
	return result
}

func get[V any](t testing.TB, result *celery.Result) (value V) {
	t.Helper()
	rig.Check(t, result.Get(patient(t), &value))
	return value
}

func add(args ...any) celery.Task { return celery.Task{Name: "rig.add", Args: args} }
