package codec_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"math/big"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/celery-headroom/headroom/protocol/codec"
	"github.com/celery-headroom/headroom/protocol/pyvalue"
)

var serializers = []codec.Serializer{codec.JSON, codec.Pickle, codec.Msgpack}

var (
	moment = time.Date(2027, 1, 2, 3, 4, 5, 6000, time.UTC)
	id     = uuid.MustParse("0979e422-bc24-4b5a-a6fd-2dd42699e277")
)

func mustAppend(t testing.TB, s codec.Serializer, v any, o codec.Options) []byte {
	t.Helper()
	data, err := s.Append(nil, v, o)
	if err != nil {
		t.Fatalf("%s: %v", s, err)
	}
	return data
}

func power(base, exponent int64) *big.Int {
	return new(big.Int).Exp(big.NewInt(base), big.NewInt(exponent), nil)
}

func TestNames(t *testing.T) {
	for name, want := range map[string]codec.Serializer{"": codec.JSON, "json": codec.JSON, "Pickle": codec.Pickle, "msgpack": codec.Msgpack} {
		if got, err := codec.ParseSerializer(" " + name + "\n"); got != want || err != nil {
			t.Errorf("ParseSerializer(%q) = %v, %v", name, got, err)
		}
		if got, err := codec.ForContentType(want.ContentType() + "; charset=utf-8"); got != want || err != nil {
			t.Errorf("ForContentType of %v = %v, %v", want, got, err)
		}
	}
	for name, want := range map[string]codec.Compression{"": codec.None, "gzip": codec.Zlib, "zlib": codec.Zlib, "zstd": codec.Zstd, "Zstandard": codec.Zstd} {
		if got, err := codec.ParseCompression(name + " "); got != want || err != nil {
			t.Errorf("ParseCompression(%q) = %v, %v", name, got, err)
		}
		if got, err := codec.CompressionForHeader(want.Header()); got != want || err != nil {
			t.Errorf("CompressionForHeader of %v = %v, %v", want, got, err)
		}
	}
	_, yaml := codec.ParseSerializer("yaml")
	_, text := codec.ForContentType("text/plain")
	_, bzip := codec.ParseCompression("bzip2")
	_, header := codec.CompressionForHeader("application/x-bz2")
	for name, err := range map[string]error{"yaml": yaml, "text/plain": text, "bzip2": bzip, "x-bz2": header} {
		if err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s gave %v", name, err)
		}
	}
}

func TestJSONForms(t *testing.T) {
	for _, c := range []struct {
		value        any
		want, legacy string
	}{
		{[]any{2.0, math.Copysign(0, -1), 1e16, 1e-5, float32(0.1), math.Inf(-1)}, `[2.0,-0.0,1e+16,1e-05,0.1,-Infinity]`, ""},
		{[]any{[]int(nil), map[string]int(nil), "a,"}, `[[],{},"a,"]`, ""},
		{map[int]string{10: "b", 9: "a"}, `{"9":"a","10":"b"}`, ""},
		{"<\x00\"\\\n中\x7f", `"<\u0000\"\\\n中` + "\x7f\"", ""},
		{map[string]int{"__type__": 1, "__value__": 2, "x": 3}, `{"__type__":1,"__value__":2,"x":3}`, ""},
		{moment, `{"__type__":"datetime","__value__":"2027-01-02T03:04:05.000006+00:00"}`, `"2027-01-02T03:04:05.000006Z"`},
		{pyvalue.DateOf(moment), `{"__type__":"date","__value__":"2027-01-02"}`, `"2027-01-02T00:00:00"`},
		{pyvalue.Decimal("1.10"), `{"__type__":"decimal","__value__":"1.10"}`, `"1.10"`},
		{id, `{"__type__":"uuid","__value__":{"hex":"0979e422bc244b5aa6fd2dd42699e277"}}`, `"` + id.String() + `"`},
	} {
		if c.legacy == "" {
			c.legacy = c.want
		}
		for legacy, want := range map[bool]string{false: c.want, true: c.legacy} {
			if got := mustAppend(t, codec.JSON, c.value, codec.Options{Legacy: legacy, SortKeys: true}); string(got) != want {
				t.Errorf("legacy %v: got %s, want %s", legacy, got, want)
			}
		}
	}
}

