package results_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"math/big"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/integration/rig"
)

func TestValues(t *testing.T) {
	type order struct {
		ID    int      `json:"id"`
		Items []string `json:"items"`
		Note  *string  `json:"note"`
	}
	eachFlavour(t, func(t *testing.T, f flavour) {
		client := rig.Client(t, f.config())
		sample := func(name string) *celery.Result { return send(t, client, f.task("sample", name)) }

		want := order{ID: 7, Items: []string{"茶", ""}}
		result := send(t, client, f.task("same", want))
		if got := get[order](t, result); !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, want %+v", got, want)
		}
		typed := celery.TypedResult[order]{Result: result}
		if got, err := typed.Get(patient(t)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("a second, typed Get gave %+v, %v", got, err)
		}
		if got := fmt.Sprint(get[[]float64](t, sample("floats"))); got != fmt.Sprint([]float64{math.NaN(), math.Inf(1), math.Inf(-1), 2}) {
			t.Errorf("floats: got %s", got)
		}
		// Workers cannot write the rest in every format.
		if f.serializer != "json" || f.pair.Celery != rig.Celery52 {
			if got := get[[]byte](t, sample("bytes")); !bytes.Equal(got, []byte{0xff, 0}) {
				t.Errorf("bytes: got %q", got)
			}
		}
		if f.serializer == "msgpack" {
			return
		}
		if got := get[*big.Int](t, sample("big")); got.Cmp(new(big.Int).Lsh(big.NewInt(1), 70)) != 0 {
			t.Errorf("big: got %v", got)
		}
		if got := get[time.Time](t, sample("datetime")); !got.Equal(time.Date(2027, 1, 2, 3, 4, 5, 6000, time.UTC)) {
			t.Errorf("datetime: got %v", got)
		}
		if got := get[uuid.UUID](t, sample("uuid")); got != (uuid.UUID{15: 1}) {
			t.Errorf("uuid: got %v", got)
		}
		if got := fmt.Sprint(get[any](t, sample("decimal"))); got != "1.10" {
			t.Errorf("decimal: got %v", got)
		}
		if err := sample("big").Get(patient(t), new(int64)); err == nil {
			t.Error("2**70 was stored in an int64")
		}
	})
}

func TestFailure(t *testing.T) {
	eachFlavour(t, func(t *testing.T, f flavour) {
		client := rig.Client(t, f.config())
		result := send(t, client, f.task("fail"))
		got := taskError(t, result.Get(patient(t), nil), celery.ErrTaskFailed)
		if !strings.Contains(got.Traceback, `raise QuotaError("over quota", 42)`) {
			t.Errorf("traceback: %q", got.Traceback)
		}
		want := celery.TaskError{
			TaskID: result.ID, State: celery.StateFailure, Module: "outcomes", Type: "QuotaError",
			Args: []any{"over quota", int64(42)}, Traceback: got.Traceback,
		}
		if !reflect.DeepEqual(got, want) {
			t.Errorf("got %#v, want %#v", got, want)
		}

		err := send(t, client, f.task("fail_locked")).Get(patient(t), nil)
		if got := taskError(t, err, celery.ErrTaskFailed); got.Type != "LockedError" || !reflect.DeepEqual(got.Args, []any{"printer"}) {
			t.Errorf("an unpicklable exception: got %#v", got)
		}
		err = send(t, client, f.task("sample", "object")).Get(patient(t), nil)
		if got := taskError(t, err, celery.ErrTaskFailed); got.Type != "EncodeError" {
			t.Errorf("an unserializable result: got %#v", got)
		}
	})
}

func TestRetryIsNotTheEnd(t *testing.T) {
	eachFlavour(t, func(t *testing.T, f flavour) {
		if got := get[int](t, send(t, rig.Client(t, f.config()), f.task("flaky"))); got != 1 {
			t.Errorf("got the result of attempt %d", got)
		}
	})
}

func TestProgress(t *testing.T) {
	eachFlavour(t, func(t *testing.T, f flavour) {
		gate := t.TempDir()
		result := send(t, rig.Client(t, f.config()), f.task("progress", gate))
		var seen []string
		for state, err := range result.States(patient(t)) {
			rig.Check(t, err)
			if state.Name == "PROGRESS" {
				var meta struct {
					Step int `json:"step"`
				}
				rig.Check(t, state.Decode(&meta))
				if now, err := result.State(patient(t)); err != nil || !reflect.DeepEqual(now.Info, state.Info) || now.Ready() {
					t.Errorf("State gave %+v, %v during %+v", now, err, state)
				}
				rig.Check(t, os.WriteFile(filepath.Join(gate, fmt.Sprint(meta.Step)), nil, 0o600))
			}
			if state.Name != celery.StatePending {
				seen = append(seen, fmt.Sprint(state.Name, " ", state.Info))
			}
		}
		if want := []string{"PROGRESS map[step:1]", "PROGRESS map[step:2]", "SUCCESS done"}; !slices.Equal(seen, want) {
			t.Errorf("saw %q, want %q", seen, want)
		}
	})
}

func TestExpired(t *testing.T) {
	eachFlavour(t, func(t *testing.T, f flavour) {
		// The worker holds the task until its ETA, and finds it expired then. Were the
		// worker slow to take it, the broker would drop it, so the test tries again.
		client := rig.Client(t, f.config())
		for life := 200 * time.Millisecond; ; life *= 2 {
			task := f.task("same", 1)
			task.ExpiresIn, task.Countdown = life, life+10*time.Millisecond
			result := send(t, client, task)
			get[int](t, send(t, client, f.task("same", 1)))
			if strings.Contains(f.Worker.Log(), result.ID) {
				taskError(t, result.Get(patient(t), nil), celery.ErrExpired)
				return
			}
		}
	})
}

