package protocol_test

import (
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/celery-headroom/headroom/protocol"
	"github.com/celery-headroom/headroom/protocol/codec"
)

var noon = time.Date(2027, 1, 2, 12, 0, 0, 0, time.UTC)

func publish(t *testing.T, m *protocol.Message) amqp.Publishing {
	t.Helper()
	body, err := m.AppendArguments(nil)
	if err == nil {
		body, err = m.AppendEmbed(body, m.Embed())
	}
	if err == nil && m.Compression != codec.None {
		body, err = m.Compression.Append(nil, body)
	}
	if err != nil {
		t.Fatal(err)
	}
	published := m.Properties(amqp.Table{}, protocol.MaxReprSize)
	published.Body = body
	return published
}

func callWith(options protocol.Options) *protocol.Message {
	options.ID = "1"
	return &protocol.Message{Signature: protocol.Signature{Task: "add", Options: options}, Origin: "gen1@host", Sent: noon}
}

func TestAPlainMessage(t *testing.T) {
	want := amqp.Publishing{
		Headers: amqp.Table{
			"lang": "py", "task": "add", "id": "1", "root_id": "1", "origin": "gen1@host",
			"argsrepr": "()", "kwargsrepr": "{}", "timelimit": []any{nil, nil}, "stamps": amqp.Table{},
		},
		ContentType: "application/json", ContentEncoding: "utf-8", CorrelationId: "1", DeliveryMode: amqp.Persistent,
		Body: []byte(`[[],{},{"callbacks":null,"chain":null,"chord":null,"errbacks":null}]`),
	}
	if got := publish(t, callWith(protocol.Options{})); !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestTimes(t *testing.T) {
	for name, c := range map[string]struct {
		options                  protocol.Options
		eta, expires, expiration any
	}{
		"relative":       {protocol.Options{Countdown: 1500 * time.Millisecond, ExpiresIn: time.Minute}, "2027-01-02T12:00:01.500000+00:00", "2027-01-02T12:01:00+00:00", "60000"},
		"nanoseconds":    {protocol.Options{ETA: noon.Add(123456789).In(time.FixedZone("", 8*3600))}, "2027-01-02T20:00:00.123456+08:00", nil, ""},
		"odd offset":     {protocol.Options{ETA: noon.In(time.FixedZone("", 61))}, "2027-01-02T12:00:00+00:00", nil, ""},
		"expired":        {protocol.Options{Expires: noon.Add(-time.Hour)}, nil, "2027-01-02T11:00:00+00:00", "0"},
		"past ten years": {protocol.Options{Expires: noon.AddDate(11, 0, 0)}, nil, "2038-01-02T12:00:00+00:00", ""},
	} {
		p := publish(t, callWith(c.options))
		if p.Headers["eta"] != c.eta || p.Headers["expires"] != c.expires || p.Expiration != c.expiration {
			t.Errorf("%s: eta %v, expires %v, expiration %q", name, p.Headers["eta"], p.Headers["expires"], p.Expiration)
		}
	}
}

func TestReprsAreCappedAtACharacter(t *testing.T) {
	m := callWith(protocol.Options{KwargsRepr: strings.Repeat("漢", 1000)})
	m.Args = []any{strings.Repeat("字", 1000)}
	for _, name := range []string{"argsrepr", "kwargsrepr"} {
		repr := publish(t, m).Headers[name].(string)
		if len(repr) > protocol.MaxReprSize || len(repr) < 900 || !utf8.ValidString(repr) {
			t.Errorf("%s has %d bytes: %q", name, len(repr), repr)
		}
	}
}

func TestDecodeGivesBackEveryOption(t *testing.T) {
	options := protocol.Options{
		ID: "1", RootID: "root", ParentID: "parent", ReplyTo: "inbox", GroupID: "group", GroupIndex: 3,
		Priority: new(7), Transient: true, ETA: noon, Expires: noon.Add(time.Hour),
		TimeLimit: time.Minute, SoftTimeLimit: 1500 * time.Millisecond,
		Shadow: "shade", ArgsRepr: "(***)", KwargsRepr: "{***}", IgnoreResult: new(false),
		Compression: codec.Zstd, Headers: map[string]any{},
	}
	for _, serializer := range []codec.Serializer{codec.JSON, codec.Pickle, codec.Msgpack} {
		options.Serializer = serializer
		call := protocol.Signature{Task: "add", Args: []any{int64(1), 2.0}, Kwargs: map[string]any{"k": []byte{0x80}}, Options: options}
		step := call
		step.Immutable, step.Queue, step.Headers = true, "later", map[string]any{"h": "v"}
		m := &protocol.Message{Signature: call, Sent: noon}
		m.Link, m.Chord = []*protocol.Signature{&step}, &step

		got, err := protocol.Decode(publish(t, m))
		if err != nil {
			t.Fatal(err)
		}
		for _, s := range []*protocol.Signature{&got.Signature, got.Link[0], got.Chord} {
			s.ETA, s.Expires = s.ETA.UTC(), s.Expires.UTC()
		}
		if !reflect.DeepEqual(got.Signature, m.Signature) {
			t.Errorf("%s:\ngot  %+v\n%+v\nwant %+v\n%+v", serializer, got.Signature, got.Chord, m.Signature, step)
		}
	}
}

func TestDecodeNamesWhatIsMalformed(t *testing.T) {
	for want, change := range map[string]func(*amqp.Publishing){
		"lacks the task":         func(p *amqp.Publishing) { delete(p.Headers, "task") },
		"header timelimit":       func(p *amqp.Publishing) { p.Headers["timelimit"] = int32(3) },
		"header eta":             func(p *amqp.Publishing) { p.Headers["eta"] = "soon" },
		"args, kwargs and embed": func(p *amqp.Publishing) { p.Body = []byte(`[[],{}]`) },
		"body: chain":            func(p *amqp.Publishing) { p.Body = []byte(`[[],{},{"chain":[1]}]`) },
	} {
		p := publish(t, callWith(protocol.Options{}))
		change(&p)
		if _, err := protocol.Decode(p); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error = %v, want it to say %q", err, want)
		}
	}
}
