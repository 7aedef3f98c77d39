package redisfaults_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	toxiproxy "github.com/Shopify/toxiproxy/v2"
	"github.com/rs/zerolog"

	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/integration/rig"
)

// newProxy returns a proxy in front of db, and db's URL through it.
func newProxy(t *testing.T, db *rig.Database) (*toxiproxy.Proxy, string) {
	listen, upstream := fmt.Sprint("127.0.0.1:", rig.FreePort(t)), db.Client.Options().Addr
	proxy := toxiproxy.NewProxy(toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop()), "redis", listen, upstream)
	rig.Check(t, proxy.Start())
	t.Cleanup(proxy.Stop)
	return proxy, strings.Replace(db.URL, upstream, listen, 1)
}

// cut closes every connection. A process that is being started may hold the port for a moment.
func cut(t *testing.T, proxy *toxiproxy.Proxy) {
	proxy.Stop()
	rig.Eventually(t, "the proxy to listen again", func() bool { return proxy.Start() == nil })
}

// swallowReplies lasts until ResetToxics, which cuts the connections.
func swallowReplies(t *testing.T, proxy *toxiproxy.Proxy) {
	_, err := proxy.Toxics.AddToxicJson(strings.NewReader(`{"type":"timeout"}`))
	rig.Check(t, err)
}

// load is goroutines that send until they are stopped.
type load struct {
	outcomes sync.Map // task id → error
	acked    atomic.Int64
	stop     func()
}

func startLoad(t *testing.T, client *celery.Client, senders int, pause time.Duration) *load {
	l := new(load)
	running, cancel := context.WithCancel(t.Context())
	var all sync.WaitGroup
	for sender := range senders {
		all.Go(func() {
			for i := 0; running.Err() == nil; i++ {
				next := task
				next.ID = fmt.Sprint(sender, "-", i)
				_, err := client.Send(t.Context(), next)
				if l.outcomes.Store(next.ID, err); err == nil {
					l.acked.Add(1)
				}
				time.Sleep(pause)
			}
		})
	}
	l.stop = func() { cancel(); all.Wait() }
	t.Cleanup(l.stop)
	return l
}

func (l *load) awaitAcks(t *testing.T, more int64) {
	t.Helper()
	goal := l.acked.Load() + more
	rig.Eventually(t, "sending to go on", func() bool { return l.acked.Load() >= goal })
}

func TestCutConnectionsLoseNoAcknowledgedTask(t *testing.T) {
	t.Parallel()
	for name, delivery := range map[string]celery.Delivery{"at least once": celery.AtLeastOnce, "at most once": celery.AtMostOnce} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := rig.RedisDB(t)
			proxy, url := newProxy(t, db)
			l := startLoad(t, newClient(t, celery.Config{BrokerURL: url, Defaults: celery.Task{Delivery: delivery}}), 64, 0)
			cuts := 6
			if rig.Soak() {
				cuts = 100
			}
			for i := range cuts {
				l.awaitAcks(t, 500)
				if i%2 == 0 {
					cut(t, proxy)
					continue
				}
				// Swallowed replies make sure that some cuts fall between a push and its reply.
				swallowReplies(t, proxy)
				time.Sleep(50 * time.Millisecond)
				proxy.Toxics.ResetToxics(t.Context())
			}
			l.awaitAcks(t, 500)
			l.stop()

			ids, doubts := queued(t, db.Client, "celery"), 0
			for id, outcome := range l.outcomes.Range {
				err, _ := outcome.(error)
				copies := ids[id.(string)]
				ok := err == nil && copies >= 1
				if delivery == celery.AtMostOnce {
					ok = copies <= 1 && (ok || errors.Is(err, celery.ErrOutcomeUnknown))
				}
				if !ok {
					t.Fatalf("task %s is queued %d times after: %v", id, copies, err)
				}
				if err != nil || copies > 1 {
					doubts++
				}
			}
			if t.Logf("%d tasks acknowledged over %d cuts; %d lost their reply", l.acked.Load(), cuts, doubts); doubts == 0 {
				t.Error("no cut met a push")
			}
		})
	}
}

// Two senders take turns at being alone, while the server drops them.
func TestKilledConnectionsNeverDoubleAnAtMostOnceTask(t *testing.T) {
	t.Parallel()
	server, db := start(t)
	l := startLoad(t, newClient(t, celery.Config{BrokerURL: server.URL, Defaults: celery.Task{Delivery: celery.AtMostOnce}}), 2, 0)
	for range 6 {
		l.awaitAcks(t, 300)
		rig.Check(t, db.ClientKillByFilter(t.Context(), "type", "normal").Err())
	}
	l.awaitAcks(t, 300)
	l.stop()
	ids := queued(t, db, "celery")
	for id, outcome := range l.outcomes.Range {
		err, _ := outcome.(error)
		if copies := ids[id.(string)]; copies > 1 || (err != nil || copies == 0) && !errors.Is(err, celery.ErrOutcomeUnknown) {
			t.Fatalf("task %s is queued %d times after: %v", id, copies, err)
		}
	}
}

