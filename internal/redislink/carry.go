package redislink

import (
	"time"

	"github.com/celery-headroom/headroom/internal/transport"
)

const (
	// Beside a longer round trip, a change of goroutines costs nothing.
	nearby = time.Millisecond
	// maxCarried fits the kernel's buffer, so that the write cannot block.
	maxCarried = 8 << 10
)

// Reserve implements transport.Carrier. It leaves both locks to Carry.
func (s *session) Reserve(m *transport.Message) bool {
	if m.Exchange != "" || m.HeaderSize+len(m.Publishing.Body) > maxCarried || !s.filling.TryLock() {
		return false
	}
	if !s.pumping && s.life.Err() == nil && s.talking.TryLock() {
		if s.roundTrip < nearby {
			return true
		}
		s.talking.Unlock()
	}
	s.filling.Unlock()
	return false
}

// Carry implements transport.Carrier. A sender that gives up costs the
// connection, on which nothing else is unanswered.
func (s *session) Carry(f *transport.Flight, givenUp func() bool) {
	defer s.talking.Unlock()
	if err := s.encode(f); err != nil {
		s.refuse(f, transport.AsError(err))
	}
	s.waiting, s.out = s.out, s.waiting
	s.filling.Unlock()
	if len(s.out.entries) > 0 {
		s.connection.socket.givenUp = givenUp
		s.exchange(s.out)
		s.connection.socket.givenUp = nil
		s.out.reset()
	}
}
