// Package faults shows that no task is lost when brokers and networks fail.
package faults

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/integration/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// scale picks the size of a test for `make test` or for `make soak`.
func scale[T any](short, soak T) T {
	if rig.Soak() {
		return soak
	}
	return short
}

// ownBroker is the package's private node. Tests that harm it are not parallel,
// so they have it to themselves.
type ownBroker struct {
	*rig.Rabbit
	tlsAddr string
	pki     pki
}

const maxMessageSize = 1 << 20

func privateBroker(t *testing.T) ownBroker {
	return rig.Shared(t, "broker", func(t rig.T) ownBroker {
		b := ownBroker{tlsAddr: fmt.Sprint("127.0.0.1:", rig.FreePort(t)), pki: newPKI(t)}
		b.Rabbit = rig.StartRabbit(t, rig.RabbitOptions{Config: []string{
			fmt.Sprint("max_message_size = ", maxMessageSize),
			"listeners.ssl.1 = " + b.tlsAddr,
			"ssl_options.cacertfile = " + b.pki.ca,
			"ssl_options.certfile = " + b.pki.server,
			"ssl_options.keyfile = " + b.pki.server,
			"ssl_options.verify = verify_peer",
			"ssl_options.fail_if_no_peer_cert = true",
		}})
		return b
	})
}

// client is a celery.Client with what it has logged.
type client struct {
	*celery.Client
	mu     sync.Mutex
	events strings.Builder
}

func newClient(t testing.TB, config celery.Config) *client {
	t.Helper()
	c := &client{}
	config.Logger = slog.New(slog.NewTextHandler(c, nil))
	var err error
	c.Client, err = celery.New(config)
	rig.Check(t, err)
	t.Cleanup(func() {
		_ = c.Close(within(t, time.Second))
		if t.Failed() {
			t.Logf("the client's log:\n%.4000s", c.log())
		}
	})
	return c
}

func (c *client) Write(event []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.events.Write(event)
}

func (c *client) log() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.events.String()
}

func (c *client) connections() int { return strings.Count(c.log(), "connected to the broker") }

func (c *client) send(ctx context.Context, task celery.Task) error {
	_, err := c.Send(ctx, task)
	return err
}

func task(queue, id string) celery.Task {
	return celery.Task{Name: "rig.echo", Queue: queue, ID: id}
}

func padded(task celery.Task, size int) celery.Task {
	task.Args = []any{strings.Repeat("x", size)}
	return task
}

func within(t testing.TB, limit time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	t.Cleanup(cancel)
	return ctx
}

// wantError checks that err matches each error and holds each string.
func wantError(t *testing.T, err error, wants ...any) {
	t.Helper()
	for _, want := range wants {
		if target, ok := want.(error); ok && errors.Is(err, target) {
			continue
		}
		if text, ok := want.(string); !ok || err == nil || !strings.Contains(err.Error(), text) {
			t.Fatalf("got %v; want %v", err, want)
		}
	}
}

// batchErrors sends a batch and returns each task's error.
func batchErrors(ctx context.Context, t *testing.T, c *client, tasks []celery.Task) []error {
	t.Helper()
	_, err := c.SendBatch(ctx, tasks)
	if batch, ok := errors.AsType[*celery.BatchError](err); ok {
		return batch.Errors
	}
	rig.Check(t, err)
	return make([]error, len(tasks))
}

// drain takes all that is in a queue, and returns the task ids in order.
func drain(t *testing.T, url, queue string) (ids []string) {
	t.Helper()
	channel := rig.Channel(t, url)
	rig.Check(t, channel.Qos(1000, 0, false))
	// A last message of our own ends it, since a quorum queue's count lags.
	rig.Check(t, channel.Publish("", queue, false, false, amqp.Publishing{Type: "end"}))
	deliveries, err := channel.ConsumeWithContext(within(t, rig.Patience), queue, "", false, false, false, false, nil)
	rig.Check(t, err)
	defer channel.Close()
	for delivery := range deliveries {
		if end := delivery.Type == "end"; end || delivery.DeliveryTag%500 == 0 {
			rig.Check(t, delivery.Ack(true))
			if end {
				return ids
			}
		}
		ids = append(ids, delivery.Headers["id"].(string))
	}
	t.Fatalf("queue %s ended after %d tasks", queue, len(ids))
	return nil
}

func counts(ids []string) map[string]int {
	seen := make(map[string]int, len(ids))
	for _, id := range ids {
		seen[id]++
	}
	return seen
}

// liveHeap returns the bytes that survive a collection, pools emptied.
func liveHeap() int {
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}
