package celery_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/celery-headroom/headroom/budget"
	"github.com/celery-headroom/headroom/budget/storetest"
	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/internal/transport"
)

func batchErrors(t *testing.T, err error) []error {
	t.Helper()
	batch, ok := errors.AsType[*celery.BatchError](err)
	if !ok {
		t.Fatalf("error = %v, want a *BatchError", err)
	}
	return batch.Errors
}

func TestABatchSendsEveryValidTask(t *testing.T) {
	client := recorder(t, celery.Config{})
	client.FailSends("lost", celery.ErrUnroutable)
	results, err := client.SendBatch(t.Context(), []celery.Task{{Name: "a"}, {}, {Name: "lost"}, {Name: "b"}})
	errs, sent := batchErrors(t, err), client.Sent()
	if errs[0] != nil || !errors.Is(errs[1], celery.ErrInvalid) || !errors.Is(errs[2], celery.ErrUnroutable) || errs[3] != nil {
		t.Errorf("errors: %v", errs)
	}
	if results[0].ID != sent[0].ID || results[1] != nil || results[2] != nil || results[3].ID != sent[1].ID {
		t.Errorf("results: %v", results)
	}
	if !strings.HasPrefix(err.Error(), "2 of 4 tasks failed; the first is at index 1") {
		t.Error(err)
	}
	if results, err := client.SendBatch(t.Context(), nil); len(results) != 0 || err != nil {
		t.Errorf("an empty batch: %v, %v", results, err)
	}
}

func TestABatchUploadsASharedHeaderOnce(t *testing.T) {
	store := &storetest.Memory{}
	puts := 0
	client, broker := newHeldClient(t, celery.Config{Budget: budget.Policy{Store: brokenStore{store, func(context.Context) error {
		puts++
		return nil
	}}}})
	tasks := slices.Repeat([]celery.Task{{Name: "t", Headers: map[string]any{"context": celery.Pickle(strings.Repeat("x", 245_000))}}}, 10_000)
	go func() {
		for range tasks {
			(<-broker.arrivals).answer(nil)
		}
	}()
	if _, err := client.SendBatch(t.Context(), tasks); err != nil || puts != 1 {
		t.Errorf("%d puts, %v", puts, err)
	}
}

func TestABatchKeepsItsOrderWhateverTheConfirms(t *testing.T) {
	client, broker := newHeldClient(t, celery.Config{})
	go func() {
		first, second, third := <-broker.arrivals, <-broker.arrivals, <-broker.arrivals
		third.answer(nil)
		second.answer(&transport.Error{Kind: transport.ErrRejected})
		first.answer(&transport.Error{Kind: transport.ErrRefit})
		(<-broker.arrivals).answer(nil)
	}()
	results, err := client.SendBatch(t.Context(), []celery.Task{{Name: "t", ID: "0"}, {Name: "t", ID: "1"}, {Name: "t", ID: "2"}})
	if errs := batchErrors(t, err); results[0].ID != "0" || !errors.Is(errs[1], celery.ErrRejected) || results[2].ID != "2" {
		t.Errorf("%v, %v", results, errs)
	}
}

func TestABatchWithNoConnectionFailsEachTask(t *testing.T) {
	observed := 0
	client, broker := newHeldClient(t, celery.Config{Observer: func(context.Context, celery.Outcome) { observed++ }})
	broker.connectErr = &transport.Error{Kind: transport.ErrAccessRefused, Code: 403}
	_, err := client.SendBatch(t.Context(), []celery.Task{{Name: "t", ID: "mine"}, {}})
	errs := batchErrors(t, err)
	refused, _ := errors.AsType[*celery.SendError](errs[0])
	if refused.TaskID != "mine" || refused.Code != 403 || !errors.Is(refused, celery.ErrAccessRefused) ||
		!errors.Is(errs[1], celery.ErrInvalid) || observed != 2 || len(broker.arrivals) != 0 {
		t.Errorf("%v; %d observed", errs, observed)
	}
}

func TestABatchStopsWhenATaskTimesOut(t *testing.T) {
	var broker *heldBroker
	// The first task times out while the second is being prepared.
	client, broker := newHeldClient(t, celery.Config{Middleware: []celery.Middleware{
		func(ctx context.Context, task *celery.Task) (context.Context, error) {
			if task.ID == "1" {
				(<-broker.arrivals).answer(&transport.Error{Kind: transport.ErrBlocked, Text: "low on memory", MaybeSent: true, Err: context.DeadlineExceeded})
				go func() { (<-broker.arrivals).answer(nil) }()
			}
			return ctx, nil
		},
	}})
	_, err := client.SendBatch(t.Context(), []celery.Task{{Name: "t", ID: "0"}, {Name: "t", ID: "1"}, {Name: "t", ID: "2"}})
	errs := batchErrors(t, err)
	if !errors.Is(errs[0], celery.ErrOutcomeUnknown) || errs[1] != nil || !errors.Is(errs[2], celery.ErrNotSent) ||
		errors.Is(errs[2], celery.ErrOutcomeUnknown) || !strings.Contains(errs[2].Error(), "low on memory") {
		t.Errorf("errors: %v", errs)
	}
}
