package pyvalue

import (
	"fmt"
	"math/big"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"
)

type writeFunc = func(*Walker, reflect.Value) error

// plan is how the values of one type are written.
type plan struct {
	write writeFunc
	// convert is set if the type's own method says what it is.
	convert func(reflect.Value) (any, error)
	// fields is set if the type is a struct that becomes a dict.
	fields *structPlan
}

var plans sync.Map // reflect.Type to *plan

func planFor(t reflect.Type) *plan {
	if found, ok := plans.Load(t); ok {
		return found.(*plan)
	}
	made := planner{}
	root := made.plan(t)
	for t, p := range made {
		plans.Store(t, p)
	}
	return root
}

// planner holds plans until they are complete, since a type may refer to itself.
type planner map[reflect.Type]*plan

func (p planner) plan(t reflect.Type) *plan {
	if found, ok := plans.Load(t); ok {
		return found.(*plan)
	}
	if p[t] != nil {
		return p[t]
	}
	made := &plan{}
	p[t] = made
	if made.write = knownWriter(t); made.write == nil {
		made.convert = converter(t)
	}
	switch {
	case made.write != nil:
	case made.convert != nil:
		made.write = func(w *Walker, v reflect.Value) error { return w.converted(v, made.convert) }
	case t.Kind() == reflect.Struct && t.ConvertibleTo(timeType):
		made.write = func(w *Walker, v reflect.Value) error { return w.time(as[time.Time](v.Convert(timeType))) }
	case t.Kind() == reflect.Struct:
		made.fields = p.structPlan(t)
		made.write = made.fields.write
	default:
		made.write = p.kindWriter(t)
	}
	return made
}

var (
	timeType     = reflect.TypeFor[time.Time]()
	durationType = reflect.TypeFor[time.Duration]()
	uuidType     = reflect.TypeFor[uuid.UUID]()
)

func as[T any](v reflect.Value) T {
	typed, _ := reflect.TypeAssert[T](v)
	return typed
}

func typed[T any](write func(*Walker, T) error) writeFunc {
	return func(w *Walker, v reflect.Value) error { return write(w, as[T](v)) }
}

// knownWriter covers the types with a Python form of their own, and short cuts.
func knownWriter(t reflect.Type) writeFunc {
	switch t {
	case timeType:
		return typed((*Walker).time)
	case durationType:
		return func(w *Walker, v reflect.Value) error { return w.float(time.Duration(v.Int()).Seconds()) }
	case uuidType:
		return func(w *Walker, v reflect.Value) error { return w.Writer.UUID(as[uuid.UUID](v)) }
	case reflect.TypeFor[big.Int]():
		return func(w *Walker, v reflect.Value) error { return w.bigInt(as[*big.Int](addressOf(v))) }
	case reflect.TypeFor[Date]():
		return typed((*Walker).date)
	case reflect.TypeFor[Decimal]():
		return typed((*Walker).decimal)
	case reflect.TypeFor[Object]():
		return typed((*Walker).object)
	case reflect.TypeFor[Dict]():
		return watched(typed((*Walker).dict))
	case reflect.TypeFor[Tuple]():
		return watched(typed(func(w *Walker, t Tuple) error { return sequence(w, KindTuple, t, (*Walker).value) }))
	case reflect.TypeFor[[]float64]():
		return typed(func(w *Walker, s []float64) error { return sequence(w, KindList, s, (*Walker).float) })
	case reflect.TypeFor[map[string]string]():
		return typed(func(w *Walker, m map[string]string) error { return textMap(w, m, (*Walker).text) })
	case reflect.TypeFor[map[string]any]():
		return watched(typed(func(w *Walker, m map[string]any) error { return textMap(w, m, (*Walker).value) }))
	}
	return nil
}

func (p planner) kindWriter(t reflect.Type) writeFunc {
	switch zero := reflect.Zero(t); {
	case zero.CanInt():
		return func(w *Walker, v reflect.Value) error { return w.Writer.Int(v.Int()) }
	case zero.CanUint():
		return func(w *Walker, v reflect.Value) error { return w.unsigned(v.Uint()) }
	}
	switch t.Kind() {
	case reflect.Bool:
		return func(w *Walker, v reflect.Value) error { return w.Writer.Bool(v.Bool()) }
	case reflect.Float32:
		return func(w *Walker, v reflect.Value) error { return w.float(widen(float32(v.Float()))) }
	case reflect.Float64:
		return func(w *Walker, v reflect.Value) error { return w.float(v.Float()) }
	case reflect.String:
		return func(w *Walker, v reflect.Value) error { return w.text(v.String()) }
	case reflect.Interface:
		return func(w *Walker, v reflect.Value) error { return w.value(v.Interface()) }
	case reflect.Pointer:
		elem := p.plan(t.Elem())
		return watched(func(w *Walker, v reflect.Value) error {
			if v.IsNil() {
				return w.Writer.None()
			}
			return elem.write(w, v.Elem())
		})
	case reflect.Map:
		if plain := reflect.TypeFor[map[string]any](); t.ConvertibleTo(plain) {
			write := knownWriter(plain)
			return func(w *Walker, v reflect.Value) error { return write(w, v.Convert(plain)) }
		}
		return watched(p.mapWriter(t))
	case reflect.Slice:
		return watched(p.listWriter(t))
	case reflect.Array:
		return p.listWriter(t)
	}
	return func(*Walker, reflect.Value) error { return fmt.Errorf("a %s has no form in Python", t) }
}

func (p planner) listWriter(t reflect.Type) writeFunc {
	elem := p.plan(t.Elem())
	if t.Elem().Kind() == reflect.Uint8 && elem.convert == nil {
		return func(w *Walker, v reflect.Value) error {
			if v.Kind() == reflect.Array {
				v = addressOf(v).Elem()
			}
			return w.bytes(v.Bytes())
		}
	}
	return func(w *Walker, v reflect.Value) error {
		n := v.Len()
		if ok, err := w.begin(KindList, n); !ok {
			return err
		}
		for i := range n {
			if err := elem.write(w, v.Index(i)); err != nil {
				return atIndex(i, err)
			}
		}
		return w.end(KindList)
	}
}

const (
	// watchDepth is the depth from which cycles are looked for. Most values end before it.
	watchDepth = 10
	// maxHops ends a chain of pointers or Valuers that opens no container.
	maxHops = 5 * MaxDepth
)

// reference identifies a pointer, a slice or a map.
type reference struct {
	address uintptr
	length  int
	typ     reflect.Type
}

// watched makes write refuse a reference that the walk is already inside.
func watched(write writeFunc) writeFunc {
	return func(w *Walker, v reflect.Value) error {
		base := len(w.open)
		if w.hops++; w.hops+w.depth > watchDepth {
			ref := reference{address: v.Pointer(), typ: v.Type()}
			if v.Kind() == reflect.Slice {
				ref.length = v.Len()
			}
			switch {
			case slices.Contains(w.open, ref):
				return ErrCycle
			case w.hops > maxHops:
				return errSendDepth
			}
			w.open = append(w.open, ref)
		}
		err := write(w, v)
		w.hops, w.open = w.hops-1, w.open[:base]
		return err
	}
}
