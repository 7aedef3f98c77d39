package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/cmd/headroom/internal/explain"
	"github.com/celery-headroom/headroom/cmd/headroom/internal/input"
	"github.com/celery-headroom/headroom/cmd/headroom/internal/screen"
	"github.com/celery-headroom/headroom/internal/transport"
)

// minFrameMax is the least that AMQP allows.
const minFrameMax = 4096

func (a *app) explainCommand() *cobra.Command {
	var s sending
	var frameMax int
	cmd := &cobra.Command{
		Use:   "explain NAME",
		Short: "Show how a task's headers fit their frame, without sending it",
		Long: `Show the bytes that each header takes against the limit, what would move where,
and what is inside a pickled header.

Explain takes the flags of send, and runs the same code. It connects to nothing
and writes to no store. It exits with 3 if the headers would not fit unmoved.
With --from it checks every record, and charts the one with the largest headers.`,
		Example: `  headroom explain reports.render -H tenant=acme --header-pickle context=context.pkl
  headroom explain reports.render --headers @headers.json --frame-max 32768
  headroom explain --from tasks.jsonl`,
		RunE: func(cmd *cobra.Command, args []string) error { return a.explain(cmd.Context(), &s, frameMax, args) },
	}
	cmd.Flags().IntVar(&frameMax, "frame-max", transport.DefaultFrameSize, "the broker's frame_max in `BYTES`")
	s.addFlags(cmd, a)
	for _, unused := range []string{"quiet", "wait", "wait-timeout", "declare", "result-backend", "timeout", "retention"} {
		cmd.Flags().Lookup(unused).Hidden = true
	}
	return cmd
}

func (a *app) explain(ctx context.Context, s *sending, frameMax int, args []string) error {
	config, err := s.config()
	if err != nil {
		return err
	}
	if frameMax < minFrameMax {
		return fmt.Errorf("--frame-max is %d; it must be at least %d", frameMax, minFrameMax)
	}
	// The client never asks a broker for more.
	frameMax = min(frameMax, transport.DefaultFrameSize)
	if config.Budget.Limit(frameMax) <= 0 {
		return fmt.Errorf("--reserve is %d, which leaves nothing of a frame of %d bytes", config.Budget.Reserve, frameMax)
	}
	if url := s.storeURL(); url != "" {
		if _, err := storeKind(url); err != nil {
			return err
		}
	}
	explainer, err := explain.New(config, s.storeURL() != "", frameMax)
	if err != nil {
		return err
	}
	task, err := s.task(ctx, args)
	if err != nil {
		return err
	}
	if s.streams() {
		return a.explainRecords(ctx, explainer, s, task)
	}
	report, err := explainer.Explain(ctx, task)
	if err != nil {
		return err
	}
	report.AddPickles(task)
	return a.show(report.Code(), report, report.Text(a.painter()))
}

func (a *app) explainRecords(ctx context.Context, explainer *explain.Explainer, s *sending, base celery.Task) error {
	file, err := s.open()
	if err != nil {
		return err
	}
	defer file.Close()
	survey, err := interruptible(ctx, func() (*explain.Survey, error) {
		return explainer.Survey(ctx, input.NewRecords(file, base, s.startLine), func(line int, cause string) {
			if a.remark("line %d: %s", line, cause); a.json {
				_ = screen.JSON(a.stdout, map[string]any{"line": line, "error": cause}) // the summary meets the same error
			}
		})
	})
	if err != nil {
		return err
	}
	return a.show(survey.Code(), map[string]any{"summary": survey}, survey.Text(a.painter()))
}
