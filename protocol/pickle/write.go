package pickle

import (
	"encoding/binary"
	"encoding/hex"
	"math"
	"math/big"
	"slices"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/celery-headroom/headroom/protocol/pyvalue"
)

// Marshal returns the pickle of v. Maps are written in the order of their keys,
// so equal values give equal bytes.
func Marshal(v any) ([]byte, error) { return Append(nil, v) }

// Append appends what Marshal returns.
func Append(dst []byte, v any) ([]byte, error) {
	w := newWriter(append(dst, opProto, protocol), true)
	return w.finish(w.walker.Value(v), opStop)
}

// AppendArguments starts the pickle of the tuple (args, kwargs, embed).
func AppendArguments(dst []byte, args []any, kwargs map[string]any, sortKeys bool) ([]byte, error) {
	w := newWriter(append(dst, opProto, protocol), sortKeys)
	err := w.walker.Args(args)
	if err == nil {
		err = w.walker.Named("kwargs", kwargs)
	}
	return w.finish(err)
}

// AppendEmbed ends what AppendArguments started.
func AppendEmbed(dst []byte, embed map[string]any, sortKeys bool) ([]byte, error) {
	w := newWriter(dst, sortKeys)
	return w.finish(w.walker.Named("embed", embed), opTuple3, opStop)
}

// writer writes one frame. Without frames, Python reads a stream byte by byte.
type writer struct {
	walker pyvalue.Walker
	buf    []byte
	frame  int // where the frame's content starts
	none   int // where the last None ends
}

var writers = sync.Pool{New: func() any {
	w := &writer{}
	w.walker.Writer = w
	return w
}}

func newWriter(dst []byte, sortKeys bool) *writer {
	w := writers.Get().(*writer)
	w.buf = binary.LittleEndian.AppendUint64(append(dst, opFrame), 0) // finish fills in the length
	w.frame, w.none, w.walker.SortKeys = len(w.buf), 0, sortKeys
	return w
}

func (w *writer) finish(err error, last ...byte) ([]byte, error) {
	buf := w.buf
	buf = append(buf, last...)
	binary.LittleEndian.PutUint64(buf[w.frame-8:], uint64(len(buf)-w.frame))
	w.buf = nil
	writers.Put(w)
	if err != nil {
		return nil, err
	}
	return buf, nil
}

func (w *writer) put(ops ...byte) error {
	w.buf = append(w.buf, ops...)
	return nil
}

func (w *writer) None() error {
	w.none = len(w.buf) + 1
	return w.put(opNone)
}

func (w *writer) Bool(b bool) error {
	if b {
		return w.put(opNewTrue)
	}
	return w.put(opNewFalse)
}

func (w *writer) Int(n int64) error {
	w.buf = appendInt(w.buf, n)
	return nil
}

func appendInt(dst []byte, n int64) []byte {
	switch {
	case n >= 0 && n <= math.MaxUint8:
		return append(dst, opBinInt1, byte(n))
	case n >= 0 && n <= math.MaxUint16:
		return binary.LittleEndian.AppendUint16(append(dst, opBinInt2), uint16(n))
	case n >= math.MinInt32 && n <= math.MaxInt32:
		return binary.LittleEndian.AppendUint32(append(dst, opBinInt), uint32(n))
	}
	return binary.LittleEndian.AppendUint64(append(dst, opLong1, 8), uint64(n))
}

func (w *writer) BigInt(n *big.Int) error {
	data := make([]byte, n.BitLen()/8+1)
	if n.Sign() < 0 {
		n = new(big.Int).Add(n, modulus(len(data)))
	}
	slices.Reverse(n.FillBytes(data))
	w.buf = appendSized(w.buf, opLong1, opLong4, data)
	return nil
}

// modulus is what two's complement in size bytes adds to a negative number.
func modulus(size int) *big.Int { return new(big.Int).Lsh(big.NewInt(1), uint(8*size)) }

