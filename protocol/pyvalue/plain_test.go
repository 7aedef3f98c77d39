package pyvalue_test

import (
	"encoding/json"
	"errors"
	"math"
	"math/big"
	"net"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/celery-headroom/headroom/protocol/pyvalue"
)

type (
	list = []any
	dict = map[string]any
)

var (
	moment = time.Date(2027, 1, 2, 3, 4, 5, 6000, time.UTC)
	id     = uuid.MustParse("0979e422-bc24-4b5a-a6fd-2dd42699e277")
	huge   = new(big.Int).Lsh(big.NewInt(1), 70)
)

type (
	price    float64
	stamp    time.Time
	UUID     [16]byte // as other libraries declare it
	valuer   func() (any, error)
	viaJSON  func() ([]byte, error)
	viaText  func() ([]byte, error)
	byHandle struct{ n int }
	// fixedPoint has the methods of shopspring's Decimal.
	fixedPoint struct {
		coefficient int64
		exponent    int32
	}
	money struct {
		fixedPoint
		Currency string
	}
	node struct {
		Left, Right *node
		Data        []byte
	}
	selfish struct{}
)

func (v valuer) PythonValue() (any, error)       { return v() }
func (v viaJSON) MarshalJSON() ([]byte, error)   { return v() }
func (v viaText) MarshalText() ([]byte, error)   { return v() }
func (h *byHandle) MarshalJSON() ([]byte, error) { return json.Marshal(h.n) }
func (f fixedPoint) Coefficient() *big.Int       { return big.NewInt(f.coefficient) }
func (f fixedPoint) Exponent() int32             { return f.exponent }
func (s selfish) PythonValue() (any, error)      { return s, nil }

func TestPlain(t *testing.T) {
	for name, c := range map[string]struct{ value, want any }{
		"integers": {list{int8(-1), uint16(2), uint64(math.MaxUint64), big.NewInt(3), *huge},
			list{int64(-1), int64(2), new(big.Int).SetUint64(math.MaxUint64), int64(3), huge}},
		"floats":    {list{float32(0.1), price(2), []float64{1}}, list{0.1, 2.0, list{1.0}}},
		"nils":      {list{(*int)(nil), []int(nil), dict(nil), []byte(nil), (*time.Time)(nil), (*byHandle)(nil)}, list{nil, list{}, dict{}, []byte{}, nil, nil}},
		"bytes":     {list{[2]byte{1, 2}, net.HardwareAddr{3}}, list{[]byte{1, 2}, []byte{3}}},
		"times":     {list{&moment, stamp(moment), 1500 * time.Millisecond}, list{moment, moment, 1.5}},
		"uuids":     {list{id, UUID(id)}, list{id, id}},
		"tuple":     {pyvalue.Tuple{1}, list{int64(1)}},
		"text keys": {list{pyvalue.Dict{{Key: "a", Value: 1}}, map[uuid.UUID]bool{id: true}}, list{dict{"a": int64(1)}, dict{id.String(): true}}},
		"int keys":  {map[uint8]string{1: "a"}, pyvalue.Dict{{Key: int64(1), Value: "a"}}},
		"objects": {list{pyvalue.Object{Module: "m", Class: "C", State: 1}, pyvalue.Object{Module: "m", Class: "C", Args: list{}}},
			list{pyvalue.Object{Module: "m", Class: "C", State: int64(1)}, pyvalue.Object{Module: "m", Class: "C", Args: list{}}}},
		"decimals": {list{fixedPoint{110, -2}, fixedPoint{-5, -3}, fixedPoint{2, 3}, fixedPoint{7, 0}, fixedPoint{1, -20}},
			list{pyvalue.Decimal("1.10"), pyvalue.Decimal("-0.005"), pyvalue.Decimal("2E+3"), pyvalue.Decimal("7"), pyvalue.Decimal("1E-20")}},
		"more than a decimal": {money{Currency: "EUR"}, dict{"Currency": "EUR"}},
		"raw JSON": {list{json.RawMessage(`{"a":[2.0,2,1180591620717411303424]}`), json.RawMessage(nil), json.Number("1e2"), json.Number("")},
			list{dict{"a": list{2.0, int64(2), huge}}, nil, 100.0, int64(0)}},
		"methods": {list{byHandle{4}, netip.MustParseAddr("::1"), valuer(func() (any, error) { return id, nil })}, list{int64(4), "::1", id}},
	} {
		if got, err := pyvalue.Plain(c.value); err != nil || !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: %v\n got %#v\nwant %#v", name, err, got, c.want)
		}
	}
}

