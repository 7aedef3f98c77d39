package budget_test

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	amqp "github.com/rabbitmq/amqp091-go"
	"pgregory.net/rapid"

	"github.com/celery-headroom/headroom/budget"
	"github.com/celery-headroom/headroom/budget/storetest"
	"github.com/celery-headroom/headroom/protocol"
	"github.com/celery-headroom/headroom/protocol/codec"
	"github.com/celery-headroom/headroom/protocol/spill"
)

func TestLimit(t *testing.T) {
	for _, c := range []struct{ reserve, frame, want int }{
		{0, 131072, 114680}, {0, 8192, 6136}, {0, 4096, 2040}, {1, 131072, 131063},
	} {
		if got := (&budget.Policy{Reserve: c.reserve}).Limit(c.frame); got != c.want {
			t.Errorf("reserve %d of %d: limit %d, want %d", c.reserve, c.frame, got, c.want)
		}
	}
}

func TestAnExactFitStaysAndOneByteMoreMoves(t *testing.T) {
	empty := fit(t, budget.Policy{}, message(map[string]any{"pad": ""}), usualFrame).Report
	room := empty.Limit - empty.Size

	exact := fit(t, budget.Policy{}, message(map[string]any{"pad": strings.Repeat("x", room)}), usualFrame)
	if exact.Report.Size != exact.Report.Limit || exact.Report.Moves != nil || exact.Embed != nil {
		t.Errorf("an exact fit: %+v, embed %v", exact.Report, exact.Embed)
	}
	over := fit(t, budget.Policy{}, message(map[string]any{"pad": strings.Repeat("x", room+1)}), usualFrame)
	if !slices.Equal(moves(over.Report), []string{"pad>body"}) || over.Report.Plugin != budget.PluginNever {
		t.Errorf("one byte more: %+v", over.Report)
	}
	grown := fit(t, budget.Policy{}, exact.seen, budget.Frame{Size: 131072, Growth: 5000})
	if grown.Report.Limit != empty.Limit-5000 || len(grown.Report.Moves) != 1 {
		t.Errorf("with known growth: %+v", grown.Report)
	}
}

func TestWhatMoves(t *testing.T) {
	store := &storetest.Memory{}
	text := func(size int) string { return strings.Repeat("x", size) }
	for _, c := range []struct {
		name    string
		policy  budget.Policy
		headers map[string]any
		want    []string
		plugin  budget.PluginNeed
	}{
		{"the largest alone", budget.Policy{}, map[string]any{"a": text(60_000), "b": text(245_000), "c": 1},
			[]string{"b>body"}, budget.PluginOnRetry},
		{"equals by name", budget.Policy{}, map[string]any{"c": text(60_000), "a": text(60_000), "b": text(60_000)},
			[]string{"a>body", "b>body"}, budget.PluginOnRetry},
		{"no pinned header", budget.Policy{Pinned: []string{"a"}}, map[string]any{"a": text(90_000), "b": text(25_000)},
			[]string{"b>body"}, budget.PluginNever},
		{"no trace context", budget.Policy{}, map[string]any{"tracestate": text(90_000), "baggage": text(80_000)},
			[]string{"baggage>body"}, budget.PluginOnRetry},
		{"numbers that no table carries", budget.Policy{Store: store},
			map[string]any{"n": math.NaN(), "low": int64(math.MinInt32 - 1), "ok": math.MinInt32},
			[]string{"low>body", "n>body"}, budget.PluginOnRetry},
		{"into the store", budget.Policy{Store: store}, map[string]any{"a": opaque(245_000)},
			[]string{"a>store"}, budget.PluginAlways},
		{"below the threshold", budget.Policy{Store: store, StoreThreshold: 1 << 20}, map[string]any{"a": opaque(245_000)},
			[]string{"a>body"}, budget.PluginOnRetry},
		{"both ways", budget.Policy{Store: store, StoreThreshold: 200_000}, map[string]any{"a": opaque(245_000), "b": text(150_000)},
			[]string{"a>store", "b>body"}, budget.PluginAlways},
	} {
		t.Run(c.name, func(t *testing.T) {
			got := fit(t, c.policy, message(c.headers), usualFrame)
			if !slices.Equal(moves(got.Report), c.want) || got.Report.Plugin != c.plugin {
				t.Errorf("moves %v, plug-in %s; want %v, %s", moves(got.Report), got.Report.Plugin, c.want, c.plugin)
			}
			if _, guarded := got.Embed[spill.Notice]; guarded != (c.plugin == budget.PluginOnRetry) {
				t.Errorf("guarded = %t with plug-in %s", guarded, c.plugin)
			}
		})
	}
}

func TestHeadersTakeTheFormsThatPythonReadsBack(t *testing.T) {
	type label string
	id := uuid.MustParse("0c2f6f0e-7c0b-4a43-9d0e-3f1f6f1b2a77")
	for _, c := range []struct{ given, want any }{
		{5_000_000_000, int64(5_000_000_000)},
		{int64(-1), int32(-1)},
		{int16(300), int32(300)},
		{int8(-1), int32(-1)},
		{uint8(200), int32(200)},
		{uint64(7), int32(7)},
		{float32(0.1), 0.1},
		{label("x"), "x"},
		{sentAt.Add(6 * time.Microsecond), "2027-01-02T03:04:05.000006+00:00"},
		{id, id.String()},
		{[]string{"a"}, []any{"a"}},
		{map[string]any{"k": []int{1}}, amqp.Table{"k": []any{int32(1)}}},
		{struct {
			N int `json:"n"`
		}{2}, amqp.Table{"n": int32(2)}},
	} {
		got := fit(t, budget.Policy{}, message(map[string]any{"h": c.given}), usualFrame).Properties.Headers["h"]
		if !reflect.DeepEqual(got, c.want) {
			t.Errorf("%#v is sent as %#v, want %#v", c.given, got, c.want)
		}
	}
}

