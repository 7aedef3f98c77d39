package budget_test

import (
	"context"
	"errors"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/celery-headroom/headroom/budget"
	"github.com/celery-headroom/headroom/protocol"
)

type scriptedStore struct {
	budget.Store
	put   func(context.Context) error
	lives []time.Time
}

func (s *scriptedStore) Put(ctx context.Context, _ string, _ []byte, until time.Time) error {
	s.lives = append(s.lives, until)
	if s.put == nil {
		return nil
	}
	return s.put(ctx)
}

func upload(ctx context.Context, t *testing.T, fitter *budget.Fitter, m *protocol.Message) error {
	t.Helper()
	plan, err := fitter.Fit(m, usualFrame, amqp.Table{})
	if err != nil {
		t.Fatal(err)
	}
	return fitter.Upload(ctx, &plan)
}

func TestABlobOutlivesTheLastTaskThatNeedsIt(t *testing.T) {
	const day = 24 * time.Hour
	headers := map[string]any{"big": opaque(200_000)}
	for name, c := range map[string]struct {
		change func(*protocol.Message)
		needed time.Duration
	}{
		"at once":   {func(*protocol.Message) {}, 0},
		"countdown": {func(m *protocol.Message) { m.Countdown = 30 * day }, 30 * day},
		"expiry":    {func(m *protocol.Message) { m.ETA, m.Expires = sentAt.Add(day), sentAt.Add(9*day) }, 9 * day},
		"a later step": {func(m *protocol.Message) {
			m.Headers, m.Countdown = nil, day
			m.Chain = []*protocol.Signature{
				{Task: "last", Options: protocol.Options{Headers: headers, Countdown: 3 * day}},
				{Task: "next", Options: protocol.Options{Countdown: 2 * day}},
			}
		}, 6 * day},
	} {
		store, m := &scriptedStore{}, message(headers)
		c.change(m)
		if err := upload(t.Context(), t, &budget.Fitter{Policy: &budget.Policy{Store: store}}, m); err != nil {
			t.Fatal(err)
		}
		if extra := store.lives[0].Sub(sentAt.Add(c.needed + budget.DefaultRetention)); extra < 0 || extra > 2*time.Hour {
			t.Errorf("%s: the blob lives %s longer than it must", name, extra)
		}
	}
}

func TestTasksShareAnUploadUnlessOneNeedsItLonger(t *testing.T) {
	store := &scriptedStore{}
	fitter := budget.Fitter{Policy: &budget.Policy{Store: store}}
	big := opaque(200_000)
	for i := range 1000 {
		m := message(map[string]any{"big": big, "index": i})
		if m.Sent = sentAt.Add(time.Duration(i) * time.Second); i == 500 {
			m.Countdown = 1000 * time.Hour
		}
		if err := upload(t.Context(), t, &fitter, m); err != nil {
			t.Fatal(err)
		}
	}
	if len(store.lives) != 2 || !store.lives[1].After(store.lives[0]) {
		t.Errorf("the blob was put until %v", store.lives)
	}
}

func TestAFailedUploadIsNotRepeated(t *testing.T) {
	errFull := errors.New("full")
	store := &scriptedStore{put: func(context.Context) error { return errFull }}
	fitter := budget.Fitter{Policy: &budget.Policy{Store: store}}
	for _, size := range []int{200_000, 200_000, 200_001} {
		if err := upload(t.Context(), t, &fitter, message(map[string]any{"big": opaque(size)})); !errors.Is(err, errFull) {
			t.Errorf("error = %v", err)
		}
	}
	if len(store.lives) != 2 {
		t.Errorf("%d puts for two values", len(store.lives))
	}
}

func TestAStoreThatHangsIsWaitedForOnce(t *testing.T) {
	store := &scriptedStore{put: func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }}
	fitter := budget.Fitter{Policy: &budget.Policy{Store: store}}
	for size := 200_000; size < 200_003; size++ {
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		if err := upload(ctx, t, &fitter, message(map[string]any{"big": opaque(size)})); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("error = %v", err)
		}
		cancel()
	}
	if len(store.lives) != 1 {
		t.Errorf("%d puts", len(store.lives))
	}
}
