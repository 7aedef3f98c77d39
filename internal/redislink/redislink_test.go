package redislink

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/celery-headroom/headroom/internal/transport"
)

func message(bodySize int) *transport.Message {
	return &transport.Message{RoutingKey: "celery", Publishing: amqp.Publishing{
		Headers: amqp.Table{
			"task": "add", "id": "1", "timelimit": []any{nil, nil}, "stamps": amqp.Table{}, "n": int32(1), "b": []byte{0xff},
		},
		ContentType: "application/json", ContentEncoding: "utf-8", CorrelationId: "1", DeliveryMode: 2,
		Body: bytes.Repeat([]byte("x"), bodySize),
	}}
}

func TestEnvelope(t *testing.T) {
	m := message(2)
	m.Exchange, m.Publishing.Headers = "e", amqp.Table{"h": amqp.Table{"b": []byte{0xff}}}
	m.Publishing.ReplyTo, m.Publishing.Expiration, m.Publishing.Priority = `"`, "5", 200
	const want = `{"body":"eHg=","headers":{"h":{"b":{"__type__":"base64","__value__":"/w=="}}},` +
		`"content-type":"application/json","content-encoding":"utf-8","properties":{"delivery_info":{"exchange":"e","routing_key":"celery"},` +
		`"delivery_mode":2,"priority":200,"correlation_id":"1","reply_to":"\"","expiration":"5","body_encoding":"base64","delivery_tag":"s-7"}}`
	if got, err := appendEnvelope(nil, m, deliveryTag{"s-", 7}); err != nil || string(got) != want {
		t.Errorf("got %s, %v", got, err)
	}
}

func FuzzEnvelope(f *testing.F) {
	f.Add("\xff", []byte(`{"body":"x","properties":{"body_encoding":"base64"}}`))
	f.Add("中\"\x00", []byte(`[]`))
	f.Fuzz(func(t *testing.T, text string, body []byte) {
		_, _ = readEnvelope(body) // must not panic
		m := message(0)
		m.RoutingKey, m.Publishing.CorrelationId, m.Publishing.Body = text, text, body
		data, err := appendEnvelope([]byte(" "), m, deliveryTag{})
		if !utf8.ValidString(text) {
			if err == nil || string(data) != " " {
				t.Fatalf("got %q, %v", data, err)
			}
			return
		}
		if got, err := readEnvelope(data); err != nil || !json.Valid(data) || got.CorrelationId != text || !bytes.Equal(got.Body, body) {
			t.Fatalf("%s reads as %+v, %v", data, got, err)
		}
	})
}

func TestPriorityLists(t *testing.T) {
	for _, c := range []struct {
		options transport.Options
		want    string // for the priorities 0, 2, 4, 9 and 255
	}{
		{transport.Options{}, "q q q\x06\x163 q\x06\x169 q\x06\x169"},
		{transport.Options{KeyPrefix: "p", Separator: ":", PrioritySteps: []int{0, 1, 4, 20}}, "pq pq:1 pq:4 pq:4 pq:4"},
		{transport.Options{Separator: ":", PrioritySteps: []int{2, 5}}, "q:5 q:2 q:2 q:5 q:5"},
	} {
		k, err := newKeys(c.options)
		var got []string
		for _, priority := range []uint8{0, 2, 4, 9, 255} {
			got = append(got, k.list("q", priority))
		}
		if err != nil || strings.Join(got, " ") != c.want {
			t.Errorf("got %q, %v; want %q", got, err, c.want)
		}
	}
}

func TestConfiguredQueuesNeedNoBindingInRedis(t *testing.T) {
	options := transport.Options{
		Queues: []transport.Queue{
			{Name: "video", Exchange: "media"},
			{Name: "eu", Exchange: "logs", ExchangeType: "topic", RoutingKey: "eu.#"},
			{Name: "failed", Exchange: "logs", ExchangeType: "topic", RoutingKey: "*.failed+"},
		},
		DeclareMissing: &transport.Queue{ExchangeType: "topic"},
	}
	k, _ := newKeys(options)
	d, _ := newDeclared(options)
	r := router{keys: &k, declared: &d, members: func(string) ([]string, error) {
		return []string{"video\x06\x16\x06\x16video", "malformed"}, nil
	}}
	for _, c := range [][4]string{
		{"media", "video", "", "video"},
		{"logs", "eu.failed+", "", "eu failed"},
		{"logs", "us.failedd", "", ""},
		{"new", "new", "new", "new"},
		{"new", "other", "new", ""},
	} {
		m := &transport.Message{Exchange: c[0], RoutingKey: c[1], Queue: c[2]}
		r.startBatch()
		_ = r.refresh(m.Exchange)
		to, err := r.route(m)
		if !slices.EqualFunc(to, strings.Fields(c[3]), func(d destination, key string) bool { return d.key == key }) ||
			errors.Is(err, transport.ErrUnroutable) != (c[3] == "") {
			t.Errorf("%q: got %v, %v", c, to, err)
		}
	}
}

func TestBadOptionsAreNamed(t *testing.T) {
	for want, options := range map[string]transport.Options{
		"PrioritySteps":           {PrioritySteps: []int{3, 0}},
		"Queues[0]: the Name":     {Queues: []transport.Queue{{}}},
		"Queues[0]: ExchangeType": {Queues: []transport.Queue{{Name: "q", ExchangeType: "headers"}}},
		"DeclareMissing":          {DeclareMissing: &transport.Queue{ExchangeType: "x"}},
	} {
		options.URL, options.Logger = "redis://", slog.New(slog.DiscardHandler)
		if _, err := New(options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a mention of %s", err, want)
		}
	}
}

type reply string

func (r reply) Error() string { return string(r) }
func (reply) RedisError()     {}

func TestAnEchoedCommandIsCutFromTheError(t *testing.T) {
	if err := describe(reply("ERR unknown command 'auth', with args beginning with: 'secret'")); strings.Contains(err.Error(), "secret") {
		t.Error(err)
	}
}

func BenchmarkEnvelope(b *testing.B) {
	for _, size := range []int{100, 4 << 10, 100 << 10} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			m, buf := message(size), []byte(nil)
			b.ReportAllocs()
			b.SetBytes(int64(size))
			for b.Loop() {
				buf, _ = appendEnvelope(buf[:0], m, deliveryTag{"session-", 1})
			}
		})
	}
}