func TestBadHeadersAreNamed(t *testing.T) {
	for want, headers := range map[string]map[string]any{
		`"retries" is reserved`:       {"retries": 1},
		`"delivery_info" is reserved`: {"delivery_info": 1},
		`"__class__" is reserved`:     {"__class__": 1},
		`"x-death" is reserved`:       {"x-death": 1},
		`"headroom" is reserved`:      {"headroom": 1},
		"256 bytes":                   {strings.Repeat("k", 256): 1},
		`headers["deep"]`:             {"deep": map[string]any{strings.Repeat("k", 256): 1}},
		`headers["text"]`:             {"text": "\xff"},
		`headers["CC"]`:               {"CC": "other"},
		`headers["BCC"]`:              {"BCC": []any{1}},
		`headers["f"]`:                {"f": func() {}},
		`headers["pickle"]`:           {"pickle": protocol.Pickle(make(chan int))},
		`"traceparent" holds`:         {"traceparent": math.NaN()},
	} {
		if _, err := tryFit(budget.Policy{}, message(headers), usualFrame); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error = %v, want it to say %s", err, want)
		}
	}
}

func TestOverflowError(t *testing.T) {
	headers := map[string]any{"big": opaque(245_629), "small": "x"}
	for name, policy := range map[string]budget.Policy{"refused": {Overflow: budget.Refuse}, "pinned": {Pinned: []string{"big"}}} {
		_, err := tryFit(policy, message(headers), usualFrame)
		overflow, ok := errors.AsType[*budget.OverflowError](err)
		if !ok || overflow.Limit != 114680 || overflow.Size <= 245_629 ||
			overflow.Largest[0] != (budget.HeaderSize{Name: "big", Size: 245_629 + 9}) {
			t.Errorf("%s: %#v", name, err)
		}
	}
}

func TestABrokerWithoutFramesMovesOnlyForAStore(t *testing.T) {
	frame := budget.Frame{Size: 131072, Nominal: true}
	m := message(map[string]any{"big": opaque(245_629)})
	if report := fit(t, budget.Policy{}, m, frame).Report; report.Moves != nil || report.Size <= report.Limit {
		t.Errorf("without a store: %+v", report)
	}
	if report := fit(t, budget.Policy{Store: &storetest.Memory{}}, m, frame).Report; !slices.Equal(moves(report), []string{"big>store"}) {
		t.Errorf("with a store: %+v", report)
	}
}

func headerValue() *rapid.Generator[any] {
	size := rapid.OneOf(rapid.IntRange(0, 50), rapid.IntRange(1000, 9000))
	scalar := rapid.OneOf(
		rapid.Just[any](nil), rapid.Bool().AsAny(), rapid.Int64().AsAny(), rapid.Float64().AsAny(), rapid.String().AsAny(),
		rapid.Just[any](math.Inf(-1)), rapid.Just[any](new(big.Int).SetUint64(math.MaxUint64)),
		rapid.Map(size, func(n int) any { return strings.Repeat("é", n) }),
		rapid.Map(size, func(n int) any { return opaque(n) }),
		rapid.Map(size, func(n int) any { return []byte(strings.Repeat("t", n)) }),
	)
	return rapid.OneOf(scalar, rapid.Map(rapid.SliceOfN(scalar, 1, 3), func(items []any) any {
		return map[string]any{"items": items}
	}))
}

func TestEveryMessageFitsAndKeepsItsHeaders(t *testing.T) {
	names := rapid.Map(rapid.IntRange(0, 40), func(n int) string { return fmt.Sprint("h", n) })
	headers := rapid.MapOfN(names, headerValue(), 0, 14)
	rapid.Check(t, func(t *rapid.T) {
		var policy budget.Policy
		if rapid.Bool().Draw(t, "store") {
			policy = budget.Policy{Store: &storetest.Memory{}, StoreThreshold: rapid.IntRange(0, 9000).Draw(t, "threshold")}
		}
		frame := budget.Frame{Size: rapid.SampledFrom([]int{8192, 32768, 131072}).Draw(t, "frame")}
		m := message(headers.Draw(t, "headers"))
		m.Serializer = rapid.SampledFrom([]codec.Serializer{codec.JSON, codec.Pickle, codec.Msgpack}).Draw(t, "serializer")
		m.Legacy = rapid.Bool().Draw(t, "legacy")
		step := &protocol.Signature{Task: "next", Options: protocol.Options{Headers: headers.Draw(t, "step headers")}}
		m.Chain = []*protocol.Signature{step}

		got := fit(t, policy, m, frame)
		size, err := budget.Size(got.Properties)
		if err != nil || size != got.Report.Size || size > policy.Limit(frame.Size) {
			t.Fatalf("the frame has %d bytes (%v); the report: %+v", size, err, got.Report)
		}
		if got.seen.Task != m.Task || got.seen.Shadow != "" || len(got.seen.Link) != 0 {
			t.Fatalf("the worker sees %+v", got.seen.Options)
		}
		for _, pair := range [][2]map[string]any{{got.seen.Headers, m.Headers}, {got.seen.Chain[0].Headers, step.Headers}} {
			if len(pair[0])+len(pair[1]) > 0 && !reflect.DeepEqual(pair[0], pair[1]) {
				t.Fatalf("the task sees %.300v, not %.300v", pair[0], pair[1])
			}
		}
	})
}
