package protocol_test

import (
	"errors"
	"testing"

	"github.com/celery-headroom/headroom/protocol"
)

func TestAnswer(t *testing.T) {
	for data, failure := range map[string]string{
		`{"w@h": {"ok": "pong"}}`:                    "",
		`{"w@h": ["error"]}`:                         "",
		`{"w@h": {"error": "a setting", "more": 1}}`: "",
		`{"w@h": {"error": "KeyError('nope')"}}`:     "KeyError('nope')",
	} {
		answer, err := protocol.ReplyReader{}.Answer([]byte(data))
		if err != nil || answer.Worker != "w@h" || answer.Failure != failure {
			t.Errorf("%s: got %+v, %v", data, answer, err)
		}
	}
	for _, data := range []string{`{}`, `{"a": 1, "b": 2}`} {
		if _, err := (protocol.ReplyReader{}).Answer([]byte(data)); !errors.Is(err, protocol.ErrMalformedResult) {
			t.Errorf("%s: got %v", data, err)
		}
	}
}

func FuzzAnswer(f *testing.F) {
	f.Add([]byte(`{"w@h": {"error": "KeyError('nope')"}}`))
	f.Add([]byte("\x81\xa3w@h\x81\xa2ok\xa4pong"))
	f.Add([]byte("\x80\x02}U\x03w@h]K\x01as."))
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, err := (protocol.ReplyReader{AcceptPickle: true}).Answer(data); err != nil && !errors.Is(err, protocol.ErrMalformedResult) {
			t.Fatal(err)
		}
	})
}
