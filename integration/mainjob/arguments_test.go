package mainjob

import (
	"encoding/json"
	"math"
	"math/big"
	"slices"
	"testing"
	"time"

	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/integration/rig"
)

type (
	price   float64
	audited struct {
		Author string `json:"author"`
	}
	invoice struct {
		audited
		Total    price   `json:"total"`
		Lines    []line  `json:"lines"`
		Note     *string `json:"note"`
		Discount int     `json:"discount,omitempty"`
		Secret   string  `json:"-"`
		Untagged bool
	}
)

// argument is a Go value and the Python value that a person would expect of it.
type argument struct {
	name   string
	value  any
	python string
	// needs lists the serializers in which Python can send it, if not all.
	needs []string
	// ownRepr says that the text in logs may differ from Python's.
	ownRepr bool
}

var (
	notMsgpack = []string{"json", "pickle"}
	onlyPickle = []string{"pickle"}
)

var arguments = []argument{
	{name: "nil", value: nil, python: "None"},
	{name: "booleans", value: []bool{true, false}, python: "[True, False]"},
	{name: "small integers", value: []any{0, int8(-128), uint8(255), int16(300), uint16(65535), int32(-70000)}, python: "[0, -128, 255, 300, 65535, -70000]"},
	{name: "64-bit integers", value: []any{int64(math.MinInt64), 1<<53 + 1, uint64(math.MaxUint64)}, python: "[-2**63, 2**53 + 1, 2**64 - 1]"},
	{name: "big integers", value: []*big.Int{new(big.Int).Lsh(big.NewInt(1), 100), new(big.Int).Lsh(big.NewInt(-1), 71)}, python: "[2**100, -2**71]", needs: notMsgpack},
	{name: "whole floats", value: []any{2.0, float32(3), price(4), math.Copysign(0, -1), 1e15, 1e16, 1e21}, python: "[2.0, 3.0, 4.0, -0.0, 1e15, 1e16, 1e21]"},
	{name: "fractions", value: []any{0.1, float32(0.1), 1e-4, 1e-7, math.MaxFloat64, math.SmallestNonzeroFloat64}, python: "[0.1, 0.1, 1e-4, 1e-7, 1.7976931348623157e308, 5e-324]"},
	{name: "odd floats", value: []float64{math.NaN(), math.Inf(1), math.Inf(-1)}, python: "[nan, inf, -inf]"},
	{name: "text", value: []string{"", "é 中文 🚀", "<a href>&"}, python: "['', 'é 中文 🚀', '<a href>&']"},
	{name: "text with escapes", value: "'\"\\\n\t\x00\x1b\u2028", python: `'\'"\\\n\t\x00\x1b\u2028'`, ownRepr: true},
	{name: "long text", value: text(200_000), python: "'x' * 200000", ownRepr: true},
	{name: "bytes", value: [][]byte{{0xff, 0, 1}, []byte("text"), {}}, python: `[b'\xff\x00\x01', b'text', b'']`, ownRepr: true},
	{name: "time in UTC", value: someTime.UTC(), python: "datetime(2027, 1, 1, 19, 4, 5, 6, tzinfo=timezone.utc)", needs: notMsgpack, ownRepr: true},
	{name: "time with a zone", value: someTime.Truncate(time.Second), python: "datetime(2027, 1, 2, 3, 4, 5, tzinfo=timezone(timedelta(hours=8)))", needs: notMsgpack, ownRepr: true},
	{name: "date", value: celery.Date{Year: 2027, Month: time.January, Day: 2}, python: "date(2027, 1, 2)", needs: notMsgpack},
	{name: "UUID", value: someUUID, python: "UUID('" + someUUID.String() + "')", needs: notMsgpack},
	{name: "decimal", value: celery.Decimal("1.10"), python: "Decimal('1.10')", needs: notMsgpack, ownRepr: true},
	{name: "empty containers", value: []any{[]int{}, map[string]int{}, struct{}{}}, python: "[[], {}, {}]"},
	{name: "tuple", value: celery.Tuple{1, "a"}, python: "(1, 'a')"},
	{name: "array and pointer", value: []any{[2]int{1, 2}, new(3), (*int)(nil)}, python: "[[1, 2], 3, None]"},
	{name: "nested", value: map[string]any{"a": []any{map[string]any{"b": []any{1, []any{2.0}}}}}, python: "{'a': [{'b': [1, [2.0]]}]}", ownRepr: true},
	{name: "integer keys", value: map[int]string{7: "a"}, python: "{7: 'a'}", needs: notMsgpack},
	{name: "raw JSON", value: json.RawMessage(`{"n": 12345678901234567890}`), python: "{'n': 12345678901234567890}"},
	{
		name:    "struct",
		value:   invoice{audited: audited{"ann"}, Total: 12, Lines: []line{{"a", 1, 2}}, Secret: "hidden"},
		python:  "{'author': 'ann', 'total': 12.0, 'lines': [{'sku': 'a', 'quantity': 1, 'price': 2.0}], 'note': None, 'Untagged': False}",
		ownRepr: true,
	},
	{
		name:   "instance",
		value:  celery.Object{Module: "jobs", Class: "Context", State: map[string]any{"user": 7}},
		python: "context(user=7)", needs: onlyPickle, ownRepr: true,
	},
}

func TestArgumentsMatchApplyAsync(t *testing.T) {
	eachPair(t, func(t *testing.T, pair rig.Pair) {
		var calls []call
		for _, serializer := range serializers {
			option := "serializer='" + serializer + "'"
			calls = append(calls, call{name: serializer + "/no arguments", task: celery.Task{Serializer: serializer}, python: option})
			for _, a := range arguments {
				if a.needs != nil && !slices.Contains(a.needs, serializer) {
					continue
				}
				if a.name == "bytes" && serializer == "json" && pair.Celery == rig.Celery52 {
					continue // Celery 5.2 cannot send them either.
				}
				calls = append(calls, call{
					name:    serializer + "/" + a.name,
					task:    celery.Task{Args: []any{a.value}, Kwargs: map[string]any{"key": a.value}, Serializer: serializer},
					python:  "args=(" + a.python + ",), kwargs={'key': " + a.python + "}, " + option,
					ownRepr: a.ownRepr,
				})
			}
		}
		compareWithPython(t, stockSite(t, pair), calls)
	})
}
