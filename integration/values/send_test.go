// Package values checks the mapping of types against real Python and kombu.
package values

import (
	"encoding/json"
	"math"
	"math/big"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/integration/rig"
	"github.com/celery-headroom/headroom/protocol/pyvalue"
)

type (
	list = []any
	dict = map[string]any
)

var (
	app    = rig.App{Modules: []string{"values"}}
	moment = time.Date(2027, 1, 2, 3, 4, 5, 6000, time.UTC)
	id     = uuid.MustParse("0979e422-bc24-4b5a-a6fd-2dd42699e277")
)

const (
	pythonMoment = "datetime(2027, 1, 2, 3, 4, 5, 6, utc)"
	pythonID     = "UUID('0979e422-bc24-4b5a-a6fd-2dd42699e277')"
)

func power(base, exponent int64) *big.Int {
	return new(big.Int).Exp(big.NewInt(base), big.NewInt(exponent), nil)
}

func nested(depth int) (value any) {
	for level := range depth {
		if level%2 == 1 {
			value = dict{"a": value}
		} else {
			value = list{value}
		}
	}
	return value
}

type audit struct {
	Author string `json:"author"`
}

type report struct {
	audit
	Count  int64    `json:"count,string"`
	Ratio  float64  `json:"ratio"`
	Tags   []string `json:"tags"`
	Note   string   `json:"note,omitempty"`
	Secret string   `json:"-"`
}

// sendCase is a Go value, and the Python value that it stands for.
type sendCase struct {
	value  any
	python string
	// msgpack is what arrives where Python's own msgpack would refuse the value.
	msgpack string
	// refused lists "json", "legacy" (the JSON of 5.2) and "msgpack".
	refused string
}

var sendCases = []sendCase{
	{value: list{nil, true, false, (*int)(nil)}, python: "[None, True, False, None]"},
	{value: []int64{0, -1, 255, 256, 65536, -1 << 31, 1 << 31, math.MinInt64, math.MaxInt64},
		python: "[0, -1, 255, 256, 65536, -2**31, 2**31, -2**63, 2**63-1]"},
	{value: uint64(math.MaxUint64), python: "2**64-1"},
	{value: list{power(2, 64), power(-2, 71), power(-10, 701)}, python: "[2**64, -2**71, -10**701]", refused: "msgpack"},
	{value: power(10, 4299), python: "10**4299", refused: "msgpack"},
	{value: list{2.0, math.Copysign(0, -1), float32(0.1), 1e-4, 1e-5, 1e15, 1e16, 123456789.123456, 5e-324, math.MaxFloat64, math.Pi},
		python: "[2.0, -0.0, 0.1, 1e-4, 1e-5, 1e15, 1e16, 123456789.123456, 5e-324, 1.7976931348623157e308, 3.141592653589793]"},
	{value: []float64{math.NaN(), math.Inf(1), math.Inf(-1)}, python: "[float('nan'), float('inf'), -float('inf')]"},
	{value: []string{"", "it's \"中\" 😀 \\ \x00\b\f\n\x7f\u2028"}, python: `['', 'it\'s "中" 😀 \\ \x00\b\f\n\x7f\u2028']`},
	{value: strings.Repeat("é\n", 40_000), python: `'é\n' * 40000`},
	{value: list{[]byte{}, []byte("é'"), [2]byte{0, 255}}, python: `[b'', "é'".encode(), b'\x00\xff']`, refused: "legacy"},
	{value: slices.Repeat([]byte{0xff, 1}, 40_000), python: `b'\xff\x01' * 40000`, refused: "legacy"},
	{value: celery.Pickle(nil), python: `b'\x80\x04\x95\x02' + bytes(7) + b'N.'`, refused: "legacy"},
	{value: moment, python: pythonMoment, msgpack: "Timestamp(1798859045, 6000)"},
	{value: time.Time{}, python: "datetime(1, 1, 1, tzinfo=utc)", msgpack: "Timestamp(-62135596800)"},
	{value: time.Date(9999, 12, 31, 23, 59, 0, 999, time.FixedZone("", -12600)),
		python: "datetime(9999, 12, 31, 23, 59, tzinfo=timezone(timedelta(hours=-3.5)))", msgpack: "Timestamp(253402313340, 999)"},
	{value: time.Unix(0, 0).In(time.FixedZone("", 1172)),
		python: "datetime(1970, 1, 1, 0, 19, 32, tzinfo=timezone(timedelta(seconds=1172)))", msgpack: "Timestamp(0)"},
	{value: 90*time.Second + time.Millisecond, python: "90.001"},
	{value: celery.Date{Year: 987, Month: 6, Day: 5}, python: "date(987, 6, 5)", msgpack: "'0987-06-05'"},
	{value: id, python: pythonID, msgpack: "str(" + pythonID + ")"},
	{value: []celery.Decimal{"1.10", "-2E+3", "NaN", "-Infinity"},
		python: "[Decimal(d) for d in ('1.10', '-2E+3', 'NaN', '-Infinity')]", msgpack: "['1.10', '-2E+3', 'NaN', '-Infinity']"},
	{value: list{[]int(nil), dict(nil), celery.Tuple{}, celery.Tuple{1}, list{celery.Tuple{1}, dict{}, list{}}},
		python: "[[], {}, (), (1,), [(1,), {}, []]]"},
	{value: &report{audit{"ann"}, 1 << 60, 1, nil, "", "hidden"},
		python: "{'author': 'ann', 'count': str(2**60), 'ratio': 1.0, 'tags': []}"},
	{value: list{json.RawMessage(`{"b":2.0,"a":2}`), json.Number("7"), netip.MustParseAddr("::1")}, python: "[{'b': 2.0, 'a': 2}, 7, '::1']"},
	{value: map[int]string{-1: "a", 2: "b"}, python: "{-1: 'a', 2: 'b'}", refused: "msgpack"},
	{value: pyvalue.Dict{{Key: nil}, {Key: true}, {Key: 2.5}}, python: "{None: None, True: None, 2.5: None}", refused: "msgpack"},
	{value: map[[2]int]int{{1, 2}: 3}, python: "{(1, 2): 3}", refused: "json legacy msgpack"},
	{value: dict{"__type__": "date", "__value__": "x"}, python: "{'__type__': 'date', '__value__': 'x'}", refused: "json legacy"},
	{value: dict{"__type__": "date", "__value__": "x", "y": 1}, python: "{'__type__': 'date', '__value__': 'x', 'y': 1}"},
	{value: nested(pyvalue.MaxDepth), python: "nested(200)"},
	{value: list{
		celery.Object{Module: "values", Class: "User", Args: list{"ann"}},
		celery.Object{Module: "values", Class: "User", State: audit{"bob"}},
		celery.Object{Module: "values", Class: "User", Args: list{"cy"}, State: dict{"id": id}},
		celery.Object{Module: "values", Class: "User.Role"},
	}, python: "[User('ann'), bare(User, author='bob'), bare(User, name='Cy', id=" + pythonID + "), User.Role()]", refused: "json legacy msgpack"},
}

