package celery

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/celery-headroom/headroom/internal/backend"
)

// resultBoard is a client whose results the test records itself.
type resultBoard struct {
	*Client
	records *backend.Memory
}

func newResultBoard() resultBoard {
	records := new(backend.Memory)
	return resultBoard{&Client{backend: records, timeout: time.Minute}, records}
}

func (b resultBoard) record(id, status, result string) {
	b.records.Set(id, fmt.Appendf(nil, `{"status": %q, "result": %s}`, status, result))
}

func (b resultBoard) after(id string, parents ...*Result) *Result {
	return &Result{ID: id, client: b.Client, parents: parents}
}

func (b resultBoard) groupOf(members ...*Result) *Result {
	return &Result{client: b.Client, group: true, members: members}
}

func TestResultOfNestedGroupsKeepsItsOrder(t *testing.T) {
	b := newResultBoard()
	group := b.groupOf(b.after("c", b.after("unread")), b.groupOf(b.after("b"), b.after("a")), b.groupOf())
	for _, id := range []string{"a", "b", "c"} {
		go b.record(id, StateSuccess, `"`+id+`"`)
	}
	var got any
	if err := group.Get(t.Context(), &got); err != nil || !reflect.DeepEqual(got, []any{"c", []any{"b", "a"}, []any{}}) {
		t.Errorf("got %v, %v", got, err)
	}
	if got := group.TaskIDs(); !slices.Equal(got, []string{"unread", "c", "b", "a"}) {
		t.Errorf("got ids %v", got)
	}
}

func TestResultWaitEndsWhenAnEarlierStepFails(t *testing.T) {
	b := newResultBoard()
	last := b.after("last", b.after("body", b.groupOf(b.after("slow"), b.after("bad"))))
	go b.record("bad", StateFailure, `{"exc_type": "KeyError", "exc_module": "builtins", "exc_message": ["k\n"]}`)
	const want = `task bad failed: KeyError("k\n")`
	if err := last.Get(t.Context(), nil); fmt.Sprint(err) != want {
		t.Errorf("got %v", err)
	}
	b.record("last", StateFailure, `{"exc_type": "ChordError"}`)
	if err := last.Get(t.Context(), nil); fmt.Sprint(err) != want {
		t.Errorf("once the last step has failed too: got %v", err)
	}
}

func TestResultsCollectedBeforeADeadlineAreKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newResultBoard()
		b.record("done", StateSuccess, "1")
		b.record("expired", StateRevoked, `{"exc_type": "TaskRevokedError", "exc_message": ["expired"]}`)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		results := []*Result{b.after("slow"), b.after("done"), b.after("next", b.after("expired")), nil, b.after("done", b.after("first"))}
		values := []int{9, 9, 9, 9, 9, 9}
		failure, ok := errors.AsType[*CollectError](b.Collect(ctx, results, &values))
		if !ok || !slices.Equal(values, []int{0, 1, 0, 0, 1}) {
			t.Fatalf("got %v, %v", values, failure)
		}
		for i, want := range []error{context.DeadlineExceeded, nil, ErrExpired, ErrResultUnavailable, nil} {
			if !errors.Is(failure.Errors[i], want) {
				t.Errorf("result %d: got %v, want %v", i, failure.Errors[i], want)
			}
		}
	})
}

func TestResultMisuseIsAnErrorAtOnce(t *testing.T) {
	b, ctx := newResultBoard(), t.Context()
	_, stateErr := b.groupOf().State(ctx)
	_, typedErr := (*TypedResult[int])(nil).Get(ctx)
	for name, err := range map[string]error{
		"a nil Result":          (*Result)(nil).Get(ctx, nil),
		"a nil TypedResult":     typedErr,
		"an empty id":           b.Result("").Get(ctx, nil),
		"no pointer":            b.Result("a").Get(ctx, 1),
		"no pointer to a slice": b.Collect(ctx, nil, new(int)),
		"a nil pointer":         b.Collect(ctx, nil, (*[]int)(nil)),
		"a group's state":       stateErr,
		"a zero Control":        Control{}.Revoke(ctx, "a"),
		"an empty revoked id":   b.Control().Revoke(ctx, ""),
		"an unknown signal":     b.Control().Terminate(ctx, "SIGNAL", "a"),
		"an empty worker name":  b.Control().To("").Broadcast(ctx, "ping", nil),
		"no time to reply":      b.Control().Within(0).Broadcast(ctx, "ping", nil),
	} {
		if err == nil {
			t.Errorf("%s: no error", name)
		}
	}
}

func TestResultBackendsThatOnlyPythonReads(t *testing.T) {
	for url, want := range map[string]string{
		"":                                 "not set",
		"django-db":                        `"django-db"`,
		"DB+sqlite:///results.db":          `"db+sqlite"`,
		"mongodb://ann:secret@localhost":   `"mongodb"`,
		"redis:/ann:secret@localhost:6379": "neither redis://",
	} {
		b, err := openBackend(" "+url+"\n", ResultOptions{}, nil)
		if err != nil {
			t.Fatalf("%q: %v", url, err)
		}
		for _, err := range []error{(&Client{backend: b}).Result("a").Get(t.Context(), nil), b.SupportsChords()} {
			if text := fmt.Sprint(err); !strings.Contains(text, want) || strings.Contains(text, "secret") {
				t.Errorf("%q: got %v", url, err)
			}
		}
	}
	for _, opts := range []ResultOptions{{MaxSize: -1}, {Expiry: 3600}, {MaxOutage: -1}} {
		if _, err := openBackend("", opts, nil); err == nil {
			t.Errorf("%+v was accepted", opts)
		}
	}
}
