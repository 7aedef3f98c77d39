package pyvalue

import (
	"encoding/hex"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"
)

// AppendRepr appends v as Celery's saferepr shows it: three levels deep, in at
// most limit bytes of valid UTF-8. What does not fit, or has no Python form,
// ends the text with "...". The cost depends on limit and not on v's size.
func AppendRepr(dst []byte, v any, limit int) []byte {
	r := newRepr(dst, limit)
	return r.finish(r.walker.Value(v))
}

// AppendArgsRepr is AppendRepr for positional arguments, which show as a tuple.
func AppendArgsRepr(dst []byte, args []any, limit int) []byte {
	if len(args) == 0 && limit >= 2 {
		return append(dst, "()"...)
	}
	r := newRepr(dst, limit)
	return r.finish(r.walker.Args(args))
}

// AppendKwargsRepr is AppendRepr for keyword arguments.
func AppendKwargsRepr(dst []byte, kwargs map[string]any, limit int) []byte {
	if len(kwargs) == 0 && limit >= 2 {
		return append(dst, "{}"...)
	}
	r := newRepr(dst, limit)
	return r.finish(r.walker.Named("kwargs", kwargs))
}

// reprLevels is saferepr's maxlevels.
const reprLevels = 3

// repr is the Writer behind AppendRepr. It writes a little past its end, and
// finish cuts the text back.
type repr struct {
	walker     Walker
	buf        []byte
	start, end int
	cutInText  bool
	depth      int
	open       [reprLevels + 1]reprLevel
}

type reprLevel struct {
	closer string
	dict   bool
	parts  int // keys and values written
}

var reprs = sync.Pool{New: func() any {
	r := &repr{}
	r.walker = Walker{Writer: r, SortKeys: true}
	return r
}}

func newRepr(dst []byte, limit int) *repr {
	limit = min(max(limit, 0), MaxSize/8)
	r := reprs.Get().(*repr)
	r.buf, r.start, r.end, r.walker.preview = dst, len(dst), len(dst)+limit, limit+1
	r.depth, r.cutInText, r.open[0] = 0, false, reprLevel{}
	return r
}

func (r *repr) finish(err error) []byte {
	buf := r.buf
	if err != nil {
		tail := append(make([]byte, 0, 16), "..."...)
		if r.cutInText {
			tail = append(tail, '\'')
		}
		for level := r.depth; level > 0; level-- {
			tail = append(tail, r.open[level].closer...)
		}
		tail = tail[:min(len(tail), r.end-r.start)]
		cut := min(len(buf), r.end-len(tail))
		for cut > r.start && cut < len(buf) && !utf8.RuneStart(buf[cut]) {
			cut--
		}
		buf = append(buf[:cut], tail...)
	}
	r.buf = nil
	reprs.Put(r)
	return buf
}

// next returns the buffer with the separator that precedes the next part.
func (r *repr) next() []byte {
	level := &r.open[r.depth]
	level.parts++
	switch {
	case level.parts == 1:
		return r.buf
	case level.dict && level.parts%2 == 0:
		return append(r.buf, ": "...)
	}
	return append(r.buf, ", "...)
}

func (r *repr) keep(buf []byte) error {
	if r.buf = buf; len(buf) > r.end {
		return stop
	}
	return nil
}

func (r *repr) word(text string) error { return r.keep(append(r.next(), text...)) }

func (r *repr) None() error          { return r.word("None") }
func (r *repr) Int(n int64) error    { return r.keep(strconv.AppendInt(r.next(), n, 10)) }
func (r *repr) Key(key string) error { return r.Text(key) }

func (r *repr) Bool(b bool) error {
	if b {
		return r.word("True")
	}
	return r.word("False")
}

func (r *repr) BigInt(n *big.Int) error {
	if n.BitLen()/4 > r.end-len(r.buf) {
		return stop
	}
	return r.keep(n.Append(r.next(), 10))
}

func (r *repr) Float(f float64) error {
	switch {
	case math.IsNaN(f):
		return r.word("nan")
	case math.IsInf(f, 1):
		return r.word("inf")
	case math.IsInf(f, -1):
		return r.word("-inf")
	}
	return r.keep(AppendFloat(r.next(), f))
}