func TestForgetAndLookUp(t *testing.T) {
	eachFlavour(t, func(t *testing.T, f flavour) {
		start := time.Now()
		result := send(t, rig.Client(t, f.config()), f.task("same", 5))
		get[int](t, result)
		found := rig.Client(t, f.config()).Result(result.ID)
		if f.backend == "rpc" {
			wantError(t, found.Get(patient(t), nil), celery.ErrResultUnavailable)
			rig.Check(t, result.Forget(patient(t)))
			wantError(t, result.Get(patient(t), nil), celery.ErrResultUnavailable)
			return
		}
		if got := get[int](t, found); got != 5 {
			t.Errorf("by id: got %d", got)
		}
		state, err := found.State(patient(t))
		if err != nil || !state.Ready() || state.DoneAt.Before(start) || state.DoneAt.After(time.Now()) {
			t.Errorf("got state %+v, %v", state, err)
		}
		rig.Check(t, found.Forget(patient(t)))
		if state, err := result.State(patient(t)); err != nil || state.Name != celery.StatePending || f.Backend.RawMeta(t, result.ID) != nil {
			t.Errorf("after Forget: %+v, %v", state, err)
		}
	})
}

func TestLimits(t *testing.T) {
	eachFlavour(t, func(t *testing.T, f flavour) {
		config := f.config()
		config.Results.MaxSize = 300_000
		client := rig.Client(t, config)
		large := send(t, client, f.task("text", 300_000))
		for range 2 { // pushed, then stored
			wantError(t, large.Get(patient(t), nil), celery.ErrResultTooLarge)
		}
		if got := get[string](t, send(t, client, f.task("text", 299_000))); len(got) != 299_000 {
			t.Errorf("got %d bytes", len(got))
		}
		if f.serializer != "pickle" {
			return
		}

		path := filepath.Join(t.TempDir(), "made-by-a-pickle")
		get[any](t, send(t, client, f.task("trap", path)))
		if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("reading a pickle ran its code: %v", err)
		}
		config.Results.AcceptPickle = false
		wantError(t, send(t, rig.Client(t, config), f.task("same", 1)).Get(patient(t), nil), celery.ErrPickleRefused)
	})
}

func TestCollectBatch(t *testing.T) {
	eachFlavour(t, func(t *testing.T, f flavour) {
		client := rig.Client(t, f.config())
		tasks := []celery.Task{f.task("same", 1), f.task("fail"), f.task("same", "three"), {}, f.task("same", 5)}
		results, _ := client.SendBatch(patient(t), tasks)
		var values []int
		failure, ok := errors.AsType[*celery.CollectError](client.Collect(patient(t), results, &values))
		if !ok || !slices.Equal(values, []int{1, 0, 0, 0, 5}) {
			t.Fatalf("got %v, %v", values, failure)
		}
		taskError(t, failure.Errors[1], celery.ErrTaskFailed)
		wantError(t, failure.Errors[3], celery.ErrResultUnavailable)
		if failure.Errors[0] != nil || failure.Errors[2] == nil || failure.Errors[4] != nil {
			t.Errorf("got errors %v", failure.Errors)
		}
	})
}

func TestUnreadableBackendsStillSend(t *testing.T) {
	t.Parallel()
	site := siteOf(t, rig.Pairs()[0])
	for _, url := range []string{"", "django-db", "db+postgresql://ann:secret@localhost/results"} {
		result := send(t, rig.Client(t, celery.Config{BrokerURL: site.App.Broker, ResultBackend: url}), celery.Task{Name: "rig.add", Args: []any{1, 2}})
		err := result.Get(patient(t), nil)
		wantError(t, err, celery.ErrResultUnavailable)
		if strings.Contains(err.Error(), "secret") || site.Backend.Wait(t, result.ID).Status != celery.StateSuccess {
			t.Errorf("%q: the task did not run, or the error is indiscreet: %v", url, err)
		}
	}
}

func TestIgnoredResult(t *testing.T) {
	eachFlavour(t, func(t *testing.T, f flavour) {
		task := f.task("same", 1)
		task.IgnoreResult = new(true)
		wantError(t, send(t, rig.Client(t, f.config()), task).Get(patient(t), nil), celery.ErrResultUnavailable)
	})
}

func TestWaitEndsWithTheEarliestFailure(t *testing.T) {
	eachFlavour(t, func(t *testing.T, f flavour) {
		client := rig.Client(t, f.config())
		first, fail, next := f.task("same", 1), f.task("fail"), f.task("same")
		canvases := []celery.Signature{celery.Chain(first, fail, next, next)}
		if f.backend == "redis" {
			// Celery records nothing for the step after the body.
			canvases = append(canvases, celery.Chain(celery.Chord(celery.Group(first, fail), next), next))
		}
		for _, canvas := range canvases {
			result := send(t, client, canvas)
			for range 2 { // pushed, then stored
				got := taskError(t, result.Get(patient(t), nil), celery.ErrTaskFailed)
				if got.Type != "QuotaError" || got.TaskID != result.TaskIDs()[1] {
					t.Errorf("got %v among %v", &got, result.TaskIDs())
				}
			}
		}
	})
}
