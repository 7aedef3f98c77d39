// Command store sends a batch whose tasks share a 20 MB header through a
// directory. The worker needs the plug-in: pip install ../../python
//
//	export CELERY_BROKER_URL=amqp://localhost// CELERY_RESULT_BACKEND=rpc://
//	export HEADROOM_STORE=file://$(mktemp -d)
//	celery -A tasks worker &
//	go run .
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/celery-headroom/headroom/budget/filestore"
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
	if config.Budget.Store, err = filestore.Open(os.Getenv("HEADROOM_STORE")); err != nil {
		return err
	}
	client, err := celery.New(config)
	if err != nil {
		return err
	}
	defer client.Close(ctx)

	shared := map[string]any{"model": make([]byte, 20_000_000)}
	var tasks []celery.Task
	for part := range 3 {
		tasks = append(tasks, celery.Task{Name: "models.score", Args: []any{part}, Headers: shared})
	}
	results, err := client.SendBatch(ctx, tasks)
	if err != nil {
		return err
	}
	var answers []string
	if err := client.Collect(ctx, results, &answers); err != nil {
		return err
	}
	for _, answer := range answers {
		fmt.Println(answer)
	}
	return nil
}
