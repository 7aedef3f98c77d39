package celery_test

import (
	"bytes"
	"context"
	"errors"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/celery-headroom/headroom/budget"
	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/internal/transport"
)

func TestSendLeavesTheTaskAlone(t *testing.T) {
	build := func() celery.Task {
		return celery.Task{
			Name: "t", Args: []any{1}, Kwargs: map[string]any{"k": 1},
			Headers: map[string]any{"big": bytes.Repeat([]byte{0x80}, 245_629), "nested": map[string]any{"n": 1}},
		}
	}
	client := recorder(t, celery.Config{
		Defaults: celery.Task{Headers: map[string]any{"tenant": "acme"}},
		Middleware: []celery.Middleware{func(ctx context.Context, task *celery.Task) (context.Context, error) {
			task.Args[0], task.Kwargs["added"], task.Headers["added"] = 2, true, true
			return ctx, nil
		}},
	})
	task := build()
	var sends sync.WaitGroup
	for range 8 {
		sends.Go(func() {
			result, err := client.Send(t.Context(), &task)
			if err != nil || uuid.Validate(result.ID) != nil || result.Budget.Plugin != budget.PluginOnRetry {
				t.Errorf("got %+v, %v", result, err)
			}
		})
	}
	sends.Wait()
	if !reflect.DeepEqual(task, build()) {
		t.Error("the task was changed")
	}
	sent := client.Sent()
	if sent[0].ID == sent[1].ID || sent[0].Args[0] != int64(2) || len(sent[0].Kwargs) != 2 || len(sent[0].Headers) != 4 {
		t.Errorf("sent %.200v", sent[0].Signature)
	}
}

func TestBadInputIsNamedAndNotSent(t *testing.T) {
	long, cycle := strings.Repeat("x", 256), map[string]any{}
	cycle["self"] = cycle
	client := recorder(t, celery.Config{Broker: celery.BrokerOptions{MaxBodySize: 1 << 20}})
	for want, signature := range map[string]celery.Signature{
		"task name is empty":  celery.Task{Name: " "},
		"has 256 bytes":       celery.Task{Name: long},
		"task_id":             celery.Task{Name: "t", ID: long},
		"queue":               celery.Task{Name: "t", Queue: "\xff"},
		"priority is 256":     celery.Task{Name: "t", Priority: new(256)},
		"ETA and Countdown":   celery.Task{Name: "t", ETA: time.Now(), Countdown: 1},
		"year 10000":          celery.Task{Name: "t", Expires: time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC)},
		"soft time limit":     celery.Task{Name: "t", TimeLimit: 1, SoftTimeLimit: 2},
		"Serializer":          celery.Task{Name: "t", Serializer: "yaml"},
		"Compression":         celery.Task{Name: "t", Compression: "rar"},
		"Delivery":            celery.Task{Name: "t", Delivery: 9},
		"args[1]":             celery.Task{Name: "t", Args: []any{1, make(chan int)}},
		"kwargs.self":         celery.Task{Name: "t", Kwargs: cycle},
		"reserved":            celery.Task{Name: "t", Headers: map[string]any{"id": 1}},
		"MaxBodySize":         celery.Task{Name: "t", Args: []any{strings.Repeat("x", 1<<20)}},
		"Config.Budget.Store": celery.Task{Name: "t", Headers: map[string]any{"h": strings.Repeat("x", 1<<20)}},
		"got <nil>":           nil,
		"got *celery.Task":    (*celery.Task)(nil),
	} {
		_, err := client.Send(t.Context(), signature)
		if !errors.Is(err, celery.ErrInvalid) || !errors.Is(err, celery.ErrNotSent) || !strings.Contains(err.Error(), want) {
			t.Errorf("error = %v, want an invalid task and %q", err, want)
		} else if len(err.Error()) > 500 {
			t.Errorf("%s: the error has %d bytes", want, len(err.Error()))
		}
	}
	if sent := client.Sent(); len(sent) != 0 {
		t.Errorf("%d tasks were sent", len(sent))
	}
}

func TestTheBodyLimitCountsCompressedBytes(t *testing.T) {
	config := celery.Config{Compression: "zstd", Broker: celery.BrokerOptions{MaxBodySize: 10_000}}
	task := celery.Task{Name: "t", Args: []any{strings.Repeat("x", 1<<20)}}
	if sent := sendOne(t, config, task); sent.Args[0] != task.Args[0] {
		t.Error("the argument changed")
	}
	task.Compression = "none"
	_, err := recorder(t, config).Send(t.Context(), task)
	if tooLarge, ok := errors.AsType[*celery.BodySizeError](err); !ok || tooLarge.Limit != 10_000 || tooLarge.Size < 1<<20 {
		t.Errorf("error = %v", err)
	}
}