func TestValuesArriveAsPythonSendsThem(t *testing.T) {
	rig.EachPair(t, func(t *testing.T, pair rig.Pair) {
		// A prefork worker pickles each value once more, on its way to the pool.
		site := pair.Start(t, app, rig.WorkerOptions{Pool: "prefork", Concurrency: 1})
		config := celery.Config{BrokerURL: site.Vhost.URL, Timeout: rig.Patience}
		if pair.Celery == rig.Celery52 {
			config.Workers = celery.Celery52
		}
		client, err := celery.New(config)
		if err != nil {
			t.Fatal(err)
		}
		defer client.Close(t.Context())

		for _, serializer := range []string{"json", "pickle", "msgpack"} {
			t.Run(serializer, func(t *testing.T) {
				form := serializer
				if form == "json" && pair.Celery == rig.Celery52 {
					form = "legacy"
				}
				sent := map[string]string{}
				for i, c := range sendCases {
					task := celery.Task{
						Name: "values.judge", Args: list{c.value},
						Kwargs:     dict{"python": c.python, "serializer": serializer, "arrives": ""},
						Serializer: serializer, Compression: []string{"none", "gzip", "zstd"}[i%3],
					}
					if serializer == "msgpack" {
						task.Kwargs["arrives"] = c.msgpack
					}
					result, err := client.Send(t.Context(), task)
					switch {
					case strings.Contains(c.refused, form):
						if err == nil || !strings.Contains(err.Error(), "args[0]") {
							t.Errorf("%s should be refused by its path: %v", c.python, err)
						}
					case err != nil:
						t.Errorf("%s: %v", c.python, err)
					default:
						sent[c.python] = result.ID
					}
				}
				for python, id := range sent {
					var faults []string
					if site.Backend.Result(t, id, &faults); len(faults) > 0 {
						t.Errorf("%s: %q", python, faults)
					}
				}
			})
		}

		t.Run("kwargsrepr", func(t *testing.T) {
			kwargs := dict{"b": list{dict{"deep": list{1}}, celery.Tuple{"it's"}}, "a": moment, "中": nil, "id": id}
			result, err := client.Send(t.Context(), celery.Task{Name: "values.kwargsrepr", Kwargs: kwargs, Serializer: "pickle"})
			if err != nil {
				t.Fatal(err)
			}
			var reprs [2]string
			if site.Backend.Result(t, result.ID, &reprs); reprs[0] != reprs[1] {
				t.Errorf("got %s, want %s", reprs[0], reprs[1])
			}
		})
	})
}
