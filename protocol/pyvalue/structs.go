package pyvalue

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// field is a struct field under the name that encoding/json gives it.
type field struct {
	name   string
	index  []int
	typ    reflect.Type
	tagged bool

	omitEmpty, omitZero bool
	quoted              bool // ",string" on a number or a bool

	plan *plan
}

// fieldsOf returns the fields of t that encoding/json would write, in its order.
func fieldsOf(t reflect.Type) []field {
	all := collectFields(nil, []reflect.Type{t}, nil)
	// A shallower field hides a deeper one, and a tagged one an untagged one.
	// Equals hide each other.
	weight := func(f field) int {
		if f.tagged {
			return 2 * len(f.index)
		}
		return 2*len(f.index) + 1
	}
	var visible []field
	for _, f := range all {
		hides := func(other field) bool {
			return other.name == f.name && weight(other) <= weight(f) && !slices.Equal(other.index, f.index)
		}
		if !slices.ContainsFunc(all, hides) {
			visible = append(visible, f)
		}
	}
	return visible
}

// collectFields adds the fields of the last of the types, each embedded in the one before.
func collectFields(all []field, types []reflect.Type, index []int) []field {
	for member := range types[len(types)-1].Fields() {
		tag := member.Tag.Get("json")
		options := strings.Split(tag, ",")
		name, options := options[0], options[1:]
		base := member.Type
		if base.Kind() == reflect.Pointer {
			base = base.Elem()
		}
		index := slices.Concat(index, member.Index)
		embedsStruct := member.Anonymous && base.Kind() == reflect.Struct
		switch {
		case tag == "-":
		case embedsStruct && name == "":
			if !slices.Contains(types, base) {
				all = collectFields(all, append(slices.Clip(types), base), index)
			}
		case member.IsExported() || embedsStruct:
			zero := reflect.Zero(base)
			quotable := (zero.CanInt() || zero.CanUint() || zero.CanFloat() || base.Kind() == reflect.Bool) && converter(base) == nil
			all = append(all, field{
				name: cmp.Or(name, member.Name), index: index, typ: member.Type, tagged: name != "",
				omitEmpty: slices.Contains(options, "omitempty"),
				omitZero:  slices.Contains(options, "omitzero"),
				quoted:    slices.Contains(options, "string") && quotable,
			})
		}
	}
	return all
}

// in returns the field's value in v, and whether it is written at all.
func (f *field) in(v reflect.Value) (_ reflect.Value, present bool, err error) {
	if len(f.index) == 1 {
		v = v.Field(f.index[0])
	} else if v, err = v.FieldByIndexErr(f.index); err != nil {
		return v, false, nil // an embedded pointer is nil
	}
	if f.omitEmpty && isEmpty(v) {
		return v, false, nil
	}
	if !f.omitZero {
		return v, true, nil
	}
	zero, err := isZero(v)
	return v, !zero, err
}

func isEmpty(v reflect.Value) bool {
	switch v.Kind() {
	case reflect.Array, reflect.Map, reflect.Slice, reflect.String:
		return v.Len() == 0
	case reflect.Struct:
		return false
	}
	return v.IsZero()
}

type zeroer interface{ IsZero() bool }

func isZero(v reflect.Value) (_ bool, err error) {
	defer recovered("IsZero", &err)
	if v.Kind() == reflect.Interface && !v.IsNil() && v.Type().Implements(reflect.TypeFor[zeroer]()) {
		v = v.Elem()
	}
	switch t := v.Type(); {
	case t == timeType:
		return v.IsZero() || receiver[zeroer](v).IsZero(), nil
	case t.Kind() == reflect.Pointer:
		return v.IsNil() || has[zeroer](t.Elem()) && as[zeroer](v).IsZero(), nil
	case has[zeroer](t):
		return receiver[zeroer](v).IsZero(), nil
	}
	return v.IsZero(), nil
}

// quote returns a number or a bool as text, for the ",string" option.
func quote(v reflect.Value) (any, error) {
	plain, err := Plain(v.Interface())
	if text, ok := textOf(plain); ok {
		return text, nil
	}
	return plain, err
}

type structPlan struct {
	fields []field
	fixed  bool  // every field is always written
	err    error // set if the type's data would be lost
}

type presentField struct {
	*field
	value reflect.Value
}

func (p planner) structPlan(t reflect.Type) *structPlan {
	s := &structPlan{fields: fieldsOf(t), fixed: true}
	for i := range s.fields {
		f := &s.fields[i]
		f.plan = p.plan(f.typ)
		if f.quoted {
			f.plan = &plan{write: func(w *Walker, v reflect.Value) error { return w.converted(v, quote) }}
		}
		if !t.FieldByIndex(f.index).IsExported() {
			f.plan = guarded(f.plan)
		}
		s.fixed = s.fixed && !f.omitEmpty && !f.omitZero && len(f.index) == 1
	}
	exported := func(f reflect.StructField) bool { return f.IsExported() || f.Tag.Get("json") == "-" }
	if len(s.fields) == 0 && t.Size() > 0 && !slices.ContainsFunc(reflect.VisibleFields(t), exported) {
		s.err = fmt.Errorf("a %s has no exported fields, so it would arrive empty", t)
	}
	return s
}

// guarded is for an embedded struct of an unexported type, with a name in its
// tag. Reflection reads its fields, but panics if it is needed whole.
func guarded(inner *plan) *plan {
	return &plan{write: func(w *Walker, v reflect.Value) (err error) {
		defer recovered("reading the unexported field", &err)
		return inner.write(w, v)
	}}
}

// present appends the fields of v that are written.
func (s *structPlan) present(dst []presentField, v reflect.Value) ([]presentField, error) {
	for i := range s.fields {
		f := &s.fields[i]
		value, present, err := f.in(v)
		if err != nil {
			return dst, atName(f.name, err)
		}
		if present {
			dst = append(dst, presentField{f, value})
		}
	}
	return dst, s.err
}

func (s *structPlan) write(w *Walker, v reflect.Value) (err error) {
	if s.fixed && s.err == nil {
		return s.writeAll(w, v)
	}
	base := len(w.fields)
	if w.fields, err = s.present(w.fields, v); err != nil {
		return err
	}
	present := w.fields[base:]
	ok, err := w.begin(KindMap, len(present))
	if ok {
		for _, f := range present {
			if err := f.write(w, f.value); err != nil {
				return err
			}
		}
		err = w.end(KindMap)
	}
	w.fields = emptied(w.fields, base)
	return err
}

func (s *structPlan) writeAll(w *Walker, v reflect.Value) error {
	if ok, err := w.begin(KindMap, len(s.fields)); !ok {
		return err
	}
	for i := range s.fields {
		f := &s.fields[i]
		if err := f.write(w, v.Field(f.index[0])); err != nil {
			return err
		}
	}
	return w.end(KindMap)
}

func (f *field) write(w *Walker, v reflect.Value) error {
	err := w.Writer.Key(f.name)
	if err == nil {
		err = f.plan.write(w, v)
	}
	if err != nil {
		return atName(f.name, err)
	}
	return nil
}
