package pyvalue

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"math/big"
	"slices"
	"strconv"
	"sync"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// maxReadDigits bounds an integer in JSON, whose parsing takes more than linear time.
const maxReadDigits = 100_000

// ParseJSON reads JSON as Python writes it, with NaN, Infinity and integers of
// any size, into the types of Plain. Each JSON object becomes what object
// returns; the Dict that it is given is only valid during the call.
func ParseJSON(data []byte, object func(Dict) any) (any, error) {
	// Python writes lone surrogates, and equal names for the keys 1 and "1".
	lenient := []jsontext.Options{jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true)}
	v, err := parseJSON(data, object, lenient...)
	if _, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		if respelled, changed := respellNonFinite(data); changed {
			return parseJSON(respelled, object, lenient...)
		}
	}
	return v, err
}

// marshaled is what a MarshalJSON method returned.
type marshaled []byte

func (m marshaled) parse() (any, error) {
	v, err := parseJSON(m, func(d Dict) any { return slices.Clone(d) })
	if err != nil {
		return nil, fmt.Errorf("MarshalJSON or json.RawMessage gave invalid JSON: %w", err)
	}
	return v, nil
}

// nanNumber is a zero that no JSON writer spells this way.
const nanNumber = "-0.0e-00000000"

// respellNonFinite replaces NaN and Infinity, outside strings, by JSON numbers.
func respellNonFinite(data []byte) (out []byte, changed bool) {
	start, inString := 0, false
	for i := 0; i < len(data); i++ {
		word, number := "NaN", " "+nanNumber+" "
		switch c := data[i]; {
		case c == '"':
			inString = !inString
			continue
		case c == '\\':
			i++
			continue
		case inString:
			continue
		case c == 'I':
			word, number = "Infinity", " 1e999 "
		case c == '-':
			word, number = "-Infinity", " -1e999 "
		}
		if len(data)-i >= len(word) && string(data[i:i+len(word)]) == word {
			out = append(append(out, data[start:i]...), number...)
			start = i + len(word)
			i = start - 1
		}
	}
	if start == 0 {
		return nil, false
	}
	return append(out, data[start:]...), true
}

type jsonParser struct {
	input   bytes.Buffer // the decoder reads a Buffer without copying it
	decoder jsontext.Decoder
	object  func(Dict) any
	size    int   // towards MaxSize
	values  []any // stacks, shared by all levels
	items   Dict
}

var jsonParsers = sync.Pool{New: func() any { return new(jsonParser) }}

func parseJSON(data []byte, object func(Dict) any, options ...jsontext.Options) (any, error) {
	p := jsonParsers.Get().(*jsonParser)
	p.input, p.object, p.size = *bytes.NewBuffer(data), object, 0
	p.decoder.Reset(&p.input, options...)
	v, err := p.value(0)
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	if err == nil && len(bytes.TrimLeft(data[p.decoder.InputOffset():], " \t\r\n")) > 0 {
		err = errors.New("more data follows the JSON value")
	}
	if err != nil {
		return nil, err
	}
	if len(data) <= 64<<10 { // a parser holds on to its last input
		jsonParsers.Put(p)
	}
	return v, nil
}

func (p *jsonParser) value(depth int) (any, error) {
	if p.size += itemSize; p.size > MaxSize {
		return nil, errReadSize
	}
	if kind := p.decoder.PeekKind(); kind == '0' || kind == '"' {
		raw, err := p.decoder.ReadValue()
		switch {
		case err != nil:
			return nil, err
		case kind == '0':
			return numberValue(raw)
		}
		return unquoted(raw), nil
	}
	token, err := p.decoder.ReadToken()
	if err != nil {
		return nil, err
	}
	switch kind := token.Kind(); {
	case kind == 'n':
		return nil, nil
	case kind == 't' || kind == 'f':
		return token.Bool(), nil
	case depth >= MaxReadDepth:
		return nil, errReadDepth
	case kind == '[':
		return p.list(depth + 1)
	}
	return p.dict(depth + 1)
}

func (p *jsonParser) list(depth int) (any, error) {
	base := len(p.values)
	p.size += ContainerSize(0)
	for p.decoder.PeekKind() != ']' {
		v, err := p.value(depth)
		if err != nil {
			return nil, err
		}
		p.values = append(p.values, v)
	}
	list := append([]any{}, p.values[base:]...)
	p.values = emptied(p.values, base)
	_, err := p.decoder.ReadToken()
	return list, err
}

func (p *jsonParser) dict(depth int) (any, error) {
	base := len(p.items)
	p.size += ContainerSize(0)
	for {
		token, err := p.decoder.ReadToken()
		if err != nil {
			return nil, err
		}
		if token.Kind() == '}' {
			break
		}
		key := token.String()
		v, err := p.value(depth)
		if err != nil {
			return nil, err
		}
		p.items = append(p.items, Item{key, v})
	}
	v := p.object(p.items[base:])
	p.items = emptied(p.items, base)
	return v, nil
}

// unquoted is Token.String without its second pass over each byte.
func unquoted(quoted []byte) string {
	if bytes.IndexByte(quoted, '\\') < 0 && utf8.Valid(quoted) {
		return string(quoted[1 : len(quoted)-1])
	}
	text, _ := jsontext.AppendUnquote(make([]byte, 0, len(quoted)), quoted) // the decoder has judged it
	return string(text)
}

// numberValue returns a valid JSON number as Python reads it.
func numberValue(number []byte) (any, error) {
	if bytes.ContainsAny(number, ".eE") {
		if string(number) == nanNumber {
			return math.NaN(), nil
		}
		f, _ := strconv.ParseFloat(string(number), 64) // too large is infinite, as in Python
		return f, nil
	}
	if len(number) > maxReadDigits {
		return nil, fmt.Errorf("%w: an integer has more than %d digits", ErrTooLarge, maxReadDigits)
	}
	if n, err := strconv.ParseInt(string(number), 10, 64); err == nil {
		return n, nil
	}
	n, _ := new(big.Int).SetString(string(number), 10)
	return n, nil
}

// parseNumber reads the text of a json.Number, whose zero value is 0.
func parseNumber(text string) (any, error) {
	if text == "" {
		return int64(0), nil
	}
	number := jsontext.Value(bytes.TrimSpace([]byte(text)))
	if number.Kind() != '0' || !number.IsValid() {
		return nil, fmt.Errorf("%.40q is not a number", text)
	}
	return numberValue(number)
}