func TestSilentServer(t *testing.T) {
	t.Parallel()
	db := rig.RedisDB(t)
	proxy, url := newProxy(t, db)
	client, once := newClient(t, celery.Config{BrokerURL: url + "?socket_timeout=1"}), task
	once.ID, once.Delivery = "once", celery.AtMostOnce
	send(t, client, task)
	swallowReplies(t, proxy)
	_, err := client.Send(t.Context(), once)
	expectError(t, err, celery.ErrOutcomeUnknown, celery.ErrOutcomeUnknown, "timeout")

	// No new connection gets through its greeting, so nothing more is written.
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	_, err = client.Send(ctx, task)
	expectError(t, err, celery.ErrNotSent, context.DeadlineExceeded, "")
	proxy.Toxics.ResetToxics(t.Context())
	send(t, client, task)
	if ids := queued(t, db.Client, "celery"); len(ids) != 3 || ids["once"] != 1 {
		t.Errorf("the queue holds %v", ids)
	}
}

// A lone sender reads its own reply, and must still be able to leave.
func TestSenderLeavesAStalledServer(t *testing.T) {
	t.Parallel()
	server, db := start(t)
	client := newClient(t, celery.Config{BrokerURL: server.URL + "?socket_timeout=3600", Defaults: celery.Task{Delivery: celery.AtMostOnce}})
	for _, cause := range []error{context.Canceled, context.DeadlineExceeded} {
		for range 20 {
			send(t, client, task)
		}
		rig.Check(t, db.Do(t.Context(), "client", "pause", 3_600_000, "write").Err())
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		left := make(chan error)
		go func() {
			_, err := client.Send(ctx, task)
			left <- err
		}()
		rig.Eventually(t, "the push", func() bool {
			return ctx.Err() != nil || strings.Contains(db.Info(t.Context(), "clients").Val(), "blocked_clients:1")
		})
		behind, err := client.SendAsync(t.Context(), task)
		rig.Check(t, err)
		if errors.Is(cause, context.Canceled) {
			cancel()
		}
		<-ctx.Done()
		expectError(t, <-left, celery.ErrOutcomeUnknown, ctx.Err(), "")
		rig.Check(t, db.Do(t.Context(), "client", "unpause").Err())
		if _, err := behind.Wait(t.Context()); err != nil || queued(t, db, "celery")[behind.ID] != 1 {
			t.Errorf("the task behind it: %v", err)
		}
	}
}

func TestRestartWhileIdleCostsNoTask(t *testing.T) {
	t.Parallel()
	server, db := start(t)
	client := newClient(t, celery.Config{BrokerURL: server.URL, Defaults: celery.Task{Delivery: celery.AtMostOnce}})
	send(t, client, task)
	server.Kill()
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	_, err := client.Send(ctx, task)
	expectError(t, err, celery.ErrNotSent, context.DeadlineExceeded, "")
	expectError(t, client.Ping(t.Context()), celery.ErrNotSent, celery.ErrNotSent, "connection refused")
	server.Start(t)
	if id := send(t, client, task).ID; queued(t, db, "celery")[id] != 1 {
		t.Error("the task is not in the queue")
	}
}

func TestRepliesArriveAfterACutAndLeaveNoKeys(t *testing.T) {
	t.Parallel()
	db := rig.RedisDB(t)
	proxy, url := newProxy(t, db)
	options := map[string]any{"global_keyprefix": "{app}:", "sep": ":", "priority_steps": []int{0, 1, 5}}
	app := rig.App{Broker: db.URL, Backend: "rpc://", Config: map[string]any{"broker_transport_options": options}}
	client := newClient(t, celery.Config{
		BrokerURL: url, ResultBackend: "rpc://",
		Broker: celery.BrokerOptions{KeyPrefix: "{app}:", Separator: ":", PrioritySteps: []int{0, 1, 5}},
	})
	result := send(t, client, celery.Task{Name: "rig.add", Args: []any{1, 2}, Priority: new(7)})
	if queued(t, db.Client, "{app}:celery:5")[result.ID] != 1 {
		t.Errorf("the keys are %q", db.Client.Keys(t.Context(), "*").Val())
	}
	cut(t, proxy)
	worker := app.Start(t, rig.WorkerOptions{})
	var sum int
	if err := result.Get(t.Context(), &sum); err != nil || sum != 3 {
		t.Errorf("got %d, %v", sum, err)
	}
	if names, err := client.Control().To(worker.Node).Within(rig.Patience).Ping(t.Context()); err != nil || len(names) != 1 {
		t.Errorf("got %q, %v", names, err)
	}
	rig.Check(t, client.Close(t.Context()))
	if left := db.Client.Keys(t.Context(), "*reply*").Val(); len(left) > 0 {
		t.Errorf("left %q", left)
	}
}
