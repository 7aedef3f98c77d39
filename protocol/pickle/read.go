package pickle

import (
	"bytes"
	"errors"
	"fmt"
	"math/big"
	"strings"
	"unicode/utf8"

	gopickle "github.com/nlpodyssey/gopickle/pickle"
	"github.com/nlpodyssey/gopickle/types"

	"github.com/celery-headroom/headroom/protocol/pyvalue"
)

// A pickle can use one part many times, and a tree cannot. The tree may have
// baseItems items, and itemsPerByte more for each byte of the pickle.
const (
	baseItems    = 2 << 20
	itemsPerByte = 4
	// A container or a text of this length counts as so many items.
	containerItems = 4
	bytesPerItem   = 128
)

var (
	errTooDeep = fmt.Errorf("%w: the limit is %d levels, or it has a cycle", pyvalue.ErrTooDeep, pyvalue.MaxReadDepth)
	errExpands = fmt.Errorf("%w: it repeats shared parts too often, or has a cycle", pyvalue.ErrTooLarge)
)

// Unmarshal reads a pickle of protocol 0 to 5 into the types that
// [pyvalue.Plain] returns. Tuples and sets become []any. An instance of a class
// that is not known here becomes a [pyvalue.Object]; nothing is imported or called.
func Unmarshal(data []byte) (v any, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("it is malformed: %.200v", cause)
		}
		if err != nil {
			v, err = nil, fmt.Errorf("reading a pickle: %w", err)
		}
	}()
	p, err := scan(data)
	if err != nil {
		return nil, err
	}
	loaded, err := p.run()
	if err != nil {
		return nil, fmt.Errorf("it is malformed: %.200s", err.Error())
	}
	c := converter{items: baseItems + itemsPerByte*len(data)}
	return c.value(loaded, 0)
}

func (p *program) run() (_ any, err error) {
	defer func() {
		if recover() != nil { // as gopickle does on a key with no value
			err = errors.New("an opcode has the wrong operands")
		}
	}()
	machine := gopickle.NewUnpickler(bytes.NewReader(p.code))
	machine.PersistentLoad = p.load
	return machine.Load()
}

// converter turns gopickle's graph into a tree.
type converter struct {
	items int // how many more the tree may have
}

func (c *converter) spend(items int) error {
	if c.items -= items; c.items < 0 {
		return errExpands
	}
	return nil
}

func (c *converter) value(v any, depth int) (any, error) {
	switch v := v.(type) {
	case int:
		return int64(v), nil
	case *big.Int:
		if v.IsInt64() {
			return v.Int64(), nil
		}
		return v, c.spend(v.BitLen() / 8 / bytesPerItem)
	case string:
		if !utf8.ValidString(v) { // a lone surrogate
			return strings.ToValidUTF8(v, "\uFFFD"), c.spend(len(v) / 8)
		}
		return v, c.spend(len(v) / bytesPerItem)
	case []byte:
		return v, c.spend(len(v) / bytesPerItem)
	case *types.ByteArray:
		return c.value([]byte(*v), depth)
	case class:
		return v.module + "." + v.name, c.spend((len(v.module) + len(v.name)) / 16)
	case *types.List:
		return c.list(*v, depth)
	case *types.Tuple:
		return c.list(*v, depth)
	case *types.Dict:
		return c.dict(*v, depth)
	case *instance:
		return c.instance(v, depth)
	}
	return v, nil // nil, bool or float64
}

func (c *converter) enter(items, depth int) error {
	if depth >= pyvalue.MaxReadDepth {
		return errTooDeep
	}
	return c.spend(containerItems + items)
}

func (c *converter) list(items []any, depth int) (_ []any, err error) {
	if err := c.enter(len(items), depth); err != nil {
		return nil, err
	}
	list := make([]any, len(items))
	for i, item := range items {
		if list[i], err = c.value(item, depth+1); err != nil {
			return nil, err
		}
	}
	return list, nil
}

func (c *converter) dict(entries types.Dict, depth int) (_ any, err error) {
	if err := c.enter(2*len(entries), depth); err != nil {
		return nil, err
	}
	dict := make(pyvalue.Dict, len(entries))
	for i, entry := range entries {
		if dict[i].Key, err = c.value(entry.Key, depth+1); err != nil {
			return nil, err
		}
		if dict[i].Value, err = c.value(entry.Value, depth+1); err != nil {
			return nil, err
		}
	}
	return dict.Collapse(), nil
}

func (c *converter) instance(in *instance, depth int) (_ any, err error) {
	switch { // a subclass of dict or list is its contents
	case in.contents != nil:
		return c.value(in.contents, depth)
	case len(in.entries) > 0:
		return c.dict(in.entries, depth)
	case len(in.items) > 0:
		return c.list(in.items, depth)
	}
	if err := c.enter(1, depth); err != nil {
		return nil, err
	}
	o := pyvalue.Object{Module: in.module, Class: in.name}
	if in.called || len(in.args) > 0 {
		if o.Args, err = c.list(in.args, depth); err != nil {
			return nil, err
		}
	}
	if in.keywords != nil {
		keywords, err := c.value(in.keywords, depth+1)
		if err != nil {
			return nil, err
		}
		o.Args = append(o.Args, keywords)
	}
	if o.State, err = c.value(in.state, depth+1); err != nil {
		return nil, err
	}
	v, ok := standardValue(o)
	if !ok {
		return o, nil
	}
	if data, ok := v.([]byte); ok { // it may be a copy
		err = c.spend(len(data) / 16)
	}
	return v, err
}
