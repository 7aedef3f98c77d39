package pickle

import (
	"errors"
	"math/big"
	"slices"

	"github.com/google/uuid"
	"github.com/nlpodyssey/gopickle/types"

	"github.com/celery-headroom/headroom/protocol/pyvalue"
)

// maxName bounds the name of a class with its module.
const maxName = 1024

// class is a class or function that a pickle names. Calling it records the call.
type class struct{ module, name string }

func newClass(module, name string) class {
	switch module { // protocols 0 to 2 use Python 2's names
	case "__builtin__", "exceptions":
		module = "builtins"
	case "copy_reg":
		module = "copyreg"
	}
	return class{module, name}
}

// instance records what a pickle does to an object.
type instance struct {
	class
	called  bool
	args    []any
	state   any
	items   []any
	entries types.Dict
}

func (c class) PyNew(args ...any) (any, error) { return &instance{class: c, args: args}, nil }

func (c class) Call(args ...any) (any, error) {
	var first class
	if len(args) > 0 {
		first, _ = args[0].(class)
	}
	switch {
	case first == class{}:
	case c == class{"builtins", "getattr"} && len(args) == 2:
		if name, ok := args[1].(string); ok && len(first.name)+len(name) < maxName {
			return class{first.module, first.name + "." + name}, nil
		}
	case c == class{"copyreg", "_reconstructor"} && len(args) == 3:
		// The last argument is the value of a built-in base class, or None.
		switch base := args[2].(type) {
		case nil:
			return first.PyNew()
		case *types.Tuple:
			return first.PyNew(*base...)
		case *types.Dict:
			return &instance{class: first, entries: slices.Clip(*base)}, nil
		case *types.List:
			return &instance{class: first, items: slices.Clip(*base)}, nil
		}
		return first.PyNew(args[2])
	}
	return &instance{class: c, called: true, args: args}, nil
}

// Call hides the method of the embedded class.
func (in *instance) Call(...any) (any, error) {
	return nil, errors.New("an instance is called like a class")
}

func (in *instance) Append(v any)       { in.items = append(in.items, v) }
func (in *instance) Set(key, value any) { in.entries.Set(key, value) }

func (in *instance) PySetState(state any) error {
	in.state = state
	return nil
}

// argument returns o's argument i if it is a T.
func argument[T any](o pyvalue.Object, i int) (v T, ok bool) {
	if i < len(o.Args) {
		v, ok = o.Args[i].(T)
	}
	return v, ok
}

// standardValue returns the plain form of an instance from Python's standard library.
func standardValue(o pyvalue.Object) (any, bool) {
	switch (class{o.Module, o.Class}) {
	case class{"datetime", "datetime"}:
		return datetimeValue(o)
	case class{"datetime", "date"}:
		return dateValue(o)
	case class{"datetime", "time"}:
		return clockValue(o)
	case class{"decimal", "Decimal"}:
		text, ok := argument[string](o, 0)
		return pyvalue.Decimal(text), ok
	case class{"uuid", "UUID"}:
		return uuidValue(o)
	case class{"builtins", "bytes"}, class{"builtins", "bytearray"}, class{"_codecs", "encode"}:
		return bytesValue(o)
	case class{"builtins", "set"}, class{"builtins", "frozenset"}, class{"builtins", "list"}, class{"collections", "deque"}:
		items, _ := argument[[]any](o, 0)
		return append([]any{}, items...), true
	case class{"collections", "OrderedDict"}, class{"builtins", "dict"}, class{"collections", "Counter"}:
		if len(o.Args) == 0 {
			return map[string]any{}, true
		}
		_, isMap := o.Args[0].(map[string]any)
		_, isDict := o.Args[0].(pyvalue.Dict)
		return o.Args[0], isMap || isDict
	case class{"collections", "defaultdict"}:
		return map[string]any{}, true
	}
	return nil, false
}

func uuidValue(o pyvalue.Object) (any, bool) {
	if text, ok := argument[string](o, 0); ok {
		id, err := uuid.Parse(text)
		return id, err == nil
	}
	state, _ := o.State.(map[string]any)
	var n big.Int
	var id uuid.UUID
	if state["int"] == nil || pyvalue.Assign(&n, state["int"]) != nil || n.Sign() < 0 || n.BitLen() > 8*len(id) {
		return nil, false
	}
	n.FillBytes(id[:])
	return id, true
}

// bytesValue reads bytes as protocols 0 to 2 write them: text in Latin-1.
func bytesValue(o pyvalue.Object) (any, bool) {
	if data, ok := argument[[]byte](o, 0); ok {
		return data, true
	}
	text, _ := argument[string](o, 0)
	if encoding, _ := argument[string](o, 1); len(o.Args) > 0 && encoding != "latin1" && encoding != "latin-1" {
		return nil, false
	}
	data := make([]byte, 0, len(text))
	for _, r := range text {
		data = append(data, byte(r))
	}
	return data, true
}

// clockValue returns a datetime.time as its ISO 8601 text, as it comes in JSON.
func clockValue(o pyvalue.Object) (any, bool) {
	packed, _ := argument[[]byte](o, 0)
	if len(packed) != 6 {
		return nil, false
	}
	const someDay = "\x07\xd0\x01\x01"
	full := append([]byte(someDay), packed...)
	full[len(someDay)] &^= foldBit
	t, ok := datetimeValue(pyvalue.Object{Args: append([]any{full}, o.Args[1:]...)})
	if !ok {
		return nil, false
	}
	text := string(pyvalue.AppendTime(nil, t)[len("2000-01-01T"):])
	if len(o.Args) == 1 {
		text = text[:len(text)-len("+00:00")]
	}
	return text, true
}
