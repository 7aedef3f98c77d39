package pickle_test

import (
	"bytes"
	"fmt"
	"math/big"
	"reflect"
	"testing"

	"github.com/celery-headroom/headroom/protocol/pickle"
	"github.com/celery-headroom/headroom/protocol/pyvalue"
)

// Package codec has the round trips, the hostile inputs and the fuzz target.

func TestEqualValuesGiveEqualBytes(t *testing.T) {
	byText, byInt, mixed := map[string]int{}, map[int]bool{}, map[any]int{}
	for i := range 100 {
		byText[fmt.Sprint(i)], byInt[i-50] = i, true
		mixed[i], mixed[fmt.Sprint(i)], mixed[float64(i)+0.5], mixed[[2]int{i, i}] = i, i, i, i
	}
	value := map[string]any{"text": byText, "int": byInt, "mixed": mixed}
	want, err := pickle.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	for range 10 {
		if got, _ := pickle.Marshal(value); !bytes.Equal(got, want) {
			t.Fatal("the bytes differ")
		}
	}
}

func TestIntegersAtEverySizeBoundary(t *testing.T) {
	for bits := range uint(2100) {
		for _, offset := range []int64{-1, 0, 1} {
			n := new(big.Int).Lsh(big.NewInt(1), bits)
			n.Add(n, big.NewInt(offset))
			want, _ := pyvalue.Plain([]any{n, new(big.Int).Neg(n)})
			data, _ := pickle.Marshal(want)
			if got, err := pickle.Unmarshal(data); err != nil || !reflect.DeepEqual(got, want) {
				t.Fatalf("2^%d%+d: got %v, %v", bits, offset, got, err)
			}
		}
	}
}

func TestACallIsRecordedAndNotMade(t *testing.T) {
	got, err := pickle.Unmarshal([]byte("cbuiltins\nprint\n(Vhello\ntR."))
	if want := (pyvalue.Object{Module: "builtins", Class: "print", Args: []any{"hello"}}); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v, %v", got, err)
	}
}

func TestStateThatEndsInNoneIsKept(t *testing.T) {
	inner := pyvalue.Object{Module: "m", Class: "Inner"}
	for _, state := range []any{nil, inner, []any{nil}, "N"} {
		want := pyvalue.Object{Module: "m", Class: "Outer", State: state}
		data, _ := pickle.Marshal(want)
		if got, err := pickle.Unmarshal(data); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %#v, %v, want %#v", got, err, want)
		}
	}
}
