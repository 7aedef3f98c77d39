package celery_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/celery-headroom/headroom/celery"
)

func TestMiddlewareAndObserver(t *testing.T) {
	type trailKey struct{}
	errForbidden := errors.New("forbidden")
	mark := func(letter string) celery.Middleware {
		return func(ctx context.Context, task *celery.Task) (context.Context, error) {
			switch task.Name + letter {
			case "refusedb":
				return nil, errForbidden
			case "panicb":
				panic("oops")
			case "oldb":
				task.Name = "new"
			}
			trail, _ := ctx.Value(trailKey{}).(string)
			return context.WithValue(ctx, trailKey{}, trail+letter), nil
		}
	}
	var last celery.Outcome
	var trail any
	client := recorder(t, celery.Config{
		Routes:     []celery.Route{{Pattern: "new", Queue: "routed"}},
		Middleware: []celery.Middleware{mark("a"), mark("b")},
		Observer: func(ctx context.Context, outcome celery.Outcome) {
			last, trail = outcome, ctx.Value(trailKey{})
			panic("an observer cannot fail a send")
		},
	})

	result, err := client.Send(t.Context(), celery.Task{Name: "old", Headers: map[string]any{"big": strings.Repeat("x", 200_000)}})
	if err != nil || trail != "ab" || last.ID != result.ID || last.Task != "new" || last.Queue != "routed" ||
		last.BodySize < 200_000 || last.Duration <= 0 || len(last.Budget.Moves) != 1 || last.Err != nil {
		t.Errorf("%v; the observer got %+v after %v", err, last, trail)
	}
	_, err = client.Send(t.Context(), celery.Task{Name: "refused"})
	if !errors.Is(err, errForbidden) || !errors.Is(err, celery.ErrNotSent) || trail != "a" || !errors.Is(last.Err, errForbidden) {
		t.Errorf("%v; the observer got %+v after %v", err, last, trail)
	}
	if _, err = client.Send(t.Context(), celery.Task{Name: "panic"}); err == nil || !strings.Contains(err.Error(), "a middleware panicked: oops") {
		t.Errorf("error = %v", err)
	}
	if len(client.Sent()) != 1 {
		t.Errorf("%d tasks were sent", len(client.Sent()))
	}
}
