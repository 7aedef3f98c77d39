package redislink

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/celery-headroom/headroom/internal/transport"
)

const (
	// maxWaitingBytes bounds what is encoded ahead while a pipeline is out.
	maxWaitingBytes = 2 << 20
	// A server's limit on an envelope lies between these two.
	leastLimit, usualLimit = 1<<20 - 4096, 512 << 20
)

var errSessionClosed = errors.New("the connection was closed")

// session pushes on one connection. Send encodes while the pump has a pipeline
// out, and the next pipeline takes all that has gathered.
type session struct {
	link   *link
	opened time.Time

	// filling guards what follows. It is taken before talking.
	filling sync.Mutex
	room    sync.Cond
	waiting *batch
	pumping bool // somebody will send what is waiting
	router  router
	tag     deliveryTag
	limit   int // 0 until an envelope is large enough to ask

	// talking guards the connection and what follows.
	talking    sync.Mutex
	connection *connection
	out        *batch
	confirmed  []*transport.Flight
	roundTrip  time.Duration // of the latest pipeline

	wake    chan struct{}
	life    context.Context
	end     context.CancelCauseFunc
	stopped chan struct{}
}

func newSession(l *link, c *connection) *session {
	s := &session{
		link: l, opened: time.Now(), connection: c, waiting: new(batch), out: new(batch),
		tag:  deliveryTag{session: uuid.NewString() + "-"},
		wake: make(chan struct{}, 1), stopped: make(chan struct{}),
	}
	s.room.L = &s.filling
	s.router = router{keys: &l.keys, declared: &l.declared, db: c.node.DB, members: s.members}
	s.life, s.end = context.WithCancelCause(context.Background())
	go s.pump()
	return s
}

func (s *session) FrameSize() int { return transport.DefaultFrameSize }

func (s *session) Done() <-chan struct{} { return s.life.Done() }

func (s *session) Close(context.Context) error {
	s.end(errSessionClosed)
	_ = s.connection.socket.Close()
	<-s.stopped
	s.talking.Lock() // waits for a Carry
	defer s.talking.Unlock()
	s.connection.close()
	return context.Cause(s.life)
}

func (s *session) Send(flights []*transport.Flight) {
	s.filling.Lock()
	for len(s.waiting.buf) >= maxWaitingBytes && s.life.Err() == nil {
		s.room.Wait()
	}
	s.router.startBatch()
	for _, f := range flights {
		if s.life.Err() != nil {
			break
		}
		if err := s.encode(f); err != nil {
			s.refuse(f, transport.AsError(err))
		}
	}
	idle := !s.pumping
	s.pumping = true
	s.filling.Unlock()
	switch {
	case s.life.Err() != nil, idle && len(flights) == 1:
		s.drain() // A lone message is spared a change of goroutines.
	case idle:
		s.wake <- struct{}{}
	}
}

// encode adds a flight's envelopes to the waiting batch. On an error it adds none.
func (s *session) encode(f *transport.Flight) error {
	m := f.Take()
	if m == nil {
		return nil
	}
	to, err := s.router.route(m)
	if errors.Is(err, errStaleBindings) {
		exchange := m.Exchange
		f.Release(false)
		if err := s.router.refresh(exchange); err != nil {
			return describe(err)
		}
		return s.encode(f)
	}
	b := s.waiting
	before, size := *b, 0
	for i := 0; i < len(to) && err == nil; i++ {
		s.tag.count++
		start := len(b.buf)
		b.buf, err = appendEnvelope(b.buf, m, s.tag)
		size = len(b.buf) - start
		b.entries = append(b.entries, entry{flight: f, destination: to[i], optional: m.Broadcast != nil, start: start, end: len(b.buf)})
	}
	f.Release(err == nil)
	if err == nil && size > leastLimit {
		err = s.checkSize(size)
	}
	if err != nil {
		*b = before
	}
	return err
}

// checkSize keeps back an envelope on which the server would hang up, as that
// would hold up every task behind it.
func (s *session) checkSize(size int) error {
	if s.limit == 0 {
		s.limit = usualLimit
		s.talking.Lock()
		for _, setting := range []string{"proto-max-bulk-len", "client-query-buffer-limit"} {
			// Hosted servers often hide their settings.
			values, err := s.connection.ConfigGet(context.Background(), setting).Result()
			s.endIfBroken(err)
			if limit, err := strconv.Atoi(values[setting]); err == nil {
				s.limit = min(s.limit, limit-4096)
			}
		}
		s.talking.Unlock()
	}
	if size > s.limit {
		return &transport.Error{Kind: transport.ErrRejected, Err: fmt.Errorf(
			"the message has %d bytes, and the server's proto-max-bulk-len and client-query-buffer-limit allow %d", size, s.limit)}
	}
	return nil
}

func (s *session) members(set string) ([]string, error) {
	s.talking.Lock()
	defer s.talking.Unlock()
	members, err := s.connection.SMembers(context.Background(), set).Result()
	s.endIfBroken(err)
	return members, err
}

func (s *session) ping() error {
	s.talking.Lock()
	defer s.talking.Unlock()
	err := s.connection.Ping(context.Background()).Err()
	s.endIfBroken(err)
	return err
}

// endIfBroken ends the session on an error that is not the server's reply.
func (s *session) endIfBroken(err error) (broken bool) {
	if _, answered := replyIn(err); err == nil || answered {
		return false
	}
	s.end(describe(err))
	return true
}

// pump sends what Send leaves it, and keeps an idle connection in use.
func (s *session) pump() {
	defer close(s.stopped)
	heartbeat := time.NewTicker(s.link.heartbeat)
	defer heartbeat.Stop()
	for {
		select {
		case <-s.wake:
			s.drain()
		case <-heartbeat.C:
			_ = s.ping()
		case <-s.life.Done():
			s.drain()
			return
		}
	}
}

// drain sends batches until none is waiting.
func (s *session) drain() {
	for {
		s.filling.Lock()
		s.room.Signal()
		if s.pumping = len(s.waiting.entries) > 0; !s.pumping {
			s.filling.Unlock()
			return
		}
		s.talking.Lock()
		s.waiting, s.out = s.out, s.waiting
		s.filling.Unlock()
		s.exchange(s.out)
		s.out.reset()
		s.talking.Unlock()
	}
}
