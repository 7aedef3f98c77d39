// Command pipeline counts the words of some pages side by side, and reports on
// them: a chord inside a chain, with an errback.
//
//	export CELERY_BROKER_URL=amqp://localhost// CELERY_RESULT_BACKEND=redis://localhost/0
//	celery -A tasks worker &
//	go run .
package main

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/celery-headroom/headroom/celery"
)

var pages = []string{"The queue feeds the worker", "The worker stores a result", "A chord waits for each result"}

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	config, err := celery.ConfigFromEnv()
	if err != nil {
		return err
	}
	client, err := celery.New(config)
	if err != nil {
		return err
	}
	defer client.Close(ctx)

	counts := make([]celery.Task, len(pages))
	for i, page := range pages {
		counts[i] = celery.Task{Name: "words.count", Args: []any{page}}
	}
	pipeline := celery.Chain(
		celery.Chord(celery.GroupOf(counts), celery.Task{Name: "words.merge"}),
		celery.Task{Name: "words.top", Kwargs: map[string]any{"limit": 3}},
	).LinkError(celery.Task{Name: "words.alert"})

	result, err := client.Send(ctx, pipeline)
	if err != nil {
		return err
	}
	var top []struct {
		Word  string `json:"word"`
		Count int    `json:"count"`
	}
	if err := result.Get(ctx, &top); err != nil {
		return err
	}
	for _, entry := range top {
		fmt.Printf("%s: %d\n", entry.Word, entry.Count)
	}
	return nil
}
