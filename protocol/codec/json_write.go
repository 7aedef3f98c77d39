package codec

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"math/big"
	"strconv"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/celery-headroom/headroom/protocol/pyvalue"
)

// kombu takes an object with these two keys and no others as an envelope.
const (
	typeKey  = "__type__"
	valueKey = "__value__"
)

// maxJSONDigits is the longest integer that Python agrees to parse.
const maxJSONDigits = 4300

var (
	errLooksLikeEnvelope = errors.New(`a worker would take a dict with just the keys "__type__" and "__value__" ` +
		"for an encoded value, and change or discard it; add a key, or use the pickle or msgpack serializer")
	errLegacyBytes = errors.New("bytes have no form in the JSON of Celery 5.2; " +
		"send a string, or use the pickle or msgpack serializer")
	errLongInteger = fmt.Errorf("an integer of more than %d digits cannot be read from JSON by Python; "+
		"use the pickle serializer", maxJSONDigits)
)

// jsonWriter puts a comma after every value, and takes back the last of a container.
type jsonWriter struct {
	walker pyvalue.Walker
	buf    []byte
	legacy bool
	// exempt is Options.NotLegacy, if the options are Legacy.
	exempt string
	depth  int
	// open has an entry for each dict that is being written.
	open [pyvalue.MaxDepth + 2]struct{ size, envelopeKeys int }
}

var jsonWriters = sync.Pool{New: func() any {
	w := &jsonWriter{}
	w.walker = pyvalue.Walker{Writer: w, TextKeys: true}
	return w
}}

func newJSONWriter(dst []byte, o Options) *jsonWriter {
	w := jsonWriters.Get().(*jsonWriter)
	w.buf, w.depth, w.legacy, w.walker.SortKeys = dst, 0, o.Legacy, o.SortKeys
	if w.exempt = ""; o.Legacy {
		w.exempt = o.NotLegacy
	}
	return w
}

func (w *jsonWriter) finish(err error) ([]byte, error) {
	buf := w.buf
	w.buf = nil
	jsonWriters.Put(w)
	if err != nil {
		return nil, err
	}
	return buf, nil
}

func trimComma(buf []byte) []byte {
	if last := len(buf) - 1; last >= 0 && buf[last] == ',' {
		return buf[:last]
	}
	return buf
}

func (w *jsonWriter) value(buf []byte) error {
	buf = append(buf, ',')
	w.buf = buf
	return nil
}

func (w *jsonWriter) None() error           { return w.value(append(w.buf, "null"...)) }
func (w *jsonWriter) Bool(b bool) error     { return w.value(strconv.AppendBool(w.buf, b)) }
func (w *jsonWriter) Int(n int64) error     { return w.value(strconv.AppendInt(w.buf, n, 10)) }
func (w *jsonWriter) Float(f float64) error { return w.value(pyvalue.AppendFloat(w.buf, f)) }

func (w *jsonWriter) BigInt(n *big.Int) error {
	if n.BitLen() > 4*maxJSONDigits {
		return errLongInteger
	}
	buf := n.Append(w.buf, 10)
	if len(bytes.TrimPrefix(buf[len(w.buf):], []byte("-"))) > maxJSONDigits {
		return errLongInteger
	}
	return w.value(buf)
}

func (w *jsonWriter) Text(text string) (err error) {
	w.buf, err = appendQuoted(w.buf, text, ',')
	return err
}

func (w *jsonWriter) Key(key string) (err error) {
	if key == typeKey || key == valueKey {
		w.open[w.depth].envelopeKeys++
	}
	if w.exempt != "" && w.depth == 1 {
		w.legacy = key != w.exempt
	}
	w.buf, err = appendQuoted(w.buf, key, ':')
	return err
}

// openText starts a value that is text in an envelope or, for Celery 5.2, bare text.
func (w *jsonWriter) openText(kind string) []byte {
	if w.legacy {
		return append(w.buf, '"')
	}
	return append(append(append(w.buf, `{"`+typeKey+`":"`...), kind...), `","`+valueKey+`":"`...)
}

func (w *jsonWriter) closeText(buf []byte) error {
	if w.legacy {
		return w.value(append(buf, '"'))
	}
	return w.value(append(buf, `"}`...))
}

func (w *jsonWriter) Bytes(data []byte) error {
	if w.legacy {
		return errLegacyBytes
	}
	return w.closeText(AppendBase64(w.openText("base64"), data))
}

func (w *jsonWriter) Time(t time.Time) error {
	buf := pyvalue.AppendTime(w.openText("datetime"), t)
	if _, offset := t.Zone(); w.legacy && offset == 0 {
		buf = append(buf[:len(buf)-len("+00:00")], 'Z')
	}
	return w.closeText(buf)
}

func (w *jsonWriter) Date(d pyvalue.Date) error {
	buf := append(w.openText("date"), d.String()...)
	if w.legacy {
		buf = append(buf, "T00:00:00"...)
	}
	return w.closeText(buf)
}

func (w *jsonWriter) Decimal(d pyvalue.Decimal) error {
	return w.closeText(append(w.openText("decimal"), d...))
}

func (w *jsonWriter) UUID(id uuid.UUID) error {
	if w.legacy {
		return w.closeText(pyvalue.AppendUUID(w.openText("uuid"), id))
	}
	w.buf = append(w.buf, `{"`+typeKey+`":"uuid","`+valueKey+`":{"hex":"`...)
	return w.value(append(hex.AppendEncode(w.buf, id[:]), `"}}`...))
}

func (w *jsonWriter) Instance(module, class string) error { return errOnlyPickle(module, class) }

func (w *jsonWriter) Begin(kind pyvalue.Kind, n int) error {
	if kind != pyvalue.KindMap {
		w.buf = append(w.buf, '[')
		return nil
	}
	w.depth++
	w.open[w.depth].size, w.open[w.depth].envelopeKeys = n, 0
	w.buf = append(w.buf, '{')
	return nil
}

func (w *jsonWriter) End(kind pyvalue.Kind) error {
	if kind != pyvalue.KindMap {
		return w.value(append(trimComma(w.buf), ']'))
	}
	if dict := w.open[w.depth]; dict.size == 2 && dict.envelopeKeys == 2 {
		return errLooksLikeEnvelope
	}
	w.depth--
	return w.value(append(trimComma(w.buf), '}'))
}
