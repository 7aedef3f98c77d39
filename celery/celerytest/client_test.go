package celerytest_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"strings"
	"testing"

	"github.com/celery-headroom/headroom/budget"
	"github.com/celery-headroom/headroom/budget/storetest"
	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/celery/celerytest"
)

func Example() {
	ctx := context.Background()
	client, err := celerytest.New(celery.Config{DefaultQueue: "reports"})
	if err != nil {
		log.Fatal(err)
	}
	if err := client.Return("reports.render", "report.pdf"); err != nil {
		log.Fatal(err)
	}

	// The code under test gets client.Client.
	result, err := client.Send(ctx, celery.Task{Name: "reports.render", Args: []any{42}})
	if err != nil {
		log.Fatal(err)
	}
	var file string
	err = result.Get(ctx, &file)

	sent := client.Sent("reports.render")[0]
	fmt.Println(sent.Queue, sent.Args, file, err)
	// Output: reports [42] report.pdf <nil>
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newClient(t *testing.T, config celery.Config) *celerytest.Client {
	t.Helper()
	client, err := celerytest.New(config)
	must(t, err)
	return client
}

func send(t *testing.T, client *celerytest.Client, signature celery.Signature) *celery.Result {
	t.Helper()
	result, err := client.Send(t.Context(), signature)
	must(t, err)
	return result
}

func TestATaskIsRecordedAsAWorkerSeesIt(t *testing.T) {
	type session struct {
		Notes string `json:"notes"`
	}
	client := newClient(t, celery.Config{SendEvents: true, Budget: budget.Policy{Store: &storetest.Memory{}}})
	client.SetFrameSize(8192)
	want := session{strings.Repeat("x", 10_000)}
	result := send(t, client, celery.Task{
		Name: "t", Args: []any{7, "a"}, Kwargs: map[string]any{"notes": "n"}, Headers: map[string]any{"session": celery.Pickle(want)},
	})
	sent := client.Sent()[0]
	var number int
	var text string
	var kwargs, header session
	must(t, errors.Join(sent.DecodeArgs(&number, &text), sent.DecodeKwargs(&kwargs), sent.Unpickle("session", &header)))
	if sent.Name != "t" || sent.ID != result.ID || number != 7 || text != "a" || kwargs.Notes != "n" || header != want {
		t.Errorf("recorded %.100v", sent.Signature)
	}
	if result.Budget.Moves[0].To != budget.InStore || sent.Publishing.Headers["session"] != nil {
		t.Errorf("the budget did not run: %+v", result.Budget)
	}
	if sent.DecodeArgs(&number) == nil || sent.Unpickle("absent", &header) == nil {
		t.Error("a wrong expectation passes")
	}
	if client.Reset(); len(client.Sent()) != 0 {
		t.Error("Reset forgot nothing")
	}
}

func TestScriptedResults(t *testing.T) {
	client := newClient(t, celery.Config{})
	must(t, client.Raise("bad", celery.TaskError{Type: "ValueError", Args: []any{"no"}}))
	err := send(t, client, celery.Task{Name: "bad"}).Get(t.Context(), nil)
	if failure, ok := errors.AsType[*celery.TaskError](err); !ok || failure.Type != "ValueError" || failure.Args[0] != "no" {
		t.Errorf("error = %v", err)
	}

	slow := send(t, client, celery.Task{Name: "slow"})
	must(t, client.SetState(slow.ID, "PROGRESS", 0.5))
	if state, err := slow.State(t.Context()); err != nil || state.Name != "PROGRESS" || state.Info != 0.5 {
		t.Errorf("got %+v, %v", state, err)
	}
	go func() { _ = client.SetFailure(slow.ID, celery.TaskError{State: celery.StateRevoked}) }()
	if err := slow.Get(t.Context(), nil); !errors.Is(err, celery.ErrRevoked) {
		t.Errorf("error = %v", err)
	}

	must(t, client.Control().Revoke(t.Context(), "a", "b"))
	if got := client.Revoked(); !slices.Equal(got, []string{"a", "b"}) {
		t.Errorf("revoked %v", got)
	}
	if client.Return("t", make(chan int)) == nil {
		t.Error("a result that no worker could return was accepted")
	}
}

func TestScriptedSendFailures(t *testing.T) {
	client := newClient(t, celery.Config{})
	for _, c := range []struct {
		cause, outcome error
		recorded       int
	}{
		{celery.ErrUnroutable, celery.ErrNotSent, 0},
		{context.DeadlineExceeded, celery.ErrNotSent, 0},
		{celery.ErrOutcomeUnknown, celery.ErrOutcomeUnknown, 1},
		{nil, nil, 2},
	} {
		client.FailSends("", c.cause)
		_, err := client.Send(t.Context(), celery.Task{Name: "t"})
		if !errors.Is(err, c.cause) || !errors.Is(err, c.outcome) || len(client.Sent()) != c.recorded {
			t.Errorf("for %v: %v, and %d tasks recorded", c.cause, err, len(client.Sent()))
		}
	}
}
