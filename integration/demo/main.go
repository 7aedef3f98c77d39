// Command demo sends a task with a 245 KB pickled header to a stock Celery
// worker, first with plain amqp091-go and then with Headroom. `make demo` runs it.
package main

import (
	"context"
	"flag"
	"fmt"
	"hash/crc32"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/integration/rig"
)

const headerSize = 245_629

func main() {
	brokerURL := flag.String("broker", "", "use this broker, where a worker runs tasks.py, and start nothing")
	flag.Parse()
	rig.Run(func(t rig.T) {
		// The queue is listed in case the worker is still starting.
		config := celery.Config{BrokerURL: *brokerURL, ResultBackend: "rpc://", Queues: []celery.Queue{{Name: "celery"}}}
		var broker *rig.Rabbit
		if config.BrokerURL == "" {
			broker = startServers(t, &config)
		}
		header, data := pickledContext(t)
		fmt.Printf("\nThe task has a pickled header of %s bytes. All headers must fit in one 128 KiB frame.\n", commas(len(data)))

		fmt.Println("\n1. Sent with plain amqp091-go")
		sendPlain(t, config.BrokerURL, data)
		if broker != nil {
			broker.WaitLog(t, "frame_too_large")
			show("broker's log", "%s", regexp.MustCompile(`frame_too_large[\d,]*`).FindString(broker.Log()))
		}

		fmt.Println("\n2. Sent with Headroom")
		received := sendWithHeadroom(t, config, header)

		fmt.Printf("\n3. Received by a stock Celery %s worker\n", received.Celery)
		if received.Size != len(data) || received.Checksum != crc32.ChecksumIEEE(data) {
			t.Fatalf("The worker got another header than was sent: %+v", received)
		}
		show("call", "%s", received.Call)
		show("header", "self.request.context has the same %s bytes", commas(received.Size))
		show("unpickled", "%s\n", received.Value)
	})
}

// startServers starts a broker and a worker, and sets config up for them.
func startServers(t rig.T, config *celery.Config) *rig.Rabbit {
	pair := rig.Pairs()[0]
	fmt.Printf("Starting RabbitMQ %s and a Celery %s worker, until the demo ends...\n", pair.Rabbit, pair.Celery)
	broker := rig.StartRabbit(t, rig.RabbitOptions{Version: pair.Rabbit})
	config.BrokerURL = broker.URL()
	if pair.Celery == rig.Celery52 {
		// Its JSON has no form for bytes.
		config.Workers, config.Serializer = celery.Celery52, "msgpack"
	}
	rig.App{
		Celery: pair.Celery, Broker: config.BrokerURL, Backend: config.ResultBackend,
		Modules: []string{"tasks"}, ModuleDir: filepath.Join(rig.Root(), "integration", "demo"),
	}.Start(t, rig.WorkerOptions{})
	return broker
}

// pickledContext returns a tasks.ReportContext, padded to headerSize, and its bytes.
func pickledContext(t rig.T) (celery.Pickled, []byte) {
	rows := make([][]any, 7000)
	for i := range rows {
		rows[i] = []any{fmt.Sprintf("SKU-%05d", i), i % 12, float64(i) / 4}
	}
	padded := func(padding int) (celery.Pickled, []byte) {
		header := celery.Pickle(celery.Object{Module: "tasks", Class: "ReportContext", State: map[string]any{
			"customer": "ACME", "rows": rows, "notes": strings.Repeat(".", padding),
		}})
		data, err := header.PythonValue()
		check(t, err)
		return header, data.([]byte)
	}
	const guess = 1000
	_, data := padded(guess)
	return padded(guess + headerSize - len(data))
}

func sendPlain(t rig.T, url string, header []byte) {
	channel := rig.Channel(t, url)
	check(t, channel.Confirm(false))
	confirmation, err := channel.PublishWithDeferredConfirm("", "celery", true, false, amqp.Publishing{
		ContentType: "application/json",
		Headers:     amqp.Table{"task": "reports.render", "id": "plain", "context": header},
		Body:        []byte("[[42], {}, null]"),
	})
	if err == nil && confirmation.Wait() {
		t.Fatalf("This broker took the header: its frame_max must be above the default.")
	}
	rig.Eventually(t, "the broker to close the connection", channel.IsClosed)
	show("lost", "the broker closed the connection")
}

// receipt is what tasks.py returns.
type receipt struct {
	Celery   string `json:"celery"`
	Call     string `json:"call"`
	Size     int    `json:"size"`
	Checksum uint32 `json:"checksum"`
	Value    string `json:"value"`
}

func sendWithHeadroom(t rig.T, config celery.Config, header celery.Pickled) (received receipt) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	client, err := celery.New(config)
	check(t, err)
	defer client.Close(ctx)

	result, err := client.Send(ctx, celery.Task{
		Name:    "reports.render",
		Args:    []any{42},
		Headers: map[string]any{"context": header},
	})
	check(t, err)
	show("confirmed", "task %s", result.ID)
	for _, move := range result.Budget.Moves {
		show("moved", "header %q into the %s, which leaves a header frame of %s bytes", move.Name, move.To, commas(result.Budget.Size))
	}
	show("plug-in needed", "%s", result.Budget.Plugin)

	check(t, result.Get(ctx, &received))
	return received
}

func show(label, format string, args ...any) {
	fmt.Printf("   %-16s%s\n", label, fmt.Sprintf(format, args...))
}

func commas(n int) string {
	if n < 1000 {
		return fmt.Sprint(n)
	}
	return fmt.Sprintf("%s,%03d", commas(n/1000), n%1000)
}

func check(t rig.T, err error) {
	if err != nil {
		t.Fatalf("The demo failed: %v", err)
	}
}