type (
	inner  struct{ A, B, Clash int }
	Other  struct{ C, Clash int }
	Tagged struct {
		X int `json:"B"`
	}
	never  int
	tagged struct {
		inner
		*Other
		Tagged
		Named   inner `json:"named"`
		A       string
		Skipped int       `json:"-"`
		Dash    int       `json:"-,"` //nolint:staticcheck // the name "-" is the case under test
		Empty   []int     `json:",omitempty"`
		Count   int       `json:"count,omitempty"`
		Zero    inner     `json:"zero,omitzero"`
		Never   never     `json:"never,omitzero"`
		When    time.Time `json:"when,omitzero"`
		Big     int64     `json:"big,string"`
		Flag    *bool     `json:"flag,string"`
		private int
	}
)

func (never) IsZero() bool { return false }

func TestStructsFollowEncodingJSON(t *testing.T) {
	for _, value := range []tagged{
		{Empty: []int{}, When: time.Time{}.Local()},
		{inner: inner{1, 2, 3}, Other: &Other{4, 5}, Tagged: Tagged{6}, A: "a", Skipped: 7, Dash: 8, Empty: []int{9},
			Count: 10, Zero: inner{A: 1}, Big: math.MaxInt64, Flag: new(true), private: 11},
	} {
		data, _ := json.Marshal(value)
		want, _ := pyvalue.Plain(json.RawMessage(data))
		got, err := pyvalue.Plain(value)
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%v\n got %v\nwant %v", err, got, want)
		}
		kwargs, ok, err := pyvalue.Fields(&value)
		if shallow, _ := pyvalue.Plain(kwargs); !ok || err != nil || !reflect.DeepEqual(shallow, want) {
			t.Errorf("Fields: %v, %v\n got %v\nwant %v", ok, err, shallow, want)
		}
		var back, wantBack tagged
		if err := errors.Join(pyvalue.Assign(&back, got), json.Unmarshal(data, &wantBack)); err != nil || !reflect.DeepEqual(back, wantBack) {
			t.Errorf("Assign: %v\n got %+v\nwant %+v", err, back, wantBack)
		}
	}
}

func TestFields(t *testing.T) {
	type named struct {
		inner `json:"in"`
	}
	for _, c := range []struct {
		value any
		want  dict
	}{
		{Tagged{1}, dict{"B": 1}},
		{named{inner{A: 1}}, dict{"in": dict{"A": int64(1), "B": int64(0), "Clash": int64(0)}}},
		{map[string]int{"a": 1}, dict{"a": 1}},
		{pyvalue.Dict{{Key: "a", Value: 1}}, dict{"a": 1}},
		{json.RawMessage(`{"a":1}`), dict{"a": int64(1)}},
		{valuer(func() (any, error) { return Tagged{1}, nil }), dict{"B": 1}},
		{(*Tagged)(nil), dict{}},
		{struct{}{}, dict{}},
		{nil, nil}, {1, nil}, {moment, nil}, {&moment, nil}, {huge, nil}, {(*int)(nil), nil}, {list{}, nil},
		{map[int]int{}, nil}, {fixedPoint{}, nil}, {pyvalue.Date{}, nil}, {pyvalue.Object{}, nil},
	} {
		if got, ok, err := pyvalue.Fields(c.value); err != nil || ok != (c.want != nil) || !reflect.DeepEqual(got, c.want) {
			t.Errorf("%T: got %#v, %v, %v", c.value, got, ok, err)
		}
	}
	if _, _, err := pyvalue.Fields(selfish{}); !errors.Is(err, pyvalue.ErrTooDeep) {
		t.Errorf("a Valuer that returns itself: %v", err)
	}
}

