// Package behaviour_test is one suite for both brokers: what a program sees
// through package celery does not depend on its BrokerURL.
package behaviour_test

import (
	"context"
	"reflect"
	"testing"

	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/integration/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// site is a broker with a stock worker on every queue but "plugin".
type site struct {
	app    rig.App
	redis  bool
	worker *rig.Worker
}

// trial is one test on one site.
type trial struct {
	*testing.T
	*site
	ctx    context.Context
	name   string
	client *celery.Client
}

func everywhere(t *testing.T, test func(t *trial)) {
	t.Parallel()
	for _, pair := range rig.Pairs() {
		for _, broker := range []string{"rabbit" + pair.Rabbit, "redis"} {
			name := broker + "+celery" + pair.Celery
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				s := rig.Shared(t, name, func(t rig.T) *site { return newSite(t, pair, broker == "redis") })
				ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
				defer cancel()
				each := &trial{T: t, site: s, ctx: ctx, name: name}
				each.configure(func(*celery.Config) {})
				test(each)
			})
		}
	}
}

func newSite(t rig.T, pair rig.Pair, redis bool) *site {
	s := &site{redis: redis, app: rig.App{Celery: pair.Celery, Backend: rig.RedisDB(t).URL, Modules: []string{"behaviour"}}}
	if redis {
		s.app.Broker = rig.RedisDB(t).URL
	} else {
		s.app.Broker = pair.Vhost(t).URL
	}
	s.worker = s.app.Start(t, rig.WorkerOptions{Args: []string{"--exclude-queues=plugin"}})
	return s
}

// withPlugin starts the worker of the queue "plugin", and returns its store's directory.
func (t *trial) withPlugin() string {
	return rig.Shared(t.T, t.name+"+plugin", func(scope rig.T) string {
		app, dir := t.app, rig.TempDir(scope)
		app.Plugin, app.Store = true, "file://"+dir
		app.Start(scope, rig.WorkerOptions{Queues: []string{"plugin"}})
		return dir
	})
}

// configure replaces the trial's client.
func (t *trial) configure(change func(*celery.Config)) {
	config := celery.Config{BrokerURL: t.app.Broker, ResultBackend: t.app.Backend, Workers: celery.Workers(t.app.Celery)}
	change(&config)
	t.client = rig.Client(t, config)
}

func (t *trial) check(err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (t *trial) send(signature celery.Signature) *celery.Result {
	t.Helper()
	result, err := t.client.Send(t.ctx, signature)
	t.check(err)
	return result
}

func get[V any](t *trial, result *celery.Result) (value V) {
	t.Helper()
	t.check(result.Get(t.ctx, &value))
	return value
}

func expect[V any](t *trial, result *celery.Result, want V) {
	t.Helper()
	if got := get[V](t, result); !reflect.DeepEqual(got, want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

func call(name string, args ...any) celery.Task { return celery.Task{Name: name, Args: args} }
