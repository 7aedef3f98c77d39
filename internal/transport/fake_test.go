package transport

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var errCut = errors.New("cut")

// fakeLink is a broker that answers only when a test tells it to.
type fakeLink struct {
	*Engine
	t *testing.T

	mu        sync.Mutex
	dialError func(node int) error
	frameSize int
	dials     []int
	session   *fakeSession
	written   []string
	flights   map[string]*Flight
}

type fakeSession struct {
	link      *fakeLink
	frameSize int
	done      chan struct{}
	cut       func()
}

// withLink runs test on a fake clock.
func withLink(t *testing.T, options Options, test func(t *testing.T, l *fakeLink)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		if options.MaxInFlight == 0 {
			options.MaxInFlight = 10_000
		}
		if options.MaxInFlightBytes == 0 {
			options.MaxInFlightBytes = 1 << 20
		}
		if options.Logger == nil {
			options.Logger = slog.New(slog.DiscardHandler)
		}
		l := &fakeLink{t: t, frameSize: DefaultFrameSize, flights: map[string]*Flight{}}
		l.Engine = NewEngine(l, options)
		defer func() { _ = l.Close(ended()) }()
		test(t, l)
	})
}

func ended() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

func (l *fakeLink) Addresses() []string { return []string{"a:1", "b:1"} }

func (l *fakeLink) Dial(_ context.Context, node int) (Session, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.dials = append(l.dials, node)
	if l.dialError != nil {
		if err := l.dialError(node); err != nil {
			return nil, err
		}
	}
	done := make(chan struct{})
	l.session = &fakeSession{link: l, frameSize: l.frameSize, done: done, cut: sync.OnceFunc(func() { close(done) })}
	return l.session, nil
}

func (s *fakeSession) FrameSize() int              { return s.frameSize }
func (s *fakeSession) Done() <-chan struct{}       { return s.done }
func (s *fakeSession) Close(context.Context) error { s.cut(); return errCut }

func (s *fakeSession) Send(batch []*Flight) {
	s.link.mu.Lock()
	defer s.link.mu.Unlock()
	for _, f := range batch {
		if m := f.Take(); m != nil {
			s.link.written = append(s.link.written, m.TaskID)
			s.link.flights[m.TaskID] = f
			f.Release(true)
		}
	}
}

// quiet lets the engine do all that it can, and then runs change.
func (l *fakeLink) quiet(change func()) {
	time.Sleep(2 * lingerTime)
	synctest.Wait()
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
}

func (l *fakeLink) failDials(err error) {
	l.quiet(func() { l.dialError = func(int) error { return err } })
}

func (l *fakeLink) cut() { l.quiet(func() { l.session.cut() }) }

func (l *fakeLink) flight(id string) (f *Flight) {
	l.quiet(func() { f = l.flights[id] })
	return f
}

// takeWritten returns the ids written since the last call.
func (l *fakeLink) takeWritten() (ids []string) {
	l.quiet(func() { ids, l.written = l.written, nil })
	return ids
}

type fakeSend struct {
	Message
	outcome outcomeChannel
}

func newSend(id string, size int) *fakeSend {
	s := &fakeSend{outcome: make(outcomeChannel, 2)}
	s.Message = Message{
		TaskID: id, Publishing: amqp.Publishing{Body: make([]byte, size)},
		FrameSize: DefaultFrameSize, Deadline: time.Now().Add(time.Minute), Owner: s.outcome,
	}
	return s
}

func (l *fakeLink) publish(s *fakeSend) *fakeSend {
	l.t.Helper()
	if err := l.Publish(context.Background(), &s.Message); err != nil {
		l.t.Fatal(err)
	}
	return s
}

func (l *fakeLink) send(id string) *fakeSend { return l.publish(newSend(id, 1)) }

func wantError(t *testing.T, err error, targets ...error) {
	t.Helper()
	for _, target := range targets {
		if !errors.Is(err, target) {
			t.Fatalf("got %v; want %v", err, target)
		}
	}
}