func TestErrorsNameThePart(t *testing.T) {
	type user struct {
		Tags []any `json:"tags"`
	}
	type hidden struct {
		stamp `json:"at"`
	}
	for want, value := range map[string]any{
		"a chan int has no form":      make(chan int),
		"a func() has no form":        func() {},
		"a complex128 has no form":    1i,
		"not valid UTF-8":             "\xff",
		"no exported fields":          errors.New("lost"),
		"year 10000":                  time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC),
		"a day or more":               moment.In(time.FixedZone("", 86400)),
		"2027-02-30 is not a date":    pyvalue.Date{Year: 2027, Month: 2, Day: 30},
		`"1,5" is not a decimal`:      pyvalue.Decimal("1,5"),
		`"0x1" is not a number`:       json.Number("0x1"),
		"invalid JSON":                json.RawMessage(`{"a":}`),
		"more data follows":           json.RawMessage(`1 2`),
		"occurs twice":                pyvalue.Dict{{Key: 1}, {Key: int8(1)}},
		"refused":                     valuer(func() (any, error) { return nil, errors.New("refused") }),
		"PythonValue panicked: boom":  valuer(func() (any, error) { panic("boom") }),
		"MarshalJSON panicked: boom":  viaJSON(func() ([]byte, error) { panic("boom") }),
		"MarshalText panicked: boom":  viaText(func() ([]byte, error) { panic("boom") }),
		"the unexported field":        hidden{stamp(moment)},
		`["a b"].State: a chan bool `: dict{"a b": pyvalue.Object{Module: "m", Class: "C", State: make(chan bool)}},
	} {
		_, err := pyvalue.Plain(list{dict{"user": &user{list{0, 1, 2, value}}}})
		err = pyvalue.Within("args", err)
		if err == nil || !strings.HasPrefix(err.Error(), "args[0].user.tags[3]") || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestCyclesAreFoundEarly(t *testing.T) {
	visits := 0
	counted := valuer(func() (any, error) { visits++; return nil, nil })
	slice, table, tree, tuple := list{counted, nil, nil}, dict{}, &node{}, pyvalue.Tuple{nil}
	pairs, object, byInt := pyvalue.Dict{{Key: 1}}, &pyvalue.Object{Module: "m", Class: "C"}, map[int]any{}
	var pointer any
	slice[1], slice[2], table["a"], table["b"], tree.Left, tree.Right = slice, slice, table, table, tree, tree
	tuple[0], pairs[0].Value, object.State, byInt[1], pointer = tuple, pairs, object, byInt, &pointer
	for _, value := range []any{slice, table, tree, tuple, pairs, object, byInt, pointer} {
		if _, err := pyvalue.Plain(value); !errors.Is(err, pyvalue.ErrCycle) {
			t.Errorf("%T: %v", value, err)
		}
	}
	if visits > 12 {
		t.Errorf("the walk went round %d times", visits)
	}
	inKey := pyvalue.Dict{{}}
	inKey[0].Key = inKey
	var fresh valuer
	fresh = func() (any, error) { return list{fresh, fresh}, nil }
	for _, value := range []any{selfish{}, fresh, inKey} {
		if _, err := pyvalue.Plain(value); err == nil || len(err.Error()) > 300 {
			t.Errorf("%T: %v", value, err)
		}
	}
}

func TestSharedPartsAreNoCycle(t *testing.T) {
	leaf := &node{}
	tree := leaf
	for range 50 {
		tree = &node{Left: tree, Right: leaf}
	}
	if _, err := pyvalue.Plain(tree); err != nil {
		t.Error(err)
	}
}

func TestSharedPartsCountEachTime(t *testing.T) {
	tree := &node{Data: make([]byte, 1<<20)}
	for range 100 {
		tree = &node{Left: tree, Right: tree}
	}
	if _, err := pyvalue.Plain(tree); !errors.Is(err, pyvalue.ErrTooLarge) {
		t.Error(err)
	}
}
