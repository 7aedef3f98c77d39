package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/cmd/headroom/internal/input"
)

// taskFlags are the flags that describe a task, for send and explain alike.
type taskFlags struct {
	set       *pflag.FlagSet
	files     input.Files
	from      string
	startLine int
}

// jsonFlags hold JSON, or @FILE, for the option of the same name.
var jsonFlags = []string{"args", "kwargs", "headers"}

// headerFlags each give one header, as NAME=something.
var headerFlags = []struct {
	name, short, usage string
	read               func(*input.Files, string) (any, error)
}{
	{"header", "H", "a header, as `NAME=TEXT`", func(_ *input.Files, text string) (any, error) { return text, nil }},
	{"header-json", "", "a header, as `NAME=JSON` or NAME=@FILE", (*input.Files).JSON},
	{"header-file", "", "a file's bytes as a header: `NAME=FILE`", func(f *input.Files, name string) (any, error) {
		return f.Bytes(strings.TrimPrefix(name, "@"))
	}},
	{"header-pickle", "", "an existing pickle as a header: `NAME=FILE`", func(f *input.Files, name string) (any, error) {
		return f.Pickle(strings.TrimPrefix(name, "@"))
	}},
}

func flagOf(option input.Option) string { return strings.ReplaceAll(option.Name, "_", "-") }

func (t *taskFlags) add(cmd *cobra.Command, stdin io.Reader) {
	t.set, t.files.Stdin = cmd.Flags(), stdin
	t.set.StringP("args", "a", "", "positional arguments: a `JSON` array, or @FILE")
	t.set.StringP("kwargs", "k", "", "keyword arguments: a `JSON` object, or @FILE")
	for _, flag := range headerFlags {
		t.set.StringArrayP(flag.name, flag.short, nil, flag.usage)
	}
	t.set.String("headers", "", "several headers: a `JSON` object, or @FILE")
	for _, option := range input.Options {
		if option.Usage != "" {
			t.set.String(flagOf(option), "", option.Usage)
		}
	}
	t.set.Bool("ignore-result", false, "have the worker store no result")
	t.set.StringVar(&t.from, "from", "", "one task for each line of a JSON Lines `FILE`, or -")
	t.set.IntVar(&t.startLine, "start-line", 1, "with --from, skip the lines before line `N`")
	cmd.MarkFlagsMutuallyExclusive("from", "id")
	cmd.MarkFlagsMutuallyExclusive("eta", "countdown")
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		least := 1
		if t.streams() {
			least = 0
		}
		return arguments(least, 1, "one task NAME, and its arguments as --args '[1, 2]'")(cmd, args)
	}
}

func (t *taskFlags) streams() bool { return t.set.Changed("from") }

// task reads the flags and their files. With --from, the result has the defaults
// of every record.
func (t *taskFlags) task(ctx context.Context, args []string) (celery.Task, error) {
	if t.startLine < 1 || t.startLine > 1 && !t.streams() {
		return celery.Task{}, errors.New("--start-line needs --from, and counts from 1")
	}
	return interruptible(ctx, func() (task celery.Task, err error) {
		if len(args) > 0 {
			task.Name = args[0]
		}
		for _, option := range input.Options {
			if err := t.apply(option, &task); err != nil {
				return task, fmt.Errorf("--%s: %w", flagOf(option), err)
			}
		}
		return task, cmp.Or(t.addHeaders(&task), input.CheckRoute(&task))
	})
}

// interruptible lets Ctrl-C end work that may wait for standard input.
func interruptible[V any](ctx context.Context, work func() (V, error)) (none V, _ error) {
	var value V
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = work()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

func (t *taskFlags) apply(option input.Option, task *celery.Task) error {
	flag := t.set.Lookup(flagOf(option))
	switch {
	case flag == nil || !flag.Changed:
		return nil
	case flag.Value.Type() == "bool":
		return option.Set(task, flag.Value.String() == "true")
	case !slices.Contains(jsonFlags, flag.Name):
		return option.Set(task, flag.Value.String())
	}
	value, err := t.files.JSON(flag.Value.String())
	if err != nil {
		return err
	}
	return option.Set(task, value)
}

func (t *taskFlags) addHeaders(task *celery.Task) error {
	headers := map[string]any{}
	maps.Copy(headers, task.Headers)
	for _, flag := range headerFlags {
		for _, entry := range t.set.Lookup(flag.name).Value.(pflag.SliceValue).GetSlice() {
			// The entry is not quoted: it may be a secret.
			name, text, found := strings.Cut(entry, "=")
			if name = strings.TrimSpace(name); !found || name == "" || strings.Contains(name, ": ") {
				return fmt.Errorf("--%s needs the header's name first, then =", flag.name)
			}
			if _, taken := headers[name]; taken {
				return fmt.Errorf("the header %.80q is given twice", name)
			}
			value, err := flag.read(&t.files, text)
			if err != nil {
				return fmt.Errorf("--%s %.80s: %w", flag.name, name, err)
			}
			headers[name] = value
		}
	}
	task.Headers = headers
	return nil
}

// source is the file of --from.
type source struct {
	io.ReadCloser
	size int64
	read atomic.Int64
}

func (s *source) Read(p []byte) (int, error) {
	n, err := s.ReadCloser.Read(p)
	s.read.Add(int64(n))
	return n, err
}

// progress returns the share that has been read, or -1 for a pipe.
func (s *source) progress() float64 {
	if s.size == 0 {
		return -1
	}
	return float64(s.read.Load()) / float64(s.size)
}

func (t *taskFlags) open() (*source, error) {
	file, size, err := t.files.Open(t.from)
	if err != nil {
		return nil, fmt.Errorf("--from: %w", err)
	}
	return &source{ReadCloser: file, size: size}, nil
}
