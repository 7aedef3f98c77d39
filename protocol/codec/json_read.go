package codec

import (
	"encoding/base64"
	"fmt"

	"github.com/google/uuid"

	"github.com/celery-headroom/headroom/protocol/pyvalue"
)

func decodeJSON(data []byte) (any, error) {
	v, err := pyvalue.ParseJSON(data, jsonObject)
	if err != nil {
		return nil, fmt.Errorf("reading JSON: %w", err)
	}
	return v, nil
}

// jsonObject opens kombu's envelopes. One that is malformed, or of a type that
// the worker's app has registered, stays a dict.
func jsonObject(items pyvalue.Dict) any {
	dict := items.Collapse().(map[string]any)
	if len(dict) == 2 {
		if kind, ok := dict[typeKey].(string); ok {
			if v, ok := openEnvelope(kind, dict[valueKey]); ok {
				return v
			}
		}
	}
	return dict
}

func openEnvelope(kind string, content any) (any, bool) {
	if fields, ok := content.(map[string]any); ok && kind == "uuid" {
		text, _ := fields["hex"].(string)
		id, err := uuid.Parse(text)
		return id, err == nil
	}
	text, ok := content.(string)
	if !ok {
		return nil, false
	}
	switch kind {
	case "bytes":
		return []byte(text), true
	case "base64":
		data, err := base64.StdEncoding.DecodeString(text)
		return data, err == nil
	case "decimal":
		return pyvalue.Decimal(text), true
	case "time":
		return text, true
	case "datetime":
		t, err := pyvalue.ParseTime(text)
		return t, err == nil
	case "date":
		t, err := pyvalue.ParseTime(text)
		return pyvalue.DateOf(t), err == nil
	}
	return nil, false
}