func TestRefusals(t *testing.T) {
	type envelope struct {
		Type  string `json:"__type__"`
		Value any    `json:"__value__"`
	}
	instance := pyvalue.Object{Module: "app", Class: "User"}
	for _, c := range []struct {
		serializer codec.Serializer
		value      any
		want       string
	}{
		{codec.JSON, map[string]any{"__type__": "x", "__value__": map[string]any{"a": 1}}, `kwargs.x[0]: a worker would take`},
		{codec.JSON, envelope{"uuid", "1"}, `kwargs.x[0]: a worker would take`},
		{codec.JSON, json.RawMessage(`{"__value__":1,"\u005f_type__":2}`), `kwargs.x[0]: a worker would take`},
		{codec.JSON, pyvalue.Dict{{Key: 1}, {Key: "1"}}, `kwargs.x[0].1: the key occurs twice`},
		{codec.JSON, map[[2]int]int{{1, 2}: 3}, `kwargs.x[0][(1, 2)]: this key has no form as text`},
		{codec.JSON, power(10, 4300), "more than 4300 digits"},
		{codec.JSON, []byte("a"), "no form in the JSON of Celery 5.2"},
		{codec.JSON, instance, "only the pickle serializer"},
		{codec.Msgpack, instance, "only the pickle serializer"},
		{codec.Msgpack, map[int]int{1: 2}, "only if its keys are strings"},
		{codec.Msgpack, power(2, 64), "past 64 bits"},
		{codec.Pickle, pyvalue.Dict{{Key: map[string]int{}}}, "cannot be a key"},
		{codec.Pickle, pyvalue.Object{Module: "os\nsystem", Class: "x"}, "do not name a Python class"},
	} {
		_, err := c.serializer.AppendArguments(nil, nil, map[string]any{"x": []any{c.value}}, codec.Options{Legacy: true})
		if _, ok := errors.AsType[*pyvalue.Error](err); !ok || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s of %T: got %v, want %q", c.serializer, c.value, err, c.want)
		}
	}
	for _, s := range serializers {
		for _, bad := range []any{"a\xff", map[string]int{"\xc3": 1}, strings.Repeat("x", 5000) + "\x80"} {
			if _, err := s.AppendArguments(nil, []any{1, bad}, nil, codec.Options{}); !errors.Is(err, pyvalue.ErrNotUTF8) || !strings.HasPrefix(err.Error(), "args[1]") {
				t.Errorf("%s of %.20q: %v", s, bad, err)
			}
		}
	}
}

func TestBody(t *testing.T) {
	for _, s := range serializers {
		start, err := s.AppendArguments([]byte("kept"), nil, nil, codec.Options{})
		if err != nil {
			t.Fatal(err)
		}
		for _, embed := range []map[string]any{nil, {"chain": []any{"x"}}} {
			body, err := s.AppendEmbed(bytes.Clone(start), embed, codec.Options{})
			if err != nil || !bytes.HasPrefix(body, []byte("kept")) {
				t.Fatalf("%s: %q, %v", s, body, err)
			}
			if embed == nil {
				embed = map[string]any{"callbacks": nil, "errbacks": nil, "chain": nil, "chord": nil}
			}
			if got, err := s.Decode(body[len("kept"):]); !reflect.DeepEqual(got, []any{[]any{}, map[string]any{}, embed}) {
				t.Errorf("%s: %#v, %v", s, got, err)
			}
		}
	}
}

func TestEachArgumentMayNestToTheLimit(t *testing.T) {
	var deep any
	for range pyvalue.MaxDepth {
		deep = map[string]any{"a": deep}
	}
	for _, s := range serializers {
		if _, err := appendBody(nil, s, []any{deep}, map[string]any{"a": deep}); err != nil {
			t.Errorf("%s: %v", s, err)
		}
		if _, err := appendBody(nil, s, []any{[]any{deep}}, nil); !errors.Is(err, pyvalue.ErrTooDeep) {
			t.Errorf("%s, one level more: %v", s, err)
		}
	}
}

// generator makes random trees that its serializer carries unchanged.
type generator struct {
	*rand.Rand
	serializer codec.Serializer
}

func (g generator) text() string {
	alphabet := []rune("ab \"\\'\n\x00\x1f\x7fé中😀")
	plain := g.IntN(4) * g.IntN(100)
	var text []rune
	for range g.IntN(4) * g.IntN(150) {
		if g.IntN(plain+1) == 0 {
			text = append(text, alphabet[g.IntN(len(alphabet))])
		} else {
			text = append(text, 'x')
		}
	}
	return string(text)
}

