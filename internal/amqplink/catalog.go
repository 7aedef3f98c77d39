package amqplink

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/celery-headroom/headroom/internal/transport"
)

// route is where a message is meant to go.
type route struct {
	exchange, key, queue string
	eta                  time.Time
	broadcast            *transport.Exchange
	copied               bool // it has a CC or BCC header
}

func routeOf(m *transport.Message) route {
	r := route{exchange: m.Exchange, key: m.RoutingKey, queue: m.Queue, eta: m.ETA, broadcast: m.Broadcast}
	if r.exchange == "" {
		r.queue = r.key
	}
	headers := m.Publishing.Headers
	r.copied = headers["CC"] != nil || headers["BCC"] != nil
	return r
}

// target is the part of the route that decides whether the broker takes a message.
func (r route) target() route { return route{exchange: r.exchange, key: r.key, queue: r.queue} }

// queueSpec is a queue that is ours to declare, with its binding.
type queueSpec struct {
	name          string
	arguments     amqp.Table
	exchange, key string
	exchangeType  string
	quorum        bool
	listed        bool
}

// catalog says which queues the configuration lets us declare.
type catalog struct {
	byName     map[string]queueSpec
	byExchange map[string][]queueSpec
	pattern    *queueSpec
}

func newCatalog(options transport.Options) (*catalog, error) {
	c := &catalog{byName: map[string]queueSpec{}, byExchange: map[string][]queueSpec{}}
	for _, queue := range options.Queues {
		spec, err := newQueueSpec(queue)
		if _, twice := c.byName[queue.Name]; twice {
			err = errors.New("it is listed twice")
		} else if queue.Name == "" {
			err = errors.New("it has no name")
		}
		if err != nil {
			return nil, fmt.Errorf("queue %q in Config.Queues: %w", queue.Name, err)
		}
		spec.exchange, spec.key, spec.listed = cmp.Or(spec.exchange, spec.name), cmp.Or(spec.key, spec.name), true
		c.byName[spec.name] = spec
		c.byExchange[spec.exchange] = append(c.byExchange[spec.exchange], spec)
	}
	if options.DeclareMissing != nil {
		pattern, err := newQueueSpec(*options.DeclareMissing)
		if err != nil {
			return nil, fmt.Errorf("the pattern in Config.DeclareMissing: %w", err)
		}
		c.pattern = &pattern
	}
	return c, nil
}

func newQueueSpec(queue transport.Queue) (spec queueSpec, err error) {
	spec = queueSpec{name: queue.Name, exchange: queue.Exchange, key: queue.RoutingKey, exchangeType: cmp.Or(queue.ExchangeType, "direct")}
	if max(len(spec.name), len(spec.exchange), len(spec.key)) > maxShortString {
		return spec, fmt.Errorf("its Name, Exchange and RoutingKey may have %d bytes each", maxShortString)
	}
	if err := oneOf(spec.exchangeType, "direct", "topic", "fanout"); err != nil {
		return spec, fmt.Errorf("ExchangeType %w", err)
	}
	spec.arguments = amqp.Table{}
	maps.Copy(spec.arguments, queue.Arguments)
	for name, value := range spec.arguments {
		if spec.arguments[name], err = queueArgument(name, value); err != nil {
			return spec, err
		}
	}
	if queue.Quorum {
		spec.arguments[amqp.QueueTypeArg] = amqp.QueueTypeQuorum
	}
	if queue.MaxPriority != 0 {
		spec.arguments["x-max-priority"] = int32(queue.MaxPriority)
	}
	spec.quorum = spec.arguments[amqp.QueueTypeArg] == amqp.QueueTypeQuorum
	if spec.quorum && queue.MaxPriority != 0 {
		return spec, errors.New("a quorum queue takes no MaxPriority")
	}
	return spec, nil
}

// queueArgument returns value in a form that reaches the broker unchanged.
func queueArgument(name string, value any) (any, error) {
	if len(name) > maxShortString {
		return nil, fmt.Errorf("the name of an argument is longer than %d bytes", maxShortString)
	}
	switch v := value.(type) {
	case string, bool, int8, uint8, int16, uint16, int32, uint32, int64:
		return v, nil
	case int:
		return int64(v), nil // amqp091-go would cut it to 32 bits.
	case time.Duration:
		return v.Milliseconds(), nil
	case float64: // as settings read from JSON have them
		if v == math.Trunc(v) && math.Abs(v) < math.MaxInt64 {
			return int64(v), nil
		}
	}
	return nil, fmt.Errorf("argument %q is %v (%T); it must be a string, bool, whole number or time.Duration", name, value, value)
}

// owns reports whether anything on the route is ours to declare.
func (c *catalog) owns(r route) bool {
	if r.broadcast != nil || c.pattern != nil && r.queue != "" {
		return true
	}
	_, listed := c.byName[r.queue]
	return listed || len(c.byExchange[r.exchange]) > 0
}

// target returns the queue that the route is meant for, if it is ours.
func (c *catalog) target(r route) (queueSpec, bool) {
	if spec, listed := c.byName[r.queue]; listed {
		return spec, true
	}
	if r.queue == "" {
		for _, spec := range c.byExchange[r.exchange] {
			if spec.accepts(r.key) {
				return spec, true
			}
		}
	}
	if c.pattern == nil || r.queue == "" {
		return queueSpec{}, false
	}
	spec := *c.pattern
	spec.name = r.queue
	spec.exchange, spec.key = cmp.Or(spec.exchange, r.exchange, r.queue), cmp.Or(spec.key, r.key)
	return spec, true
}
