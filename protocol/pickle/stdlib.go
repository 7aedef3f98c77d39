package pickle

import (
	"math/big"

	"github.com/google/uuid"

	"github.com/celery-headroom/headroom/protocol/pyvalue"
)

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
		if len(o.Args) == 0 {
			return []any{}, true
		}
		return argument[[]any](o, 0)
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
