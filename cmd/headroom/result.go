package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/cmd/headroom/internal/exit"
	"github.com/celery-headroom/headroom/cmd/headroom/internal/screen"
	"github.com/celery-headroom/headroom/internal/redisurl"
)

// waiting holds the flags that wait for a result.
type waiting struct {
	wait     bool
	patience duration
}

func (w *waiting) add(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&w.wait, "wait", "w", false, "wait for the task to end, and print its result")
	cmd.Flags().Var(&w.patience, "wait-timeout", "the same, but for at most `SECONDS`")
}

func (w waiting) waits() bool { return w.wait || w.patience > 0 }

func (a *app) resultCommand() *cobra.Command {
	var s settings
	var w waiting
	cmd := &cobra.Command{
		Use:   "result ID",
		Short: "Print a task's result",
		Long: `Print a task's result from a Redis backend: text as it is, anything else as JSON.

It exits with 1 if the task failed or was revoked, and with 6 if it has not
ended. Celery cannot tell a task that is waiting from an id that it never saw.`,
		Example: `  headroom result 0b5c0b0e-6d3e-4f0a-9d0b-3a1f6c8e7a42
  headroom result "$id" --wait-timeout 5m --json | jq .result`,
		Args: arguments(1, 1, "one task ID"),
		RunE: func(cmd *cobra.Command, args []string) error {
			config, err := s.config()
			if err != nil {
				return err
			}
			if !redisurl.IsRedis(config.ResultBackend) {
				return errors.New("result needs a Redis backend; pass --result-backend URL or set CELERY_RESULT_BACKEND")
			}
			ids, err := taskIDs(args)
			if err != nil {
				return err
			}
			// A client needs a broker's name, but reading a result never connects to it.
			config.BrokerURL = "amqp://unused.invalid"
			client, err := celery.New(config)
			if err != nil {
				return err
			}
			defer closeClient(client)
			return a.showResult(cmd.Context(), client.Result(ids[0]), w, map[string]any{"id": ids[0]})
		},
	}
	w.add(cmd)
	s.addBackend(cmd)
	s.addTimeout(cmd, defaultTimeout)
	return cmd
}

// taskIDs drops the carriage returns that come with ids from a Windows file.
func taskIDs(args []string) ([]string, error) {
	ids := make([]string, len(args))
	for i, arg := range args {
		if ids[i] = strings.TrimSpace(strings.TrimPrefix(arg, "\ufeff")); ids[i] == "" {
			return nil, errors.New("a task id is empty")
		}
	}
	return ids, nil
}

// latestState returns the state at the end of the wait, or at once if there is none.
func latestState(ctx context.Context, result *celery.Result, w waiting) (celery.State, error) {
	// This also finds a backend that is down without the patience of a wait.
	latest, err := result.State(ctx)
	if err != nil || latest.Ready() || !w.waits() {
		return latest, err
	}
	wait := ctx
	if w.patience > 0 {
		var cancel context.CancelFunc
		wait, cancel = context.WithTimeout(ctx, time.Duration(w.patience))
		defer cancel()
	}
	for state, err := range result.States(wait) {
		if err != nil && !errors.Is(wait.Err(), context.DeadlineExceeded) {
			return latest, err
		} else if err == nil {
			latest = state
		}
	}
	return latest, nil
}

// showResult adds the task's outcome to document, and prints it.
func (a *app) showResult(ctx context.Context, result *celery.Result, w waiting, document map[string]any) error {
	state, err := latestState(ctx, result, w)
	if err != nil {
		return exit.Unavailable.Wrap(fmt.Errorf("cannot read the result: %w", err))
	}
	if document["state"] = state.Name; !state.DoneAt.IsZero() {
		document["done_at"] = state.DoneAt
	}
	if failure := state.Err; failure != nil {
		document["exception"] = map[string]any{
			"module": failure.Module, "type": failure.Type,
			"args": screen.RedactedValue(failure.Args), "traceback": screen.Redact(failure.Traceback),
		}
		if !a.json && failure.Traceback != "" {
			fmt.Fprintln(a.stderr, screen.Block(screen.Redact(strings.TrimRight(failure.Traceback, "\n"))))
		}
		a.remark("headroom: %s", screen.Redact(failure.Error()))
	}
	switch {
	case state.Name == celery.StateSuccess:
		document["result"] = screen.Value(state.Info)
		return a.show(exit.OK, document, a.valueText(document["result"]))
	case state.Ready():
		return a.show(exit.Failed, document, "")
	}
	if state.Info != nil {
		document["info"] = screen.Value(state.Info)
	}
	a.remark("headroom: task %s has not ended; its state is %s", result.ID, state.Name)
	return a.show(exit.NoAnswer, document, "")
}

// valueText shows what screen.Value returned: text as it is, and the rest as JSON.
func (a *app) valueText(value any) string {
	if a.json {
		return ""
	}
	if text, ok := value.(string); ok {
		return screen.Block(strings.TrimSuffix(text, "\n")) + "\n"
	}
	var text strings.Builder
	_ = screen.IndentedJSON(&text, value) // every such value has a JSON form
	return text.String()
}
