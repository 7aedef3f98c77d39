package celery

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/celery-headroom/headroom/internal/amqplink"
	"github.com/celery-headroom/headroom/internal/redislink"
	"github.com/celery-headroom/headroom/internal/redisurl"
	"github.com/celery-headroom/headroom/internal/transport"
)

// brokerKind is what differs between RabbitMQ and Redis above the transport.
type brokerKind struct {
	open        func(transport.Options) (transport.Transport, error)
	maxBodySize int
	// frameless brokers take headers of any size, as JSON.
	frameless bool
}

var (
	rabbitMQ    = brokerKind{open: amqplink.New, maxBodySize: 16 << 20}
	redisBroker = brokerKind{open: redislink.New, maxBodySize: 128 << 20, frameless: true}
)

var urlScheme = regexp.MustCompile(`^[\s;]*([A-Za-z+]{1,20})://`)

func brokerKindOf(url string) (brokerKind, error) {
	const schemes = "amqp://, pyamqp://, amqps://, redis://, rediss://, redis+socket:// or sentinel://"
	url = strings.TrimSpace(url)
	if url == "" {
		return brokerKind{}, errors.New("BrokerURL is empty")
	}
	// Nothing but the scheme may reach an error: the rest can hold a password.
	match := urlScheme.FindStringSubmatch(url)
	switch {
	case match == nil && strings.ContainsAny(url[:1], `"'`):
		return brokerKind{}, errors.New("BrokerURL begins with a quotation mark; remove the quotes around it")
	case match == nil:
		return brokerKind{}, errors.New("BrokerURL must begin with " + schemes)
	}
	switch strings.ToLower(match[1]) {
	case "amqp", "amqps", "pyamqp", "pyamqps", "librabbitmq":
		return rabbitMQ, nil
	}
	if redisurl.IsRedis(match[1] + "://") {
		return redisBroker, nil
	}
	return brokerKind{}, fmt.Errorf("BrokerURL begins with %s://; it must begin with %s", match[1], schemes)
}

// NodeStatus is what one broker node says of itself.
type NodeStatus = transport.NodeStatus

// QueueStatus describes a queue.
type QueueStatus = transport.QueueStatus

// Ping makes a round trip to the broker, connecting first if it must. It suits
// a readiness probe.
func (c *Client) Ping(ctx context.Context) error {
	ctx, cancel := c.bound(ctx)
	defer cancel()
	return c.transport.Ping(ctx)
}

// Nodes dials each node of the BrokerURL once and reports on it.
func (c *Client) Nodes(ctx context.Context) []NodeStatus {
	ctx, cancel := c.bound(ctx)
	defer cancel()
	return c.transport.Nodes(ctx)
}

// InspectQueue looks at a queue without changing it.
func (c *Client) InspectQueue(ctx context.Context, name string) (QueueStatus, error) {
	ctx, cancel := c.bound(ctx)
	defer cancel()
	return c.transport.InspectQueue(ctx, name)
}

// connect lets many messages be fitted to the real frame size at the first try.
func (c *Client) connect(ctx context.Context) error {
	ctx, cancel := c.bound(ctx)
	defer cancel()
	return c.transport.Connect(ctx)
}
