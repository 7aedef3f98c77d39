package protocol_test

import (
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/celery-headroom/headroom/protocol"
)

// Each is {"status": "SUCCESS", "result": 3} as Python writes it.
var successRecords = map[string]string{
	"json":    `{"status": "SUCCESS", "result": 3}`,
	"msgpack": "\x82\xa6status\xa7SUCCESS\xa6result\x03",
	"pickle":  "\x80\x04\x95\x23\x00\x00\x00\x00\x00\x00\x00}\x94(\x8c\x06status\x94\x8c\x07SUCCESS\x94\x8c\x06result\x94K\x03u.",
}

func TestTaskStateFindsTheFormat(t *testing.T) {
	for format, data := range successRecords {
		state, err := protocol.ReplyReader{AcceptPickle: true}.TaskState([]byte(data))
		if err != nil || state.Status != protocol.StateSuccess || state.Result != int64(3) {
			t.Errorf("%s: got %+v, %v", format, state, err)
		}
	}
}

func TestTaskStateRefusals(t *testing.T) {
	for data, want := range map[string]error{
		successRecords["pickle"]:                    protocol.ErrPickleRefused,
		"{" + strings.Repeat(" ", 1<<20):            protocol.ErrResultTooLarge,
		`{"result": ` + strings.Repeat("[", 100000): protocol.ErrMalformedResult,
		"\x81\xa6result\xdb\xff\xff\xff\xff":        protocol.ErrMalformedResult,
		"":                                          protocol.ErrMalformedResult,
		"[]":                                        protocol.ErrMalformedResult,
		`{"status": 1}`:                             protocol.ErrMalformedResult,
		`{"status": "SUCCESS"} more`:                protocol.ErrMalformedResult,
	} {
		if _, err := (protocol.ReplyReader{MaxSize: 1 << 20}).TaskState([]byte(data)); !errors.Is(err, want) {
			t.Errorf("%.30q: got %v, want %v", data, err, want)
		}
	}
}

func TestException(t *testing.T) {
	for result, want := range map[string]protocol.Exception{
		`{"exc_type": "E", "exc_module": "m", "exc_message": ["a", 2]}`: {Module: "m", Type: "E", Args: []any{"a", int64(2)}},
		`{"exc_type": "E", "exc_message": "bare"}`:                      {Type: "E", Args: []any{"bare"}},
		`"set by hand"`: {Args: []any{"set by hand"}},
		`null`:          {},
	} {
		state, err := protocol.ReplyReader{}.TaskState([]byte(`{"status": "FAILURE", "result": ` + result + "}"))
		if got := state.Exception(); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", result, got, err)
		}
	}
}

func TestDoneAt(t *testing.T) {
	want := time.Date(2027, 1, 4, 22, 44, 32, 501337000, time.UTC)
	for _, text := range []string{"2027-01-04T22:44:32.501337", "2027-01-04T23:44:32.501337+01:00"} {
		if got := (protocol.TaskState{Fields: map[string]any{"date_done": text}}).DoneAt(); !got.Equal(want) {
			t.Errorf("%s: got %v", text, got)
		}
	}
}

func FuzzTaskState(f *testing.F) {
	for _, data := range successRecords {
		f.Add([]byte(data))
	}
	f.Add([]byte(`{"status":"FAILURE","result":{"exc_type":"E","exc_message":[NaN,{"__type__":"uuid","__value__":{"hex":"0"}}]},"date_done":"2027-01-04T22:44:32"}`))
	f.Add([]byte("\x80\x02}(U\x06statusU\x07FAILUREU\x06resultcbilliard.einfo\nrebuild_exc\ncbuiltins\nKeyError\nK\x01\x85RN\x86Ru."))
	f.Fuzz(func(t *testing.T, data []byte) {
		state, err := protocol.ReplyReader{AcceptPickle: true}.TaskState(data)
		if err != nil && !errors.Is(err, protocol.ErrMalformedResult) || err == nil && state.Status == "" {
			t.Fatalf("got %q, %v", state.Status, err)
		}
		_, _, _ = state.Exception(), state.Traceback(), state.DoneAt()
	})
}
