package celery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/celery-headroom/headroom/internal/backend"
	"github.com/celery-headroom/headroom/internal/transport"
)

// closeGrace is how long Close waits for observers once its deadline has passed.
const closeGrace = time.Second

// Client sends tasks to one broker over one connection. It is safe for
// concurrent use, and faster shared than one per goroutine.
type Client struct {
	config    Config
	transport transport.Transport
	backend   backend.Backend
	router    router
	timeout   time.Duration
	logger    *slog.Logger
	origin    string
	legacy    bool
	frameless bool

	pendings     pendingLog
	replyAddress atomic.Pointer[string]
	closed       atomic.Bool
	// lifetime ends with Close, and with it the work left by asynchronous sends.
	lifetime context.Context
	end      context.CancelCauseFunc
}

// New checks config and returns a client, which connects on first use. The
// error names the setting that is wrong.
func New(config Config) (*Client, error) {
	kind, err := brokerKindOf(config.BrokerURL)
	if err != nil {
		return nil, configError(err)
	}
	c, err := newClient(config, kind)
	if err != nil {
		return nil, err
	}
	if c.transport, err = kind.open(c.config.transportOptions()); err != nil {
		return nil, configError(err)
	}
	if c.backend, err = openBackend(c.config.ResultBackend, c.config.Results, c.transport); err != nil {
		return nil, errors.Join(configError(err), c.transport.Close(context.Background()))
	}
	return c, nil
}

// Assemble makes a client of a given transport and backend. It is there for
// package celerytest; programs use New.
func Assemble(config Config, t transport.Transport, b backend.Backend) (*Client, error) {
	kind, err := brokerKindOf(cmp.Or(config.BrokerURL, "amqp://"))
	if err != nil {
		return nil, configError(err)
	}
	c, err := newClient(config, kind)
	if err != nil {
		return nil, err
	}
	c.transport, c.backend = t, b
	return c, nil
}

func newClient(config Config, kind brokerKind) (_ *Client, err error) {
	if config, err = config.complete(kind); err != nil {
		return nil, configError(err)
	}
	host, _ := os.Hostname() // a name is a nicety for logs
	c := &Client{
		config: config, timeout: config.Timeout, logger: config.Logger, frameless: kind.frameless,
		origin: fmt.Sprintf("gen%d@%s", os.Getpid(), strings.ToValidUTF8(host, "?")),
	}
	if c.legacy, err = config.Workers.legacy(); err != nil {
		return nil, configError(err)
	}
	if c.router, err = newRouter(&config); err != nil {
		return nil, configError(err)
	}
	c.lifetime, c.end = context.WithCancelCause(context.Background())
	return c, nil
}

func configError(err error) error { return fmt.Errorf("celery.Config: %w", err) }

// Close refuses new sends, waits until those in flight are confirmed or ctx
// ends, and closes the connections. Its error tells what was not delivered, and
// holds a *FlushError for asynchronous sends. A second call does nothing.
func (c *Client) Close(ctx context.Context) error {
	if c.closed.Swap(true) {
		return nil
	}
	ctx, cancel := c.bound(ctx)
	defer cancel()
	// A send that must be fitted again needs the transport still open.
	_ = c.pendings.wait(ctx)
	undelivered := c.transport.Close(ctx)
	c.end(ErrClosed)

	grace, cancel := context.WithTimeout(context.Background(), closeGrace)
	defer cancel()
	_ = c.pendings.wait(grace)
	return errors.Join(undelivered, c.pendings.takeFailures(), c.backend.Close())
}

// bound gives ctx the client's timeout, unless it has a deadline.
func (c *Client) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	if _, ok := ctx.Deadline(); ok {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, c.timeout)
}
