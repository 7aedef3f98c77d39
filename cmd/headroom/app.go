package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/cmd/headroom/internal/exit"
	"github.com/celery-headroom/headroom/cmd/headroom/internal/screen"
)

// app is one run of the command.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	// abort ends at the second Ctrl-C. A command's own context ends at the first.
	abort context.Context

	json  bool
	color string
}

func (a *app) run(ctx context.Context, args []string) exit.Code {
	root := a.rootCommand()
	root.SetArgs(args)
	// Parsing can fail before it reaches the flag.
	a.json = slices.Contains(args, "--json") || slices.Contains(args, "--json=true")
	err := root.ExecuteContext(ctx)
	if err != nil && !errors.Is(err, exit.ErrSaid) {
		a.report(err)
	}
	return exit.Of(err)
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "headroom",
		Short: "Send Celery tasks with headers of any size",
		Long: `Headroom sends Celery tasks. Headers that would not fit the broker's frame move
into the body or a store, and reach the task all the same.

It reads CELERY_BROKER_URL, CELERY_RESULT_BACKEND and HEADROOM_STORE.

` + exit.Help,
		Example: `  export CELERY_BROKER_URL=amqp://localhost
  headroom doctor
  headroom explain reports.render --header-pickle context=context.pkl
  headroom send reports.render --args '[42]' --header-pickle context=context.pkl`,
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(*cobra.Command, []string) error {
			if !slices.Contains(colorModes, a.color) {
				return fmt.Errorf("--color is %.20q; it must be auto, always or never", a.color)
			}
			return nil
		},
	}
	root.SetIn(a.stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	root.PersistentFlags().BoolVar(&a.json, "json", false, "write JSON to standard output, errors too")
	root.PersistentFlags().StringVar(&a.color, "color", "auto", "use colour `WHEN`: auto, always or never")
	root.Flags().Bool("version", false, "the same as headroom version")
	root.RunE = func(cmd *cobra.Command, _ []string) error {
		if cmd.Flags().Changed("version") {
			return a.showVersion()
		}
		return cmd.Help()
	}
	complete(root, "color", colorModes...)
	root.AddCommand(a.sendCommand(), a.explainCommand(), a.doctorCommand(), a.resultCommand(),
		a.revokeCommand(), a.inspectCommand(), a.storeCommand(), a.versionCommand())
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		cmd.Flags().SortFlags = false
		if cmd.HasSubCommands() {
			// Otherwise a mistyped subcommand prints the help and succeeds.
			cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
			cmd.Args = cobra.NoArgs
		} else if cmd.ValidArgs == nil {
			cmd.ValidArgsFunction = cobra.NoFileCompletions
		}
	}
	return root
}

var colorModes = []string{"auto", "always", "never"}

func complete(cmd *cobra.Command, flag string, values ...string) {
	_ = cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)) // the flag exists
}

// arguments is a cobra.PositionalArgs whose error says what is wanted.
func arguments(least, most int, wanted string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return fmt.Errorf("%s takes %s; see %s --help", cmd.Name(), wanted, cmd.CommandPath())
		}
		return nil
	}
}

func (a *app) painter() screen.Painter {
	return screen.Painter(a.color == "always" || a.color == "auto" && os.Getenv("NO_COLOR") == "" && screen.IsTerminal(a.stdout))
}

// show writes document for --json, and otherwise text, which must be safe. It
// returns what ends the command with code.
func (a *app) show(code exit.Code, document any, text string) (err error) {
	if a.json {
		err = screen.JSON(a.stdout, document)
	} else {
		_, err = io.WriteString(a.stdout, text)
	}
	if err != nil {
		return exit.Unavailable.Wrap(fmt.Errorf("writing the output: %w", err))
	}
	return code.Wrap(exit.ErrSaid)
}

// remark tells a person something beside the output.
func (a *app) remark(format string, args ...any) {
	if !a.json {
		fmt.Fprintln(a.stderr, screen.Line(fmt.Sprintf(format, args...)))
	}
}

// sentError is a failure that came after the task was sent.
type sentError struct {
	id string
	error
}

func (e *sentError) Unwrap() error { return e.error }

func (a *app) report(err error) {
	code := exit.Of(err)
	failure := map[string]any{"kind": code.String(), "exit_code": int(code)}
	message := screen.Cause(err)
	if code == exit.Interrupted {
		message = "interrupted"
	}
	if sent, ok := errors.AsType[*sentError](err); ok {
		failure["id"], message = sent.id, "task "+sent.id+" was sent; "+message
	} else if send, ok := errors.AsType[*celery.SendError](err); ok && send.MaybeSent && send.TaskID != "" {
		failure["id"], message = send.TaskID, "task "+send.TaskID+" may have been sent: "+message
	}
	// Cobra lays its suggestions out in lines.
	message = strings.NewReplacer("; ; Did you mean this?; \t", "; did you mean ", "; \t", " or ").Replace(strings.TrimSuffix(message, "; "))
	if failure["message"] = message; !a.json || screen.JSON(a.stdout, map[string]any{"error": failure}) != nil {
		fmt.Fprintln(a.stderr, "headroom:", screen.Line(message))
	}
}
