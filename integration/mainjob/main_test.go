// Package mainjob tests the path from Client.Send to a stock Celery worker,
// through the public API, on the newest and the oldest supported versions.
package mainjob

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/integration/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

const (
	// bigHeader is the size of the header that Headroom was made for.
	bigHeader = 245_629
	// defaultFrame is RabbitMQ's default frame_max, and frameOverhead the part of
	// a frame that is not payload.
	defaultFrame  = 131_072
	frameOverhead = 8
)

var serializers = []string{"json", "pickle", "msgpack"}

func eachPair(t *testing.T, test func(t *testing.T, pair rig.Pair)) {
	t.Helper()
	t.Parallel()
	rig.EachPair(t, test)
}

// stockSite returns the pair's worker without the plug-in, which tests share.
// It reads the queues "celery" and "other", and runs one task at a time in
// Celery's default pool. The topic exchange "events" leads to "other" by "a.*".
func stockSite(t *testing.T, pair rig.Pair) *rig.Site {
	t.Helper()
	return rig.Shared(t, "stock "+pair.String(), func(t rig.T) *rig.Site {
		site := pair.Start(t, rig.App{Modules: []string{"jobs"}}, rig.WorkerOptions{
			Pool: "prefork", Concurrency: 1, Queues: []string{"celery", "other"},
		})
		channel := rig.Channel(t, site.Vhost.URL)
		rig.Check(t, channel.ExchangeDeclare("events", "topic", true, false, false, false, nil))
		rig.Check(t, channel.QueueBind("other", "a.*", "events", false, nil))
		return site
	})
}

func newClient(t *testing.T, config celery.Config) *celery.Client {
	t.Helper()
	config.Timeout = cmp.Or(config.Timeout, rig.Patience)
	client, err := celery.New(config)
	rig.Check(t, err)
	t.Cleanup(func() {
		if err := client.Close(context.Background()); err != nil {
			t.Errorf("Close: %v", err)
		}
	})
	return client
}

// clientFor returns a client that is set up for the site's worker.
func clientFor(t *testing.T, site *rig.Site, config celery.Config) *celery.Client {
	t.Helper()
	config.BrokerURL = site.Vhost.URL
	if site.App.Celery == rig.Celery52 {
		config.Workers = celery.Celery52
	}
	return newClient(t, config)
}

// binarySerializers are those in which the site's worker can get a moved binary header.
func binarySerializers(site *rig.Site) []string {
	if site.App.Celery == rig.Celery52 {
		return serializers[1:]
	}
	return serializers
}

func send(t *testing.T, client *celery.Client, task celery.Task) *celery.Result {
	t.Helper()
	result, err := client.Send(t.Context(), task)
	rig.Check(t, err)
	return result
}

// resultOf returns what a task returned, read without Headroom.
func resultOf[R any](t *testing.T, site *rig.Site, id string) (value R) {
	t.Helper()
	site.Backend.Result(t, id, &value)
	return value
}

// headerTask reports the given headers as the task sees them.
func headerTask(headers map[string]any) celery.Task {
	names := make([]string, 0, len(headers))
	for name := range headers {
		names = append(names, name)
	}
	return celery.Task{Name: "jobs.headers", Args: []any{names}, Headers: headers}
}

// described is what describe in jobs.py makes of a long str or bytes.
func described[V string | []byte](value V) string {
	kind := "bytes"
	if _, ok := any(value).(string); ok {
		kind = "str"
	}
	return fmt.Sprintf("%s(%d, %x)", kind, len(value), sha256.Sum256([]byte(value)))
}

// noise returns bytes that neither compress nor are UTF-8.
func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func text(size int) string { return strings.Repeat("x", size) }

// consume returns a function that takes the next message of queue, as a Go
// consumer would. It fails the test if the consumer's connection dies.
func consume(t *testing.T, vhost *rig.Vhost, queue string) func() amqp.Delivery {
	t.Helper()
	deliveries, err := rig.Channel(t, vhost.URL).Consume(queue, "", true, false, false, false, nil)
	rig.Check(t, err)
	return func() amqp.Delivery {
		t.Helper()
		ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
		defer cancel()
		select {
		case delivery, open := <-deliveries:
			if open {
				return delivery
			}
			t.Fatalf("the consumer of %s lost its connection", queue)
		case <-ctx.Done():
			t.Fatalf("no message reached %s", queue)
		}
		return amqp.Delivery{}
	}
}

// queued counts the messages of an existing queue.
func queued(t *testing.T, vhost *rig.Vhost, queue string) int {
	t.Helper()
	state, err := rig.Channel(t, vhost.URL).QueueDeclarePassive(queue, true, false, false, false, nil)
	rig.Check(t, err)
	return state.Messages
}

// brokerLog returns the vhost's log up to now. The broker writes it late, so
// this waits for the line of a new connection.
func brokerLog(t *testing.T, vhost *rig.Vhost) (log string) {
	t.Helper()
	marker := rig.Name("marker")
	connection, err := amqp.DialConfig(vhost.URL, amqp.Config{Properties: amqp.Table{"connection_name": marker}})
	rig.Check(t, err)
	t.Cleanup(func() { _ = connection.Close() })
	rig.Eventually(t, "the broker's log", func() bool {
		log = vhost.Log()
		return strings.Contains(log, marker)
	})
	return log
}

// wantNoBrokerError fails if the broker closed a connection or a channel of the vhost.
func wantNoBrokerError(t *testing.T, vhost *rig.Vhost) {
	t.Helper()
	for line := range strings.Lines(brokerLog(t, vhost)) {
		if strings.Contains(line, "[error]") || strings.Contains(line, "frame_too_large") {
			t.Errorf("the broker logged: %.500s", line)
		}
	}
}

// wantConnectionsUp also fails if a client closed one. It needs a vhost of the test's own.
func wantConnectionsUp(t *testing.T, vhost *rig.Vhost) {
	t.Helper()
	wantNoBrokerError(t, vhost)
	if log := vhost.Log(); strings.Contains(log, "closing AMQP connection") {
		t.Errorf("a connection was closed:\n%s", log)
	}
}

// wantNotSent fails unless err says that the task was not sent, is of the given
// kind, and has each of the words.
func wantNotSent(t *testing.T, err, kind error, words ...string) {
	t.Helper()
	if !errors.Is(err, celery.ErrNotSent) || !errors.Is(err, kind) {
		t.Fatalf("the error is %v; want %q and %q", err, celery.ErrNotSent, kind)
	}
	for _, word := range words {
		if !strings.Contains(strings.ToLower(err.Error()), strings.ToLower(word)) {
			t.Errorf("the error lacks %q: %.600v", word, err)
		}
	}
}

func wantEqual[V comparable](t *testing.T, what string, got, want V) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\n got %.600s\nwant %.600s", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}
