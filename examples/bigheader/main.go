// Command bigheader sends a task with a 245 KB pickled header to a stock worker.
//
//	export CELERY_BROKER_URL=amqp://localhost// CELERY_RESULT_BACKEND=rpc://
//	celery -A tasks worker &
//	go run .
package main

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/celery-headroom/headroom/celery"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	config, err := celery.ConfigFromEnv()
	if err != nil {
		return err
	}
	client, err := celery.New(config)
	if err != nil {
		return err
	}
	defer client.Close(ctx)

	session := map[string]any{"user": 17, "history": strings.Repeat("x", 245_000)}
	result, err := client.Send(ctx, celery.Task{
		Name:    "reports.render",
		Args:    []any{42},
		Headers: map[string]any{"context": celery.Pickle(session)},
	})
	if err != nil {
		return err
	}
	for _, move := range result.Budget.Moves {
		fmt.Printf("header %s went into the %s\n", move.Name, move.To)
	}

	var answer string
	if err := result.Get(ctx, &answer); err != nil {
		return err
	}
	fmt.Println(answer)
	return nil
}
