package pyvalue

import (
	"encoding"
	"fmt"
	"iter"
	"maps"
	"reflect"
	"strings"
	"sync"
)

// itemsOf returns the entries of a dict, or the attributes of an instance.
func itemsOf(v any) (iter.Seq2[any, any], bool) {
	switch v := v.(type) {
	case Object:
		return itemsOf(attributes(v.State))
	case map[string]any:
		return func(yield func(key, value any) bool) {
			for key, value := range v {
				if !yield(key, value) {
					return
				}
			}
		}, true
	case Dict:
		return func(yield func(key, value any) bool) {
			for _, item := range v {
				if !yield(item.Key, item.Value) {
					return
				}
			}
		}, true
	}
	return nil, false
}

// attributes finds the attributes in an instance's state.
func attributes(state any) any {
	switch state := state.(type) {
	case []any: // a class with __slots__ gives its __dict__ or None, and its slots
		if len(state) == 2 {
			dict, _ := state[0].(map[string]any)
			if slots, ok := state[1].(map[string]any); ok {
				all := maps.Clone(slots)
				maps.Copy(all, dict)
				return all
			}
		}
	case map[string]any:
		if dict, ok := state["__dict__"]; ok { // as pydantic's models do
			return dict
		}
	}
	return state
}

func assignMap(dst reflect.Value, v any, depth int) error {
	items, ok := itemsOf(v)
	if !ok {
		return mismatch(dst, v)
	}
	t := dst.Type()
	dst.Set(reflect.MakeMap(t))
	newKey, newValue := reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
	for key, value := range items {
		newKey.SetZero()
		newValue.SetZero()
		err := assignKey(newKey, key, depth)
		if err == nil {
			err = assign(newValue, value, depth)
		}
		if err != nil {
			return atKey(key, err)
		}
		dst.SetMapIndex(newKey, newValue)
	}
	return nil
}

// assignKey allows for JSON, in which every key is text.
func assignKey(dst reflect.Value, key any, depth int) error {
	if text, ok := textOf(key); ok && dst.Kind() == reflect.String {
		key = text
	}
	if err := assign(dst, unquote(dst.Type(), key), depth); err != nil {
		return err
	}
	if !dst.Comparable() {
		return fmt.Errorf("%s cannot be the key of a Go map; use pyvalue.Dict", describe(key))
	}
	return nil
}

// unquote returns the number or bool that v spells, if a t wants one.
func unquote(t reflect.Type, v any) any {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	text, ok := v.(string)
	if !ok || text == "" || has[encoding.TextUnmarshaler](t) {
		return v
	}
	if t.Kind() == reflect.Bool && (text == "true" || text == "false") {
		return text == "true"
	}
	if zero := reflect.Zero(t); zero.CanInt() || zero.CanUint() || zero.CanFloat() {
		if number, err := parseNumber(text); err == nil {
			return number
		}
	}
	return v
}

var structFields sync.Map // reflect.Type to []field

func assignStruct(dst reflect.Value, v any, depth int) error {
	items, ok := itemsOf(v)
	if !ok {
		return mismatch(dst, v)
	}
	cached, ok := structFields.Load(dst.Type())
	if !ok {
		cached, _ = structFields.LoadOrStore(dst.Type(), fieldsOf(dst.Type()))
	}
	fields := cached.([]field)
	dict, _ := v.(map[string]any)
	for key, value := range items {
		name, _ := key.(string)
		f := findField(fields, name)
		if f == nil {
			continue
		}
		if _, exact := dict[f.name]; exact && f.name != name {
			continue
		}
		if f.quoted {
			value = unquote(f.typ, value)
		}
		target, err := f.target(dst)
		if err == nil {
			err = assign(target, value, depth)
		}
		if err != nil {
			return atName(name, err)
		}
	}
	return nil
}

// findField prefers the exact name to one in another case, as encoding/json does.
func findField(fields []field, name string) *field {
	for i := range fields {
		if fields[i].name == name {
			return &fields[i]
		}
	}
	for i := range fields {
		if strings.EqualFold(fields[i].name, name) {
			return &fields[i]
		}
	}
	return nil
}

// target returns the field in v, and makes the embedded structs on the way to it.
func (f *field) target(v reflect.Value) (reflect.Value, error) {
	for _, i := range f.index {
		if v.Kind() == reflect.Pointer {
			if v.IsNil() && v.CanSet() {
				v.Set(reflect.New(v.Type().Elem()))
			}
			if v.IsNil() {
				return v, fmt.Errorf("cannot set the embedded %s, which is not exported", v.Type())
			}
			v = v.Elem()
		}
		v = v.Field(i)
	}
	if !v.CanSet() {
		return v, fmt.Errorf("cannot set the embedded %s, which is not exported", v.Type())
	}
	return v, nil
}