// visible returns enough of text to fill the repr, and splits no character.
func visible[T string | []byte](r *repr, text T) T {
	n := r.end - len(r.buf) + utf8.UTFMax
	if n >= len(text) {
		return text
	}
	for least := n - utf8.UTFMax + 1; n > least && !utf8.RuneStart(text[n]); {
		n--
	}
	return text[:n]
}

func (r *repr) Text(text string) error {
	if text = visible(r, text); !utf8.ValidString(text) {
		text = strings.ToValidUTF8(text, "\uFFFD")
	}
	buf := append(r.next(), '\'')
	for {
		at := strings.IndexByte(text, '\'')
		if at < 0 {
			return r.closeText(append(buf, text...))
		}
		buf, text = append(append(buf, text[:at]...), `\'`...), text[at+1:]
	}
}

func (r *repr) Bytes(b []byte) error {
	b = visible(r, b)
	buf := append(r.next(), "b'"...)
	if utf8.Valid(b) {
		return r.closeText(append(buf, b...))
	}
	return r.closeText(hex.AppendEncode(buf, b))
}

func (r *repr) closeText(buf []byte) error {
	r.cutInText = len(buf) >= r.end
	return r.keep(append(buf, '\''))
}

func appendNumbers(buf []byte, numbers ...int) []byte {
	for i, n := range numbers {
		if i > 0 {
			buf = append(buf, ", "...)
		}
		buf = strconv.AppendInt(buf, int64(n), 10)
	}
	return buf
}

func (r *repr) Time(t time.Time) error {
	year, month, day := t.Date()
	hour, minute, second := t.Clock()
	numbers := []int{year, int(month), day, hour, minute, second, t.Nanosecond() / 1000}
	for len(numbers) > 5 && numbers[len(numbers)-1] == 0 {
		numbers = numbers[:len(numbers)-1]
	}
	buf := appendNumbers(append(r.next(), "datetime.datetime("...), numbers...)
	buf = append(buf, ", tzinfo=datetime.timezone"...)
	_, offset := t.Zone()
	if offset == 0 {
		return r.keep(append(buf, ".utc)"...))
	}
	buf = append(buf, "(datetime.timedelta("...)
	if offset < 0 {
		buf, offset = append(buf, "days=-1, "...), offset+24*60*60
	}
	return r.keep(append(appendNumbers(append(buf, "seconds="...), offset), ")))"...))
}

func (r *repr) Date(d Date) error {
	return r.keep(append(appendNumbers(append(r.next(), "datetime.date("...), d.Year, int(d.Month), d.Day), ')'))
}

func (r *repr) UUID(id uuid.UUID) error {
	return r.keep(append(AppendUUID(append(r.next(), "UUID('"...), id), "')"...))
}

func (r *repr) Decimal(d Decimal) error {
	return r.keep(append(append(append(r.next(), "Decimal('"...), visible(r, string(d))...), "')"...))
}

func (r *repr) Instance(module, class string) error {
	if err := r.keep(fmt.Appendf(r.next(), "<%s.%s object>", module, class)); err != nil {
		return err
	}
	return skip
}

func (r *repr) Begin(kind Kind, n int) error {
	opener, level := byte('['), reprLevel{closer: "]"}
	switch {
	case kind == KindMap || kind == KindPairs:
		opener, level = '{', reprLevel{closer: "}", dict: true}
	case kind == KindTuple && n == 1:
		opener, level.closer = '(', ",)"
	case kind == KindTuple:
		opener, level.closer = '(', ")"
	}
	buf := append(r.next(), opener)
	if r.depth == reprLevels {
		if err := r.keep(append(append(buf, "..."...), level.closer...)); err != nil {
			return err
		}
		return skip
	}
	if err := r.keep(buf); err != nil {
		return err
	}
	r.depth++
	r.open[r.depth] = level
	return nil
}

func (r *repr) End(Kind) error {
	if err := r.keep(append(r.buf, r.open[r.depth].closer...)); err != nil {
		return err
	}
	r.depth--
	return nil
}