func (w *writer) Float(f float64) error {
	bits := math.Float64bits(f)
	if math.IsNaN(f) {
		bits = 0x7ff8 << 48 // Python's own, so that every NaN gives the same bytes
	}
	w.buf = binary.BigEndian.AppendUint64(append(w.buf, opBinFloat), bits)
	return nil
}

// appendSized relies on pyvalue.MaxSize, under which a length fits four bytes.
func appendSized[T string | []byte](dst []byte, short, long byte, data T) []byte {
	if len(data) <= math.MaxUint8 {
		return append(append(dst, short, byte(len(data))), data...)
	}
	return append(binary.LittleEndian.AppendUint32(append(dst, long), uint32(len(data))), data...)
}

func appendText[T string | []byte](dst []byte, text T) []byte {
	return appendSized(dst, opShortBinUnicode, opBinUnicode, text)
}

func (w *writer) Text(text string) error {
	if !utf8.ValidString(text) {
		return pyvalue.ErrNotUTF8
	}
	w.buf = appendText(w.buf, text)
	return nil
}

func (w *writer) Key(key string) error { return w.Text(key) }

func (w *writer) Bytes(data []byte) error {
	w.buf = appendSized(w.buf, opShortBinBytes, opBinBytes, data)
	return nil
}

// Time writes the packed form that datetime itself pickles. In the literals
// here, "c" is opGlobal.
func (w *writer) Time(t time.Time) error {
	year, month, day := t.Date()
	hour, minute, second := t.Clock()
	micros := t.Nanosecond() / 1000
	_, offset := t.Zone()
	w.buf = append(w.buf, "cdatetime\ndatetime\n"...)
	w.buf = append(w.buf, opShortBinBytes, 10, byte(year>>8), byte(year), byte(month), byte(day),
		byte(hour), byte(minute), byte(second), byte(micros>>16), byte(micros>>8), byte(micros))
	w.buf = append(w.buf, "cdatetime\ntimezone\ncdatetime\ntimedelta\n"...)
	w.buf = appendInt(appendInt(appendInt(w.buf, 0), int64(offset)), 0)
	return w.put(opTuple3, opReduce, opTuple1, opReduce, opTuple2, opReduce)
}

func (w *writer) Date(d pyvalue.Date) error {
	w.buf = append(w.buf, "cdatetime\ndate\n"...)
	return w.put(opShortBinBytes, 4, byte(d.Year>>8), byte(d.Year), byte(d.Month), byte(d.Day), opTuple1, opReduce)
}

func (w *writer) UUID(id uuid.UUID) error {
	w.buf = hex.AppendEncode(append(append(w.buf, "cuuid\nUUID\n"...), opShortBinUnicode, 32), id[:])
	return w.put(opTuple1, opReduce)
}

func (w *writer) Decimal(d pyvalue.Decimal) error {
	w.buf = appendText(append(w.buf, "cdecimal\nDecimal\n"...), string(d))
	return w.put(opTuple1, opReduce)
}

func (w *writer) Instance(module, class string) error {
	w.buf = appendText(appendText(w.buf, module), class)
	return w.put(opStackGlobal)
}

func (w *writer) Begin(pyvalue.Kind, int) error { return w.put(opMark) }

func (w *writer) End(kind pyvalue.Kind) error {
	switch kind {
	case pyvalue.KindList:
		return w.put(opList)
	case pyvalue.KindTuple:
		return w.put(opTuple)
	case pyvalue.KindMap, pyvalue.KindPairs:
		return w.put(opDict)
	case pyvalue.KindCall:
		return w.put(opTuple, opReduce)
	case pyvalue.KindNew:
		return w.put(opTuple, opNewObj)
	}
	if w.none == len(w.buf) { // an instance with no state
		w.buf, w.none = w.buf[:len(w.buf)-1], 0
		return nil
	}
	return w.put(opBuild)
}
