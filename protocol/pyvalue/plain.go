package pyvalue

import (
	"errors"
	"math/big"
	"slices"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"
)

// Plain returns what v is in Python, as a new tree of nil, bool, int64,
// *big.Int, float64, string, []byte, time.Time, Date, uuid.UUID, Decimal,
// Object, []any, map[string]any and, for other keys than strings, Dict. Byte
// slices are not copied. The decoders return the same types.
func Plain(v any) (any, error) { return build(v, false) }

// plainKey is Plain for a key: lists become tuples, and dicts are refused.
func plainKey(v any) (any, error) { return build(v, true) }

var builders = sync.Pool{New: func() any {
	b := &builder{}
	b.walker.Writer = b
	return b
}}

func build(v any, key bool) (any, error) {
	b := builders.Get().(*builder)
	defer builders.Put(b)
	b.walker.inKey = key
	err := b.walker.Value(v)
	root := b.root
	b.root, b.open = nil, emptied(b.open, 0)
	if err != nil {
		return nil, err
	}
	return root, nil
}

// Collapse returns d as a map[string]any if all its keys are strings, and
// otherwise d itself.
func (d Dict) Collapse() any {
	if !hasTextKeys(d) {
		return d
	}
	m := make(map[string]any, len(d))
	for _, item := range d {
		m[item.Key.(string)] = item.Value
	}
	return m
}

var errUnhashable = errors.New("a dict, a map or a struct cannot be a key in Python")

// builder is the Writer behind Plain.
type builder struct {
	walker Walker
	root   any
	open   []unfinished
}

type unfinished struct {
	items    []any
	dict     map[string]any
	key      string
	instance bool
}

func (b *builder) add(v any) error {
	if len(b.open) == 0 {
		b.root = v
	} else if top := &b.open[len(b.open)-1]; top.dict != nil {
		top.dict[top.key] = v
	} else {
		top.items = append(top.items, v)
	}
	return nil
}

func (b *builder) None() error             { return b.add(nil) }
func (b *builder) Bool(v bool) error       { return b.add(v) }
func (b *builder) Int(v int64) error       { return b.add(v) }
func (b *builder) BigInt(v *big.Int) error { return b.add(new(big.Int).Set(v)) }
func (b *builder) Float(v float64) error   { return b.add(v) }
func (b *builder) Time(v time.Time) error  { return b.add(v) }
func (b *builder) Date(v Date) error       { return b.add(v) }
func (b *builder) UUID(v uuid.UUID) error  { return b.add(v) }
func (b *builder) Decimal(v Decimal) error { return b.add(v) }

func (b *builder) Bytes(v []byte) error {
	if v == nil {
		v = []byte{}
	}
	return b.add(v)
}

func (b *builder) Text(v string) error {
	if !utf8.ValidString(v) {
		return ErrNotUTF8
	}
	return b.add(v)
}

func (b *builder) Key(key string) error {
	if !utf8.ValidString(key) {
		return ErrNotUTF8
	}
	b.open[len(b.open)-1].key = key
	return nil
}

func (b *builder) Begin(kind Kind, n int) error {
	var next unfinished
	switch kind {
	case KindMap:
		if b.walker.inKey && !slices.ContainsFunc(b.open, func(u unfinished) bool { return u.instance }) {
			return errUnhashable
		}
		next.dict = make(map[string]any, n)
	case KindPairs:
		next.items = make([]any, 0, 2*n)
	case KindNew:
	default:
		next.items = make([]any, 0, n)
	}
	b.open = append(b.open, next)
	return nil
}

func (b *builder) Instance(module, class string) error {
	b.open = append(b.open, unfinished{items: []any{module, class}, instance: true})
	return nil
}

func (b *builder) End(kind Kind) error {
	top := b.open[len(b.open)-1]
	b.open = emptied(b.open, len(b.open)-1)
	switch {
	case b.walker.inKey && (kind == KindList || kind == KindTuple):
		return b.add(Tuple(top.items))
	case kind == KindMap:
		return b.add(top.dict)
	case kind == KindInstance:
		return b.add(Object{top.items[0].(string), top.items[1].(string), top.items[2].([]any), top.items[3]})
	case kind == KindPairs:
		dict := make(Dict, 0, len(top.items)/2)
		for pair := range slices.Chunk(top.items, 2) {
			dict = append(dict, Item{pair[0], pair[1]})
		}
		return b.add(dict)
	}
	return b.add(top.items)
}
