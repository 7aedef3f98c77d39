package redisurl

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// go-redis has a failover client, but it logs every step to stderr through a
// process-wide logger, so this file asks the Sentinels itself.

const rewatchDelay = time.Second

type sentinelSettings struct {
	master             string
	username, password string
	tls                *tls.Config
}

func (s settings) sentinelSettings(master string, config *tls.Config) (*sentinelSettings, error) {
	if err := s.add("master_name", master); err != nil {
		return nil, errors.New("its master_name differs from the MasterName option")
	}
	sentinel := &sentinelSettings{
		master:   s.take("master_name"),
		username: s.take("sentinel_username"),
		password: s.take("sentinel_password"),
	}
	if sentinel.master == "" {
		return nil, errors.New("sentinel:// needs the master's name: add ?master_name=... or set MasterName")
	}
	useTLS, err := s.flag("sentinel_ssl")
	if useTLS {
		sentinel.tls = config
	}
	return sentinel, err
}

// watch is one Sentinel's answer, with a subscription to what outdates it.
type watch struct {
	master   string
	client   *redis.SentinelClient
	switches *redis.PubSub
	err      error
}

func (w watch) close() {
	_ = w.switches.Close()
	_ = w.client.Close()
}

func (t *Target) ask(ctx context.Context, addr string) watch {
	opts := quietOptions(func(ctx context.Context) (net.Conn, error) { return t.dialServer(ctx, addr, t.sentinel.tls) })
	opts.Addr, opts.Username, opts.Password = addr, t.sentinel.username, t.sentinel.password
	opts.ReadBufferSize, opts.WriteBufferSize = 4096, 4096
	w := watch{client: redis.NewSentinelClient(opts)}
	stop := context.AfterFunc(ctx, func() { _ = w.client.Close() })

	// Subscribing first leaves no moment in which a switch goes unseen.
	w.switches = w.client.Subscribe(ctx, "+switch-master")
	reply, err := w.client.GetMasterAddrByName(ctx, t.sentinel.master).Result()
	switch {
	case !stop():
		err = ctx.Err()
	case errors.Is(err, redis.Nil), err == nil && len(reply) != 2:
		err = fmt.Errorf("it knows no master named %q", t.sentinel.master)
	case err == nil:
		w.master = net.JoinHostPort(reply[0], reply[1])
		return w
	}
	w.close()
	return watch{err: fmt.Errorf("sentinel %s: %w", addr, err)}
}

// findMaster asks all Sentinels at once, so that a dead one costs no time.
func (t *Target) findMaster(ctx context.Context) (watch, error) {
	ctx, cancel := context.WithTimeout(ctx, t.connectTimeout)
	defer cancel()
	answers := make(chan watch)
	for _, addr := range t.addrs {
		go func() { answers <- t.ask(ctx, addr) }()
	}
	var first watch
	var errs []error
	for range t.addrs {
		switch w := <-answers; {
		case w.err != nil:
			errs = append(errs, w.err)
		case first.master == "":
			first = w
			cancel()
		default:
			w.close()
		}
	}
	if first.master == "" {
		return first, errors.Join(errs...)
	}
	return first, nil
}

func (t *Target) dialMaster(ctx context.Context) (net.Conn, error) {
	w, err := t.findMaster(ctx)
	if err != nil {
		return nil, err
	}
	conn, err := t.dialServer(ctx, w.master, t.tls)
	if err != nil {
		w.close()
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	done := make(chan struct{})
	go func() {
		defer close(done)
		t.awaitSwitch(ctx, w)
		// A deposed master goes on accepting writes for a while, and loses them.
		_ = conn.Close()
	}()
	return &masterConn{Conn: conn, cancel: cancel, done: done}, nil
}

// awaitSwitch returns when ctx ends or the Sentinels name another master.
func (t *Target) awaitSwitch(ctx context.Context, w watch) {
	for master := w.master; ; {
		stop := context.AfterFunc(ctx, w.close)
		switched := w.master != master || w.awaitNews(ctx, t.sentinel.master)
		stop()
		w.close()
		if switched {
			return
		}
		for err := net.ErrClosed; err != nil; w, err = t.findMaster(ctx) {
			select {
			case <-ctx.Done():
				return
			case <-time.After(rewatchDelay):
			}
		}
	}
}

// awaitNews reports true for a switch of the named master, and false if the
// Sentinel is lost.
func (w watch) awaitNews(ctx context.Context, name string) bool {
	for {
		msg, err := w.switches.ReceiveMessage(ctx)
		if err != nil {
			return false
		}
		if strings.HasPrefix(msg.Payload, name+" ") {
			return true
		}
	}
}

// masterConn ends its watch when it is closed.
type masterConn struct {
	net.Conn
	cancel context.CancelFunc
	done   <-chan struct{}
}

func (c *masterConn) Close() error {
	c.cancel()
	<-c.done
	return nil
}

// HasSentinels reports whether the server is the master that Sentinels name.
func (t *Target) HasSentinels() bool { return t.sentinel != nil }
