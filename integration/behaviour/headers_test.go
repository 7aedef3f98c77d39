package behaviour_test

import (
	"bytes"
	"fmt"
	"math"
	"math/big"
	"strings"
	"testing"
	"time"

	"github.com/celery-headroom/headroom/budget"
	"github.com/celery-headroom/headroom/budget/filestore"
	"github.com/celery-headroom/headroom/budget/storetest"
	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/integration/rig"
)

type header struct {
	value  any
	python string
}

var (
	plainHeaders = []header{
		{nil, "None"}, {true, "True"}, {"", "''"}, {"中\"\\\n\x00😀", `'\u4e2d"\\\n\x00\U0001f600'`},
		{-1, "-1"}, {int16(300), "300"}, {uint8(200), "200"}, {5_000_000_000, "5000000000"}, {int64(-1) << 40, "-1099511627776"},
		{uint64(math.MaxUint64), "18446744073709551615"}, {2.0, "2.0"}, {1e300, "1e+300"}, {math.NaN(), "nan"}, {math.Inf(-1), "-inf"},
		{time.Date(2027, 1, 2, 3, 4, 5, 6000, time.UTC), "'2027-01-02T03:04:05.000006+00:00'"}, {celery.Decimal("1.10"), "'1.10'"},
		{[]string{}, "[]"}, {map[string]any{}, "{}"},
		{map[string]any{"a": []any{1, 1.5, nil, map[string]int{"b": 2}}}, "{'a': [1, 1.5, None, {'b': 2}]}"},
		{struct {
			Name string `json:"name"`
		}{"x"}, "{'name': 'x'}"},
	}
	binaryHeaders = []header{
		{[]byte{}, "b''"}, {[]byte("text"), "b'text'"}, {[]byte{0xff, 0}, `b'\xff\x00'`},
		{map[string]any{"a": []any{[]byte{0x80}}}, `{'a': [b'\x80']}`},
	}
)

func (t *trial) expectHeaders(task celery.Task, headers []header) {
	t.Helper()
	task.Name, task.Headers = "show", map[string]any{}
	want := map[string]string{}
	for i, h := range headers {
		name := fmt.Sprint("h", i)
		task.Args, task.Headers[name], want[name] = append(task.Args, name), h.value, h.python
	}
	expect(t, t.send(task), want)
}

func TestHeaderValuesOfEveryKind(t *testing.T) {
	everywhere(t, func(t *trial) {
		for _, serializer := range []string{"json", "pickle", "msgpack"} {
			t.expectHeaders(celery.Task{Serializer: serializer}, plainHeaders)
		}
		t.expectHeaders(celery.Task{}, []header{{new(big.Int).Lsh(big.NewInt(1), 70), "1180591620717411303424"}})
	})
}

func TestBinaryAndPickledHeaders(t *testing.T) {
	everywhere(t, func(t *trial) {
		for _, serializer := range []string{"json", "pickle", "msgpack"} {
			task := celery.Task{
				Name: "unpickle", Args: []any{"context"}, Serializer: serializer,
				Headers: map[string]any{"context": celery.Pickle(map[int]any{1: celery.Tuple{"中", []byte{0xff}}})},
			}
			// Nothing in such a message can carry bytes to a stock worker.
			if t.redis && t.app.Celery == rig.Celery52 && serializer == "json" {
				result := t.send(task)
				if err := result.Get(t.ctx, nil); result.Budget.Plugin != budget.PluginAlways || !strings.Contains(fmt.Sprint(err), "celery-headroom") {
					t.Errorf("without the plug-in: got %v, with the report %+v", err, result.Budget)
				}
				t.withPlugin()
				task.Queue = "plugin"
			}
			expect(t, t.send(task), `{1: ('\u4e2d', b'\xff')}`)
			t.expectHeaders(celery.Task{Serializer: serializer, Queue: task.Queue}, binaryHeaders)
		}
	})
}

type digest struct {
	Type   string `json:"type"`
	SHA256 string `json:"sha256"`
}

func TestLargeHeaderArrivesAndIsReported(t *testing.T) {
	everywhere(t, func(t *trial) {
		text := strings.Repeat("中文", 41_000)
		task := celery.Task{Name: "rig.header", Args: []any{"context"}, Headers: map[string]any{"context": ""}}
		small := t.send(task).Budget
		task.Headers["context"] = text
		result := t.send(task)
		expect(t, result, digest{"str", storetest.Key([]byte(text))})
		if large := result.Budget; large.Unmoved != small.Size+len(text) || large.Limit != 114680 {
			t.Errorf("the reports are %+v and %+v", small, large)
		}
	})
}

func TestReportedSizeIsTheSameOnBothBrokers(t *testing.T) {
	t.Parallel()
	vhost := rig.Pairs()[0].Vhost(t)
	task := celery.Task{Name: "t", Queue: vhost.Queue(t, nil), Headers: map[string]any{"a": []byte{1}, "b": []any{1, "x", 2.5}}}
	var sizes []int
	for _, url := range []string{vhost.URL, rig.RedisDB(t).URL} {
		each := &trial{T: t, ctx: t.Context(), site: &site{app: rig.App{Broker: url}}}
		each.configure(func(*celery.Config) {})
		sizes = append(sizes, each.send(task).Budget.Size)
	}
	if sizes[0] == 0 || sizes[0] != sizes[1] {
		t.Errorf("RabbitMQ reports %d bytes and Redis %d", sizes[0], sizes[1])
	}
}

func TestStoreTakesLargeHeaders(t *testing.T) {
	everywhere(t, func(t *trial) {
		store, err := filestore.New(t.withPlugin())
		t.check(err)
		t.configure(func(c *celery.Config) { c.Budget.Store = store })
		data := bytes.Repeat([]byte{0xff, 0}, 123_000)
		task := celery.Task{Name: "rig.header", Args: []any{"context"}, Queue: "plugin", Headers: map[string]any{"context": data}}
		result := t.send(task)
		if moves := result.Budget.Moves; len(moves) != 1 || moves[0].To != budget.InStore {
			t.Errorf("the moves are %+v", moves)
		}
		expect(t, result, digest{"bytes", storetest.Key(data)})
		task.Name = "size_after_retry"
		expect(t, t.send(task), len(data))

		task.Queue = "celery"
		if err := t.send(task).Get(t.ctx, nil); !strings.Contains(fmt.Sprint(err), "celery-headroom") {
			t.Errorf("on a stock worker: got %v", err)
		}
	})
}
