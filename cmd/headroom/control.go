package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/cmd/headroom/internal/exit"
	"github.com/celery-headroom/headroom/cmd/headroom/internal/input"
	"github.com/celery-headroom/headroom/cmd/headroom/internal/screen"
)

// controlling holds the flags that reach workers.
type controlling struct {
	settings
	destinations []string
	within       duration
	namespace    string
}

func (c *controlling) addFlags(cmd *cobra.Command, within, timeout time.Duration) {
	c.within = duration(within)
	cmd.Flags().StringSliceVarP(&c.destinations, "destination", "d", nil, "only these `WORKERS`, such as celery@host1,celery@host2")
	cmd.Flags().Var(&c.within, "within", "give the workers `SECONDS` to reply")
	cmd.Flags().StringVar(&c.namespace, "control-exchange", "", "the `NAME` in the workers' setting of that name")
	c.addBroker(cmd)
	c.addTimeout(cmd, timeout)
}

func (c *controlling) control(client *celery.Client) celery.Control {
	for i, name := range c.destinations {
		c.destinations[i] = strings.TrimSpace(name)
	}
	return client.Control().To(c.destinations...).Within(time.Duration(c.within)).Namespace(c.namespace)
}

// with connects, and runs work. Only an error from the broker is Unavailable.
func (c *controlling) with(ctx context.Context, work func(celery.Control) error) error {
	config, err := c.config()
	if err != nil {
		return err
	}
	config.ResultBackend = ""
	client, err := connect(ctx, config)
	if err != nil {
		return err
	}
	defer closeClient(client)
	err = work(c.control(client))
	if _, fromBroker := errors.AsType[*celery.SendError](err); fromBroker {
		return exit.Unavailable.Wrap(err)
	}
	return err
}

// silence returns an error if no worker replied, or one that was named did not.
func (c *controlling) silence(replied []string) error {
	missing := slices.DeleteFunc(slices.Clone(c.destinations), func(name string) bool { return slices.Contains(replied, name) })
	switch {
	case len(missing) > 0:
		return fmt.Errorf("no reply from %s within %s", strings.Join(missing, ", "), &c.within)
	case len(replied) == 0:
		return fmt.Errorf("no worker replied within %s", &c.within)
	}
	return nil
}

func (a *app) revokeCommand() *cobra.Command {
	var c controlling
	var terminate bool
	var signal string
	cmd := &cobra.Command{
		Use:   "revoke ID...",
		Short: "Tell the workers to skip tasks",
		Long: `Tell the running workers to skip these tasks, and list those that were reached.

Only a worker that is running learns of it, so revoke exits with 6 if none
replies. A task that has started runs on, unless --terminate is given.`,
		Example: `  headroom revoke 0b5c0b0e-6d3e-4f0a-9d0b-3a1f6c8e7a42
  headroom revoke "$id" --terminate --signal KILL
  cut -f2 sent.tsv | xargs headroom revoke`,
		Args: arguments(1, math.MaxInt, "one or more task ids"),
		RunE: func(cmd *cobra.Command, args []string) error {
			ids, err := taskIDs(args)
			if err != nil {
				return err
			}
			if signal != "" && !terminate {
				return errors.New("--signal needs --terminate")
			}
			ctx := cmd.Context()
			return c.with(ctx, func(control celery.Control) (err error) {
				if terminate {
					err = control.Terminate(ctx, signal, ids...)
				} else {
					err = control.Revoke(ctx, ids...)
				}
				if err != nil {
					return err
				}
				// A worker reads commands in order, so one that answers this has read that.
				workers, err := control.Ping(ctx)
				if err != nil {
					return err
				}
				if err := c.silence(workers); err != nil {
					return exit.NoAnswer.Wrap(fmt.Errorf("%w; a worker that is not running never learns of a revocation", err))
				}
				text := fmt.Sprintf("Revoked %s on %s.\n", screen.Count(len(ids), "task"), screen.Line(strings.Join(workers, ", ")))
				return a.show(exit.OK, map[string]any{"revoked": ids, "workers": workers}, text)
			})
		},
	}
	cmd.Flags().BoolVar(&terminate, "terminate", false, "also signal the process that runs the task")
	cmd.Flags().StringVar(&signal, "signal", "", "the `SIGNAL` for --terminate (default TERM)")
	complete(cmd, "signal", "TERM", "KILL", "INT", "QUIT", "HUP", "USR1")
	c.addFlags(cmd, time.Second, defaultTimeout)
	return cmd
}

