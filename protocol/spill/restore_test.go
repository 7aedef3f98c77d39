package spill_test

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/celery-headroom/headroom/protocol"
	"github.com/celery-headroom/headroom/protocol/spill"
)

var value = bytes.Repeat([]byte{0x80}, 5000)

// disguised returns a task whose header "big" is in a store.
func disguised(t testing.TB) amqp.Publishing {
	m := &protocol.Message{Signature: protocol.Signature{Task: "real", Options: protocol.Options{ID: "1"}}}
	blobs, err := new(spill.Packer).Pack([]spill.Header{{Name: "big", Value: value, Size: len(value)}}, true)
	if err != nil {
		t.Fatal(err)
	}
	headers, err := spill.Disguise(&m.Signature, blobs)
	if err != nil {
		t.Fatal(err)
	}
	headers["id"] = m.ID
	return amqp.Publishing{Headers: headers, ContentType: "application/json", Body: []byte(`[[],{},null]`)}
}

func TestDecodeChecksWhatTheStoreGives(t *testing.T) {
	answer := func(data []byte, err error) spill.Fetch {
		return func(string) ([]byte, error) { return data, err }
	}
	m, err := spill.Decode(disguised(t), answer(value, nil))
	if err != nil || m.Task != "real" || m.Shadow != "" || len(m.Headers) != 1 || !bytes.Equal(m.Headers["big"].([]byte), value) {
		t.Fatalf("got %.200v, %v", m, err)
	}
	for want, fetch := range map[string]spill.Fetch{
		"none was given":       nil,
		"gone":                 answer(nil, errors.New("gone")),
		"4999 bytes, not 5000": answer(value[1:], nil),
		"SHA-256":              answer(make([]byte, 5000), nil),
	} {
		if _, err := spill.Decode(disguised(t), fetch); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error = %v, want it to say %q", err, want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	seed := disguised(f)
	pointer := seed.Headers[protocol.SpillHeader].(string)
	f.Add(pointer, seed.Body)
	f.Add(`{"v":1,"task":"t","blobs":[{"encoding":"json","size":9223372036854775807,"sha256":""}]}`,
		[]byte(`[[],{},{"callbacks":[{"subtask_type":"`+spill.Notice+`","kwargs":{"data":"e30="}}]}]`))
	f.Add(pointer, []byte(`[[1],{},{"chain":[{"task":"a","options":{"headers":{"headroom":"{}"},"eta":"2027-01-02T03:04:05","countdown":1.5}}],`+
		`"chord":{"subtask_type":"chord","kwargs":{"header":[{"task":"b"}],"body":{"subtask_type":"group","kwargs":{"tasks":[]}}}}}]`))
	f.Fuzz(func(t *testing.T, pointer string, body []byte) {
		published := amqp.Publishing{
			Headers:     amqp.Table{"task": "celery.accumulate", "id": "1", protocol.SpillHeader: pointer},
			ContentType: "application/json", Body: body,
		}
		m, err := spill.Decode(published, func(key string) ([]byte, error) {
			if len(key) != 64 || strings.ContainsAny(key, `./\`) {
				t.Fatalf("the store was asked for %q", key)
			}
			return value, nil
		})
		if err == nil && (m.Task == "" || m.Headers[protocol.SpillHeader] != nil) {
			t.Fatalf("still disguised: %+v", m)
		}
	})
}
