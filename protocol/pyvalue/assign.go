package pyvalue

import (
	"encoding"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"sync"
)

// Assign stores v, a tree of the types that Plain returns, in the variable that
// out points to. Structs are filled by their json tags. A number that does not
// fit is an error, and None gives the zero value. The variable may share parts
// of v. A nil out discards v.
func Assign(out, v any) error {
	if out == nil {
		return nil
	}
	pointer := reflect.ValueOf(out)
	if pointer.Kind() != reflect.Pointer || pointer.IsNil() {
		return fmt.Errorf("the destination must be a non-nil pointer, not %T", out)
	}
	return Within("", assign(pointer.Elem(), v, 0))
}

func mismatch(dst reflect.Value, v any) error {
	return fmt.Errorf("cannot store %s in a Go %s", describe(v), dst.Type())
}

// describe names the Python type of a plain value.
func describe(v any) string {
	switch v := v.(type) {
	case Object:
		return fmt.Sprintf("an instance of %.80s.%.80s", v.Module, v.Class)
	case []any:
		return "a list"
	case map[string]any, Dict:
		return "a dict"
	case string:
		return "a str"
	case []byte:
		return "bytes"
	}
	return string(AppendRepr(nil, v, 120))
}

func assign(dst reflect.Value, v any, depth int) error {
	if depth > 3*MaxReadDepth { // pointers count too
		return errReadDepth
	}
	t := dst.Type()
	switch {
	case v == nil && t == reflect.TypeFor[json.RawMessage]():
		dst.SetBytes([]byte("null"))
		return nil
	case v == nil:
		dst.SetZero()
		return nil
	case t.Kind() == reflect.Interface && depth > 0 && dst.Elem().Kind() == reflect.Pointer && !dst.Elem().IsNil():
		return assign(dst.Elem().Elem(), v, depth+1) // a field that holds its destination
	case t == reflect.TypeOf(v), t.Kind() == reflect.Interface && reflect.TypeOf(v).Implements(t):
		dst.Set(reflect.ValueOf(v))
		return nil
	case t.PkgPath() != "" || t.Kind() == reflect.Struct:
		if done, err := assignKnown(dst, v); done {
			return err
		}
		if done, err := unmarshal(dst, v); done {
			return err
		}
	}
	switch t.Kind() {
	case reflect.Pointer:
		if dst.IsNil() {
			dst.Set(reflect.New(t.Elem()))
		}
		return assign(dst.Elem(), v, depth+1)
	case reflect.Slice, reflect.Array:
		return assignList(dst, v, depth+1)
	case reflect.Map:
		return assignMap(dst, v, depth+1)
	case reflect.Struct:
		return assignStruct(dst, v, depth+1)
	}
	return assignScalar(dst, v)
}

// unmarshal hands v to dst's own method, and reports whether it has one.
func unmarshal(dst reflect.Value, v any) (done bool, err error) {
	switch target := dst.Addr().Interface().(type) {
	case json.Unmarshaler:
		done = true
		defer recovered("UnmarshalJSON", &err)
		data, err := json.Marshal(forJSON(v))
		if err != nil {
			return true, err
		}
		return true, target.UnmarshalJSON(data)
	case encoding.TextUnmarshaler:
		text, ok := textOf(v)
		if _, isInt := v.(int64); !ok || isInt && (dst.CanInt() || dst.CanUint()) {
			return false, nil
		}
		done = true
		defer recovered("UnmarshalText", &err)
		return true, target.UnmarshalText([]byte(text))
	}
	return false, nil
}

// forJSON returns a copy of v that encoding/json writes as Python would.
func forJSON(v any) any {
	switch v := v.(type) {
	case float64:
		return json.Number(AppendFloat(nil, v))
	case Date:
		return v.String()
	case []any:
		list := make([]any, len(v))
		for i := range v {
			list[i] = forJSON(v[i])
		}
		return list
	}
	items, ok := itemsOf(v)
	if !ok {
		return v
	}
	dict := map[string]any{}
	for key, value := range items {
		text, ok := textOf(key)
		if !ok {
			text = string(AppendRepr(nil, key, MaxSize))
		}
		dict[text] = forJSON(value)
	}
	return dict
}

// itemsOf returns the entries of a dict, or the attributes of an instance.
func itemsOf(v any) (func(yield func(key, value any) bool), bool) {
	switch v := v.(type) {
	case Object:
		return itemsOf(v.State)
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

func assignList(dst reflect.Value, v any, depth int) error {
	if tuple, ok := v.(Tuple); ok {
		v = []any(tuple)
	}
	items, ok := v.([]any)
	if !ok {
		return assignBytes(dst, v)
	}
	if err := resize(dst, len(items)); err != nil {
		return err
	}
	for i, item := range items {
		if err := assign(dst.Index(i), item, depth); err != nil {
			return atIndex(i, err)
		}
	}
	return nil
}

func resize(dst reflect.Value, n int) error {
	if dst.Kind() == reflect.Slice {
		dst.Set(reflect.MakeSlice(dst.Type(), n, n))
	} else if dst.Len() != n {
		return fmt.Errorf("cannot store %d items in a Go %s", n, dst.Type())
	}
	return nil
}

func assignBytes(dst reflect.Value, v any) error {
	if dst.Type().Elem().Kind() != reflect.Uint8 {
		return mismatch(dst, v)
	}
	data, ok := v.([]byte)
	if text, isText := v.(string); isText {
		var err error
		if data, err = base64.StdEncoding.DecodeString(text); err != nil {
			return fmt.Errorf("%w, unless it is base64", mismatch(dst, v))
		}
	} else if !ok {
		return mismatch(dst, v)
	}
	err := resize(dst, len(data))
	if err == nil {
		copy(dst.Bytes(), data)
	}
	return err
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
