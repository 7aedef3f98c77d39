package faults

import (
	"context"
	"errors"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"go.uber.org/goleak"

	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/integration/rig"
)

func TestMemoryAlarm(t *testing.T) {
	const bound = 4 << 20
	broker := privateBroker(t)
	vhost := broker.Vhost(t)
	queue := vhost.Queue(t, nil)
	c := newClient(t, celery.Config{BrokerURL: vhost.URL, Broker: celery.BrokerOptions{
		Heartbeat: 2 * time.Second, MaxInFlightBytes: bound, MaxBodySize: maxMessageSize,
	}})
	rig.Check(t, c.send(t.Context(), task(queue, "")))
	broker.Ctl(t, "set_vm_memory_high_watermark", "0.0000001")
	clearAlarm := sync.OnceFunc(func() { broker.Ctl(t, "set_vm_memory_high_watermark", "0.6") })
	defer clearAlarm()
	rig.Eventually(t, "the alarm", func() bool {
		return errors.Is(c.send(within(t, 200*time.Millisecond), task(queue, "")), celery.ErrBlocked)
	})
	wantError(t, c.Ping(t.Context()), celery.ErrBlocked, "low on memory")

	// The alarm outlasts the time after which a silent broker counts as dead.
	before, peak, offered := liveHeap(), 0, 0
	big := padded(task(queue, "refused"), 100_000)
	for end := time.Now().Add(scale(4*time.Second, 40*time.Second)); time.Now().Before(end); {
		ctx := within(t, 300*time.Millisecond)
		var err error
		for ; err == nil; offered += 100_000 {
			_, err = c.SendAsync(ctx, big)
			if offered%(bound/100_000*100_000) == 0 {
				peak = max(peak, liveHeap()-before)
			}
		}
		wantError(t, c.send(within(t, 50*time.Millisecond), big), celery.ErrBlocked, celery.ErrNotSent, context.DeadlineExceeded, "low on memory")
		wantError(t, c.Flush(t.Context()), celery.ErrBlocked)
	}
	t.Logf("%d MiB offered; the heap grew by %d KiB at most", offered>>20, peak>>10)
	if peak > 3*bound {
		t.Errorf("the heap grew by %d bytes", peak)
	}

	waiting, err := c.SendAsync(within(t, rig.Patience), task(queue, "waiting"))
	rig.Check(t, err)
	clearAlarm()
	_, err = waiting.Wait(t.Context())
	rig.Check(t, err)
	rig.Check(t, c.send(t.Context(), task(queue, "after")))
	if seen := counts(drain(t, vhost.URL, queue)); seen["waiting"] != 1 || seen["after"] != 1 || seen["refused"] != 0 || c.connections() != 1 {
		t.Fatalf("queued %v", seen)
	}
}

func TestHeapAndGoroutinesStayFlat(t *testing.T) {
	const rounds = 10
	each := scale(3000, 100_000)
	vhost := rig.Newest.Vhost(t)
	c := newClient(t, celery.Config{BrokerURL: vhost.URL, DefaultQueue: vhost.Queue(t, amqp.Table{"x-max-length": 1000})})
	var heaps, goroutines []int
	for range rounds {
		var senders sync.WaitGroup
		for range 50 {
			senders.Go(func() {
				for range each / 100 {
					_, err := c.SendAsync(t.Context(), task("", ""))
					if err = errors.Join(err, c.send(t.Context(), task("", ""))); err != nil {
						t.Error(err)
						return
					}
				}
			})
		}
		senders.Wait()
		rig.Check(t, c.Flush(t.Context()))
		heaps, goroutines = append(heaps, liveHeap()>>10), append(goroutines, runtime.NumGoroutine())
	}
	t.Logf("after each %d tasks: heap in KiB %v, goroutines %v", each, heaps, goroutines)
	if heaps[rounds-1] > heaps[1]+512 || goroutines[rounds-1] > goroutines[1]+2 {
		t.Error("it grows")
	}
}

func TestCloseDrainsAndLeavesNoGoroutine(t *testing.T) {
	vhost := rig.Newest.Vhost(t)
	queue, proxy := vhost.Queue(t, nil), newProxy(t, vhost)
	running := goleak.IgnoreCurrent()
	sendMany := func(c *client, count int) {
		for i := range count {
			_, err := c.SendAsync(t.Context(), task(queue, strconv.Itoa(i)))
			rig.Check(t, err)
		}
	}

	healthy := newClient(t, celery.Config{BrokerURL: vhost.URL, ResultBackend: "rpc://", Broker: celery.BrokerOptions{MaxInFlight: 100}})
	sendMany(healthy, 1000)
	rig.Check(t, healthy.Close(t.Context()))
	wantError(t, healthy.send(t.Context(), task(queue, "")), celery.ErrClosed, celery.ErrNotSent)

	stuck := newClient(t, celery.Config{BrokerURL: proxy.url, Broker: celery.BrokerOptions{MaxInFlight: 10}})
	rig.Check(t, stuck.Ping(t.Context()))
	proxy.swallow("upstream")
	sendMany(stuck, 10)
	_, err := stuck.SendAsync(within(t, 100*time.Millisecond), task(queue, ""))
	wantError(t, err, celery.ErrNotSent, "waiting for room")
	err = stuck.Close(within(t, 100*time.Millisecond))
	wantError(t, err, celery.ErrClosed)
	if left, _ := errors.AsType[*celery.FlushError](err); left == nil || left.Failed != 10 {
		t.Fatal(err)
	}
	proxy.Stop()

	goleak.VerifyNone(t, running)
	if ids := drain(t, vhost.URL, queue); len(ids) != 1000 || strings.Contains(healthy.log(), "WARN") {
		t.Fatalf("%d tasks are queued", len(ids))
	}
}
