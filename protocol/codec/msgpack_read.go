package codec

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"strings"
	"unicode/utf8"

	"github.com/tinylib/msgp/msgp"

	"github.com/celery-headroom/headroom/protocol/pyvalue"
)

var errMsgpackShort = errors.New("it ends early, or claims more items than it has")

type msgpackReader struct {
	rest []byte
	// unclaimed is how many more items the containers may claim. Each takes a
	// byte at least, so all of them together cannot outnumber the input's bytes.
	unclaimed uint64
	size      int // towards pyvalue.MaxSize
}

func decodeMsgpack(data []byte) (any, error) {
	r := msgpackReader{rest: data, unclaimed: uint64(len(data))}
	v, err := r.value(0)
	if err == nil && len(r.rest) > 0 {
		err = errors.New("more data follows the value")
	}
	if err != nil {
		return nil, fmt.Errorf("reading msgpack: %w", err)
	}
	return v, nil
}

// read consumes a value with one of msgp's functions.
func read[T any](r *msgpackReader, next func([]byte) (T, []byte, error)) (v T, err error) {
	v, r.rest, err = next(r.rest)
	return v, err
}

func (r *msgpackReader) value(depth int) (_ any, err error) {
	if len(r.rest) == 0 {
		return nil, errMsgpackShort
	}
	switch msgp.NextType(r.rest) {
	case msgp.NilType:
		r.rest, err = msgp.ReadNilBytes(r.rest)
		return nil, err
	case msgp.BoolType:
		return read(r, msgp.ReadBoolBytes)
	case msgp.IntType:
		return read(r, msgp.ReadInt64Bytes)
	case msgp.UintType:
		n, err := read(r, msgp.ReadUint64Bytes)
		if n > math.MaxInt64 {
			return new(big.Int).SetUint64(n), err
		}
		return int64(n), err
	case msgp.Float32Type, msgp.Float64Type:
		return read(r, msgp.ReadFloat64Bytes)
	case msgp.StrType:
		text, err := read(r, msgp.ReadStringBytes)
		if !utf8.ValidString(text) {
			text = strings.ToValidUTF8(text, "\uFFFD")
		}
		return text, err
	case msgp.BinType:
		data, err := read(r, msgp.ReadBytesZC)
		return append([]byte{}, data...), err
	case msgp.ArrayType:
		return r.list(depth)
	case msgp.MapType:
		return r.dict(depth)
	}
	return r.extension()
}

// extension reads a timestamp, or gives any other extension as Python's ExtType.
func (r *msgpackReader) extension() (any, error) {
	const timestamp = -1
	after, err := msgp.Skip(r.rest)
	if err != nil {
		return nil, err
	}
	// The type code follows the length, which the fixed-size forms don't have.
	codeAt := 1
	if first := r.rest[0]; first >= 0xc7 && first <= 0xc9 {
		codeAt += 1 << (first - 0xc7)
	}
	whole := r.rest[:len(r.rest)-len(after)]
	if codeAt >= len(whole) {
		return nil, errMsgpackShort
	}
	code := int8(whole[codeAt])
	if code == timestamp {
		return read(r, msgp.ReadTimeUTCBytes)
	}
	r.rest = after
	return pyvalue.Object{Module: "msgpack.ext", Class: "ExtType", Args: []any{int64(code), append([]byte{}, whole[codeAt+1:]...)}}, nil
}

// open reads a container's header, in which each entry is so many values.
func (r *msgpackReader) open(header func([]byte) (uint32, []byte, error), values uint64, depth int) (int, error) {
	n, err := read(r, header)
	switch {
	case err != nil:
		return 0, err
	case depth >= pyvalue.MaxReadDepth:
		return 0, fmt.Errorf("%w: the limit is %d levels", pyvalue.ErrTooDeep, pyvalue.MaxReadDepth)
	case values*uint64(n) > r.unclaimed:
		return 0, errMsgpackShort
	}
	r.unclaimed -= values * uint64(n)
	if r.size += pyvalue.ContainerSize(int(n)); r.size > pyvalue.MaxSize {
		return 0, fmt.Errorf("%w: reading it would take over 1 GiB", pyvalue.ErrTooLarge)
	}
	return int(n), nil
}

func (r *msgpackReader) list(depth int) (any, error) {
	n, err := r.open(msgp.ReadArrayHeaderBytes, 1, depth)
	list := make([]any, n)
	for i := 0; i < n && err == nil; i++ {
		list[i], err = r.value(depth + 1)
	}
	return list, err
}

func (r *msgpackReader) dict(depth int) (any, error) {
	n, err := r.open(msgp.ReadMapHeaderBytes, 2, depth)
	dict := make(pyvalue.Dict, n)
	for i := 0; i < n && err == nil; i++ {
		if dict[i].Key, err = r.value(depth + 1); err == nil {
			dict[i].Value, err = r.value(depth + 1)
		}
	}
	return dict.Collapse(), err
}
