package canvas_test

import (
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/integration/rig"
)

// request is what flow.request returns.
type request struct {
	ID          string `json:"id"`
	RootID      string `json:"root_id"`
	ParentID    string `json:"parent_id"`
	Group       string `json:"group"`
	Queue       string `json:"queue"`
	Priority    int    `json:"priority"`
	ETA         string `json:"eta"`
	Expires     string `json:"expires"`
	TimeLimit   []any  `json:"timelimit"`
	Shadow      string `json:"shadow"`
	ArgsRepr    string `json:"argsrepr"`
	ContentType string `json:"content_type"`
	Tenant      string `json:"tenant"`
}

func TestOptionsOfALaterStep(t *testing.T) {
	t.Parallel()
	rig.EachPair(t, func(t *testing.T, pair rig.Pair) {
		client := rig.Client(t, configOf(stockSite(t, pair)))
		for position, place := range positions {
			t.Run(position, func(t *testing.T) {
				step := celery.Task{
					Name: "flow.request", ID: rig.Name("step"), Queue: "named", Priority: new(7),
					ETA: time.Date(2020, 1, 2, 3, 4, 5, 0, time.UTC), Expires: time.Date(2100, 1, 2, 3, 4, 5, 0, time.UTC),
					TimeLimit: time.Hour, SoftTimeLimit: time.Minute, Shadow: "alias", ArgsRepr: "(secret)",
					Serializer: "msgpack", Compression: "gzip", Headers: map[string]any{"tenant": "acme"},
				}
				send(t, client, place(step))
				got := get[request](t, client.Result(step.ID))
				want := request{
					ID: step.ID, RootID: got.RootID, ParentID: got.ParentID, Group: got.Group, Queue: "named", Priority: 7,
					ETA: "2020-01-02T03:04:05+00:00", Expires: "2100-01-02T03:04:05+00:00", TimeLimit: []any{int64(3600), int64(60)},
					Shadow: "alias", ArgsRepr: "(secret)", ContentType: "application/x-msgpack", Tenant: "acme",
				}
				if !reflect.DeepEqual(got, want) {
					t.Fatalf("got  %+v\nwant %+v", got, want)
				}
			})
		}
	})
}

func TestWorkersRouteAStepThatHasNoQueue(t *testing.T) {
	t.Parallel()
	rig.EachPair(t, func(t *testing.T, pair rig.Pair) {
		config := configOf(stockSite(t, pair))
		canvas := celery.Chain(add(1, 1), celery.Task{Name: "flow.routed"})
		if got := get[string](t, send(t, rig.Client(t, config), canvas)); got != "routed" {
			t.Errorf("the step came by %q, want the workers' route", got)
		}
		config.Routes = []celery.Route{{Pattern: "flow.*", Queue: "named"}}
		if got := get[string](t, send(t, rig.Client(t, config), canvas)); got != "named" {
			t.Errorf("the step came by %q, want the client's route", got)
		}
	})
}

func TestLineageMatchesPython(t *testing.T) {
	t.Parallel()
	const script = `
import sys
from celery import chain, group
def task(name): return app.tasks["flow.request"].si().set(task_id=sys.argv[1] + name)
chain(task("a"), task("b"), group(task("c"), task("d")), task("e")).apply_async()
group(task("f"), chain(task("g"), task("h"))).apply_async()
`
	rig.EachPair(t, func(t *testing.T, pair rig.Pair) {
		site := stockSite(t, pair)
		client, ours, theirs := rig.Client(t, configOf(site)), rig.Name("go"), rig.Name("python")
		task := func(name string) celery.Task {
			return celery.Task{Name: "flow.request", ID: ours + name, Immutable: true}
		}
		send(t, client, celery.Chain(task("a"), task("b"), celery.Group(task("c"), task("d")), task("e")))
		send(t, client, celery.Group(task("f"), celery.Chain(task("g"), task("h"))).WithID(ours))
		site.App.Run(t, script, theirs)

		lineage := func(prefix, name string) [2]string {
			r := get[request](t, client.Result(prefix+name))
			return [2]string{strings.TrimPrefix(r.RootID, prefix), strings.TrimPrefix(r.ParentID, prefix)}
		}
		for name := range strings.SplitSeq("abcdefgh", "") {
			if got, want := lineage(ours, name), lineage(theirs, name); got != want {
				t.Errorf("root and parent of %s: got %q, want %q", name, got, want)
			}
		}
		for _, name := range []string{"f", "h"} {
			if got := get[request](t, client.Result(ours+name)).Group; got != ours {
				t.Errorf("the group of %s is %q, want %q", name, got, ours)
			}
		}
	})
}

