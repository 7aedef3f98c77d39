package pyvalue

import (
	"bytes"
	"encoding"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// previewSorted is the largest map that a repr sorts, which costs the whole map.
const previewSorted = 64

func (w *Walker) sorts(n int) bool {
	return w.SortKeys && n > 1 && (w.preview == 0 || n <= previewSorted)
}

func (w *Walker) key(name string) error {
	w.size += len(name)
	return w.Writer.Key(name)
}

func entry[T any](w *Walker, name string, value T, write func(*Walker, T) error) error {
	err := w.key(name)
	if err == nil {
		err = write(w, value)
	}
	if err != nil {
		return atName(name, err)
	}
	return nil
}

func textMap[T any](w *Walker, m map[string]T, write func(*Walker, T) error) error {
	if ok, err := w.begin(KindMap, len(m)); !ok {
		return err
	}
	if !w.sorts(len(m)) {
		for name, value := range m {
			if err := entry(w, name, value, write); err != nil {
				return err
			}
		}
		return w.end(KindMap)
	}
	base := len(w.names)
	for name := range m {
		w.names = append(w.names, name)
	}
	slices.Sort(w.names[base:])
	for i := range len(m) {
		name := w.names[base+i]
		if err := entry(w, name, m[name], write); err != nil {
			return err
		}
	}
	w.names = emptied(w.names, base)
	return w.end(KindMap)
}

// mapWriter returns the writer for a map type that has no short cut.
func (p planner) mapWriter(t reflect.Type) writeFunc {
	if t.Key().Kind() != reflect.String {
		return (*Walker).anyMap
	}
	elem := p.plan(t.Elem())
	return func(w *Walker, v reflect.Value) error {
		if w.sorts(v.Len()) {
			return w.anyMap(v)
		}
		if ok, err := w.begin(KindMap, v.Len()); !ok {
			return err
		}
		key, value := reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
		for iter := v.MapRange(); iter.Next(); {
			key.SetIterKey(iter)
			value.SetIterValue(iter)
			if err := entry(w, key.String(), value, elem.write); err != nil {
				return err
			}
		}
		return w.end(KindMap)
	}
}

func (w *Walker) anyMap(v reflect.Value) error {
	if w.inKey {
		return errUnhashable
	}
	n := v.Len()
	if w.preview != 0 {
		n = min(n, w.preview)
	}
	dict := make(Dict, 0, n)
	for iter := v.MapRange(); len(dict) < n && iter.Next(); {
		key, err := mapKey(iter.Key())
		if err != nil {
			return err
		}
		dict = append(dict, Item{key, iter.Value().Interface()})
	}
	if w.sorts(v.Len()) {
		slices.SortFunc(dict, func(a, b Item) int { return compareKeys(a.Key, b.Key) })
	}
	return w.items(dict)
}

// mapKey returns the Python key for a Go map's key. As in encoding/json, a key
// with a MarshalText method is that text.
func mapKey(key reflect.Value) (any, error) {
	switch {
	case key.Kind() == reflect.String:
		return key.String(), nil
	case key.Kind() != reflect.Pointer && key.Kind() != reflect.Interface && has[encoding.TextMarshaler](key.Type()):
		return marshalText(key)
	}
	return dictKey(key.Interface())
}

// dictKey returns key as a plain value that Python can hash.
func dictKey(key any) (any, error) {
	switch v := key.(type) {
	case string, int64:
		return key, nil
	case int:
		return int64(v), nil
	}
	plain, err := plainKey(key)
	if err != nil {
		return nil, fmt.Errorf("a key of the dict: %w", err)
	}
	return plain, nil
}

func compareKeys(a, b any) int {
	switch a := a.(type) {
	case string:
		if b, ok := b.(string); ok {
			return strings.Compare(a, b)
		}
	case int64:
		if b, ok := b.(int64); ok && a != b {
			if a < b {
				return -1
			}
			return 1
		}
	}
	if order := rank(a) - rank(b); order != 0 {
		return order
	}
	return bytes.Compare(fmt.Appendf(nil, "%T%[1]v", a), fmt.Appendf(nil, "%T%[1]v", b))
}

func rank(key any) int {
	switch key.(type) {
	case int64:
		return 0
	case string:
		return 1
	}
	return 2
}

func (w *Walker) dict(d Dict) error {
	if w.preview != 0 {
		d = d[:min(len(d), w.preview)]
	}
	if !hasTextKeys(d) {
		if w.inKey {
			return errUnhashable // here, because each key starts a walk with limits of its own
		}
		d = slices.Clone(d)
		for i := range d {
			var err error
			if d[i].Key, err = dictKey(d[i].Key); err != nil {
				return err
			}
		}
	}
	return w.items(d)
}

func hasTextKeys(d Dict) bool {
	return !slices.ContainsFunc(d, func(item Item) bool {
		_, ok := item.Key.(string)
		return !ok
	})
}

// items writes a dict whose keys are plain. It may change the keys that are not text.
func (w *Walker) items(d Dict) error {
	kind := KindMap
	if !hasTextKeys(d) {
		if !w.TextKeys {
			kind = KindPairs
		} else if err := keysToText(d); err != nil {
			return err
		}
	}
	if ok, err := w.begin(kind, len(d)); !ok {
		return err
	}
	if key, found := repeatedKey(d); found {
		return atKey(key, errors.New("the key occurs twice, so one of its values would be lost"))
	}
	for _, item := range d {
		var err error
		if kind == KindMap {
			err = w.key(item.Key.(string))
		} else {
			err = w.value(item.Key)
		}
		if err == nil {
			err = w.value(item.Value)
		}
		if err != nil {
			return atKey(item.Key, err)
		}
	}
	return w.end(kind)
}

func keysToText(d Dict) error {
	for i, item := range d {
		text, ok := textOf(item.Key)
		switch {
		case item.Key == nil:
			text = "null"
		case !ok:
			return atKey(item.Key, errors.New("this key has no form as text; only pickle can carry it"))
		}
		d[i].Key = text
	}
	return nil
}

// repeatedKey finds a string or an integer that is the key of two items.
func repeatedKey(d Dict) (any, bool) {
	const few = 16 // so many keys are compared sooner than hashed
	if len(d) <= few && hasTextKeys(d) {
		for i, item := range d {
			for _, earlier := range d[:i] {
				if earlier.Key.(string) == item.Key.(string) {
					return item.Key, true
				}
			}
		}
		return nil, false
	}
	seen := make(map[any]struct{}, len(d))
	for _, item := range d {
		switch item.Key.(type) {
		case string, int64:
			if _, found := seen[item.Key]; found {
				return item.Key, true
			}
			seen[item.Key] = struct{}{}
		}
	}
	return nil, false
}
