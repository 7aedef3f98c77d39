package backend

import (
	"context"
	"errors"
	"runtime"
	"strconv"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"go.uber.org/goleak"

	"github.com/celery-headroom/headroom/internal/transport"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// inbox is a transport that can only listen.
type inbox struct {
	transport.Transport
	receive        func(amqp.Delivery)
	refusal        error
	listens, stops int
}

func (in *inbox) Listen(_ context.Context, _ transport.Inbox, receive func(amqp.Delivery)) (func(), error) {
	in.listens++
	in.receive = receive
	return func() { in.stops++ }, in.refusal
}

func (in *inbox) reply(id, status string) {
	in.receive(amqp.Delivery{CorrelationId: id, Body: []byte(`{"status": "` + status + `", "result": 1}`)})
}

func listeningRPC(t *testing.T) (*rpc, *inbox) {
	in := new(inbox)
	b, err := NewRPC(in, Options{})
	if err == nil {
		_, err = b.ReplyTo(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
	return b.(*rpc), in
}

func TestRPCKeepsAnEarlyReplyOverALateRetry(t *testing.T) {
	b, in := listeningRPC(t)
	step := Step{Ref: Ref{"a", b.Expect("a")}, Wanted: true}
	in.reply("a", "SUCCESS")
	in.reply("a", "RETRY")
	if outcomes, err := b.Wait(t.Context(), []Step{step}); err != nil || outcomes[0].Value != int64(1) {
		t.Errorf("got %v, %v", outcomes, err)
	}
}

func TestRPCKeepsNothingForDroppedResults(t *testing.T) {
	b, in := listeningRPC(t)
	held := Step{Ref: Ref{"held", b.Expect("held")}, Wanted: true}
	for n := range 3000 {
		id := strconv.Itoa(n)
		b.Expect(id)
		if n%3 > 0 {
			in.reply(id, []string{"", "STARTED", "SUCCESS"}[n%3])
		}
		in.reply("stranger"+id, "SUCCESS")
	}
	for deadline, kept := time.Now().Add(time.Minute), 0; kept != 1; {
		if time.Now().After(deadline) {
			t.Fatalf("%d slots are kept, want 1", kept)
		}
		runtime.GC()
		b.mu.Lock()
		kept = len(b.open)
		b.mu.Unlock()
	}
	in.reply("held", "SUCCESS")
	if _, err := b.Wait(t.Context(), []Step{held}); err != nil {
		t.Error(err)
	}
}

func TestRPCListensOnceAndTriesAgainAfterAFailure(t *testing.T) {
	in := &inbox{refusal: transport.ErrAccessRefused}
	b, _ := NewRPC(in, Options{})
	if _, err := b.ReplyTo(t.Context()); !errors.Is(err, in.refusal) {
		t.Fatalf("got %v", err)
	}
	in.refusal = nil
	first, _ := b.ReplyTo(t.Context())
	second, _ := b.ReplyTo(t.Context())
	if err := errors.Join(b.Close(), b.Close()); err != nil || first == "" || first != second || in.listens != 2 || in.stops != 1 {
		t.Errorf("got %q, %q, %v, %+v", first, second, err, in)
	}
	if _, err := b.ReplyTo(t.Context()); !errors.Is(err, transport.ErrClosed) {
		t.Errorf("after Close: %v", err)
	}
}

func TestRPCCloseEndsAWait(t *testing.T) {
	b, _ := listeningRPC(t)
	done := make(chan error)
	go func() {
		_, err := b.Wait(t.Context(), []Step{{Ref: Ref{"a", b.Expect("a")}, Wanted: true}})
		done <- err
	}()
	if err := errors.Join(b.Close(), <-done); !errors.Is(err, transport.ErrClosed) {
		t.Errorf("got %v", err)
	}
}
