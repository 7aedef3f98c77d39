package celery_test

import (
	"bytes"
	"context"
	"maps"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/celery/celerytest"
	"github.com/celery-headroom/headroom/internal/backend"
	"github.com/celery-headroom/headroom/internal/transport"
)

// recorder returns a client whose broker confirms and records every task.
func recorder(t testing.TB, config celery.Config) *celerytest.Client {
	t.Helper()
	client, err := celerytest.New(config)
	if err != nil {
		t.Fatal(err)
	}
	return client
}

// sendOne returns task as a worker sees it.
func sendOne(t testing.TB, config celery.Config, task celery.Task) celerytest.Task {
	t.Helper()
	client := recorder(t, config)
	if _, err := client.Send(t.Context(), task); err != nil {
		t.Fatal(err)
	}
	return client.Sent()[0]
}

// heldBroker holds each message until the test answers it.
type heldBroker struct {
	transport.Transport
	frameSize  atomic.Int64
	connectErr error
	arrivals   chan arrival
	open       sync.Map // of *transport.Message
}

// arrival is a copy of a message, as it was when it was published.
type arrival struct {
	transport.Message
	answer func(error)
}

func newHeldClient(t testing.TB, config celery.Config) (*celery.Client, *heldBroker) {
	t.Helper()
	broker := &heldBroker{arrivals: make(chan arrival, 20_000)}
	broker.frameSize.Store(transport.DefaultFrameSize)
	client, err := celery.Assemble(config, broker, &backend.Memory{})
	if err != nil {
		t.Fatal(err)
	}
	return client, broker
}

func (b *heldBroker) FrameSize() int                { return int(b.frameSize.Load()) }
func (b *heldBroker) Growth(*transport.Message) int { return 0 }
func (b *heldBroker) Connect(context.Context) error { return b.connectErr }

func (b *heldBroker) Publish(_ context.Context, m *transport.Message) error {
	seen := transport.Message{TaskID: m.TaskID, Publishing: m.Publishing, Deadline: m.Deadline, AtMostOnce: m.AtMostOnce, HeaderSize: m.HeaderSize}
	seen.Publishing.Headers, seen.Publishing.Body = maps.Clone(m.Publishing.Headers), bytes.Clone(m.Publishing.Body)
	b.open.Store(m, true)
	b.arrivals <- arrival{seen, func(err error) { b.settle(m, err) }}
	return nil
}

func (b *heldBroker) settle(m *transport.Message, err error) {
	if _, open := b.open.LoadAndDelete(m); open {
		m.Owner.Settle(err)
	}
}

func (b *heldBroker) Abandon(m *transport.Message, cause error) {
	b.settle(m, &transport.Error{TaskID: m.TaskID, MaybeSent: true, Err: cause})
}

func (b *heldBroker) Close(context.Context) error {
	for key := range b.open.Range {
		m := key.(*transport.Message)
		b.settle(m, &transport.Error{TaskID: m.TaskID, MaybeSent: true, Kind: transport.ErrClosed})
	}
	return nil
}
