package amqplink

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/celery-headroom/headroom/internal/transport"
)

// The marks that a session leaves on a flight.
const (
	// suspect: a channel was closed, perhaps over this message.
	suspect uint8 = 1 << iota
	// redeclared: it found no route once, and what is ours was declared again.
	redeclared
)

const (
	// harmlessSize is a body size that we expect any broker to take.
	harmlessSize = 16 << 10
	// A lane has more unanswered messages than this only if their owners gave
	// up on them. Replacing the lane frees their memory.
	maxPending = 8192
)

// session publishes on one connection.
type session struct {
	*connection
	link *link

	// Only Send uses these.
	current       *lane
	crowded       bool // current is to be replaced
	unflushed     []pending
	topology      topology
	provenTargets map[string]bool // exchanges
	provenSize    int
	refusals      map[route]*transport.Error // spare the rest of a batch its trials

	// Only checkNacks uses this.
	outages recentOutages

	doubtTopology, doubtTargets atomic.Bool
	waiters                     atomic.Int32 // calls that wait for the broker
	blocked                     atomic.Pointer[transport.Error]

	mu            sync.Mutex
	lanes         []*lane
	blockings     chan amqp.Blocking
	confirmed     []*transport.Flight
	nacks         []pending
	checkingNacks bool
	closed        bool
}

func newSession(l *link, c *connection) *session {
	s := &session{
		connection:    c,
		link:          l,
		topology:      topology{connection: c, catalog: l.catalog, log: l.log},
		provenTargets: map[string]bool{},
		provenSize:    harmlessSize,
		refusals:      map[route]*transport.Error{},
		outages:       recentOutages{},
		blockings:     c.NotifyBlocked(make(chan amqp.Blocking, framesPerRead)),
	}
	c.socket.onDrained.Store(new(s.collect))
	c.watch(s.expectsAnswer)
	return s
}

func (s *session) FrameSize() int        { return s.frameSize() }
func (s *session) Done() <-chan struct{} { return s.socket.life.Done() }

func (s *session) Close(ctx context.Context) error {
	if s.blocked.Load() != nil {
		_ = s.socket.Close() // The broker would not read our farewell.
	}
	lost := s.close(ctx, nil)
	s.collect()
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	return lost
}

func (s *session) Send(batch []*transport.Flight) {
	for _, f := range batch {
		if s.socket.life.Err() != nil {
			break
		}
		s.dropDoubted()
		s.send(f)
	}
	s.flush()
	clear(s.refusals)
}

func (s *session) dropDoubted() {
	if s.doubtTopology.Load() && s.doubtTopology.Swap(false) {
		s.topology.forget()
	}
	if s.doubtTargets.Load() && s.doubtTargets.Swap(false) {
		clear(s.provenTargets)
	}
}

func (s *session) send(f *transport.Flight) {
	m := f.Take()
	if m == nil {
		return
	}
	p := pending{flight: f, route: routeOf(m), id: m.Publishing.CorrelationId, size: len(m.Publishing.Body), headerSize: m.HeaderSize}
	p.onTrial = f.Marks&suspect != 0 || p.size > s.provenSize
	if !p.onTrial && s.current != nil && !s.crowded && !s.current.channel.IsClosed() && s.topology.knows(p.route) {
		if p.exchange, p.key = s.topology.address(p.route); s.provenTargets[p.exchange] {
			s.write(m, &p)
			return
		}
	}
	f.Release(false)
	if refused := s.refusals[p.route.target()]; refused != nil {
		f.Fail(refused)
		return
	}
	s.flush()
	s.waiters.Add(1)
	defer s.waiters.Add(-1)
	if err := s.sendCarefully(&p); err != nil {
		if refused := refusal(err); refused != nil {
			s.refusals[p.route.target()] = refused
			f.Fail(refused)
		} else if s.IsClosed() {
			<-s.Done()
		} else {
			s.socket.fail(err)
		}
	}
}

// write encodes a taken message into the socket's buffer, and releases it.
func (s *session) write(m *transport.Message, p *pending) bool {
	if len(s.unflushed) == 0 {
		s.socket.setCorked(true)
	}
	if size := p.size + p.headerSize; size > maxIdleBuffer/2 {
		s.socket.reserve(size + size/64) // Frames add 8 bytes in 4,096 at most.
	}
	var err error
	p.confirm, err = s.current.channel.PublishWithDeferredConfirm(p.exchange, p.key, m.Broadcast == nil, false, m.Publishing)
	if err == nil {
		p.flight.Release(true)
		s.unflushed = append(s.unflushed, *p)
		return true
	}
	halfWritten := m.Publishing.Headers.Validate() == nil
	p.flight.Release(false)
	if errors.Is(err, amqp.ErrClosed) {
		p.flight.Retry(&transport.Error{})
	} else {
		p.flight.Fail(&transport.Error{Err: err})
		if halfWritten {
			s.socket.fail(err)
		}
	}
	s.flush()
	return false
}

// commit hands the written messages to their lane, before any confirm can come.
func (s *session) commit() {
	s.mu.Lock()
	if len(s.unflushed) > 0 && !s.current.ended && s.socket.life.Err() == nil {
		s.current.pending = append(s.current.pending, s.unflushed...)
		s.crowded = len(s.current.pending) > maxPending
	} else {
		for _, p := range s.unflushed {
			p.flight.Retry(&transport.Error{})
		}
	}
	s.mu.Unlock()
	clear(s.unflushed)
	s.unflushed = s.unflushed[:0]
	s.socket.setCorked(false)
}

func (s *session) flush() {
	s.commit()
	s.socket.flush()
}
