package pyvalue

import "reflect"

// Fields returns v as keyword arguments, if it is a struct or a map that
// becomes a dict with text keys. The map is new, and the values are v's own. A
// nil pointer to such a type gives no arguments. For anything else, a time.Time
// for one, Fields reports false.
func Fields(v any) (map[string]any, bool, error) {
	rv := reflect.ValueOf(v)
	for range maxHops {
		if !rv.IsValid() {
			return nil, false, nil
		}
		switch p := planFor(rv.Type()); {
		case p.convert != nil:
			value, err := p.convert(rv)
			if data, ok := value.(marshaled); ok && err == nil {
				value, err = data.parse()
			}
			if err != nil {
				return nil, false, Within("", err)
			}
			rv = reflect.ValueOf(value)
		case p.fields != nil:
			kwargs, err := p.fields.shallow(rv)
			return kwargs, err == nil, Within("", err)
		case rv.Kind() == reflect.Pointer && rv.IsNil():
			if t := rv.Type().Elem(); planFor(t).fields == nil && !isTextMap(t) {
				return nil, false, nil
			}
			return map[string]any{}, true, nil
		case rv.Kind() == reflect.Pointer || rv.Kind() == reflect.Interface:
			rv = rv.Elem()
		default:
			kwargs := entries(rv)
			return kwargs, kwargs != nil, nil
		}
	}
	return nil, false, Within("", errSendDepth)
}

func isTextMap(t reflect.Type) bool {
	return t.Kind() == reflect.Map && t.Key().Kind() == reflect.String
}

// entries copies a map or a Dict with text keys, and returns nil for anything else.
func entries(v reflect.Value) map[string]any {
	if dict, ok := reflect.TypeAssert[Dict](v); ok {
		if _, repeats := repeatedKey(dict); !repeats {
			kwargs, _ := dict.Collapse().(map[string]any)
			return kwargs
		}
	}
	if !isTextMap(v.Type()) {
		return nil
	}
	kwargs := make(map[string]any, v.Len())
	for iter := v.MapRange(); iter.Next(); {
		kwargs[iter.Key().String()] = iter.Value().Interface()
	}
	return kwargs
}

func (s *structPlan) shallow(v reflect.Value) (map[string]any, error) {
	var few [16]presentField
	present, err := s.present(few[:0], v)
	if err != nil {
		return nil, err
	}
	kwargs := make(map[string]any, len(present))
	for _, f := range present {
		if kwargs[f.name], err = f.shallow(); err != nil {
			return nil, atName(f.name, err)
		}
	}
	return kwargs, nil
}

func (f presentField) shallow() (any, error) {
	switch {
	case f.quoted:
		return quote(f.value)
	case f.value.CanInterface():
		return f.value.Interface(), nil
	}
	var b builder // see guarded
	w := Walker{Writer: &b}
	err := f.plan.write(&w, f.value)
	return b.root, err
}
