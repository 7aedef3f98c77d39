package protocol

import (
	"bytes"
	"fmt"

	"github.com/celery-headroom/headroom/protocol/pyvalue"
)

// Detach replaces the headers and the later steps of m by copies, so that m can
// be fitted again after the caller has changed its own values. The arguments are
// serialized only once, and need no copy.
func (m *Message) Detach() error {
	if len(m.Headers) == 0 && m.IsZero() && m.Priority == nil && m.IgnoreResult == nil {
		m.Headers = nil
		return nil
	}
	call := m.Signature
	call.Args, call.Kwargs = nil, nil
	detached, err := detach(&call)
	if err != nil {
		return err
	}
	detached.Args, detached.Kwargs = m.Args, m.Kwargs
	m.Signature = *detached
	return nil
}

func detach(s *Signature) (*Signature, error) {
	out, err := s.MapSteps(detach)
	if err != nil {
		return nil, err
	}
	if s.Priority != nil {
		out.Priority = new(*s.Priority)
	}
	if s.IgnoreResult != nil {
		out.IgnoreResult = new(*s.IgnoreResult)
	}
	out.Args = make([]any, len(s.Args))
	for i, arg := range s.Args {
		if out.Args[i], err = copyValue(arg); err != nil {
			return nil, pyvalue.Within(fmt.Sprintf("args[%d]", i), err)
		}
	}
	if out.Kwargs, err = copyValues("kwargs", s.Kwargs); err != nil {
		return nil, err
	}
	out.Headers, err = copyValues("headers", s.Headers)
	return out, err
}

func copyValues(field string, values map[string]any) (map[string]any, error) {
	if len(values) == 0 {
		return nil, nil
	}
	copies := make(map[string]any, len(values))
	for name, value := range values {
		var err error
		if copies[name], err = copyValue(value); err != nil {
			return nil, pyvalue.Within(fmt.Sprintf("%s[%q]", field, name), err)
		}
	}
	return copies, nil
}

func copyValue(v any) (any, error) {
	switch v.(type) {
	case nil, bool, int, int64, float64, string, Pickled:
		return v, nil
	}
	plain, err := pyvalue.Plain(v)
	return ownBytes(plain), err
}

// ownBytes copies the byte slices of a plain tree, its only shared parts.
func ownBytes(v any) any {
	switch v := v.(type) {
	case []byte:
		return bytes.Clone(v)
	case []any:
		for i := range v {
			v[i] = ownBytes(v[i])
		}
	case map[string]any:
		for key := range v {
			v[key] = ownBytes(v[key])
		}
	case pyvalue.Dict:
		for i := range v {
			v[i].Value = ownBytes(v[i].Value)
		}
	case pyvalue.Object:
		ownBytes(v.Args)
		v.State = ownBytes(v.State)
		return v
	}
	return v
}
