package codec_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"math/rand/v2"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/celery-headroom/headroom/protocol/codec"
	"github.com/celery-headroom/headroom/protocol/pyvalue"
)

func TestDecodeJSON(t *testing.T) {
	for text, want := range map[string]any{
		` [Infinity, -Infinity, "NaN \" Infinity", -1, 1e999] `:               []any{math.Inf(1), math.Inf(-1), `NaN " Infinity`, int64(-1), math.Inf(1)},
		`{"1": 1, "1": "\ud800"}`:                                             map[string]any{"1": "\uFFFD"},
		`{"__value__": "é", "__type__": "bytes"}`:                             []byte("é"),
		`{"__type__": "datetime", "__value__": "2027-01-02T03:04:05.000006"}`: moment,
		`{"__type__": "own", "__value__": 1}`:                                 map[string]any{"__type__": "own", "__value__": int64(1)},
		`{"__type__": "uuid", "__value__": "x"}`:                              map[string]any{"__type__": "uuid", "__value__": "x"},
	} {
		if got, err := codec.JSON.Decode([]byte(text)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %#v, %v", text, got, err)
		}
	}
	if got, err := codec.JSON.Decode([]byte(`NaN`)); err != nil || !math.IsNaN(got.(float64)) {
		t.Errorf("NaN: got %v, %v", got, err)
	}
	for _, text := range []string{``, `[1,]`, `{"a"}`, `]`, `1 1`, `1NaN`, `[Infinity1]`, `-NaN`, `nan`, `{NaN: 1}`} {
		if got, err := codec.JSON.Decode([]byte(text)); err == nil {
			t.Errorf("%s was read as %v", text, got)
		}
	}
}

// underMemoryCap fails the test if work allocates more than limit bytes in all.
func underMemoryCap(t *testing.T, limit uint64, work func()) {
	t.Helper()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; used > limit {
		t.Errorf("%d bytes were allocated, and the cap is %d", used, limit)
	}
}

func TestHostileInput(t *testing.T) {
	const terabyte = "\x00\x00\x00\x00\x00\x01\x00\x00"
	// A text of 50 KB in memo 0, and a tuple that holds it 20,000 times in memo 1.
	shared := "X\x50\xc3\x00\x00" + strings.Repeat("x", 50_000) + "\x94(" + strings.Repeat("h\x00", 20_000) + "t\x94"
	for name, c := range map[string]struct {
		serializer codec.Serializer
		data       string
		megabytes  uint64
		want       error
	}{
		"JSON lists":   {codec.JSON, strings.Repeat("[", 1e6), 1, pyvalue.ErrTooDeep},
		"JSON dicts":   {codec.JSON, strings.Repeat(`{"a":`, 1e5), 1, pyvalue.ErrTooDeep},
		"JSON integer": {codec.JSON, strings.Repeat("9", 1e6), 1, pyvalue.ErrTooLarge},

		"msgpack list":          {codec.Msgpack, "\xdd\xff\xff\xff\xff", 1, nil},
		"msgpack map":           {codec.Msgpack, "\xdf\xff\xff\xff\xff", 1, nil},
		"msgpack text":          {codec.Msgpack, "\xdb\xff\xff\xff\xff", 1, nil},
		"msgpack bytes":         {codec.Msgpack, "\xc6\xff\xff\xff\xff", 1, nil},
		"msgpack extension":     {codec.Msgpack, "\xc9\xff\xff\xff\xff\x01", 1, nil},
		"msgpack nested claims": {codec.Msgpack, strings.Repeat("\xdc\xff\xff", 30_000), 4, nil},
		"msgpack empty lists":   {codec.Msgpack, "\xdd\x00\x40\x00\x00" + strings.Repeat("\x90", 1<<22), 256, pyvalue.ErrTooLarge},
		"msgpack depth":         {codec.Msgpack, strings.Repeat("\x91", 1e6), 1, pyvalue.ErrTooDeep},

		"pickle bytes":             {codec.Pickle, "\x80\x04\x8e" + terabyte, 1, nil},
		"pickle text":              {codec.Pickle, "\x80\x04\x8d" + terabyte, 1, nil},
		"pickle bytearray":         {codec.Pickle, "\x80\x05\x96" + terabyte, 1, nil},
		"pickle frame":             {codec.Pickle, "\x80\x04\x95" + terabyte, 1, nil},
		"pickle integer":           {codec.Pickle, "\x8b\xff\xff\xff\x7f", 1, nil},
		"pickle digits":            {codec.Pickle, "L" + strings.Repeat("9", 2e5) + "\n.", 1, pyvalue.ErrTooLarge},
		"pickle marks":             {codec.Pickle, strings.Repeat("(", 1e6), 2, pyvalue.ErrTooDeep},
		"pickle depth":             {codec.Pickle, "N" + strings.Repeat("\x85", 1e4) + ".", 2, pyvalue.ErrTooDeep},
		"pickle cycle":             {codec.Pickle, "]\x94(h\x00h\x00e.", 1, pyvalue.ErrTooDeep},
		"pickle memo bomb":         {codec.Pickle, "N" + strings.Repeat("2\x86", 100) + ".", 64, pyvalue.ErrTooLarge},
		"pickle shared text":       {codec.Pickle, shared + ".", 8, pyvalue.ErrTooLarge},
		"pickle shared in errors":  {codec.Pickle, shared + ")R.", 8, nil},
		"pickle shared arguments":  {codec.Pickle, shared + "cm\nC\n\x94(" + strings.Repeat("h\x02h\x01}\x92", 5000) + "l.", 16, pyvalue.ErrTooLarge},
		"pickle key with no value": {codec.Pickle, "(Nd.", 1, nil},
		"pickle persistent id":     {codec.Pickle, "K\x00Q.", 1, nil},
	} {
		t.Run(name, func(t *testing.T) {
			data := []byte(c.data)
			underMemoryCap(t, c.megabytes<<20, func() {
				if _, err := c.serializer.Decode(data); err == nil || c.want != nil && !errors.Is(err, c.want) {
					t.Errorf("got %v, want %v", err, c.want)
				}
			})
		})
	}
}

