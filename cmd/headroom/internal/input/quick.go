package input

import (
	"encoding/binary"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/celery-headroom/headroom/protocol/pyvalue"
)

// quickParser is a short cut to the result of parseJSON for ordinary records. A
// file is sent no faster than it is parsed, and a tokenizer costs several times
// as much as the send. It explains nothing: it gives up on whatever is wrong or
// rare, such as NaN or a tab, and leaves that to parseJSON.
type quickParser struct {
	// rest is a copy of the line, which the strings of the result share.
	rest string
	// count is how many values the line has had.
	count  int
	values []any // stacks, shared by all levels
	items  pyvalue.Dict
	// keys spares an allocation for each key that earlier records had too.
	keys    [256]any
	escaped []byte
}

func (p *quickParser) parse(line []byte) (v any, ok bool) {
	p.count = 0
	if hasControlCode(line) || !utf8.Valid(line) {
		return nil, false
	}
	p.rest, p.values, p.items = string(line), p.values[:0], p.items[:0]
	v, ok = p.value(0)
	return v, ok && p.peek() == 0
}

// hasControlCode looks at eight bytes at a time.
func hasControlCode(data []byte) bool {
	const ones = 0x0101010101010101
	var seen uint64
	for ; len(data) >= 8; data = data[8:] {
		word := binary.LittleEndian.Uint64(data)
		seen |= (word - ' '*ones) &^ word
	}
	for _, c := range data {
		seen |= uint64((c - ' ') &^ c)
	}
	return seen&(0x80*ones) != 0
}

// peek skips spaces and returns the next byte, or 0 at the end.
func (p *quickParser) peek() byte {
	for ; len(p.rest) > 0; p.rest = p.rest[1:] {
		if p.rest[0] != ' ' {
			return p.rest[0]
		}
	}
	return 0
}

func (p *quickParser) take(c byte) bool {
	if p.peek() != c {
		return false
	}
	p.rest = p.rest[1:]
	return true
}

func (p *quickParser) word(word string) (ok bool) {
	p.rest, ok = strings.CutPrefix(p.rest, word)
	return ok
}

func (p *quickParser) value(depth int) (any, bool) {
	if p.count++; depth > pyvalue.MaxDepth || p.count > maxQuickValues {
		return nil, false
	}
	switch p.peek() {
	case '"':
		return p.text()
	case '{':
		return p.dict(depth + 1)
	case '[':
		return p.list(depth + 1)
	case 't':
		return true, p.word("true")
	case 'f':
		return false, p.word("false")
	case 'n':
		return nil, p.word("null")
	}
	return p.number()
}

// maxQuickValues leaves a huge record to the limits of parseJSON.
const maxQuickValues = 1 << 20

func (p *quickParser) list(depth int) (any, bool) {
	p.take('[')
	base := len(p.values)
	for !p.take(']') {
		if len(p.values) > base && !p.take(',') {
			return nil, false
		}
		v, ok := p.value(depth)
		if !ok {
			return nil, false
		}
		p.values = append(p.values, v)
	}
	list := make([]any, len(p.values)-base)
	copy(list, p.values[base:])
	clear(p.values[base:])
	p.values = p.values[:base]
	return list, true
}

func (p *quickParser) dict(depth int) (any, bool) {
	p.take('{')
	base := len(p.items)
	for !p.take('}') {
		if len(p.items) > base && !p.take(',') {
			return nil, false
		}
		key, ok := p.text()
		if !ok || !p.take(':') {
			return nil, false
		}
		v, ok := p.value(depth)
		if !ok {
			return nil, false
		}
		p.items = append(p.items, pyvalue.Item{Key: p.shared(key), Value: v})
	}
	v := object(p.items[base:])
	clear(p.items[base:])
	p.items = p.items[:base]
	return v, true
}

func (p *quickParser) shared(key string) any {
	if key == "" || len(key) > 64 {
		return key
	}
	slot := &p.keys[byte(len(key))*37+key[0]*11+key[len(key)/2]*5+key[len(key)-1]]
	if known, _ := (*slot).(string); known != key {
		*slot = strings.Clone(key) // or it would keep its whole line alive
	}
	return *slot
}

func (p *quickParser) text() (string, bool) {
	if p.peek() != '"' {
		return "", false
	}
	end := 0
	for escaped := true; escaped; {
		next := strings.IndexByte(p.rest[end+1:], '"')
		if next < 0 {
			return "", false
		}
		end += 1 + next
		escaped = false
		for i := end - 1; p.rest[i] == '\\'; i-- {
			escaped = !escaped
		}
	}
	quoted := p.rest[:end+1]
	p.rest = p.rest[end+1:]
	if strings.IndexByte(quoted, '\\') < 0 {
		return quoted[1:end], true
	}
	var err error
	p.escaped, err = jsontext.AppendUnquote(p.escaped[:0], quoted)
	return string(p.escaped), err == nil
}

func (p *quickParser) number() (any, bool) {
	text, end := p.rest, 0
	skip := func(a, b byte) bool {
		found := end < len(text) && (text[end] == a || text[end] == b)
		if found {
			end++
		}
		return found
	}
	digits := func() bool {
		start := end
		for end < len(text) && text[end]-'0' <= 9 {
			end++
		}
		return end > start
	}
	skip('-', '-')
	valid := skip('0', '0') || digits()
	whole := end
	valid = valid && (!skip('.', '.') || digits())
	if skip('e', 'E') {
		skip('+', '-')
		valid = valid && digits()
	}
	if p.rest = text[end:]; end == whole {
		n, err := strconv.ParseInt(text[:end], 10, 64)
		return n, valid && err == nil
	}
	f, err := strconv.ParseFloat(text[:end], 64)
	return f, valid && err == nil
}
