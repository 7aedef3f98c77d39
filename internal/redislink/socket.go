package redislink

import (
	"errors"
	"net"
	"os"
	"slices"
	"syscall"
	"time"
)

const (
	// piece is how much must be written within one timeout.
	piece = 1 << 20
	// glance is how often a reader asks whether it is still wanted.
	glance = 25 * time.Millisecond
	// justHeard is too short a silence to look for a hang-up in.
	justHeard = 100 * time.Microsecond
	// A server on the same host answers within pollTime, and going to sleep and
	// waking up costs as much.
	pollTime = 40 * time.Microsecond
	// Each poll in vain doubles the reads that do without, up to maxRest.
	maxRest = 1023
)

var errLeft = errors.New("the server was slow to answer, and the sender stopped waiting")

// socket times out when nothing moves, rather than when a large message is slow.
type socket struct {
	net.Conn
	// raw is nil under TLS.
	raw     syscall.RawConn
	timeout time.Duration
	// givenUp, if set, can end a read early.
	givenUp func() bool

	written         int64
	rest, resting   int
	heard           time.Time
	readBy, writeBy time.Time
}

func newSocket(conn net.Conn, timeout time.Duration) *socket {
	s := &socket{Conn: conn, timeout: timeout}
	if plain, ok := conn.(syscall.Conn); ok {
		s.raw, _ = plain.SyscallConn() // nil after an error
	}
	return s
}

// keep holds a deadline a little more than span ahead. Moving one is not free.
func keep(deadline *time.Time, span time.Duration, set func(time.Time) error) {
	if left := time.Until(*deadline); left < span || left > span+span/8 {
		*deadline = time.Now().Add(span + span/8)
		_ = set(*deadline) // it fails only if the next step does
	}
}

func (s *socket) Read(p []byte) (int, error) {
	span := s.timeout
	if s.givenUp != nil {
		span = min(span, glance)
		s.poll()
	}
	for waited := span; ; waited += span {
		keep(&s.readBy, span, s.Conn.SetReadDeadline)
		n, err := s.Conn.Read(p)
		if n > 0 || waited >= s.timeout || !errors.Is(err, os.ErrDeadlineExceeded) {
			s.heard = time.Now()
			return n, err
		}
		if s.givenUp() {
			return 0, errLeft
		}
	}
}

// poll spares a lone sender the sleep, if the reply is about to come.
func (s *socket) poll() {
	switch {
	case s.raw == nil:
	case s.resting > 0:
		s.resting--
	case readableWithin(s.raw, pollTime):
		s.rest = 0
	default:
		s.resting, s.rest = s.rest, min(2*s.rest+1, maxRest)
	}
}

func (s *socket) Write(p []byte) (total int, _ error) {
	for part := range slices.Chunk(p, piece) {
		keep(&s.writeBy, s.timeout, s.Conn.SetWriteDeadline)
		n, err := s.Conn.Write(part)
		s.written += int64(n)
		if total += n; err != nil {
			return total, err
		}
	}
	return total, nil
}

// go-redis's deadlines would replace ours.
func (s *socket) SetDeadline(time.Time) error      { return nil }
func (s *socket) SetReadDeadline(time.Time) error  { return nil }
func (s *socket) SetWriteDeadline(time.Time) error { return nil }

// checkableSocket lets go-redis see that the server has hung up before it
// writes, so that a task is known not to be sent.
type checkableSocket struct{ *socket }

func (s checkableSocket) SyscallConn() (syscall.RawConn, error) {
	if time.Since(s.heard) < justHeard {
		return unchecked{}, nil
	}
	keep(&s.readBy, s.timeout, s.Conn.SetReadDeadline)
	return s.raw, nil
}

// unchecked passes go-redis's check without a system call.
type unchecked struct{}

func (unchecked) Control(func(uintptr)) error    { return nil }
func (unchecked) Read(func(uintptr) bool) error  { return nil }
func (unchecked) Write(func(uintptr) bool) error { return nil }
