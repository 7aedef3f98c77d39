package celery_test

import (
	"bytes"
	"context"
	"errors"
	"testing"

	"go.uber.org/goleak"

	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/internal/transport"
	"github.com/celery-headroom/headroom/protocol/spill"
)

func sendAsync(t *testing.T, client *celery.Client, task celery.Task) *celery.Pending {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	pending, err := client.SendAsync(ctx, task)
	if err != nil {
		t.Fatal(err)
	}
	return pending
}

func endedContext() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

func TestFlushReportsTheFailuresThatNobodySaw(t *testing.T) {
	for name, observer := range map[string]celery.Observer{"plain": nil, "observed": func(context.Context, celery.Outcome) {}} {
		t.Run(name, func(t *testing.T) {
			client, broker := newHeldClient(t, celery.Config{Observer: observer})
			good, seen, unseen := sendAsync(t, client, celery.Task{Name: "t"}), sendAsync(t, client, celery.Task{Name: "t"}), sendAsync(t, client, celery.Task{Name: "t"})
			if _, err := client.SendAsync(t.Context(), celery.Task{}); !errors.Is(err, celery.ErrInvalid) {
				t.Errorf("an invalid task: %v", err)
			}
			if _, err := good.Wait(endedContext()); !errors.Is(err, celery.ErrOutcomeUnknown) {
				t.Errorf("Wait before the confirm: %v", err)
			}
			if err := client.Flush(endedContext()); !errors.Is(err, context.Canceled) {
				t.Errorf("Flush before the confirms: %v", err)
			}

			(<-broker.arrivals).answer(nil)
			for range 2 {
				m := <-broker.arrivals
				m.answer(&transport.Error{TaskID: m.TaskID, Kind: transport.ErrRejected})
			}
			if result, err := good.Wait(t.Context()); err != nil || result.ID != good.ID {
				t.Errorf("got %v, %v", result, err)
			}
			if _, err := seen.Wait(t.Context()); !errors.Is(err, celery.ErrRejected) {
				t.Errorf("Wait: %v", err)
			}
			report, _ := errors.AsType[*celery.FlushError](client.Flush(t.Context()))
			if failure, _ := errors.AsType[*celery.SendError](report); report.Failed != 1 || failure.TaskID != unseen.ID {
				t.Errorf("Flush: %v", report)
			}
			if _, err := unseen.Wait(t.Context()); err == nil || client.Flush(t.Context()) != nil {
				t.Error("a failure belongs to every Wait and to one Flush")
			}
		})
	}
}

func TestUnseenFailuresTakeBoundedMemory(t *testing.T) {
	client, broker := newHeldClient(t, celery.Config{})
	for range 10_050 {
		sendAsync(t, client, celery.Task{Name: "t"})
		(<-broker.arrivals).answer(&transport.Error{Kind: transport.ErrRejected})
	}
	if report, _ := errors.AsType[*celery.FlushError](client.Flush(t.Context())); report.Failed != 10_050 || len(report.Errors) != 10_000 {
		t.Errorf("%d failed, %d listed", report.Failed, len(report.Errors))
	}
}

func TestTheCallerMayChangeAnAsynchronousTask(t *testing.T) {
	client, broker := newHeldClient(t, celery.Config{})
	value := bytes.Repeat([]byte{0x80}, 50_000)
	task := celery.Task{Name: "t", Args: []any{"mine"}, Headers: map[string]any{"medium": value}, Priority: new(3)}
	pending := sendAsync(t, client, task)
	task.Args[0], task.Headers["other"], value[0], *task.Priority = "changed", 1, 0, 9

	broker.frameSize.Store(8192)
	(<-broker.arrivals).answer(&transport.Error{Kind: transport.ErrRefit})
	refitted := <-broker.arrivals
	refitted.answer(nil)
	result, err := pending.Wait(t.Context())
	if err != nil || len(result.Budget.Moves) != 1 {
		t.Fatalf("got %+v, %v", result, err)
	}
	m, err := spill.Decode(refitted.Publishing, nil)
	if err != nil || m.Args[0] != "mine" || len(m.Headers) != 1 || m.Headers["medium"].([]byte)[0] != 0x80 || *m.Priority != 3 {
		t.Errorf("sent %.100v, %v", m, err)
	}
}

func TestCloseReportsWhatItCouldNotDeliver(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	client, broker := newHeldClient(t, celery.Config{Observer: func(context.Context, celery.Outcome) {}})
	sendAsync(t, client, celery.Task{Name: "t"})
	stuck := sendAsync(t, client, celery.Task{Name: "t"})
	(<-broker.arrivals).answer(nil)

	err := client.Close(endedContext())
	if failure, _ := errors.AsType[*celery.SendError](err); !errors.Is(err, celery.ErrClosed) || failure.TaskID != stuck.ID {
		t.Errorf("Close: %v", err)
	}
}
