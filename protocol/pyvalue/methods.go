package pyvalue

import (
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
)

// has reports whether t or a pointer to it has the methods of I.
func has[I any](t reflect.Type) bool { return reflect.PointerTo(t).Implements(reflect.TypeFor[I]()) }

// addressOf returns a pointer to v, or to a copy if v has no address.
func addressOf(v reflect.Value) reflect.Value {
	if v.CanAddr() {
		return v.Addr()
	}
	pointer := reflect.New(v.Type())
	pointer.Elem().Set(v)
	return pointer
}

// receiver returns v, whose type has the methods of I, as an I.
func receiver[I any](v reflect.Value) I {
	if !v.CanAddr() {
		if methods, ok := reflect.TypeAssert[I](v); ok {
			return methods
		}
	}
	return as[I](addressOf(v))
}

// converter returns the call by which a value of type t says what it is, or nil.
func converter(t reflect.Type) func(reflect.Value) (any, error) {
	switch {
	case has[Valuer](t):
		return func(v reflect.Value) (_ any, err error) {
			defer recovered("PythonValue", &err)
			return receiver[Valuer](v).PythonValue()
		}
	case t == reflect.TypeFor[json.Number]():
		return func(v reflect.Value) (any, error) { return parseNumber(v.String()) }
	case t.Name() == "UUID" && t.Kind() == reflect.Array && t.ConvertibleTo(uuidType):
		return func(v reflect.Value) (any, error) { return v.Convert(uuidType).Interface(), nil }
	case has[scaled](t) && !extends(t):
		return func(v reflect.Value) (_ any, err error) {
			defer recovered("Coefficient", &err)
			return decimalOf(receiver[scaled](v)), nil
		}
	case has[json.Marshaler](t):
		return func(v reflect.Value) (_ any, err error) {
			defer recovered("MarshalJSON", &err)
			data, err := receiver[json.Marshaler](v).MarshalJSON()
			return marshaled(data), err
		}
	case has[encoding.TextMarshaler](t):
		return marshalText
	}
	return nil
}

// extends reports whether t adds fields to a type whose methods it inherits.
func extends(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && t.NumField() > 1 &&
		slices.ContainsFunc(reflect.VisibleFields(t), func(f reflect.StructField) bool { return f.Anonymous })
}

func marshalText(v reflect.Value) (_ any, err error) {
	defer recovered("MarshalText", &err)
	text, err := receiver[encoding.TextMarshaler](v).MarshalText()
	return string(text), err
}

func (w *Walker) converted(v reflect.Value, convert func(reflect.Value) (any, error)) error {
	if w.hops++; w.hops > maxHops {
		return errSendDepth
	}
	value, err := convert(v)
	if data, ok := value.(marshaled); ok && err == nil {
		if w.preview != 0 && len(data) > 8*w.preview {
			return stop // parsing it would cost more than a repr may
		}
		value, err = data.parse()
	}
	if err != nil {
		return err
	}
	err = w.value(value)
	w.hops--
	return err
}
