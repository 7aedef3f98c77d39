package redislink

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/celery-headroom/headroom/internal/redisurl"
)

const (
	writeBuffer = 64 << 10
	// piece is how much may be written in one timeout.
	piece = 1 << 20
)

var errHungUp = errors.New("the server closed the connection")

// connection is a go-redis client that is held to one socket. If that breaks it
// does not dial again, so that its user knows, and decides what to repeat.
type connection struct {
	*redis.Client
	node   *redisurl.Target
	socket *socket
}

// connect returns a connection that has answered, or a *transport.Error.
func connect(ctx context.Context, node *redisurl.Target) (*connection, error) {
	conn, err := node.Dial(ctx)
	if err != nil {
		return nil, describe(err)
	}
	options := node.ClientOptions()
	c := &connection{node: node, socket: &socket{Conn: conn, timeout: options.ReadTimeout}}
	var used atomic.Bool
	options.Dialer = redisurl.DialFunc(func(context.Context) (net.Conn, error) {
		if used.Swap(true) {
			return nil, errHungUp
		}
		if raw, ok := conn.(syscall.Conn); ok {
			return checkableSocket{c.socket, raw}, nil
		}
		return c.socket, nil
	}).Quietly
	options.PoolSize, options.ConnMaxIdleTime, options.WriteBufferSize = 1, -1, writeBuffer
	options.ReadTimeout, options.WriteTimeout = -2, -2 // the socket sets its own deadlines
	c.Client = redis.NewClient(options)
	if err := c.within(ctx, func() error { return c.Ping(ctx).Err() }); err != nil {
		c.close()
		return nil, describe(err)
	}
	return c, nil
}

// within runs commands, and cuts the connection if ctx ends first.
func (c *connection) within(ctx context.Context, commands func() error) error {
	stop := context.AfterFunc(ctx, func() { _ = c.socket.Close() })
	if err := commands(); stop() {
		return err
	}
	return ctx.Err()
}

func (c *connection) close() {
	_ = c.socket.Close()
	_ = c.Close()
}

// socket times out when nothing moves, rather than when a large message is slow.
type socket struct {
	net.Conn
	timeout time.Duration
	written int64
	// Moving a deadline is not free, so it stays while most of it is left.
	renewAt time.Time
}

func (s *socket) extend() {
	if now := time.Now(); now.After(s.renewAt) {
		s.renewAt = now.Add(s.timeout / 16)
		_ = s.Conn.SetDeadline(s.renewAt.Add(s.timeout)) // it fails only if the next step does
	}
}

func (s *socket) Read(p []byte) (int, error) {
	s.extend()
	return s.Conn.Read(p)
}

func (s *socket) Write(p []byte) (total int, _ error) {
	for part := range slices.Chunk(p, piece) {
		s.extend()
		n, err := s.Conn.Write(part)
		s.written += int64(n)
		if total += n; err != nil {
			return total, err
		}
	}
	return total, nil
}

// go-redis clears the deadlines before it looks at an idle connection.
func (s *socket) SetDeadline(time.Time) error      { s.extend(); return nil }
func (s *socket) SetReadDeadline(time.Time) error  { return nil }
func (s *socket) SetWriteDeadline(time.Time) error { return nil }

// checkableSocket lets go-redis see that the server has hung up before it
// writes, so that a task is known not to be sent.
type checkableSocket struct {
	*socket
	raw syscall.Conn
}

func (s checkableSocket) SyscallConn() (syscall.RawConn, error) { return s.raw.SyscallConn() }