func TestEveryTruncationIsAnError(t *testing.T) {
	for _, s := range serializers {
		data := mustAppend(t, s, []any{moment, id, "text", []byte{1}, 1.5, 1 << 40, map[string]any{"a": nil}}, codec.Options{})
		for n := range data {
			if got, err := s.Decode(data[:n]); err == nil {
				t.Errorf("%s: %q was read as %v", s, data[:n], got)
			}
		}
	}
}

// fuzzDecoder checks that a decoder gives only plain values, which Assign takes without a panic.
func fuzzDecoder(f *testing.F, s codec.Serializer, seeds ...string) {
	for seed := range uint64(30) {
		f.Add(mustAppend(f, s, generator{rand.New(rand.NewPCG(seed, 0)), s}.value(2), codec.Options{}))
	}
	for _, seed := range seeds {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		v, err := s.Decode(data)
		if err != nil {
			if strings.Contains(err.Error(), "runtime error") {
				t.Fatal(err)
			}
			return
		}
		if plain, err := pyvalue.Plain(v); err == nil && reflect.TypeOf(plain) != reflect.TypeOf(v) {
			t.Fatalf("a %T is not plain", v)
		}
		for _, out := range []any{new(order), new([]int8), new(map[any]time.Duration), new([]time.Time), new(json.RawMessage)} {
			_ = pyvalue.Assign(out, v)
		}
	})
}

func FuzzJSON(f *testing.F) { fuzzDecoder(f, codec.JSON, `[NaN,-Infinity,"\ud800"]`) }

func FuzzMsgpack(f *testing.F) {
	fuzzDecoder(f, codec.Msgpack, "\xd4\x05a", "\xc7\x00\x01", "\x81\x01\x02")
}

func FuzzPickle(f *testing.F) {
	fuzzDecoder(f, codec.Pickle, "(lp0\nV\\u4e2d\np1\naL5L\nag1\na.", "\x8f(C\x01a\x90.",
		"ccopy_reg\n_reconstructor\n(cm\nC\nc__builtin__\nobject\nNtR}b.", "cdatetime\ntime\nC\x06\x01\x02\x03\x00\x00\x00\x85R.")
}

func TestCompression(t *testing.T) {
	for _, c := range []codec.Compression{codec.None, codec.Zlib, codec.Zstd} {
		for _, size := range []int{0, 1, 100, 1 << 20} {
			body := bytes.Repeat([]byte("x"), size)
			packed, err := c.Append([]byte("kept"), body)
			packed, kept := bytes.CutPrefix(packed, []byte("kept"))
			if err != nil || !kept {
				t.Fatalf("%s: %v", c, err)
			}
			if got, err := c.Expand(packed, size); err != nil || !bytes.Equal(got, body) {
				t.Errorf("%s of %d bytes: got %d, %v", c, size, len(got), err)
			}
			if _, err := c.Expand(packed, size-1); size > 0 && !errors.Is(err, pyvalue.ErrTooLarge) {
				t.Errorf("%s of %d bytes, one over the limit: %v", c, size, err)
			}
			if _, err := c.Expand(packed[:max(len(packed)-1, 0)], size); c != codec.None && err == nil {
				t.Errorf("%s of %d bytes was read without its last byte", c, size)
			}
		}
	}
}

func TestExpandStopsAtItsLimit(t *testing.T) {
	for _, c := range []codec.Compression{codec.Zlib, codec.Zstd} {
		bomb, _ := c.Append(nil, make([]byte, 16<<20))
		underMemoryCap(t, 2<<20, func() {
			if _, err := c.Expand(bomb, 1000); !errors.Is(err, pyvalue.ErrTooLarge) {
				t.Errorf("%s: %v", c, err)
			}
		})
	}
}
