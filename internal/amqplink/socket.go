package amqplink

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// maxIdleBuffer is the largest write buffer that is kept for the next write.
const maxIdleBuffer = 1 << 20

// lastWordsTime is how long reading goes on after a write has failed.
const lastWordsTime = 100 * time.Millisecond

// heartbeaterRest is small against the shortest heartbeat, of one second.
const heartbeaterRest = 50 * time.Millisecond

var errSocketClosed = errors.New("the connection was closed")

// socket stands between amqp091-go and the network, above TLS.
//
// Its Write only copies. So one system call carries many messages, and a full
// socket blocks nobody who holds a caller's message or one of amqp091-go's locks.
type socket struct {
	stream net.Conn
	tcp    net.Conn // Closing it never blocks, unlike closing a TLS stream.

	// life ends, with the first error as its cause, when the socket does.
	life    context.Context
	end     context.CancelCauseFunc
	workers sync.WaitGroup

	// onDrained runs on amqp091-go's reader whenever that has handled all it has read.
	onDrained atomic.Pointer[func()]
	reads     atomic.Uint64

	mu       sync.Mutex
	buffer   []byte
	corked   bool
	unsent   chan struct{}
	flushing sync.Mutex
	spare    []byte // guarded by flushing
}

func newSocket(stream, tcp net.Conn) *socket {
	s := &socket{stream: stream, tcp: tcp, unsent: make(chan struct{}, 1)}
	s.life, s.end = context.WithCancelCause(context.Background())
	s.workers.Go(func() {
		for {
			select {
			case <-s.unsent:
				s.flush()
			case <-s.life.Done():
				return
			}
		}
	})
	return s
}

func (s *socket) Read(p []byte) (int, error) {
	if drained := s.onDrained.Load(); drained != nil {
		(*drained)()
	}
	n, err := s.stream.Read(p)
	s.reads.Add(1)
	if err != nil {
		s.fail(err)
	}
	return n, err
}

// SetReadDeadline sets none, since the watchdog notices silence. It rests the
// caller instead: amqp091-go's heartbeat goroutine, which every frame in either
// direction would otherwise wake. Its heartbeats are that much later at worst.
func (s *socket) SetReadDeadline(time.Time) error {
	select {
	case <-time.After(heartbeaterRest):
	case <-s.life.Done():
	}
	return nil
}

// Write sends p in the background, unless the socket is corked.
func (s *socket) Write(p []byte) (int, error) {
	s.mu.Lock()
	s.buffer = append(s.buffer, p...)
	corked := s.corked
	s.mu.Unlock()
	if !corked {
		select {
		case s.unsent <- struct{}{}:
		default:
		}
	}
	return len(p), nil
}

// reserve makes room for a large message in one step.
func (s *socket) reserve(size int) {
	s.mu.Lock()
	s.buffer = slices.Grow(s.buffer, size)
	s.mu.Unlock()
}

// setCorked holds back all writes, or stops doing so. What was held back goes
// out with the next Write or flush.
func (s *socket) setCorked(corked bool) {
	s.mu.Lock()
	s.corked = corked
	s.mu.Unlock()
}

// flush returns when the kernel has all that was written, or the socket has failed.
func (s *socket) flush() {
	s.flushing.Lock()
	defer s.flushing.Unlock()
	s.mu.Lock()
	data := s.buffer
	if s.corked || len(data) == 0 {
		s.mu.Unlock()
		return
	}
	s.buffer, s.spare = s.spare, nil
	s.mu.Unlock()

	if _, err := s.stream.Write(data); err != nil {
		// The reader fails too, but first gets what the broker said last.
		_ = s.tcp.SetReadDeadline(time.Now().Add(lastWordsTime))
	}
	if cap(data) <= maxIdleBuffer {
		s.spare = data[:0]
	}
}

func (s *socket) fail(cause error) {
	s.end(cause)
	_ = s.tcp.Close()
}

func (s *socket) Close() error {
	s.fail(errSocketClosed)
	return nil
}

// err returns why the socket ended, or nil.
func (s *socket) err() error { return context.Cause(s.life) }