func TestFailureIsRecordedUnderTheIDOfALaterChord(t *testing.T) {
	t.Parallel()
	rig.EachPair(t, func(t *testing.T, pair rig.Pair) {
		client := rig.Client(t, configOf(stockSite(t, pair)))
		result := send(t, client, celery.Chain(celery.Task{Name: "rig.fail"}, celery.Group(add(1), add(2)), add(3)))
		if err := client.Result(result.ID).Get(patient(t), nil); !errors.Is(err, celery.ErrTaskFailed) {
			t.Fatalf("got %v, want the first step's failure", err)
		}
	})
}

// docs/from-python.md gives this form for chunks.
func TestChunks(t *testing.T) {
	t.Parallel()
	var chunks []celery.Task
	for pairs := range slices.Chunk([][2]int{{1, 2}, {3, 4}, {5, 6}}, 2) {
		kwargs := map[string]any{"task": map[string]any{"task": "rig.add"}, "it": pairs}
		chunks = append(chunks, celery.Task{Name: "celery.starmap", Kwargs: kwargs})
	}
	rig.EachPair(t, func(t *testing.T, pair rig.Pair) {
		client := rig.Client(t, configOf(stockSite(t, pair)))
		if got := get[[][]int](t, send(t, client, celery.GroupOf(chunks))); !reflect.DeepEqual(got, [][]int{{3, 7}, {11}}) {
			t.Fatalf("got %v", got)
		}
	})
}

func TestTheCountOfAChordOutlivesItsDelay(t *testing.T) {
	t.Parallel()
	const day = 24 * time.Hour
	vhost, results := rig.Newest.Vhost(t), rig.RedisDB(t)
	client := rig.Client(t, celery.Config{BrokerURL: vhost.URL, ResultBackend: results.URL, DefaultQueue: vhost.Queue(t, nil)})
	slow := celery.Chain(celery.Task{Name: "a", ETA: time.Now().Add(2 * day)}, celery.Task{Name: "b", Countdown: 3 * day})
	send(t, client, celery.Chord(celery.Group(add(1, 1), slow).WithID("late"), add(1)))
	if left := results.Client.TTL(t.Context(), "celery-taskset-meta-late.s").Val(); left.Round(time.Hour) != 6*day {
		t.Fatalf("the count is kept for %v, want six days", left)
	}
}

func TestCanvasesOverRPC(t *testing.T) {
	t.Parallel()
	rig.EachPair(t, func(t *testing.T, pair rig.Pair) {
		app := rig.App{Celery: pair.Celery, Broker: pair.Vhost(t).URL, Backend: "rpc://"}
		app.Start(t, rig.WorkerOptions{Args: quiet})
		client := rig.Client(t, configOf(&rig.Site{App: app}))

		nested := celery.Chain(add(1, 2), add(3), celery.Group(add(10), celery.Chain(add(20), add(30))))
		if got := get[[]int](t, send(t, client, nested)); !reflect.DeepEqual(got, []int{16, 56}) {
			t.Errorf("got %v, want [16 56]", got)
		}
		failing := celery.Task{Name: "rig.fail"}
		err := send(t, client, celery.Chain(add(1, 2), failing, add(3))).Get(patient(t), nil)
		if failure, ok := errors.AsType[*celery.TaskError](err); !ok || failure.Type != "ValueError" {
			t.Errorf("got %v, want the second step's ValueError", err)
		}
		if _, err := client.Send(patient(t), celery.Chain(nested, add(1))); !errors.Is(err, celery.ErrInvalid) {
			t.Errorf("got %v, want a refused chord", err)
		}
	})
}
