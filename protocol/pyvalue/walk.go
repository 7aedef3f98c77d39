package pyvalue

import (
	"math"
	"math/big"
	"reflect"
	"time"

	"github.com/google/uuid"
)

// Kind is a kind of container.
type Kind uint8

// The containers that a Writer is given.
const (
	KindList  Kind = iota
	KindTuple      // a Tuple, or a call's positional arguments
	KindMap        // a dict with text keys: Key comes before each value
	KindPairs      // any other dict: keys and values alternate
	// KindInstance is an Object. It holds KindCall or KindNew, then the state.
	KindInstance
	KindCall // the arguments with which a class is called
	KindNew  // empty: the instance is made without __init__
)

// Writer is a format. It gets the parts of a value in order, and returns an
// error for one that it cannot carry. All but text is known to be valid; Text
// and Key return ErrNotUTF8 themselves, so that text is scanned only once.
type Writer interface {
	None() error
	Bool(bool) error
	Int(int64) error
	// BigInt gets only integers outside the range of int64.
	BigInt(*big.Int) error
	Float(float64) error
	Text(string) error
	Bytes([]byte) error
	Time(time.Time) error
	Date(Date) error
	UUID(uuid.UUID) error
	Decimal(Decimal) error
	// Begin opens a container of n items or entries.
	Begin(kind Kind, n int) error
	// Instance opens a container of KindInstance.
	Instance(module, class string) error
	Key(string) error
	End(Kind) error
}

// Walker tells a Writer what a Go value is in Python. It is not safe for
// concurrent use. Reused, it allocates nothing for common values.
type Walker struct {
	Writer Writer
	// SortKeys writes Go maps in the order of their keys.
	SortKeys bool
	// TextKeys turns numbers and other scalar keys into text, as JSON needs.
	TextKeys bool

	preview int  // if not 0, the writer shows at most this many bytes
	inKey   bool // the value is a dict's key
	depth   int  // open containers
	hops    int  // references being followed
	size    int
	open    []reference // stacks, shared by all levels
	names   []string
	fields  []presentField
}

// Value writes v. An error is an *Error.
func (w *Walker) Value(v any) error {
	w.depth = 0
	return w.finish("", w.value(v))
}

// Args writes positional arguments as a tuple. Each may nest MaxDepth deep.
func (w *Walker) Args(args []any) error {
	w.depth = -1
	return w.finish("args", sequence(w, KindTuple, args, (*Walker).value))
}

// Named writes a dict, such as keyword arguments, that errors call root. Each
// of its values may nest MaxDepth deep.
func (w *Walker) Named(root string, values map[string]any) error {
	w.depth = -1
	return w.finish(root, textMap(w, values, (*Walker).value))
}

func (w *Walker) finish(root string, err error) error {
	w.hops, w.size = 0, 0
	if err == nil {
		return nil
	}
	w.open, w.names, w.fields = emptied(w.open, 0), emptied(w.names, 0), emptied(w.fields, 0)
	if is(err, stop) {
		return err
	}
	return Within(root, err)
}

// emptied cuts a stack back to n items, and lets go of the user's data.
func emptied[T any](stack []T, n int) []T {
	clear(stack[n:])
	return stack[:n]
}

// value has short cuts for the commonest types. The plans cover every type.
func (w *Walker) value(v any) error {
	switch v := v.(type) {
	case nil:
		return w.Writer.None()
	case string:
		return w.text(v)
	case int:
		return w.Writer.Int(int64(v))
	case int64:
		return w.Writer.Int(v)
	case float64:
		return w.Writer.Float(v)
	case bool:
		return w.Writer.Bool(v)
	case []byte:
		return w.bytes(v)
	case []any:
		if w.depth < watchDepth {
			return sequence(w, KindList, v, (*Walker).value)
		}
	case map[string]any:
		if w.depth < watchDepth {
			return textMap(w, v, (*Walker).value)
		}
	case Dict:
		if w.depth < watchDepth {
			return w.dict(v)
		}
	}
	rv := reflect.ValueOf(v)
	return planFor(rv.Type()).write(w, rv)
}

func (w *Walker) text(s string) error {
	if w.size += len(s); w.size > MaxSize && w.preview == 0 {
		return errSendSize
	}
	return w.Writer.Text(s)
}

func (w *Walker) bytes(b []byte) error {
	if w.size += len(b); w.size > MaxSize && w.preview == 0 {
		return errSendSize
	}
	return w.Writer.Bytes(b)
}

func (w *Walker) float(f float64) error { return w.Writer.Float(f) }

func (w *Walker) unsigned(n uint64) error {
	if n > math.MaxInt64 {
		return w.Writer.BigInt(new(big.Int).SetUint64(n))
	}
	return w.Writer.Int(int64(n))
}

func (w *Walker) bigInt(n *big.Int) error {
	if n.IsInt64() {
		return w.Writer.Int(n.Int64())
	}
	w.size += n.BitLen() / 8
	return w.Writer.BigInt(n)
}

func (w *Walker) time(t time.Time) error {
	if err := checkTime(t); err != nil {
		return err
	}
	return w.Writer.Time(t)
}

func (w *Walker) date(d Date) error {
	if err := d.check(); err != nil {
		return err
	}
	return w.Writer.Date(d)
}

func (w *Walker) decimal(d Decimal) error {
	if err := d.check(); err != nil {
		return err
	}
	w.size += len(d)
	return w.Writer.Decimal(d)
}

// begin opens a container. Unless it reports true, the caller returns the
// error, which is nil if the writer wants the container left out.
func (w *Walker) begin(kind Kind, n int) (bool, error) {
	if w.depth >= MaxDepth {
		return false, errSendDepth
	}
	if w.size += ContainerSize(n); w.size > MaxSize && w.preview == 0 {
		return false, errSendSize
	}
	return w.entered(w.Writer.Begin(kind, n))
}

func (w *Walker) entered(err error) (bool, error) {
	switch {
	case err == nil:
		w.depth++
		return true, nil
	case is(err, skip):
		return false, nil
	}
	return false, err
}

func (w *Walker) end(kind Kind) error {
	w.depth--
	return w.Writer.End(kind)
}

func sequence[T any](w *Walker, kind Kind, items []T, write func(*Walker, T) error) error {
	if ok, err := w.begin(kind, len(items)); !ok {
		return err
	}
	for i, item := range items {
		if err := write(w, item); err != nil {
			return atIndex(i, err)
		}
	}
	return w.end(kind)
}

func (w *Walker) object(o Object) error {
	if err := o.check(); err != nil {
		return err
	}
	if ok, err := w.entered(w.Writer.Instance(o.Module, o.Class)); !ok {
		return err
	}
	kind := KindCall
	if o.Args == nil {
		kind = KindNew
	}
	if err := sequence(w, kind, o.Args, (*Walker).value); err != nil {
		return atName("Args", err)
	}
	if err := w.value(o.State); err != nil {
		return atName("State", err)
	}
	return w.end(KindInstance)
}
