package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/cmd/headroom/internal/bulk"
	"github.com/celery-headroom/headroom/cmd/headroom/internal/exit"
	"github.com/celery-headroom/headroom/cmd/headroom/internal/input"
	"github.com/celery-headroom/headroom/cmd/headroom/internal/screen"
	"github.com/celery-headroom/headroom/internal/redisurl"
)

// sending holds the flags of send. Explain takes them all too, so that one word
// turns a send into its dry run.
type sending struct {
	settings
	taskFlags
	waiting
	quiet bool
}

func (s *sending) addFlags(cmd *cobra.Command, a *app) {
	s.taskFlags.add(cmd, a.stdin)
	cmd.Flags().BoolVarP(&s.quiet, "quiet", "q", false, "with --from, report only what went wrong")
	s.waiting.add(cmd)
	s.addSending(cmd)
	cmd.MarkFlagsMutuallyExclusive("from", "wait")
	cmd.MarkFlagsMutuallyExclusive("from", "wait-timeout")
}

func (a *app) sendCommand() *cobra.Command {
	var s sending
	cmd := &cobra.Command{
		Use:     "send NAME",
		Aliases: []string{"call"},
		Short:   "Send a task, or a file of tasks",
		Long: `Send a task, and print its id once the broker has confirmed it.

With --from, each line of the file is a task, such as
  {"task": "mail.send", "args": [7], "kwargs": {"lang": "de"}, "queue": "mail"}
and NAME and the flags are the defaults. A bad line is reported and the rest are
sent. Ctrl-C stops after the tasks in flight, and says where to go on.`,
		Example: `  headroom send tasks.add --args '[2, 3]' --wait
  headroom send reports.render -a '[42]' --queue reports --countdown 10m \
      -H tenant=acme --header-pickle context=context.pkl
  headroom send mail.send --from recipients.jsonl > sent.tsv
  jq -c '{args: [.id]}' users.json | headroom send users.sync --from -`,
		RunE: func(cmd *cobra.Command, args []string) error { return a.send(cmd.Context(), &s, args) },
	}
	s.addFlags(cmd, a)
	return cmd
}

func (a *app) send(ctx context.Context, s *sending, args []string) error {
	task, err := s.task(ctx, args)
	if err != nil {
		return err
	}
	config, err := s.sendConfig(task)
	if err != nil {
		return err
	}
	var file *source
	if s.streams() {
		if file, err = s.open(); err != nil {
			return err
		}
		defer file.Close()
	}
	if url := s.storeURL(); url != "" {
		if config.Budget.Store, err = openStore(ctx, url); err != nil {
			return err
		}
	}
	client, err := connect(ctx, config)
	if err != nil {
		return err
	}
	defer closeClient(client)
	if file != nil {
		return a.sendRecords(ctx, client, s, file, task)
	}

	result, err := client.Send(ctx, task)
	if err != nil {
		return err
	}
	return afterSend(result.ID, a.showSent(ctx, result, s.waiting))
}

// afterSend keeps a script from taking a later failure for a task that was not sent.
func afterSend(id string, err error) error {
	if errors.Is(err, exit.ErrSaid) {
		return err
	}
	code := exit.Of(err)
	if code != exit.Interrupted {
		code = exit.NoAnswer
	}
	return code.Wrap(&sentError{id, err})
}

func (a *app) showSent(ctx context.Context, result *celery.Result, w waiting) error {
	for _, move := range result.Budget.Moves {
		a.remark("The header %s (%s) moved into the %s.", move.Name, screen.Count(move.Size, "byte"), move.To)
	}
	document := map[string]any{"id": result.ID, "budget": result.Budget}
	if !w.waits() {
		return a.show(exit.OK, document, screen.Line(result.ID)+"\n")
	}
	a.remark("%s", result.ID)
	return a.showResult(ctx, result, w, document)
}

// sendConfig refuses a wait that could only fail after the task is sent.
func (s *sending) sendConfig(task celery.Task) (celery.Config, error) {
	config, err := s.config()
	backend := strings.ToLower(strings.TrimSpace(config.ResultBackend))
	switch {
	case err != nil:
	case !s.waits():
		config.ResultBackend = "" // rpc:// would make a queue for replies that nobody reads
	case task.IgnoreResult != nil && *task.IgnoreResult:
		err = errors.New("--wait needs a result, and --ignore-result drops it")
	case !redisurl.IsRedis(backend) && backend != "rpc" && !strings.HasPrefix(backend, "rpc://"):
		err = errors.New("--wait needs a Redis or rpc:// backend; pass --result-backend URL or set CELERY_RESULT_BACKEND")
	}
	return config, err
}

func (a *app) sendRecords(ctx context.Context, client *celery.Client, s *sending, file *source, base celery.Task) error {
	var report bulk.Report
	if a.json {
		report = bulk.NewJSONReport(a.stdout, s.quiet)
	} else {
		text := bulk.NewTextReport(a.stdout, a.stderr, s.quiet)
		if report = text; screen.IsTerminal(a.stderr) {
			text.Progress = file.progress
		}
	}
	job := bulk.Job{Client: client, Records: input.NewRecords(file, base, s.startLine), Reporter: report, StartLine: s.startLine}
	summary := job.Run(ctx, a.abort)
	if err := report.Finish(summary); err != nil {
		fmt.Fprintf(a.stderr, "headroom: the output is incomplete (%s); %s sent, and none from line %d on\n",
			screen.Line(screen.Message(err)), screen.Count(summary.Sent, "task"), summary.NextLine)
	}
	return summary.Code().Wrap(exit.ErrSaid)
}
