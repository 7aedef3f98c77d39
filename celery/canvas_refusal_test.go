package celery_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/celery-headroom/headroom/budget/storetest"
	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/internal/backend"
)

func wrapped(times int, inner celery.Signature, wrap func(celery.Signature) celery.Signature) celery.Signature {
	for range times {
		inner = wrap(inner)
	}
	return inner
}

func TestBadCanvasSendsNothing(t *testing.T) {
	a := step("a")
	byPointer := &celery.Task{Name: "a"}
	byPointer.Link = signatures(byPointer)
	bySlice := celery.Task{Name: "a", LinkError: make([]celery.Signature, 1)}
	bySlice.LinkError[0] = bySlice
	var own celery.Canvas
	own = celery.Chain(a, &own)
	withID := celery.Task{Name: "a", ID: "same"}
	wide := celery.GroupOf(slices.Repeat([]celery.Task{a}, 2000))

	for name, c := range map[string]struct {
		canvas celery.Signature
		want   string
	}{
		"nil step":         {celery.Chain(a, nil), "not nil"},
		"nil pointer":      {celery.Group(a, (*celery.Task)(nil)), "*celery.Task"},
		"nil canvas":       {(*celery.Canvas)(nil), "not nil"},
		"nil header":       {celery.Chord(nil, a), "not nil"},
		"nil body":         {celery.Chord(a, nil), "not nil"},
		"nil link":         {celery.Task{Name: "a", Link: signatures(nil)}, "not nil"},
		"zero value":       {celery.Canvas{}, "no steps"},
		"empty member":     {celery.Group(a, celery.Chain()), "no steps"},
		"nameless step":    {celery.Chain(a, celery.Task{}), "step at index 1: the task name is empty"},
		"bad last member":  {celery.Group(a, celery.Task{Name: "b", Args: []any{make(chan int)}}), `index 1: "b": args[0]`},
		"bad body":         {celery.Chord(a, celery.Task{Name: "b", Args: []any{make(chan int)}}), "chan int"},
		"bad later header": {celery.Chain(a, celery.Task{Name: "b", Headers: map[string]any{"chord": 1}}), `"chord"`},
		"pointer cycle":    {byPointer, "cycle"},
		"slice cycle":      {celery.Group(bySlice), "cycle"},
		"canvas cycle":     {own, "cycle"},
		"id twice":         {celery.Chain(withID, withID), `"same" is used twice`},
		"id of a link":     {celery.Task{Name: "a", ID: "same", Link: signatures(withID)}, `"same" is used twice`},
		"two ids":          {celery.Chain(a, withID).WithID("other"), "share one result"},
		"long group id":    {celery.Group(a).WithID(strings.Repeat("x", 256)), "group id"},
		"errback copies":   {wide.LinkError(wide), "more than 1000000 parts"},
		"doubling": {wrapped(60, celery.Group(), func(s celery.Signature) celery.Signature { return celery.Group(s, s) }),
			"more than 1000000 parts"},
		"deep": {wrapped(21, a, func(s celery.Signature) celery.Signature { return celery.Chord(s, a) }),
			"more than 20 levels"},
	} {
		t.Run(name, func(t *testing.T) {
			var open int
			client := recorder(t, celery.Config{
				Middleware: []celery.Middleware{func(ctx context.Context, _ *celery.Task) (context.Context, error) {
					if !celery.IsLaterStep(ctx) {
						open++
					}
					return ctx, nil
				}},
				Observer: func(context.Context, celery.Outcome) { open-- },
			})
			result, err := client.Send(t.Context(), c.canvas)
			if result != nil || !errors.Is(err, celery.ErrInvalid) || !errors.Is(err, celery.ErrNotSent) || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want an invalid canvas and %q", err, c.want)
			}
			if len(client.Sent()) > 0 || open != 0 {
				t.Errorf("%d tasks were sent, and %d have no outcome", len(client.Sent()), open)
			}
		})
	}
}

func TestFlattenedNestingMayBeDeep(t *testing.T) {
	a := step("a")
	_, sent := sendCanvas(t, celery.Config{}, wrapped(500, a, func(s celery.Signature) celery.Signature { return celery.Chain(s, a) }))
	if len(sent[0].Chain) != 500 {
		t.Errorf("the chain has %d later steps", len(sent[0].Chain))
	}
	_, sent = sendCanvas(t, celery.Config{}, wrapped(500, a, func(s celery.Signature) celery.Signature { return celery.Group(s, a) }))
	if len(sent) != 501 {
		t.Errorf("the group has %d members", len(sent))
	}
}

