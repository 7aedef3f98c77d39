package input

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/big"
	"strconv"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/celery-headroom/headroom/protocol/codec"
	"github.com/celery-headroom/headroom/protocol/pyvalue"
)

// parseJSON reads one value as Python would. Objects become a pyvalue.Dict, which
// keeps their order.
func parseJSON(data []byte) (any, error) {
	// The parser would put U+FFFD in place of both faults.
	if !utf8.Valid(data) {
		return nil, errors.New("the text is not UTF-8; save it as UTF-8")
	}
	v, err := pyvalue.ParseJSON(data, object)
	if err != nil {
		return nil, explainSyntax(data, err)
	}
	if escape := loneSurrogate(data); escape != nil {
		return nil, fmt.Errorf("%s is half of a surrogate pair, and no character", escape)
	}
	return v, nil
}

// loneSurrogate returns the first such escape in valid JSON, or nil.
func loneSurrogate(data []byte) []byte {
	const size = len(`\ud800`)
	unit := func(text []byte) rune {
		if len(text) < size || text[0] != '\\' || text[1] != 'u' || text[2]|0x20 != 'd' {
			return 0
		}
		n, _ := strconv.ParseUint(string(text[2:size]), 16, 16)
		return rune(n)
	}
	for {
		at := bytes.IndexByte(data, '\\')
		if at < 0 {
			return nil
		}
		switch data = data[at:]; {
		case !utf16.IsSurrogate(unit(data)):
			data = data[2:]
		case utf16.DecodeRune(unit(data), unit(data[size:])) == utf8.RuneError:
			return data[:size]
		default:
			data = data[2*size:]
		}
	}
}

func object(items pyvalue.Dict) any {
	if len(items) == 2 && (items[0].Key == "__type__" || items[1].Key == "__type__") {
		if v, ok := openEnvelope(items); ok {
			return v
		}
	}
	own := make(pyvalue.Dict, len(items))
	copy(own, items)
	return own
}

// openEnvelope reads Celery's JSON form of bytes, a time, a UUID or a decimal. It
// declines a clock time and a time with no offset, which would arrive changed.
func openEnvelope(items pyvalue.Dict) (any, bool) {
	plain, err := pyvalue.Plain(items)
	envelope, _ := plain.(map[string]any)
	if _, ok := envelope["__value__"]; err != nil || !ok {
		return nil, false
	}
	data, _ := json.Marshal(envelope) // a failure shows in Decode
	v, err := codec.JSON.Decode(data)
	switch v.(type) {
	case string, map[string]any:
		return nil, false
	case time.Time:
		_, err = time.Parse(time.RFC3339, envelope["__value__"].(string))
	}
	return v, err == nil
}

func explainSyntax(data []byte, err error) error {
	syntax, isSyntax := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case len(bytes.TrimSpace(data)) == 0:
		return errors.New("it is empty, and JSON was expected")
	case bytes.IndexByte(data, 0) >= 0:
		return errors.New("the text has NUL bytes; save it as UTF-8, or as UTF-16 with a byte order mark")
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("invalid JSON: it ends early")
	case !isSyntax:
		return fmt.Errorf("invalid JSON: %w", err)
	}
	offset := min(int(syntax.ByteOffset), len(data))
	before := data[:offset]
	place := fmt.Sprintf("column %d", 1+utf8.RuneCount(before[bytes.LastIndexByte(before, '\n')+1:]))
	if bytes.Contains(bytes.TrimSpace(data), []byte("\n")) {
		place = fmt.Sprintf("line %d, %s", 1+bytes.Count(before, []byte("\n")), place)
	}
	return fmt.Errorf("invalid JSON at %s: %w%s", place, syntax.Err, syntaxHint(data[offset:]))
}

func syntaxHint(rest []byte) string {
	switch r, _ := utf8.DecodeRune(rest); r {
	case '\'', '“', '”', '‘', '’':
		return `; JSON has only straight double quotes (")`
	case 'T', 'F', 'N':
		return "; JSON has true, false and null, and text needs quotes"
	case '#', '/':
		return "; JSON has no comments"
	case ',':
		return "; remove the comma"
	}
	return ""
}

// kindOf names a parsed value in JSON's terms.
func kindOf(v any) string {
	switch v.(type) {
	case nil:
		return "null"
	case bool:
		return "a boolean"
	case int64, float64, *big.Int:
		return "a number"
	case string:
		return "a string"
	case []any:
		return "an array"
	case pyvalue.Dict:
		return "an object"
	}
	return "an encoded value"
}

// Array returns v if it is a JSON array.
func Array(v any) ([]any, error) {
	list, ok := v.([]any)
	if !ok {
		return nil, fmt.Errorf("it must be a JSON array, as in [1, 2], not %s", kindOf(v))
	}
	return list, nil
}

// Object returns the entries of v if it is a JSON object.
func Object(v any) (map[string]any, error) {
	items, ok := v.(pyvalue.Dict)
	if !ok {
		return nil, fmt.Errorf(`it must be a JSON object, as in {"name": 1}, not %s`, kindOf(v))
	}
	entries := make(map[string]any, len(items))
	for i, item := range items {
		if entries[item.Key.(string)] = item.Value; len(entries) <= i {
			return nil, fmt.Errorf("the key %.80q occurs twice", item.Key)
		}
	}
	return entries, nil
}
