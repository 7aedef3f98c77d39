package screen

import (
	"bytes"
	"encoding/json"
	"math"
	"math/big"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/celery-headroom/headroom/protocol/pyvalue"
)

func TestLineAndBlock(t *testing.T) {
	const text = "é\x1b[0m\u009b\x9b\u202e\r\n\t日本\\"
	if got, want := Line(text), `é\x1b[0m\u009b\x9b\u202e\r\n\t日本\`; got != want {
		t.Errorf("Line = %s, want %s", got, want)
	}
	if got, want := Block(text), `é\x1b[0m\u009b\x9b\u202e\r`+"\n\t日本\\"; got != want {
		t.Errorf("Block = %s, want %s", got, want)
	}
}

func FuzzNoControlCodeGetsThrough(f *testing.F) {
	for _, seed := range []string{"", "\x1b]0;x\a", "\x7f\u0085\u2028", "\xc2", "\U000e0001😀", "日本語日本語"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var out bytes.Buffer
		if err := JSON(&out, map[string]any{text: text}); err != nil {
			t.Fatal(err)
		}
		for _, got := range []string{Line(text), Fit(text, 7), strings.TrimSuffix(out.String(), "\n")} {
			if !utf8.ValidString(got) || strings.ContainsFunc(got, func(r rune) bool { return !unicode.IsGraphic(r) }) {
				t.Errorf("%q came out as %q", text, got)
			}
		}
		if got := Fit(text, 7); Columns(got) != 7 {
			t.Errorf("Fit gave %q", got)
		}
		var back map[string]string
		if err := json.Unmarshal(out.Bytes(), &back); err != nil || utf8.ValidString(text) && back[text] != text {
			t.Errorf("%q reads back as %q, %v", text, back, err)
		}
	})
}

func TestRedact(t *testing.T) {
	for text, want := range map[string]string{
		"amqp://ann:secret@host:5672//":              "amqp://ann:***@host:5672//",
		"at redis://:se@cr/e#t@host/0 now":           "at redis://:***@host/0 now",
		"amqp://a:x;y@one;amqp://b:z@two":            "amqp://a:***@one;amqp://b:***@two",
		"redis+socket:///run/r.sock?password=x&db=1": "redis+socket:///run/r.sock?password=***&db=1",
		"redis://host:6379/0 of celery@host":         "redis://host:6379/0 of celery@host",
	} {
		if got := Redact(text); got != want {
			t.Errorf("Redact(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestValueIsExactAndValidJSON(t *testing.T) {
	var out bytes.Buffer
	err := JSON(&out, Value([]any{
		2.0, math.Inf(-1), new(big.Int).Lsh(big.NewInt(1), 70), []byte{255}, pyvalue.Decimal("1.10"),
		pyvalue.Dict{{Key: int64(1), Value: "a"}}, pyvalue.Object{Module: "m", Class: "C", State: int64(1)},
	}))
	const want = `[2.0,"-Infinity",1180591620717411303424,{"__type__":"base64","__value__":"/w=="},{"__type__":"decimal","__value__":"1.10"},` +
		`{"__items__":[[1,"a"]]},{"__class__":"m.C","args":[],"state":1}]` + "\n"
	if err != nil || out.String() != want {
		t.Errorf("got %s, %v\nwant %s", &out, err, want)
	}
}
