package transport

import (
	"crypto/tls"
	"log/slog"
	"time"
)

// Options configure a transport. The client fills in every default.
type Options struct {
	// URL is Celery's broker_url; semicolons separate failover nodes.
	URL    string
	TLS    *tls.Config // may be nil
	Logger *slog.Logger

	MaxInFlight      int
	MaxInFlightBytes int
	Heartbeat        time.Duration

	// Queues are declared if they are missing.
	Queues []Queue
	// DeclareMissing, if not nil, is the pattern for any other missing queue.
	DeclareMissing *Queue

	// KeyPrefix, PrioritySteps, Separator and MasterName are Celery's
	// broker_transport_options for Redis.
	KeyPrefix     string
	PrioritySteps []int
	Separator     string
	MasterName    string
}

// Queue says how to declare a queue. It must match the workers' declaration.
type Queue struct {
	Name string
	// Quorum makes it a quorum queue.
	Quorum bool
	// MaxPriority, if not 0, makes it a priority queue.
	MaxPriority uint8
	// Arguments are further queue arguments, such as x-dead-letter-exchange.
	Arguments map[string]any
	// Exchange and RoutingKey give the queue's binding. Both default to Name.
	Exchange   string
	RoutingKey string
	// ExchangeType is "direct" (the default), "topic" or "fanout".
	ExchangeType string
}
