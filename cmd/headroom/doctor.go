package main

import (
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/cmd/headroom/internal/doctor"
	"github.com/celery-headroom/headroom/cmd/headroom/internal/exit"
	"github.com/celery-headroom/headroom/protocol/codec"
)

func (a *app) doctorCommand() *cobra.Command {
	var c controlling
	var queues []string
	var strict bool
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check the broker, queues, workers, result backend and store",
		Long: `Check each broker node and its frame_max, the queues and their consumers, the
workers' versions and plug-in, the result backend and the store. Say what would
go wrong with a task sent from here, and what to do.

Doctor changes no queue and consumes no task. It writes one small blob to the
store. It exits with 1 if it finds a problem.`,
		Example: `  headroom doctor --broker amqp://localhost
  headroom doctor --queue reports,mail --store s3://bucket/headers --strict`,
		Args: arguments(0, 0, "no arguments; name the broker with --broker"),
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			config, err := c.config()
			if err != nil {
				return err
			}
			client, err := newClient(config)
			if err != nil {
				return err
			}
			defer closeClient(client)
			exam := doctor.Exam{Client: client, Config: config, Queues: queues, Controls: []celery.Control{c.control(client)}, Timeout: config.Timeout}
			// A worker that does not accept the serializer drops a ping in it too, so JSON is tried first.
			if serializer, _ := codec.ParseSerializer(config.Serializer); serializer != codec.JSON {
				config.Serializer = codec.JSON.String()
				plain, err := newClient(config)
				if err != nil {
					return err
				}
				defer closeClient(plain)
				exam.Controls = slices.Insert(exam.Controls, 0, c.control(plain))
			}
			if url := c.storeURL(); url != "" {
				exam.Store, exam.StoreErr = openExistingStore(ctx, url)
			}
			report, code := exam.Run(ctx), exit.OK
			if ctx.Err() != nil {
				return ctx.Err()
			}
			if report.Problems > 0 || strict && report.Warnings > 0 {
				code = exit.Failed
			}
			return a.show(code, report, report.Text(a.painter()))
		},
	}
	cmd.Flags().StringSliceVar(&queues, "queue", nil, "the `QUEUES` that you send to (default \"celery\")")
	cmd.Flags().BoolVar(&strict, "strict", false, "exit with 1 for a warning too")
	c.addFlags(cmd, 2*time.Second, 10*time.Second)
	c.addWorkers(cmd)
	c.addBackend(cmd)
	c.addStore(cmd)
	return cmd
}
