package canvas_test

import (
	"testing"

	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/integration/rig"
)

func TestChordOf5000(t *testing.T) {
	t.Parallel()
	members, want := make([]celery.Task, 5000), 0
	for i := range members {
		members[i] = add(i, 1)
		want += i * (i + 1)
	}
	rig.EachPair(t, func(t *testing.T, pair rig.Pair) {
		client := rig.Client(t, configOf(pluginSite(t, pair).Site))
		result := send(t, client, celery.Chord(celery.GroupOf(members), celery.Task{Name: "flow.total"}))
		if got := get[int](t, result); got != want {
			t.Fatalf("got %d, want %d", got, want)
		}
	})
}

func TestChainOf200(t *testing.T) {
	t.Parallel()
	steps, want := []celery.Task{add("", "")}, ""
	for i := range 199 {
		letter := string(rune('a' + i%26))
		steps, want = append(steps, add(letter)), want+letter
	}
	rig.EachPair(t, func(t *testing.T, pair rig.Pair) {
		client := rig.Client(t, configOf(pluginSite(t, pair).Site))
		if got := get[string](t, send(t, client, celery.ChainOf(steps))); got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

// The client expands the outer chord of the first canvas, and a worker that of the second.
func TestDeepestCanvas(t *testing.T) {
	t.Parallel()
	const depth = 20
	var nested celery.Signature = celery.Task{Name: "rig.add", Args: []any{1, 1}, Immutable: true}
	for range depth {
		nested = celery.Chain(celery.Task{Name: "rig.add", Args: []any{0, 0}, Immutable: true}, nested)
		nested = celery.Chord(celery.Group(celery.Task{Name: "rig.add", Args: []any{0, 0}, Immutable: true}, nested), celery.Task{Name: "flow.total"})
	}
	rig.EachPair(t, func(t *testing.T, pair rig.Pair) {
		client := rig.Client(t, configOf(pluginSite(t, pair).Site))
		for _, canvas := range []celery.Signature{nested, celery.Chain(add(0, 0), nested)} {
			if got := get[int](t, send(t, client, canvas)); got != 2 {
				t.Fatalf("got %d, want 2", got)
			}
		}
	})
}