type brokenStore struct {
	budget.Store
	put func(context.Context) error
}

func (s brokenStore) Put(ctx context.Context, _ string, _ []byte, _ time.Time) error {
	return s.put(ctx)
}

func TestNothingIsPublishedIfTheStoreFails(t *testing.T) {
	for want, put := range map[string]func(context.Context) error{
		"disk full":         func(context.Context) error { return errors.New("disk full") },
		"store panicked":    func(context.Context) error { panic("oops") },
		"deadline exceeded": func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() },
	} {
		client := recorder(t, celery.Config{Timeout: time.Millisecond, Budget: budget.Policy{Store: brokenStore{put: put}}})
		_, err := client.Send(t.Context(), celery.Task{Name: "t", Headers: map[string]any{"big": make([]byte, 200_000)}})
		if !errors.Is(err, celery.ErrNotSent) || !strings.Contains(err.Error(), want) || len(client.Sent()) != 0 {
			t.Errorf("error = %v, want %q", err, want)
		}
	}
}

// sendInBackground returns the outcome of a send that the test has yet to answer.
func sendInBackground(ctx context.Context, client *celery.Client, task celery.Task) <-chan error {
	outcome := make(chan error, 1)
	go func() {
		_, err := client.Send(ctx, task)
		outcome <- err
	}()
	return outcome
}

func TestCancellingASendHarmsNoOther(t *testing.T) {
	client, broker := newHeldClient(t, celery.Config{})
	errShutdown := errors.New("shutting down")
	ctx, cancel := context.WithCancelCause(t.Context())
	cancelled := sendInBackground(ctx, client, celery.Task{Name: "t"})
	<-broker.arrivals
	other := sendInBackground(t.Context(), client, celery.Task{Name: "t", Delivery: celery.AtMostOnce})
	second := <-broker.arrivals

	cancel(errShutdown)
	if err := <-cancelled; !errors.Is(err, celery.ErrOutcomeUnknown) || !errors.Is(err, context.Canceled) || !errors.Is(err, errShutdown) {
		t.Errorf("the cancelled send: %v", err)
	}
	second.answer(nil)
	if err := <-other; err != nil || !second.AtMostOnce || second.Deadline.IsZero() {
		t.Errorf("the other send: %v, %+v", err, second.Message)
	}
}

func TestASmallerFrameFitsTheOriginalAgain(t *testing.T) {
	task := celery.Task{Name: "t", Headers: map[string]any{"medium": strings.Repeat("x", 50_000)}}
	refit := &transport.Error{Kind: transport.ErrRefit, MaybeSent: true}

	client, broker := newHeldClient(t, celery.Config{})
	outcome := sendInBackground(t.Context(), client, task)
	first := <-broker.arrivals
	broker.frameSize.Store(8192)
	first.answer(refit)
	second := <-broker.arrivals
	second.answer(nil)
	if err := <-outcome; err != nil || second.TaskID != first.TaskID || second.Deadline != first.Deadline ||
		first.HeaderSize < 50_000 || second.HeaderSize > 8192 || len(second.Publishing.Body) < 50_000 {
		t.Errorf("%v; header frames of %d and %d bytes", err, first.HeaderSize, second.HeaderSize)
	}

	client, broker = newHeldClient(t, celery.Config{Budget: budget.Policy{Overflow: budget.Refuse}})
	outcome = sendInBackground(t.Context(), client, task)
	first = <-broker.arrivals
	broker.frameSize.Store(8192)
	first.answer(refit)
	err := <-outcome
	if _, overflow := errors.AsType[*budget.OverflowError](err); !overflow || !errors.Is(err, celery.ErrOutcomeUnknown) || errors.Is(err, celery.ErrNotSent) {
		t.Errorf("a task that no longer fits, and may have been sent: %v", err)
	}
}

func TestAClosedClientSendsNothing(t *testing.T) {
	client := recorder(t, celery.Config{})
	if err := errors.Join(client.Close(t.Context()), client.Close(t.Context())); err != nil {
		t.Fatal(err)
	}
	task := celery.Task{Name: "t"}
	_, single := client.Send(t.Context(), task)
	_, async := client.SendAsync(t.Context(), task)
	_, batch := client.SendBatch(t.Context(), []celery.Task{task})
	for _, err := range []error{single, async, batch} {
		if !errors.Is(err, celery.ErrClosed) || !errors.Is(err, celery.ErrNotSent) {
			t.Errorf("error = %v", err)
		}
	}
}