func TestChordNeedsItsBackend(t *testing.T) {
	a := step("a")
	pair := celery.Group(a, a)
	for _, results := range []string{"", "rpc://", "django-db"} {
		// The refusal comes before any connection, so there is no broker.
		client, err := celery.Assemble(celery.Config{}, nil, backend.None(results))
		if err != nil {
			t.Fatal(err)
		}
		for _, canvas := range signatures(
			celery.Chord(pair, a), celery.Chord(celery.Group(), a), celery.Chain(a, pair, a), celery.Chain(pair, pair), pair.Link(a),
			celery.Task{Name: "a", Link: signatures(celery.Chain(pair, a))},
		) {
			if _, err := client.Send(t.Context(), canvas); !errors.Is(err, backend.ErrNoChords) || !errors.Is(err, celery.ErrInvalid) {
				t.Errorf("got %v, want a refused chord", err)
			}
		}
	}
}

func TestChordCopiesAreBounded(t *testing.T) {
	a := step("a")
	body := celery.Task{Name: "body", Headers: map[string]any{"context": make([]byte, 245_000)}}
	members := func(n int) celery.Canvas { return celery.GroupOf(slices.Repeat([]celery.Task{a}, n)) }
	half := celery.Chord(members(500), body)
	for name, canvas := range map[string]celery.Signature{
		"first":        celery.Chord(members(1000), body),
		"later":        celery.Chain(a, members(1000), body),
		"after it":     celery.Chain(members(1000), a, body),
		"outer":        celery.Chord(celery.Chord(members(1000), a), body),
		"side by side": celery.Group(half, half),
		"in a link":    celery.Task{Name: "a", Link: signatures(celery.Chord(members(1000), body))},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := recorder(t, celery.Config{}).Send(t.Context(), canvas)
			if !errors.Is(err, celery.ErrInvalid) || !strings.Contains(err.Error(), "Budget.Store") {
				t.Errorf("got %v, want a refusal that names the store", err)
			}
			var config celery.Config
			store := &storetest.Memory{}
			config.Budget.Store = store
			if _, err := instantClient(t, config).Send(t.Context(), canvas); err != nil || store.Uploads() != 1 {
				t.Errorf("with a store: %d uploads and %v", store.Uploads(), err)
			}
		})
	}
}

type brokenBackend struct{ backend.Memory }

var errBackendDown = errors.New("the backend is down")

func (*brokenBackend) SetChordSize(context.Context, string, int, time.Duration) error {
	return errBackendDown
}

func TestChordIsNotSentWithoutItsCount(t *testing.T) {
	broker := &heldBroker{arrivals: make(chan arrival, 1)}
	broker.frameSize.Store(131072)
	client, err := celery.Assemble(celery.Config{}, broker, &brokenBackend{})
	if err != nil {
		t.Fatal(err)
	}
	_, err = client.Send(t.Context(), celery.Chord(step("a"), step("b")))
	if !errors.Is(err, errBackendDown) || !errors.Is(err, celery.ErrNotSent) || len(broker.arrivals) > 0 {
		t.Fatalf("got %v after %d messages", err, len(broker.arrivals))
	}
}

func TestHalfSentCanvas(t *testing.T) {
	client := recorder(t, celery.Config{})
	client.FailSends("lost", celery.ErrUnroutable)
	members := celery.Group(step("a"), celery.Chain(step("lost"), step("b")), step("c"))

	for _, canvas := range signatures(members, celery.Chord(members, step("body"))) {
		client.Reset()
		result, err := client.Send(t.Context(), canvas)
		if errs := batchErrors(t, err); len(errs) != 3 || errs[0] != nil || errs[2] != nil || !errors.Is(errs[1], celery.ErrUnroutable) {
			t.Fatalf("got %v", errs)
		}
		sent := client.Sent()
		if isChord := sent[0].Chord != nil; strings.Contains(err.Error(), "never runs its body") != isChord {
			t.Errorf("got %v", err)
		}
		if ids := result.TaskIDs(); !slices.Equal(ids, []string{sent[0].ID, sent[1].ID}) || result.Members()[1] != nil {
			t.Errorf("the result has the tasks %q", ids)
		}
		if err := result.Get(t.Context(), nil); !errors.Is(err, celery.ErrResultUnavailable) {
			t.Errorf("Get returned %v", err)
		}
	}

	_, err := client.Send(t.Context(), celery.Chain(step("lost"), step("b")))
	if _, isBatch := errors.AsType[*celery.BatchError](err); isBatch || !errors.Is(err, celery.ErrUnroutable) {
		t.Errorf("a chain failed with %v", err)
	}
}