var inspections = []string{
	"ping\twho is running",
	"active\tthe tasks that are running",
	"reserved\tthe tasks that are fetched and waiting",
	"scheduled\tthe tasks that wait for their ETA",
	"revoked\tthe ids that were revoked",
	"registered\tthe tasks that a worker knows",
	"active_queues\tthe queues that it consumes",
	"query_task\tthe tasks with the ids that follow",
	"stats\tits counters and its pool",
	"conf\tits settings",
	"report\tits versions",
	"headroom\tthe plug-in's version and store",
}

// changing are Celery's commands that act on a worker. The channel is the same.
var changing = []string{
	"add_consumer", "autoscale", "cancel_consumer", "disable_events", "election", "enable_events", "heartbeat", "hello",
	"pool_grow", "pool_restart", "pool_shrink", "rate_limit", "revoke", "revoke_by_stamped_headers", "shutdown", "terminate", "time_limit",
}

func (a *app) inspectCommand() *cobra.Command {
	var c controlling
	var extra string
	long := "Ask the running workers a question, and print each reply.\n"
	for _, inspection := range inspections {
		name, meaning, _ := strings.Cut(inspection, "\t")
		long += fmt.Sprintf("\n  %-15s%s", name, meaning)
	}
	cmd := &cobra.Command{
		Use:   "inspect QUESTION",
		Short: "Ask the running workers a question",
		Long:  long + "\n\nAn inspect command of your own works too. It exits with 6 if no worker replies.",
		Example: `  headroom inspect ping
  headroom inspect active -d celery@host1
  headroom inspect stats --json | jq '.replies[].total'`,
		ValidArgs: inspections,
		Args:      arguments(1, math.MaxInt, "a question, such as ping or active"),
		RunE: func(cmd *cobra.Command, args []string) error {
			arguments, err := inspectArguments(args, &input.Files{Stdin: a.stdin}, extra)
			if err != nil {
				return err
			}
			return c.with(cmd.Context(), func(control celery.Control) error {
				replies, err := control.Inspect(cmd.Context(), args[0], arguments)
				if err != nil && (len(replies) == 0 || cmd.Context().Err() != nil) {
					return exit.Unavailable.Wrap(err)
				}
				return a.showReplies(&c, replies, err)
			})
		},
	}
	cmd.Flags().StringVar(&extra, "arguments", "{}", "the question's arguments: a `JSON` object, or @FILE")
	c.addFlags(cmd, time.Second, defaultTimeout)
	return cmd
}

func inspectArguments(args []string, files *input.Files, extra string) (arguments map[string]any, err error) {
	value, err := files.JSON(extra)
	if err == nil {
		arguments, err = input.Object(value)
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("--arguments: %w", err)
	case slices.Contains(changing, args[0]):
		return nil, fmt.Errorf("%s changes a worker, and inspect only asks; use celery control", args[0])
	case args[0] == "query_task" && len(args) > 1:
		arguments["ids"], err = taskIDs(args[1:])
	case len(args) > 1:
		err = errors.New("inspect takes one question; give its arguments as --arguments JSON")
	}
	return arguments, err
}

// showReplies prints the replies that were read. unread is why others were not.
func (a *app) showReplies(c *controlling, replies []celery.Reply, unread error) error {
	values, failures := map[string]any{}, map[string]string{}
	var text strings.Builder
	var workers []string
	code := exit.OK
	for _, reply := range replies {
		workers = append(workers, reply.Worker)
		if reply.Err != nil {
			code, failures[reply.Worker] = exit.Failed, screen.Message(reply.Err)
			a.remark("headroom: %s", failures[reply.Worker])
			continue
		}
		value := screen.RedactedValue(reply.Value)
		values[reply.Worker] = value
		if fields, ok := value.(map[string]any); ok && len(fields) == 1 && fields["ok"] != nil {
			value = fields["ok"]
		}
		fmt.Fprintf(&text, "%s: %s", a.painter().Paint(screen.Bold, screen.Line(reply.Worker)), a.valueText(value))
	}
	document := map[string]any{"replies": values, "errors": failures}
	if err := errors.Join(c.silence(workers), unread); len(replies) == 0 {
		return exit.NoAnswer.Wrap(err)
	} else if err != nil {
		code, document["incomplete"] = exit.NoAnswer, screen.Message(err)
		a.remark("headroom: %s", document["incomplete"])
	}
	return a.show(code, document, text.String())
}
