// Package bulk sends the records of a JSON Lines file in order and in constant
// memory, and accounts for each.
package bulk

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/cmd/headroom/internal/exit"
	"github.com/celery-headroom/headroom/cmd/headroom/internal/input"
)

// Batches are sized to take about pace, so that progress shows and Ctrl-C is
// answered soon however slow the tasks are to send.
const (
	pace       = 500 * time.Millisecond
	minRecords = 64
	// firstRecords is the limit until a batch has been timed.
	firstRecords = 2048
)

var errInterrupted = exit.Interrupted.Wrap(errors.New("interrupted"))

// Reporter is told what became of each record, in the file's order.
type Reporter interface {
	Sent(line int, id string)
	Failed(line int, err error)
	// Flush follows each batch. An error stops the run.
	Flush(Summary) error
}

// Summary counts the records of a run.
type Summary struct {
	Sent    int
	NotSent int
	// Unknown records may have been sent.
	Unknown int
	// Stopped is why the run ended before the file did.
	Stopped error
	// NextLine is where to resume: nothing from this line on was sent.
	NextLine int
	// failure is the code of the first record that was not sent.
	failure exit.Code
}

// Code returns the exit code of the run.
func (s Summary) Code() exit.Code {
	switch {
	case s.Unknown > 0:
		return exit.Unknown
	case exit.Of(s.Stopped) == exit.Interrupted:
		return exit.Interrupted
	case s.Sent > 0 && (s.NotSent > 0 || s.Stopped != nil):
		return exit.Partial
	case s.Stopped != nil:
		return exit.Of(s.Stopped)
	}
	return s.failure
}

// Job is one run.
type Job struct {
	Client   *celery.Client
	Records  *input.Records
	Reporter Reporter
	// StartLine is the line from which Records reads.
	StartLine int
}

// Run sends every good record, unless the broker or the store fails. When stop
// ends, it finishes the batch in flight; when abort ends, it gives that up too.
func (j Job) Run(stop, abort context.Context) Summary {
	summary := Summary{NextLine: j.StartLine}
	limit := firstRecords
	queue := newBacklog(limit)
	// A read of standard input cannot be cancelled, so nobody waits for the reader.
	go queue.fill(j.Records)
	defer queue.end(io.EOF)
	defer context.AfterFunc(stop, func() { queue.end(errInterrupted) })()

	for b := new(batch); summary.Stopped == nil; {
		var err error
		switch b, err = queue.exchange(b, limit); {
		case errors.Is(err, io.EOF):
			return summary
		case stop.Err() != nil:
			summary.Stopped = errInterrupted
		case err != nil:
			summary.Stopped = err
		default:
			began := time.Now()
			j.send(abort, b, &summary)
			if took := time.Since(began); took > pace || len(b.entries) >= minRecords {
				limit = min(max(int(int64(len(b.entries))*int64(pace)/int64(took+1)), minRecords), maxRecords)
			}
		}
	}
	return summary
}

func (j Job) send(ctx context.Context, b *batch, summary *Summary) {
	results, err := j.Client.SendBatch(ctx, b.tasks)
	failures, _ := errors.AsType[*celery.BatchError](err)
	next := 0
	for _, entry := range b.entries {
		err := entry.err
		if err == nil {
			if results[next] != nil {
				summary.Sent++
				j.Reporter.Sent(entry.line, results[next].ID)
			} else {
				err = failures.Errors[next]
			}
			next++
		}
		if err != nil {
			summary.count(err)
			j.Reporter.Failed(entry.line, err)
		}
		if err == nil || summary.Stopped == nil || errors.Is(err, celery.ErrOutcomeUnknown) {
			summary.NextLine = entry.line + 1
		}
	}
	if err := j.Reporter.Flush(*summary); err != nil && summary.Stopped == nil {
		summary.Stopped = exit.Unavailable.Wrap(fmt.Errorf("writing the output: %w", err))
	}
}

func (s *Summary) count(err error) {
	if errors.Is(err, celery.ErrOutcomeUnknown) {
		s.Unknown++
	} else if s.NotSent++; s.failure == exit.OK {
		s.failure = exit.Of(err)
	}
	if s.Stopped == nil && !concernsOneTask(err) {
		s.Stopped = err
	}
}

// concernsOneTask reports whether other records may still get through.
func concernsOneTask(err error) bool {
	failure, fromSend := errors.AsType[*celery.SendError](err)
	return !fromSend || failure.Kind == celery.ErrInvalid || failure.Kind == celery.ErrUnroutable || failure.Kind == celery.ErrRejected //nolint:errorlint // a kind is never wrapped
}
