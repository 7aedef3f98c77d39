package celery

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/celery-headroom/headroom/budget"
	"github.com/celery-headroom/headroom/internal/transport"
	"github.com/celery-headroom/headroom/protocol"
)

const (
	defaultQueue         = "celery"
	defaultTimeout       = 30 * time.Second
	defaultHeartbeat     = 10 * time.Second
	defaultInFlight      = 1024
	defaultInFlightBytes = 16 << 20
)

// Config holds a client's settings. Only BrokerURL is required.
type Config struct {
	// BrokerURL is Celery's broker_url: amqp://, pyamqp://, amqps://, redis://,
	// rediss://, redis+socket:// or sentinel://. Semicolons separate the nodes to
	// fail over between.
	BrokerURL string
	// ResultBackend is Celery's result_backend: a Redis URL or "rpc://". With any
	// other, or none, tasks are sent but their results cannot be read.
	ResultBackend string
	// Serializer is "json" (the default), "pickle" or "msgpack". The workers'
	// accept_content must list it.
	Serializer string
	// Compression is "gzip" or "zlib" (one format, to Celery) or "zstd". The
	// default is none.
	Compression string
	// Budget says what happens to headers that do not fit a frame. The zero
	// value moves them into the body.
	Budget budget.Policy
	// Workers is the oldest Celery that reads the tasks. Empty means 5.3 or later.
	Workers Workers

	// DefaultQueue takes the tasks that have no destination and no route. Empty
	// means "celery".
	DefaultQueue string
	// Routes is Celery's task_routes.
	Routes []Route
	// Queues are declared if they are missing. An existing queue is used as it is.
	Queues []Queue
	// DeclareMissing, if set, is the pattern by which any other missing queue is
	// declared. Without it, a send to a missing queue fails with ErrUnroutable.
	DeclareMissing *Queue
	// Defaults has the options of tasks that do not set their own. It takes no
	// name, id, arguments or destination.
	Defaults Task

	// Timeout bounds a call whose context has no deadline; in a batch, each task.
	// Zero means 30 seconds.
	Timeout time.Duration
	// Broker tunes the connection to the broker.
	Broker BrokerOptions
	// Results tunes the reading of results.
	Results ResultOptions

	// Middleware runs on each task, in this order, before it is routed.
	Middleware []Middleware
	// Observer, if set, is told the outcome of each send.
	Observer Observer
	// SendEvents publishes a task-sent event after each task, for monitors such
	// as Flower. It is Celery's task_send_sent_event.
	SendEvents bool
	// Logger gets connection events. Nil means silence.
	Logger *slog.Logger
}

// BrokerOptions tune the connection to the broker.
type BrokerOptions struct {
	// TLS is for amqps:// and rediss://. Nil verifies the server against the
	// system's roots, or as the URL's parameters say.
	TLS *tls.Config
	// Heartbeat is the interval at which an idle connection is checked. Zero
	// means 10 seconds.
	Heartbeat time.Duration
	// MaxBodySize is the largest body in bytes, after compression: the broker's
	// max_message_size. Zero means 16 MiB on RabbitMQ, and 128 MiB on Redis,
	// where the headers count too.
	MaxBodySize int
	// MaxInFlight and MaxInFlightBytes bound the tasks that await their confirm;
	// further sends wait. Zero means 1,024 tasks and 16 MiB. A larger message
	// travels alone.
	MaxInFlight      int
	MaxInFlightBytes int

	// KeyPrefix, PrioritySteps, Separator and MasterName are for Redis: Celery's
	// broker_transport_options global_keyprefix, priority_steps, sep and
	// master_name.
	KeyPrefix     string
	PrioritySteps []int
	Separator     string
	MasterName    string
}

// Queue says how to declare a queue, which must match the workers' own
// declaration, and which exchange leads to it.
type Queue = transport.Queue

// Workers is a version of Celery, such as "5.2" or "5.6.3".
type Workers string

// Celery52 is for workers whose JSON has no envelopes for bytes, times, UUIDs
// and decimals. Values are then written as Celery 5.2 writes them.
const Celery52 Workers = "5.2"