func (g generator) value(depth int) any {
	switch kind := g.IntN(14); {
	case kind == 0:
		return g.IntN(2) == 0
	case kind == 1:
		return int64(g.Uint64()) >> g.IntN(64)
	case kind == 2:
		if f := math.Float64frombits(g.Uint64()); !math.IsNaN(f) {
			return f
		}
	case kind == 3:
		return float64(g.IntN(1e6)-5e5) / math.Pow10(g.IntN(8))
	case kind == 4:
		return g.text()
	case kind == 5:
		return append([]byte(g.text()), 0xff)
	case kind == 6:
		return time.UnixMicro(g.Int64N(3e17) - 6e16).UTC()
	case kind <= 8 && depth > 0:
		list := make([]any, g.IntN(6))
		for i := range list {
			list[i] = g.value(depth - 1)
		}
		return list
	case kind <= 10 && depth > 0:
		dict := map[string]any{}
		for range g.IntN(6) {
			dict[g.text()] = g.value(depth - 1)
		}
		return dict
	case g.serializer == codec.Msgpack:
		return new(big.Int).SetUint64(g.Uint64() | 1<<63)
	case kind == 11:
		return new(big.Int).Lsh(big.NewInt(g.Int64()-1<<62|1), uint(64+g.IntN(3000)))
	case kind == 12:
		return []any{id, pyvalue.Decimal("-1.50"), pyvalue.Date{Year: 1 + g.IntN(9999), Month: 2, Day: 28}}
	case g.serializer == codec.Pickle && depth > 0:
		return pyvalue.Dict{
			{Key: int64(1), Value: pyvalue.Object{Module: "app", Class: "A.B", State: g.value(depth - 1)}},
			{Key: []any{"k", nil}, Value: pyvalue.Object{Module: "app", Class: "C", Args: []any{g.value(depth - 1)}}},
		}
	}
	return nil
}

func TestRandomValuesRoundTrip(t *testing.T) {
	for _, s := range serializers {
		for seed := range uint64(1500) {
			want := generator{rand.New(rand.NewPCG(seed, 0)), s}.value(4)
			data := mustAppend(t, s, want, codec.Options{SortKeys: true})
			got, err := s.Decode(data)
			if err != nil || !reflect.DeepEqual(got, want) {
				t.Fatalf("%s, seed %d: %v\n got %#v\nwant %#v", s, seed, err, got, want)
			}
			if again := mustAppend(t, s, got, codec.Options{SortKeys: true}); !bytes.Equal(again, data) {
				t.Fatalf("%s, seed %d: equal values gave different bytes", s, seed)
			}
		}
	}
}

func checkText(t *testing.T, text string) {
	t.Helper()
	data, err := codec.JSON.Append(nil, text, codec.Options{})
	if !utf8.ValidString(text) {
		if !errors.Is(err, pyvalue.ErrNotUTF8) {
			t.Fatalf("%q gave %v", text, err)
		}
		return
	}
	var got string
	if err := errors.Join(err, json.Unmarshal(data, &got)); err != nil || got != text {
		t.Fatalf("%q was written as %s: %v", text, data, err)
	}
}

// The scan works on words and blocks, so each odd byte is tried on each side of their edges.
func TestOddCharacterAtEveryPlace(t *testing.T) {
	for _, filler := range []string{"x", "é"} {
		for _, size := range []int{1, 7, 8, 9, 17, 33, 64, 65, 130, 4096 + 131} {
			for _, odd := range []string{`"`, `\`, "\x00", "\x1f", " ", "\x7f", "\x80", "\xff", "中", "\xed\xa0\x80"} {
				for at := max(size-200, 0); at < size; at++ {
					checkText(t, strings.Repeat(filler, at)+odd+strings.Repeat(filler, size-at-1))
				}
			}
		}
	}
}

func FuzzText(f *testing.F) {
	f.Add(strings.Repeat("x", 200) + "\"中\n")
	f.Fuzz(checkText)
}

func TestBase64OfEveryLength(t *testing.T) {
	data := make([]byte, 1000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	for n := range data {
		quoted, _ := json.Marshal(data[:n])
		if got := mustAppend(t, codec.JSON, data[:n], codec.Options{}); string(got) != `{"__type__":"base64","__value__":`+string(quoted)+"}" {
			t.Errorf("%d bytes: %s", n, got)
		}
	}
}
