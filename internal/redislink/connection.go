package redislink

import (
	"context"
	"errors"
	"net"
	"strings"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/celery-headroom/headroom/internal/redisurl"
)

const writeBuffer = 64 << 10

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
	c := &connection{node: node, socket: newSocket(conn, options.ReadTimeout)}
	var used atomic.Bool
	options.Dialer = redisurl.DialFunc(func(context.Context) (net.Conn, error) {
		if used.Swap(true) {
			return nil, errHungUp
		}
		if c.socket.raw != nil {
			return checkableSocket{c.socket}, nil
		}
		return c.socket, nil
	}).Quietly
	options.PoolSize, options.ConnMaxIdleTime, options.WriteBufferSize = 1, -1, writeBuffer
	options.ReadTimeout, options.WriteTimeout = -2, -2 // the socket sets its own deadlines
	c.Client = redis.NewClient(options)
	err = c.within(ctx, func() error { return c.Ping(ctx).Err() })
	// A server that cannot save refuses even this, and each sender is to hear so at once.
	if reply, _ := replyIn(err); err != nil && !strings.HasPrefix(reply, "MISCONF") {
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