func (w Workers) legacy() (bool, error) {
	if w == "" {
		return false, nil
	}
	var major, minor int
	if _, err := fmt.Sscanf(string(w), "%d.%d", &major, &minor); err != nil || major < 5 || major == 5 && minor < 2 {
		return false, fmt.Errorf("Workers is %.20q; it must be a Celery version from \"5.2\" on", string(w))
	}
	return major == 5 && minor == 2, nil
}

// complete returns c with every default filled in, sharing no list with the caller.
func (c Config) complete(kind brokerKind) (Config, error) {
	c.DefaultQueue = cmp.Or(c.DefaultQueue, defaultQueue)
	c.Timeout = cmp.Or(c.Timeout, defaultTimeout)
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	c.Queues, c.Middleware = slices.Clone(c.Queues), slices.Clone(c.Middleware)
	c.Budget.Pinned = slices.Clone(c.Budget.Pinned)
	c.Defaults.Headers = maps.Clone(c.Defaults.Headers)
	c.Defaults.Link, c.Defaults.LinkError = slices.Clone(c.Defaults.Link), slices.Clone(c.Defaults.LinkError)
	c.Defaults.inherit(&Task{Serializer: c.Serializer, Compression: c.Compression})

	b := &c.Broker
	b.Heartbeat = cmp.Or(b.Heartbeat, defaultHeartbeat)
	b.MaxBodySize = cmp.Or(b.MaxBodySize, kind.maxBodySize)
	b.MaxInFlight = cmp.Or(b.MaxInFlight, defaultInFlight)
	b.MaxInFlightBytes = cmp.Or(b.MaxInFlightBytes, defaultInFlightBytes)
	return c, c.validate()
}

func (c *Config) validate() error {
	if err := c.Budget.Validate(); err != nil {
		return fmt.Errorf("Budget.%w", err)
	}
	if slices.ContainsFunc(c.Middleware, func(m Middleware) bool { return m == nil }) {
		return errors.New("Middleware holds a nil function")
	}
	return cmp.Or(
		protocol.CheckName("DefaultQueue", c.DefaultQueue),
		notNegative("Timeout", c.Timeout),
		notNegative("Broker.Heartbeat", c.Broker.Heartbeat),
		notNegative("Broker.MaxBodySize", c.Broker.MaxBodySize),
		notNegative("Broker.MaxInFlight", c.Broker.MaxInFlight),
		notNegative("Broker.MaxInFlightBytes", c.Broker.MaxInFlightBytes),
		c.validateDefaults(),
	)
}

func notNegative[N int | time.Duration](setting string, value N) error {
	if value < 0 {
		return fmt.Errorf("%s is %v; it must not be negative", setting, value)
	}
	return nil
}

func (c *Config) validateDefaults() error {
	if _, _, err := parseFormat(c.Serializer, c.Compression); err != nil {
		return err
	}
	task := c.Defaults
	switch {
	case task.Name != "" || task.ID != "" || task.Args != nil || task.Kwargs != nil:
		return errors.New("Defaults takes no Name, ID, Args or Kwargs")
	case task.Queue != "" || task.Exchange != "" || task.RoutingKey != "":
		return errors.New("Defaults takes no Queue, Exchange or RoutingKey; use DefaultQueue or Routes")
	case slices.Contains(task.Link, nil) || slices.Contains(task.LinkError, nil):
		return errors.New("Defaults has a nil Link or LinkError")
	}
	task.Name = "any task"
	var call protocol.Signature
	if err := cmp.Or(task.lower(&call), budget.CheckHeaders(task.Headers)); err != nil {
		return fmt.Errorf("Defaults: %w", err)
	}
	return nil
}

func (c *Config) transportOptions() transport.Options {
	return transport.Options{
		URL: c.BrokerURL, TLS: c.Broker.TLS, Logger: c.Logger,
		MaxInFlight: c.Broker.MaxInFlight, MaxInFlightBytes: c.Broker.MaxInFlightBytes,
		Heartbeat: c.Broker.Heartbeat,
		Queues:    c.Queues, DeclareMissing: c.DeclareMissing,
		KeyPrefix: c.Broker.KeyPrefix, PrioritySteps: c.Broker.PrioritySteps,
		Separator: c.Broker.Separator, MasterName: c.Broker.MasterName,
	}
}
