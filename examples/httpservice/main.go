// Command httpservice enqueues a task for each request, and on SIGINT or SIGTERM
// finishes the requests and the sends that it has begun.
//
//	export CELERY_BROKER_URL=amqp://localhost// CELERY_RESULT_BACKEND=redis://localhost/0
//	celery -A tasks worker &
//	go run . &
//	curl -d '{"report_id": 42, "lang": "zh"}' localhost:8080/reports
//	curl localhost:8080/reports/ID
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"log/slog"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/celery-headroom/headroom/celery"
)

func main() {
	address := flag.String("listen", "localhost:8080", "the address to serve on")
	flag.Parse()
	if err := run(*address); err != nil {
		log.Fatal(err)
	}
}

func run(address string) error {
	config, err := celery.ConfigFromEnv()
	if err != nil {
		return err
	}
	config.Timeout, config.Logger = 5*time.Second, slog.Default()
	client, err := celery.New(config)
	if err != nil {
		return err
	}

	interrupted, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	server := &http.Server{Addr: address, Handler: routes(client), ReadHeaderTimeout: 10 * time.Second}
	failed := make(chan error, 1)
	go func() { failed <- server.ListenAndServe() }()
	select {
	case err = <-failed:
	case <-interrupted.Done():
	}

	// The server stops first, since its handlers still need the client.
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	return errors.Join(err, server.Shutdown(ctx), client.Close(ctx))
}
