package budget_test

import (
	"encoding/binary"
	"flag"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"pgregory.net/rapid"

	"github.com/celery-headroom/headroom/budget"
)

func TestMain(m *testing.M) {
	// The command line can still choose another seed.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// wiretap is an amqp091-go channel whose peer reports each header frame's size.
type wiretap struct {
	channel *amqp.Channel
	sizes   chan int
}

func newWiretap(t *testing.T) wiretap {
	client, server := net.Pipe()
	tap := wiretap{sizes: make(chan int, 1)}
	go tap.serve(server)
	conn, err := amqp.Open(client, amqp.Config{SASL: []amqp.Authentication{&amqp.PlainAuth{}}, Locale: "en_US"})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { server.Close() })
	if tap.channel, err = conn.Channel(); err != nil {
		t.Fatal(err)
	}
	return tap
}

// serve speaks just enough AMQP to open a channel.
func (w wiretap) serve(conn net.Conn) {
	reply := func(channel []byte, method string) {
		frame := append([]byte{1}, channel...)
		frame = binary.BigEndian.AppendUint32(frame, uint32(len(method)))
		_, _ = conn.Write(append(append(frame, method...), 0xCE))
	}
	replies := map[string]string{
		"\x00\x0a\x00\x0b": "\x00\x0a\x00\x1e\x00\x00\x00\x02\x00\x00\x00\x00", // start-ok: tune
		"\x00\x0a\x00\x28": "\x00\x0a\x00\x29\x00",                             // open: open-ok
		"\x00\x14\x00\x0a": "\x00\x14\x00\x0b\x00\x00\x00\x00",                 // channel.open: open-ok
	}
	if _, err := io.ReadFull(conn, make([]byte, 8)); err != nil {
		return
	}
	reply([]byte{0, 0}, "\x00\x0a\x00\x0a\x00\x09\x00\x00\x00\x00\x00\x00\x00\x05PLAIN\x00\x00\x00\x05en_US")
	for {
		head := make([]byte, 7)
		if _, err := io.ReadFull(conn, head); err != nil {
			return
		}
		payload := make([]byte, binary.BigEndian.Uint32(head[3:])+1)
		if _, err := io.ReadFull(conn, payload); err != nil {
			return
		}
		if head[0] == 2 {
			w.sizes <- len(payload) - 1
		} else if head[0] == 1 && replies[string(payload[:4])] != "" {
			reply(head[1:3], replies[string(payload[:4])])
		}
	}
}

func shortText() *rapid.Generator[string] {
	return rapid.OneOf(rapid.Just(""), rapid.StringN(0, 255, 255), rapid.Just(strings.Repeat("k", 255)))
}

func anyField(depth int) *rapid.Generator[any] {
	kinds := []*rapid.Generator[any]{
		rapid.Just[any](nil), rapid.Bool().AsAny(), rapid.Int().AsAny(),
		rapid.Int8().AsAny(), rapid.Int16().AsAny(), rapid.Int32().AsAny(), rapid.Int64().AsAny(),
		rapid.Uint8().AsAny(), rapid.Uint16().AsAny(), rapid.Uint32().AsAny(),
		rapid.Float32().AsAny(), rapid.Float64().AsAny(), rapid.String().AsAny(), rapid.SliceOf(rapid.Byte()).AsAny(),
		rapid.Just[any](amqp.Decimal{Scale: 2, Value: 110}), rapid.Just[any](time.Unix(1_800_000_000, 0)),
		rapid.Just[any](make([]byte, 200_000)), rapid.Just[any](amqp.Table(nil)),
	}
	if depth > 0 {
		kinds = append(kinds, rapid.SliceOfN(anyField(depth-1), 0, 4).AsAny(), anyTable(depth-1).AsAny())
	}
	return rapid.OneOf(kinds...)
}

func anyTable(depth int) *rapid.Generator[amqp.Table] {
	return rapid.Map(rapid.MapOfN(shortText(), anyField(depth), 0, 12), func(m map[string]any) amqp.Table { return m })
}

func TestSizeEqualsTheFrameThatAMQP091Writes(t *testing.T) {
	tap := newWiretap(t)
	tables := anyTable(3)
	rapid.Check(t, func(t *rapid.T) {
		p := amqp.Publishing{
			Headers:      tables.Draw(t, "headers"),
			DeliveryMode: rapid.Uint8Range(0, 2).Draw(t, "mode"),
			Priority:     rapid.Uint8().Draw(t, "priority"),
			Body:         rapid.SliceOf(rapid.Byte()).Draw(t, "body"),
		}
		for _, text := range []*string{
			&p.ContentType, &p.ContentEncoding, &p.CorrelationId, &p.ReplyTo,
			&p.Expiration, &p.MessageId, &p.Type, &p.UserId, &p.AppId,
		} {
			*text = shortText().Draw(t, "property")
		}
		if rapid.Bool().Draw(t, "stamped") {
			p.Timestamp = time.Unix(1_800_000_000, 0)
		}
		size, err := budget.Size(p)
		if err != nil {
			t.Fatal(err)
		}
		if err := tap.channel.Publish("", "q", false, false, p); err != nil {
			t.Fatal(err)
		}
		if written := <-tap.sizes; size != written {
			t.Fatalf("Size = %d, but the frame's payload has %d bytes", size, written)
		}
	})
}

func TestSizeRefusesWhatAMQP091CannotWrite(t *testing.T) {
	long := strings.Repeat("x", 256)
	cycle := amqp.Table{}
	cycle["self"] = cycle
	for want, p := range map[string]amqp.Publishing{
		"header key":         {Headers: amqp.Table{long: 1}},
		`header "outer"`:     {Headers: amqp.Table{"outer": amqp.Table{long: 1}}},
		"CorrelationId":      {CorrelationId: long},
		"uint64":             {Headers: amqp.Table{"n": uint64(1)}},
		"[]string":           {Headers: amqp.Table{"n": []any{[]string{}}}},
		"contain themselves": {Headers: cycle},
	} {
		if _, err := budget.Size(p); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error = %v, want it to name %s", err, want)
		}
	}
}

func TestSizeDoesNotAllocate(t *testing.T) {
	p := message(map[string]any{"tenant": "acme"}).Properties(amqp.Table{"nested": amqp.Table{"a": []any{1.5}}}, 1024)
	if allocations := testing.AllocsPerRun(100, func() { _, _ = budget.Size(p) }); allocations != 0 {
		t.Errorf("Size allocates %v times", allocations)
	}
}

func BenchmarkSize(b *testing.B) {
	p := message(nil).Properties(amqp.Table{}, 1024)
	b.ReportAllocs()
	for b.Loop() {
		if _, err := budget.Size(p); err != nil {
			b.Fatal(err)
		}
	}
}
