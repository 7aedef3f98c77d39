package pyvalue

import (
	"encoding"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"reflect"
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
		if done, err := unmarshal(dst, v); done || err != nil {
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
