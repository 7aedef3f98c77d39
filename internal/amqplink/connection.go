package amqplink

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/celery-headroom/headroom/internal/transport"
)

// farewellTime bounds the polite end of a connection.
const farewellTime = time.Second

// connection is an open AMQP connection.
type connection struct {
	*amqp.Connection
	socket    *socket
	address   string
	inquiries inquiries

	closes    chan *amqp.Error
	closeOnce sync.Once
	lost      *transport.Error
}

// dial connects and logs in. Its error is a *transport.Error.
func (n *node) dial(ctx context.Context) (*connection, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, n.connectTimeout, fmt.Errorf("no answer within %v", n.connectTimeout))
	defer cancel()
	tcp, err := new(net.Dialer).DialContext(ctx, "tcp", n.address)
	if err != nil {
		return nil, &transport.Error{Err: err}
	}
	stream := tcp
	if n.tls != nil {
		stream = tls.Client(tcp, n.tls)
	}
	s := newSocket(stream, tcp)
	stop := context.AfterFunc(ctx, func() { s.fail(context.Cause(ctx)) })
	defer stop()

	properties := amqp.NewConnectionProperties()
	properties["product"] = "Headroom"
	delete(properties, "version")
	opened, err := amqp.Open(s, amqp.Config{
		SASL:       []amqp.Authentication{login{n.authentication(), properties}},
		Vhost:      n.vhost,
		FrameSize:  transport.DefaultFrameSize,
		Heartbeat:  n.heartbeat,
		Properties: properties,
		Locale:     "en_US",
	})
	if err != nil {
		failure := n.handshakeFailure(err, s.err())
		_ = s.Close()
		_ = opened.Close() // Its reader may be waiting to hand over a frame.
		s.workers.Wait()
		return nil, failure
	}
	c := &connection{Connection: opened, socket: s, address: n.address, closes: opened.NotifyClose(make(chan *amqp.Error, 1))}
	c.inquiries.open = map[string]*inquiry{}
	return c, nil
}

func (n *node) authentication() amqp.Authentication {
	switch n.mechanism {
	case "EXTERNAL":
		return &amqp.ExternalAuth{}
	case "AMQPLAIN":
		return &amqp.AMQPlainAuth{Username: n.user, Password: n.password}
	default:
		return &amqp.PlainAuth{Username: n.user, Password: n.password}
	}
}

// login asks the broker to say so if it refuses us. Otherwise it hangs up after
// three seconds, and a wrong password looks like a cut connection. amqp091-go
// overwrites our capabilities just before it calls Response, hence this place.
type login struct {
	amqp.Authentication
	properties amqp.Table
}

func (l login) Response() string {
	if capabilities, ok := l.properties["capabilities"].(amqp.Table); ok {
		capabilities["authentication_failure_close"] = true
	}
	return l.Authentication.Response()
}

// handshakeFailure believes only the broker's own words: amqp091-go calls any
// broken handshake a wrong password or vhost.
func (n *node) handshakeFailure(err, socketErr error) *transport.Error {
	failure := &transport.Error{}
	switch reply := brokerReply(err); {
	case reply != nil:
		failure.Code, failure.Text = reply.Code, reply.Reason
		failure.Err = fmt.Errorf("logging in to %s", n.address)
		tooMany := strings.Contains(reply.Reason, "is reached") // a limit on connections, which passes
		if reply.Code == amqp.AccessRefused || reply.Code == amqp.NotAllowed && !tooMany {
			failure.Kind = transport.ErrAccessRefused
		}
	case errors.Is(err, amqp.ErrSASL):
		failure.Kind = transport.ErrAccessRefused
		failure.Err = fmt.Errorf("%s does not offer the login method %s", n.address, n.mechanism)
	case socketErr == nil || errors.Is(socketErr, errSocketClosed) || errors.As(socketErr, new(tls.RecordHeaderError)):
		failure.Err = fmt.Errorf("%s answers in another protocol; check the port, and amqp:// against amqps://", n.address)
	default:
		failure.Err = fmt.Errorf("handshake with %s: %w", n.address, socketErr)
		if isTLSRefusal(socketErr) {
			failure.Kind = transport.ErrAccessRefused
		}
	}
	return failure
}

// frameSize returns the negotiated frame size.
func (c *connection) frameSize() int {
	return cmp.Or(c.Config.FrameSize, transport.DefaultFrameSize)
}

// close ends the connection, after last words if there is time for them, and
// returns why it was lost.
func (c *connection) close(ctx context.Context, lastWords func()) *transport.Error {
	c.closeOnce.Do(func() {
		ctx, cancel := context.WithTimeout(ctx, farewellTime)
		defer cancel()
		defer context.AfterFunc(ctx, func() { _ = c.socket.Close() })()
		if lastWords != nil {
			lastWords()
		}
		_ = c.Close()
		_ = c.socket.Close()
		c.socket.workers.Wait()

		c.lost = &transport.Error{Err: fmt.Errorf("connection to %s lost: %w", c.address, c.socket.err())}
		if reason := <-c.closes; reason != nil && reason.Server {
			c.lost = &transport.Error{Code: reason.Code, Text: reason.Reason, Err: fmt.Errorf("%s closed the connection", c.address)}
		} else if reason != nil && errors.Is(c.socket.err(), errSocketClosed) {
			c.lost.Err = fmt.Errorf("connection to %s lost: %s", c.address, reason.Reason)
		}
	})
	return c.lost
}

// withChannel runs work on a channel of its own, which the broker may close.
func (c *connection) withChannel(work func(*amqp.Channel) error) error {
	channel, err := c.Channel()
	if err != nil {
		return err
	}
	defer channel.Close()
	return work(channel)
}
