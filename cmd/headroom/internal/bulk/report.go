package bulk

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/cmd/headroom/internal/exit"
	"github.com/celery-headroom/headroom/cmd/headroom/internal/screen"
)

const outputBuffer = 64 << 10

// Report is a Reporter that can also close a run.
type Report interface {
	Reporter
	Finish(Summary) error
}

// JSONReport writes an object for each record, and one for the run.
type JSONReport struct {
	out   *bufio.Writer
	quiet bool
}

// NewJSONReport leaves out the records that were sent if quiet is set.
func NewJSONReport(out io.Writer, quiet bool) *JSONReport {
	return &JSONReport{bufio.NewWriterSize(out, outputBuffer), quiet}
}

type jsonRecord struct {
	Line   int    `json:"line"`
	Status string `json:"status"`
	ID     string `json:"id,omitempty"`
	Error  string `json:"error,omitempty"`
}

// Sent implements Reporter. Here and in Failed, a write error shows in Flush.
func (r *JSONReport) Sent(line int, id string) {
	if !r.quiet {
		_ = screen.JSON(r.out, &jsonRecord{Line: line, Status: "sent", ID: id})
	}
}

// Failed implements Reporter.
func (r *JSONReport) Failed(line int, err error) {
	record := jsonRecord{Line: line, Status: "not_sent", ID: unknownID(err), Error: screen.Cause(err)}
	if record.ID != "" {
		record.Status = "unknown"
	}
	_ = screen.JSON(r.out, &record)
}

// unknownID returns the id of a task that may have been sent, or else "".
func unknownID(err error) string {
	if failure, ok := errors.AsType[*celery.SendError](err); ok && failure.MaybeSent {
		return failure.TaskID
	}
	return ""
}

// Flush implements Reporter.
func (r *JSONReport) Flush(Summary) error { return r.out.Flush() }

// Finish implements Report.
func (r *JSONReport) Finish(s Summary) error {
	summary := map[string]any{"sent": s.Sent, "not_sent": s.NotSent, "unknown": s.Unknown, "exit_code": int(s.Code())}
	if s.Stopped != nil {
		summary["stopped"], summary["next_line"] = screen.Cause(s.Stopped), s.NextLine
	}
	return errors.Join(screen.JSON(r.out, map[string]any{"summary": summary}), r.out.Flush())
}

// TextReport writes the line and id of each task to one stream, and failures,
// progress and the summary to another.
type TextReport struct {
	ids      *bufio.Writer
	messages io.Writer
	quiet    bool
	began    time.Time
	// Progress, if set, turns the progress line on. It returns how much of the
	// file has been read, from 0 to 1, or less than 0 if that is not known.
	Progress func() float64
	// shown is the width of the progress line on the screen.
	shown int
	// Neighbouring records that fail for one cause share a message.
	first, last int
	cause       string
}

// NewTextReport leaves out the ids if quiet is set.
func NewTextReport(ids, messages io.Writer, quiet bool) *TextReport {
	return &TextReport{ids: bufio.NewWriterSize(ids, outputBuffer), messages: messages, quiet: quiet, began: time.Now()}
}

// Sent implements Reporter.
func (r *TextReport) Sent(line int, id string) {
	if r.flushFailures(); r.quiet {
		return
	}
	r.clearProgress()
	text := append(strconv.AppendInt(r.ids.AvailableBuffer(), int64(line), 10), '\t')
	_, _ = r.ids.Write(append(append(text, screen.Line(id)...), '\n')) // an error shows in Flush
}

// Failed implements Reporter.
func (r *TextReport) Failed(line int, err error) {
	cause := "not sent: " + screen.Cause(err)
	if id := unknownID(err); id != "" {
		cause = "task " + id + " may have been sent: " + screen.Cause(err)
	}
	if cause != r.cause {
		r.flushFailures()
		r.first, r.cause = line, cause
	}
	r.last = line
}

func (r *TextReport) flushFailures() {
	if r.cause == "" {
		return
	}
	lines := fmt.Sprintf("line %d", r.first)
	if r.last > r.first {
		lines = fmt.Sprintf("lines %d-%d", r.first, r.last)
	}
	r.clearProgress()
	_ = r.ids.Flush() // keeps the order on a terminal; an error shows again in Flush
	fmt.Fprintf(r.messages, "%s: %s\n", lines, screen.Line(r.cause))
	r.cause = ""
}

// Flush implements Reporter.
func (r *TextReport) Flush(s Summary) error {
	r.flushFailures()
	err := r.ids.Flush()
	if r.Progress != nil {
		r.showProgress(s)
	}
	return err
}

func (r *TextReport) showProgress(s Summary) {
	const cells = 24
	text := fmt.Sprintf("%s sent, %s/s", screen.Number(s.Sent), screen.Number(int(float64(s.Sent)/time.Since(r.began).Seconds())))
	if failed := s.NotSent + s.Unknown; failed > 0 {
		text += ", " + screen.Number(failed) + " failed"
	}
	if share := min(r.Progress(), 1); share >= 0 {
		done := int(share * cells)
		text = fmt.Sprintf("%s%s %3.0f%%  %s", strings.Repeat("█", done), strings.Repeat("░", cells-done), 100*share, text)
	}
	r.shown = max(r.shown, screen.Columns(text))
	fmt.Fprint(r.messages, "\r"+screen.Fit(text, r.shown))
}

func (r *TextReport) clearProgress() {
	if r.shown > 0 {
		fmt.Fprint(r.messages, "\r"+strings.Repeat(" ", r.shown)+"\r")
		r.shown = 0
	}
}

// Finish implements Report.
func (r *TextReport) Finish(s Summary) error {
	r.clearProgress()
	if r.quiet && s.Code() == exit.OK {
		return nil
	}
	text := fmt.Sprintf("Sent %s in %s.", screen.Count(s.Sent, "task"), time.Since(r.began).Round(time.Millisecond))
	if s.NotSent > 0 {
		text += fmt.Sprintf(" Not sent: %s.", screen.Number(s.NotSent))
	}
	if s.Unknown > 0 {
		text += fmt.Sprintf(" Outcome unknown: %s.", screen.Number(s.Unknown))
	}
	if s.Stopped != nil {
		text += "\nStopped: " + screen.Line(screen.Cause(s.Stopped))
	}
	if s.Stopped != nil && s.NextLine > 1 {
		text += fmt.Sprintf("\nNothing from line %d on was sent. To go on from there, add --start-line %[1]d.", s.NextLine)
	}
	_, err := fmt.Fprintln(r.messages, text)
	return err
}
