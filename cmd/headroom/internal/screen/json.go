package screen

import (
	"fmt"
	"io"
	"math"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/celery-headroom/headroom/protocol/codec"
	"github.com/celery-headroom/headroom/protocol/pyvalue"
)

// JSON writes v as one line of JSON.
func JSON(w io.Writer, v any) error { return writeJSON(w, v) }

// IndentedJSON writes v for people to read.
func IndentedJSON(w io.Writer, v any) error { return writeJSON(w, v, jsontext.WithIndent("  ")) }

func writeJSON(w io.Writer, v any, options ...json.Options) error {
	data, err := json.Marshal(v, append(options, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))...)
	if err != nil {
		return err
	}
	_, err = w.Write(append(escapeJSON(data), '\n'))
	return err
}

// escapeJSON escapes what JSON allows in a string but a terminal acts on: DEL,
// the C1 codes, and the characters that reorder or hide text.
func escapeJSON(data []byte) []byte {
	var out []byte
	start := 0
	for i := 0; i < len(data); i++ {
		if data[i] <= '~' {
			continue
		}
		r, size := utf8.DecodeRune(data[i:])
		if !unicode.IsGraphic(r) {
			out = append(out, data[start:i]...)
			for _, unit := range utf16.AppendRune(nil, r) {
				out = fmt.Appendf(out, `\u%04x`, unit)
			}
			start = i + size
		}
		i += size - 1
	}
	if out == nil {
		return data
	}
	return append(out, data[start:]...)
}

// Value prepares a decoded Python value for JSON. Numbers stay exact, and bytes,
// times, UUIDs and decimals take Celery's envelopes.
func Value(v any) any { return convert(v, func(text string) string { return text }) }

// RedactedValue is Value without the passwords of URLs.
func RedactedValue(v any) any { return convert(v, Redact) }

func convert(v any, text func(string) string) any {
	switch v := v.(type) {
	case nil, bool, int64:
		return v
	case string:
		return text(v)
	case float64:
		number := pyvalue.AppendFloat(nil, v)
		if math.IsNaN(v) || math.IsInf(v, 0) {
			return string(number)
		}
		return jsontext.Value(number)
	case []any:
		list := make([]any, len(v))
		for i, item := range v {
			list[i] = convert(item, text)
		}
		return list
	case map[string]any:
		dict := make(map[string]any, len(v))
		for key, item := range v {
			dict[text(key)] = convert(item, text)
		}
		return dict
	case pyvalue.Dict:
		pairs := make([]any, len(v))
		for i, item := range v {
			pairs[i] = []any{item.Key, item.Value}
		}
		return map[string]any{"__items__": convert(pairs, text)}
	case pyvalue.Object:
		return convert(map[string]any{"__class__": v.Module + "." + v.Class, "args": v.Args, "state": v.State}, text)
	}
	data, err := codec.JSON.Append(nil, v, codec.Options{})
	if err != nil {
		return fmt.Sprint(v) // such as an integer that is too long for Python's JSON
	}
	return jsontext.Value(data)
}
