package redisurl

import (
	"context"
	"crypto/tls"
	"net"
	"time"
)

// DialFunc opens a connection.
type DialFunc func(ctx context.Context) (net.Conn, error)

// Quietly hands go-redis a failed dial as a connection whose first use
// fails. Told at once, go-redis would print the error to stderr and, after a
// few, refuse to dial for a second.
func (dial DialFunc) Quietly(ctx context.Context, _, _ string) (net.Conn, error) {
	conn, err := dial(ctx)
	if err != nil {
		return failedConn{dialError{err}}, nil //nolint:nilerr // the connection reports it
	}
	return conn, nil
}

// dialError survives go-redis, which unwraps a handshake's error once.
type dialError struct{ error }

func (e dialError) Unwrap() error { return e.error }

type failedConn struct{ err error }

func (c failedConn) Read([]byte) (int, error)       { return 0, c.err }
func (c failedConn) Write([]byte) (int, error)      { return 0, c.err }
func (failedConn) Close() error                     { return nil }
func (failedConn) LocalAddr() net.Addr              { return &net.TCPAddr{} }
func (failedConn) RemoteAddr() net.Addr             { return &net.TCPAddr{} }
func (failedConn) SetDeadline(time.Time) error      { return nil }
func (failedConn) SetReadDeadline(time.Time) error  { return nil }
func (failedConn) SetWriteDeadline(time.Time) error { return nil }

// Dial opens a connection to the server, or to the present master, and does
// the TLS handshake. A connection to a master closes when it is replaced.
func (t *Target) Dial(ctx context.Context) (net.Conn, error) {
	if t.sentinel != nil {
		return t.dialMaster(ctx)
	}
	return t.dialServer(ctx, t.addrs[0], t.tls)
}

func (t *Target) dialServer(ctx context.Context, addr string, config *tls.Config) (net.Conn, error) {
	dialer := &net.Dialer{Timeout: t.connectTimeout}
	if config == nil {
		return dialer.DialContext(ctx, t.network, addr)
	}
	return (&tls.Dialer{NetDialer: dialer, Config: config}).DialContext(ctx, t.network, addr)
}
