package codec

import (
	"errors"
	"math/big"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"
	"github.com/tinylib/msgp/msgp"

	"github.com/celery-headroom/headroom/protocol/pyvalue"
)

var (
	errMsgpackInteger = errors.New("msgpack has no integers past 64 bits; use the json or pickle serializer")
	errMsgpackKey     = errors.New("a worker reads a msgpack map only if its keys are strings; " +
		"use string keys, or the json or pickle serializer")
)

type msgpackWriter struct {
	walker pyvalue.Walker
	buf    []byte
}

var msgpackWriters = sync.Pool{New: func() any {
	w := &msgpackWriter{}
	w.walker.Writer = w
	return w
}}

func newMsgpackWriter(dst []byte, o Options) *msgpackWriter {
	w := msgpackWriters.Get().(*msgpackWriter)
	w.buf, w.walker.SortKeys = dst, o.SortKeys
	return w
}

func (w *msgpackWriter) finish(err error) ([]byte, error) {
	buf := w.buf
	w.buf = nil
	msgpackWriters.Put(w)
	if err != nil {
		return nil, err
	}
	return buf, nil
}

func (w *msgpackWriter) keep(buf []byte) error {
	w.buf = buf
	return nil
}

func (w *msgpackWriter) None() error             { return w.keep(msgp.AppendNil(w.buf)) }
func (w *msgpackWriter) Bool(b bool) error       { return w.keep(msgp.AppendBool(w.buf, b)) }
func (w *msgpackWriter) Int(n int64) error       { return w.keep(msgp.AppendInt64(w.buf, n)) }
func (w *msgpackWriter) Float(f float64) error   { return w.keep(msgp.AppendFloat64(w.buf, f)) }
func (w *msgpackWriter) Bytes(data []byte) error { return w.keep(msgp.AppendBytes(w.buf, data)) }
func (w *msgpackWriter) Time(t time.Time) error  { return w.keep(msgp.AppendTimeExt(w.buf, t)) }
func (w *msgpackWriter) Key(key string) error    { return w.Text(key) }
func (w *msgpackWriter) End(pyvalue.Kind) error  { return nil }

// msgpack has no dates, decimals or UUIDs. They go as the text that Python makes them from.

func (w *msgpackWriter) Date(d pyvalue.Date) error       { return w.Text(d.String()) }
func (w *msgpackWriter) Decimal(d pyvalue.Decimal) error { return w.Text(string(d)) }

func (w *msgpackWriter) UUID(id uuid.UUID) error {
	var text [36]byte
	return w.keep(msgp.AppendStringFromBytes(w.buf, pyvalue.AppendUUID(text[:0], id)))
}

func (w *msgpackWriter) Instance(module, class string) error { return errOnlyPickle(module, class) }

func (w *msgpackWriter) BigInt(n *big.Int) error {
	if !n.IsUint64() {
		return errMsgpackInteger
	}
	return w.keep(msgp.AppendUint64(w.buf, n.Uint64()))
}

func (w *msgpackWriter) Text(text string) error {
	if !utf8.ValidString(text) {
		return pyvalue.ErrNotUTF8
	}
	return w.keep(msgp.AppendString(w.buf, text))
}

func (w *msgpackWriter) Begin(kind pyvalue.Kind, n int) error {
	switch kind {
	case pyvalue.KindPairs:
		return errMsgpackKey
	case pyvalue.KindMap:
		return w.keep(msgp.AppendMapHeader(w.buf, uint32(n)))
	}
	return w.keep(msgp.AppendArrayHeader(w.buf, uint32(n)))
}
