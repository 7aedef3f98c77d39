package pyvalue_test

import (
	"encoding/json"
	"math"
	"math/big"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/celery-headroom/headroom/protocol/pyvalue"
)

type explosive struct{}

func (*explosive) UnmarshalJSON([]byte) error { panic("boom") }

func TestAssign(t *testing.T) {
	object := func(state any) any { return pyvalue.Object{Module: "m", Class: "C", State: state} }
	for _, c := range []struct{ value, want any }{
		{int64(math.MaxInt64), int64(math.MaxInt64)},
		{new(big.Int).SetUint64(math.MaxUint64), uint64(math.MaxUint64)},
		{2.0, int8(2)},
		{pyvalue.Decimal("1.20E+2"), 120},
		{pyvalue.Decimal("0E-999999999"), 0},
		{pyvalue.Decimal("1.5"), 1.5},
		{int64(2), price(2)},
		{math.Inf(1), float32(math.Inf(1))},
		{int64(5), big.NewInt(5)},
		{huge, json.Number(huge.String())},
		{1.5, pyvalue.Decimal("1.5")},
		{"2027-01-02T03:04:05.000006", moment},
		{"2027-01-02 03:04:05.000006+00:00", &moment},
		{"2027-01-02T00:00:00", pyvalue.DateOf(moment)},
		{moment, "2027-01-02T03:04:05.000006+00:00"},
		{1.5, 1500 * time.Millisecond},
		{pyvalue.Object{Module: "datetime", Class: "timedelta", Args: list{int64(-1), int64(86399), int64(5)}}, -time.Second + 5*time.Microsecond},
		{id.String(), id},
		{id[:], id},
		{id, id.String()},
		{id, uuid.NullUUID{UUID: id, Valid: true}},
		{"::1", netip.MustParseAddr("::1")},
		{[]byte("é"), "é"},
		{"AQI=", []byte{1, 2}},
		{list{int64(1), nil}, []*int{new(1), nil}},
		{list{"a"}, pyvalue.Tuple{"a"}},
		{dict{"1": true}, map[int]bool{1: true}},
		{dict{id.String(): true}, map[uuid.UUID]bool{id: true}},
		{pyvalue.Dict{{Key: int64(1), Value: true}}, map[string]bool{"1": true}},
		{pyvalue.Dict{{Key: list{int64(1), int64(2)}, Value: true}}, map[[2]int]bool{{1, 2}: true}},
		{dict{"a": int64(1), "b": int64(2), "B": int64(3), "unknown": nil}, inner{A: 1, B: 3}},
		{object(dict{"A": int64(1)}), inner{A: 1}},
		{object(list{dict{"A": int64(1)}, dict{"B": int64(2)}}), inner{A: 1, B: 2}},
		{object(dict{"__dict__": dict{"A": int64(1)}}), inner{A: 1}},
		{dict{"a": list{2.0, huge}}, json.RawMessage(`{"a":[2.0,1180591620717411303424]}`)},
		{nil, json.RawMessage("null")},
	} {
		out := reflect.New(reflect.TypeOf(c.want))
		if err := pyvalue.Assign(out.Interface(), c.value); err != nil || !reflect.DeepEqual(out.Elem().Interface(), c.want) {
			t.Errorf("%#v into %T: got %#v, %v", c.value, c.want, out.Elem().Interface(), err)
		}
	}
}

func TestAssignLeavesNothingOfAnEarlierValue(t *testing.T) {
	n, table, items := 1, map[string]int{"old": 1}, []inner{{A: 1}}
	for out, value := range map[any]any{&n: nil, &table: dict{}, &items: list{dict{}}} {
		if err := pyvalue.Assign(out, value); err != nil {
			t.Fatal(err)
		}
	}
	if n != 0 || len(table) != 0 || items[0].A != 0 {
		t.Error(n, table, items)
	}
}

func TestAssignRefuses(t *testing.T) {
	type embedsPrivate struct{ *inner }
	for _, c := range []struct {
		out, value any
		want       string
	}{
		{0, int64(1), "must be a non-nil pointer"},
		{new([]Tagged), list{dict{"B": "x"}}, "[0].B: cannot store a str in a Go int"},
		{new(int8), int64(128), "128 does not fit in a Go int8"},
		{new(uint), int64(-1), "-1 does not fit"},
		{new(int64), huge, "does not fit"},
		{new(int), 1.5, "cannot store 1.5"},
		{new(int), math.NaN(), "cannot store nan"},
		{new(int), pyvalue.Decimal("1E-999999999"), "cannot store Decimal"},
		{new(int), true, "cannot store True"},
		{new(float32), 1e300, "does not fit"},
		{new(string), int64(1), "cannot store 1"},
		{new(string), []byte{0xff}, "cannot store bytes"},
		{new(time.Time), "soon", "not an ISO 8601 time"},
		{new(time.Duration), 1e10, "do not fit"},
		{new([2]int), list{int64(1)}, "cannot store 1 items"},
		{new(map[int]int), dict{"x": nil}, "x: cannot store a str"},
		{new(map[any]int), pyvalue.Dict{{Key: list{}}}, "cannot be the key"},
		{new(error), "x", "cannot store a str"},
		{new(inner), pyvalue.Object{Module: "m", Class: "C"}, "an instance of m.C"},
		{new(embedsPrivate), dict{"A": int64(1)}, "not exported"},
		{new(explosive), dict{}, "UnmarshalJSON panicked: boom"},
	} {
		if err := pyvalue.Assign(c.out, c.value); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%T: got %v, want %q", c.out, err, c.want)
		}
	}
}
