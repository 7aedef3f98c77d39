// Headroom sends Celery tasks with headers of any size, explains how they fit
// their frame, and checks brokers and workers. Run it with --help for its manual.
package main

import (
	"context"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/redis/go-redis/v9/logging"
)

func main() {
	// A closed pipe must be an error, or it would end a run without its account.
	signal.Ignore(syscall.SIGPIPE)
	// What go-redis would print comes back as an error too.
	logging.Disable()

	// The heap is small, and parsed records are nearly all garbage.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(200)
	}

	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	stop, stopNow := context.WithCancel(context.Background())
	abort, abortNow := context.WithCancel(context.Background())
	go func() {
		<-signals
		stopNow()
		<-signals
		abortNow()
		signal.Stop(signals)
	}()

	a := &app{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr, abort: abort}
	os.Exit(int(a.run(stop, os.Args[1:])))
}
