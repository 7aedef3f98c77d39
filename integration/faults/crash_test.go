package faults

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/integration/rig"
)

// load is many goroutines that send numbered tasks.
type load struct {
	outcomes []error
	took     []time.Duration
	next     atomic.Int64
	begun    int
	allowed  chan struct{}
	senders  sync.WaitGroup
}

func startLoad(total, goroutines int, send func(i int, id string) error) *load {
	l := &load{outcomes: make([]error, total), took: make([]time.Duration, total), allowed: make(chan struct{})}
	for range goroutines {
		l.senders.Go(func() {
			for range l.allowed {
				i, start := int(l.next.Add(1)-1), time.Now()
				l.outcomes[i] = send(i, strconv.Itoa(i))
				l.took[i] = time.Since(start)
			}
		})
	}
	return l
}

// runTo returns when that many sends have begun, so the last are in flight.
func (l *load) runTo(count int) {
	for ; l.begun < count; l.begun++ {
		l.allowed <- struct{}{}
	}
}

type tally struct{ confirmed, notSent, unknown, duplicates int }

// audit holds each outcome against what is in the queue.
func (l *load) audit(t *testing.T, queued func() map[string]int) (sum tally) {
	t.Helper()
	close(l.allowed)
	l.senders.Wait()
	seen := queued()
	for i, err := range l.outcomes {
		id := strconv.Itoa(i)
		sum.duplicates += max(seen[id]-1, 0)
		switch failure, _ := errors.AsType[*celery.SendError](err); {
		case err == nil && seen[id] > 0:
			sum.confirmed++
		case errors.Is(err, celery.ErrNotSent) && seen[id] == 0:
			sum.notSent++
		case errors.Is(err, celery.ErrOutcomeUnknown) && failure.TaskID == id:
			sum.unknown++
		default:
			t.Fatalf("task %s is in the queue %d times, and its send returned %v", id, seen[id], err)
		}
	}
	return sum
}

func TestCutsAndAKilledBrokerLoseNothing(t *testing.T) {
	const cuts = 50
	total := scale(5000, 100_000)
	broker := privateBroker(t)
	vhost := broker.Vhost(t)
	queue, proxy := vhost.Queue(t, nil), newProxy(t, vhost)
	c := newClient(t, celery.Config{BrokerURL: proxy.url})
	oversized := map[string]any{"context": strings.Repeat("h", 245_629)}

	// A few tasks are impatient or at most once, so that every outcome occurs.
	once := func(i int) bool { return i%10 == 1 }
	impatient := func(i int) bool { return i%10 == 2 }
	l := startLoad(total, 64, func(i int, id string) error {
		task, limit := task(queue, id), rig.Patience
		switch {
		case i%100 == 0:
			task.Headers = oversized
		case once(i):
			task.Delivery = celery.AtMostOnce
		case impatient(i):
			limit = time.Duration(i%200) * time.Millisecond
		}
		ctx, cancel := context.WithTimeout(t.Context(), limit)
		defer cancel()
		return c.send(ctx, task)
	})
	for step := 1; step <= cuts+1; step++ {
		l.runTo(total * step / (cuts + 2))
		if step == cuts/2 {
			broker.Kill()
			broker.Start(t)
		} else {
			proxy.cut()
		}
	}
	l.runTo(total)

	var seen map[string]int
	sum := l.audit(t, func() map[string]int {
		seen = counts(drain(t, vhost.URL, queue))
		return seen
	})
	for i, err := range l.outcomes {
		if once(i) && seen[strconv.Itoa(i)] > 1 {
			t.Fatalf("task %d was to be sent at most once", i)
		}
		if err != nil && !once(i) && !impatient(i) {
			t.Fatal(err)
		}
	}
	t.Logf("%d tasks over %d connections: %+v", total, c.connections(), sum)
	if sum.notSent == 0 || sum.unknown == 0 || c.connections() < cuts/2 {
		t.Error("the faults did not bite")
	}
}

func TestClusterLosesTheNodeInUse(t *testing.T) {
	nodes := rig.StartCluster(t, 3, rig.RabbitOptions{Config: []string{"frame_max = 8192"}})
	t.Run("smaller frame after a failover", func(t *testing.T) { testFailoverRefits(t, nodes[1].Vhost(t)) })

	var urls []string
	for _, node := range nodes {
		urls = append(urls, node.URL())
	}
	first := &rig.Vhost{URL: urls[0]}
	queue, classic := first.Queue(t, amqp.Table{"x-queue-type": "quorum"}), first.Queue(t, nil)
	c := newClient(t, celery.Config{BrokerURL: strings.Join(urls, ";"), Timeout: rig.Patience})

	total := scale(3000, 50_000)
	l := startLoad(total, 64, func(_ int, id string) error { return c.send(t.Context(), task(queue, id)) })
	l.runTo(total / 2)
	if c.connections() != 1 || !strings.Contains(c.log(), nodes[0].Addr) {
		t.Fatal("the first node is not the one in use")
	}
	nodes[0].Kill()
	l.runTo(total)
	sum := l.audit(t, func() map[string]int { return counts(drain(t, urls[1], queue)) })
	rig.Check(t, errors.Join(l.outcomes...))
	t.Logf("%+v; the longest send took %v", sum, slices.Max(l.took).Round(time.Millisecond))
	if statuses := c.Nodes(t.Context()); statuses[0].Err == nil || statuses[1].FrameSize != 8192 || statuses[2].Product != "RabbitMQ" {
		t.Errorf("%+v", statuses)
	}

	// A classic queue has gone with its node, which is not the same as being full.
	stranded := task(classic, "")
	stranded.Delivery = celery.AtMostOnce
	wantError(t, c.send(t.Context(), stranded), celery.ErrOutcomeUnknown, classic, "is down")
	if rig.Soak() {
		pending, err := c.SendAsync(t.Context(), task(classic, "patient"))
		rig.Check(t, err)
		nodes[0].Start(t)
		_, err = pending.Wait(t.Context())
		rig.Check(t, err)
		if seen := counts(drain(t, urls[0], classic)); seen["patient"] == 0 {
			t.Errorf("queued %v", seen)
		}
	}
}

func testFailoverRefits(t *testing.T, small *rig.Vhost) {
	large := newProxy(t, rig.Newest.Vhost(t))
	c := newClient(t, celery.Config{BrokerURL: large.url + ";" + small.URL, Queues: []celery.Queue{{Name: "ours"}}})
	wide := task("ours", "wide")
	wide.Headers = map[string]any{"context": strings.Repeat("h", 50_000)}
	rig.Check(t, c.send(t.Context(), wide))

	large.swallow("upstream")
	pending, err := c.SendAsync(t.Context(), wide)
	rig.Check(t, err)
	large.Stop()
	_, err = pending.Wait(t.Context())
	rig.Check(t, err)
	delivery, _, err := rig.Channel(t, small.URL).Get("ours", true)
	rig.Check(t, err)
	if delivery.Headers["context"] != nil || len(delivery.Body) < 50_000 {
		t.Fatalf("the header did not move to the body, which has %d bytes", len(delivery.Body))
	}
}
