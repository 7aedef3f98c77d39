package celery_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strings"
	"time"

	"github.com/celery-headroom/headroom/budget"
	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/celery/celerytest"
)

// exampleClient stands in for celery.New, so that the examples need no broker.
func exampleClient(config celery.Config) *celerytest.Client {
	client, err := celerytest.New(config)
	if err == nil {
		err = errors.Join(client.Return("reports.render", "report.pdf"),
			client.Raise("reports.mail", celery.TaskError{Type: "ValueError", Args: []any{"no address"}}))
	}
	if err != nil {
		log.Fatal(err)
	}
	return client
}

func ExampleNew() {
	ctx := context.Background()
	client, err := celery.New(celery.Config{
		BrokerURL:     "amqp://guest:guest@localhost:5672//",
		ResultBackend: "redis://localhost:6379/0",
		Routes:        []celery.Route{{Pattern: "reports.*", Queue: "reports"}},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(client.Close(ctx))
	// Output: <nil>
}

func ExampleClient_Send() {
	ctx, client := context.Background(), exampleClient(celery.Config{})

	result, err := client.Send(ctx, celery.Task{
		Name:      "reports.render",
		Args:      []any{42},
		Headers:   map[string]any{"context": celery.Pickle(strings.Repeat("x", 245_000))},
		Countdown: time.Minute,
	})
	if err != nil {
		log.Fatal(err)
	}
	move := result.Budget.Moves[0]
	fmt.Printf("%s went into the %s; plug-in needed: %s\n", move.Name, move.To, result.Budget.Plugin)
	// Output: context went into the body; plug-in needed: on retry
}

func ExampleClient_Send_refuse() {
	ctx, client := context.Background(), exampleClient(celery.Config{Budget: budget.Policy{Overflow: budget.Refuse}})

	_, err := client.Send(ctx, celery.Task{Name: "reports.render", Headers: map[string]any{"context": make([]byte, 245_000)}})
	if overflow, ok := errors.AsType[*budget.OverflowError](err); ok {
		fmt.Println(overflow.Limit, overflow.Largest)
	}
	// Output: 114680 [{context 245013}]
}

func ExampleClient_SendBatch() {
	ctx, client := context.Background(), exampleClient(celery.Config{})

	results, err := client.SendBatch(ctx, []celery.Task{
		{Name: "reports.render", ID: "first"},
		{Name: "reports.render", ID: "second", Priority: new(1000)},
	})
	fmt.Println(results[0].ID, "was sent")
	if batch, ok := errors.AsType[*celery.BatchError](err); ok {
		fmt.Println(batch.Errors[1])
	}
	// Output:
	// first was sent
	// task second: not sent: invalid task: "reports.render": priority is 1000; it must be from 0 to 255
}

func ExampleClient_SendAsync() {
	ctx, client := context.Background(), exampleClient(celery.Config{})

	for id := range 1000 {
		if _, err := client.SendAsync(ctx, celery.Task{Name: "reports.render", Args: []any{id}}); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Println(client.Flush(ctx))
	// Output: <nil>
}

func ExampleDefine() {
	ctx, client := context.Background(), exampleClient(celery.Config{}).Client

	type report struct {
		ID   int    `json:"report_id"`
		Lang string `json:"lang"`
	}
	render := celery.Define[report, string]("reports.render", celery.Task{Queue: "reports"})

	result, err := render.Send(ctx, client, report{ID: 42, Lang: "zh"}, celery.Task{Priority: new(9)})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Get(ctx))
	// Output: report.pdf <nil>
}

func ExampleResult_Get() {
	ctx, client := context.Background(), exampleClient(celery.Config{})

	result, err := client.Send(ctx, celery.Chain(celery.Task{Name: "reports.render"}, celery.Task{Name: "reports.mail"}))
	if err != nil {
		log.Fatal(err)
	}
	if failure, ok := errors.AsType[*celery.TaskError](result.Get(ctx, nil)); ok {
		fmt.Println(failure.Type, failure.Args)
	}
	// Output: ValueError [no address]
}

func ExampleMiddleware() {
	client := exampleClient(celery.Config{
		Middleware: []celery.Middleware{func(ctx context.Context, task *celery.Task) (context.Context, error) {
			task.Headers["tenant"] = "acme"
			return ctx, nil
		}},
		Observer: func(_ context.Context, outcome celery.Outcome) {
			fmt.Println(outcome.Task, "went to", outcome.Queue)
		},
	})
	if _, err := client.Send(context.Background(), celery.Task{Name: "reports.render"}); err != nil {
		log.Fatal(err)
	}
	fmt.Println(client.Sent()[0].Headers)
	// Output:
	// reports.render went to celery
	// map[tenant:acme]
}
