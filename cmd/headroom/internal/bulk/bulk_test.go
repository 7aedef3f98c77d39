package bulk

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/celery/celerytest"
	"github.com/celery-headroom/headroom/cmd/headroom/internal/exit"
	"github.com/celery-headroom/headroom/cmd/headroom/internal/input"
)

func run(t *testing.T, file io.Reader, report Report) (Summary, *celerytest.Client) {
	t.Helper()
	client, err := celerytest.New(celery.Config{})
	if err != nil {
		t.Fatal(err)
	}
	client.FailSends("unroutable", celery.ErrUnroutable)
	client.FailSends("lost", celery.ErrOutcomeUnknown)
	client.FailSends("blocked", celery.ErrBlocked)
	job := Job{Client: client.Client, Records: input.NewRecords(file, celery.Task{Name: "t"}, 1), Reporter: report, StartLine: 1}
	summary := job.Run(t.Context(), context.Background())
	if err := report.Finish(summary); err != nil {
		t.Fatal(err)
	}
	return summary, client
}

func TestOutcomes(t *testing.T) {
	const good = "{}\n"
	for _, test := range []struct {
		name, file string
		code       exit.Code
		says       string
	}{
		{"all sent", good + good, exit.OK, "Sent 2 tasks"},
		{"nothing to send", "\n", exit.OK, "Sent 0 tasks"},
		{"only bad records", "x\n", exit.Invalid, "line 1: not sent: invalid JSON"},
		{"no such queue", `{"task": "unroutable"}`, exit.Unavailable, "line 1: not sent: unroutable"},
		{"one among others", good + `{"task": "unroutable"}` + "\n" + good, exit.Partial, "Sent 2 tasks"},
		{"a lost confirm", good + `{"task": "lost", "id": "x"}`, exit.Unknown, "--start-line 3"},
		{"a lost confirm's id", `{"task": "lost", "id": "x"}`, exit.Unknown, "line 1: task x may have been sent"},
		{"an alarm", good + `{"task": "blocked"}`, exit.Partial, "--start-line 2"},
	} {
		var ids, messages bytes.Buffer
		summary, _ := run(t, strings.NewReader(test.file), NewTextReport(&ids, &messages, false))
		if summary.Code() != test.code || !strings.Contains(messages.String(), test.says) || strings.Count(ids.String(), "\n") != summary.Sent {
			t.Errorf("%s: code %d, ids %q, messages %q", test.name, summary.Code(), &ids, &messages)
		}
	}
}

func TestAFailingBrokerEndsTheRun(t *testing.T) {
	summary, _ := run(t, strings.NewReader(strings.Repeat(`{"task": "blocked"}`+"\n", 3*firstRecords)), NewJSONReport(io.Discard, false))
	if summary.NotSent > firstRecords || summary.NextLine != 1 || summary.Code() != exit.Unavailable {
		t.Errorf("got %+v", summary)
	}
}

func TestAReadErrorSendsNoHalfLine(t *testing.T) {
	var out bytes.Buffer
	file := io.MultiReader(strings.NewReader("{\"id\": \"a\"}\n{}"), iotest.ErrReader(errors.New("the disk is gone")))
	_, client := run(t, file, NewJSONReport(&out, false))
	const want = `{"line":1,"status":"sent","id":"a"}
{"summary":{"exit_code":7,"next_line":2,"not_sent":0,"sent":1,"stopped":"the disk is gone","unknown":0}}
`
	if out.String() != want || len(client.Sent()) != 1 {
		t.Errorf("got %s", &out)
	}
}

func TestProgressGivesWayToMessages(t *testing.T) {
	var messages bytes.Buffer
	report := NewTextReport(io.Discard, &messages, true)
	report.Progress = func() float64 { return 0.5 }
	_ = report.Flush(Summary{Sent: 1200})
	for line := 4; line <= 6; line++ {
		report.Failed(line, errors.New("bad"))
	}
	_ = report.Flush(Summary{Sent: 1200, NotSent: 3})
	for _, want := range []string{"████████████░░░░░░░░░░░░  50%  1,200 sent", " \rlines 4-6: not sent: bad\n\r", "3 failed"} {
		if !strings.Contains(messages.String(), want) {
			t.Errorf("want %q in %q", want, &messages)
		}
	}
}
