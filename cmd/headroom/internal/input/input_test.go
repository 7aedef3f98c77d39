package input

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/protocol/codec"
)

func readAll(t testing.TB, r io.Reader, base celery.Task) (all []Record) {
	t.Helper()
	for records := NewRecords(r, base, 1); ; {
		var record Record
		if err := records.Next(&record); errors.Is(err, io.EOF) {
			return all
		} else if err != nil {
			t.Fatal(err)
		}
		all = append(all, record)
	}
}

func asJSON(t testing.TB, v any) string {
	t.Helper()
	data, err := codec.JSON.Append(nil, v, codec.Options{SortKeys: true})
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func asSaved(text string) map[string]string {
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	little, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	big, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(text)
	return map[string]string{
		"plain": text, "BOM": "\ufeff" + text, "CRLF": crlf, "UTF-16LE": little, "UTF-16BE": big,
		"no final newline": strings.TrimSuffix(text, "\n"), "blank lines at the end": text + "\n \t\n",
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const args = `["Zoë 😀",2.0,12345678901234567890123,{"z":1,"a":2}]`
	for name, text := range asSaved(`{"args": ` + args + "}\n\n" + `{"args": ` + args + "}\n") {
		got := readAll(t, iotest.OneByteReader(strings.NewReader(text)), celery.Task{Name: "t"})
		if len(got) != 2 || got[1].Line != 3 || asJSON(t, got[0].Task.Args) != args || asJSON(t, got[1].Task.Args) != args {
			t.Errorf("%s: the records are %+v", name, got)
		}
	}
	for name, text := range asSaved("\n" + args + "\n") {
		if got, err := (&Files{Stdin: strings.NewReader(text)}).JSON("@-"); err != nil || asJSON(t, got) != args {
			t.Errorf("%s: the value is %v, %v", name, got, err)
		}
		if got, err := (&Files{Stdin: strings.NewReader(text)}).Bytes("-"); err != nil || string(got) != text {
			t.Errorf("%s: the bytes are %q, %v", name, got, err)
		}
	}
}

func TestBadRecordsNameTheirCause(t *testing.T) {
	for line, want := range map[string]string{
		`{"args": [1,`:              "ends early",
		`{'args': []}`:              "column 2",
		`{"args": [True]}`:          "true, false and null",
		`{"args": [1,]}`:            "remove the comma",
		`{} {}`:                     "more data follows",
		"{}\r{}":                    "carriage return",
		"{\"args\": [\"caf\xe9\"]}": "not UTF-8",
		"{\x00}\x00":                "byte order mark",
		`{"args": ["\\ud800 \ud83d\ude00 \ud800"]}`: `\ud800 is half`,
		`[1, 2]`:                       "not an array",
		`{"arg": []}`:                  `unknown field "arg"`,
		`{"args": [], "args": []}`:     "occurs twice",
		`{"kwargs": {"a": 1, "a": 2}}`: `"a" occurs twice`,
		`{"args": {}}`:                 "args: it must be a JSON array",
		`{"id": 7}`:                    "id: it must be a string",
		`{"priority": 1.5}`:            "whole number",
		`{"countdown": NaN}`:           "200 years",
		`{"eta": "01/02/2030"}`:        "ISO 8601",
		`{"routing_key": "k"}`:         "needs an exchange",
	} {
		got := readAll(t, strings.NewReader("{}\n"+line+"\n{}"), celery.Task{Name: "t"})
		if len(got) != 3 || got[1].Err == nil || !strings.Contains(got[1].Err.Error(), want) || got[2].Err != nil {
			t.Errorf("%q: got %v, want %q", line, got[1].Err, want)
		}
	}
}

func TestADocumentIsNotTakenForRecords(t *testing.T) {
	for _, text := range []string{"[\n{\"id\": \"a\"},\n{\"id\": \"b\"}\n]", "\n{\n\"args\": [\n{}\n]\n}", `[{"id": "a"}]`} {
		if err := NewRecords(strings.NewReader(text), celery.Task{Name: "t"}, 1).Next(new(Record)); err == nil || !strings.Contains(err.Error(), "not JSON Lines") {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func TestARecordOverridesTheFlags(t *testing.T) {
	base := celery.Task{
		Name: "t", Args: []any{1}, Kwargs: map[string]any{"a": 1, "b": 1}, Exchange: "x", RoutingKey: "k",
		ETA: time.Now(), Expires: time.Now(), Priority: new(5),
	}
	got := readAll(t, strings.NewReader(`{"task": "u", "args": [], "kwargs": {"b": 2}, "queue": "q", "countdown": "1m", "expires": 0, "priority": 0}
		{"task": "", "queue": null}`), base)
	want := celery.Task{
		Name: "u", Args: []any{}, Kwargs: map[string]any{"a": 1, "b": int64(2)}, Queue: "q",
		Countdown: time.Minute, ExpiresIn: time.Nanosecond, Priority: new(0),
	}
	if !reflect.DeepEqual(got[0].Task, want) {
		t.Errorf("got %+v\nwant %+v", got[0], want)
	}
	if !reflect.DeepEqual(got[1].Task, base) || base.Kwargs["b"] != 1 {
		t.Errorf("the defaults became %+v", got[1])
	}
}

func TestEnvelopes(t *testing.T) {
	const exact = `[{"__type__":"datetime","__value__":"2030-01-02T03:04:05+02:00"},{"__type__":"uuid","__value__":{"hex":"0b5c0b0e6d3e4f0a9d0b3a1f6c8e7a42"}}]`
	if v, err := parseJSON([]byte(exact)); err != nil || asJSON(t, v) != exact {
		t.Errorf("got %v, %v", v, err)
	}
	// Opened, these would arrive as an aware time and as text.
	for _, text := range []string{`{"__type__":"datetime","__value__":"2030-01-02T03:04:05"}`, `{"__type__":"time","__value__":"03:04:05"}`} {
		if v, err := parseJSON([]byte(text)); err != nil || kindOf(v) != "an object" {
			t.Errorf("%s became %v, %v", text, v, err)
		}
	}
}

// spaces is a file that never ends.
type spaces struct{}

func (spaces) Read(p []byte) (int, error) { return copy(p, bytes.Repeat([]byte(" "), len(p))), nil }

func TestLimits(t *testing.T) {
	long := `{"args": ["` + strings.Repeat("x", 3*readBuffer) + `"]}`
	got := readAll(t, io.MultiReader(io.LimitReader(spaces{}, MaxText), strings.NewReader("{}\n"+long)), celery.Task{Name: "t"})
	if len(got) != 2 || !errors.Is(got[0].Err, errLongLine) || got[1].Err != nil || len(got[1].Task.Args[0].(string)) != 3*readBuffer {
		t.Errorf("got %.300v", fmt.Sprint(got))
	}
	if _, err := (&Files{Stdin: spaces{}}).read("-", 1<<20, asText); err == nil || !strings.Contains(err.Error(), "limit of 1 MiB") {
		t.Errorf("an endless file gave %v", err)
	}
}

func TestPickleFiles(t *testing.T) {
	for data, valid := range map[string]bool{
		"\x80\x04K\x01.": true, "I1\n.": true, "\x80\x04K\x01.\n": true,
		"\x80\x04]\x94h\x00a.": true, // a list that holds itself
		"":                     false, "\x80\x04]\x94K": false, `{"a": 1}`: false, "gARLAS4=": false,
	} {
		if got, err := (&Files{Stdin: strings.NewReader(data)}).Pickle("-"); valid != (err == nil) || valid && string(got) != data {
			t.Errorf("%q: got %q, %v", data, got, err)
		}
	}
}

func FuzzRecords(f *testing.F) {
	for _, seed := range []string{`{"args": [NaN, "\ud83d\ude00\\"], "eta": {"__type__": "datetime", "__value__": "2030-01-01"}}`, "\xff\xfe{\x00}\x00", "{\"expires\": 1}\r\n\n{"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		records, last := NewRecords(bytes.NewReader(data), celery.Task{Name: "t"}, 1), 0
		for record := new(Record); records.Next(record) == nil; last = record.Line {
			if record.Line <= last || record.Err == nil && record.Task.Name == "" {
				t.Fatalf("after line %d came %+v", last, record)
			}
		}
	})
}

func BenchmarkRecords(b *testing.B) {
	for name, line := range map[string]string{
		"small": `{"args":[12345,"hello"],"kwargs":{"lang":"zh"}}`,
		"order": `{"args":[{"id":1,"items":[` + strings.Repeat(`{"price":12.51,"qty":3,"sku":"sku-17"},`, 20) + `{}]}]}`,
		"text":  `{"args":["` + strings.Repeat("lorem ipsum dolor ", 3600) + `"]}`,
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			b.SetBytes(int64(len(line)))
			records := NewRecords(&repeated{text: line + "\n"}, celery.Task{Name: "t"}, 1)
			for record := new(Record); b.Loop(); {
				if err := errors.Join(records.Next(record), record.Err); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

type repeated struct {
	text string
	at   int
}

func (r *repeated) Read(p []byte) (int, error) {
	n := copy(p, r.text[r.at:])
	r.at = (r.at + n) % len(r.text)
	return n, nil
}
