package celery

import (
	"cmp"
	"fmt"
	"maps"
	"time"

	"github.com/celery-headroom/headroom/protocol"
	"github.com/celery-headroom/headroom/protocol/codec"
)

// Signature is what Send takes: a Task, or a chain, group or chord.
type Signature interface {
	isSignature()
}

// Task is one call of a Python task, with the options of apply_async. Only Name
// is required. An option that is not set comes from the task's Definition, then
// from its Route, then from Config.Defaults. Sending changes nothing in a Task.
type Task struct {
	// Name is the name under which the workers have registered the task.
	Name   string
	Args   []any
	Kwargs map[string]any
	// Headers reach the task as self.request.<name>, whatever their size.
	Headers map[string]any

	// ID is the task id. Empty means a random UUID.
	ID string
	// ParentID and RootID tie the task to the one that caused it, and to the
	// first of its workflow. RootID defaults to the task's own id.
	ParentID string
	RootID   string

	// Queue is where the task goes. With an Exchange, the broker routes it by
	// RoutingKey instead. As in Python, a RoutingKey without an Exchange counts
	// only if Config.Queues gives the queue a topic or fanout exchange.
	Queue      string
	Exchange   string
	RoutingKey string
	// Priority is from 0 to 255; write new(5). RabbitMQ serves high numbers
	// first, and Redis low ones.
	Priority *int

	// ETA or Countdown gives the earliest time at which the task runs.
	ETA       time.Time
	Countdown time.Duration
	// Expires or ExpiresIn gives the time after which it is revoked instead.
	Expires   time.Time
	ExpiresIn time.Duration
	// TimeLimit kills the task, and SoftTimeLimit raises an exception in it.
	TimeLimit     time.Duration
	SoftTimeLimit time.Duration

	// Shadow replaces Name in the workers' logs and in monitors.
	Shadow string
	// ArgsRepr and KwargsRepr replace the arguments there, which keeps secrets
	// out of them. Either way, the text is cut to 1,024 bytes.
	ArgsRepr   string
	KwargsRepr string
	// IgnoreResult overrides the Python task's ignore_result.
	IgnoreResult *bool

	// Serializer and Compression override the client's; "none" turns compression off.
	Serializer  string
	Compression string
	// Transient lets the broker keep the task off its disk and lose it in a restart.
	Transient *bool
	// Delivery says whether the task is sent again after a lost connection.
	Delivery Delivery

	// Immutable keeps the result of the step before out of Args, as .si() does.
	Immutable bool
	// Link holds callbacks, which a worker sends with the task's result, and
	// LinkError errbacks, which it calls if the task fails. A list that is empty
	// but not nil turns inherited ones off. Callbacks get no default callbacks.
	Link      []Signature
	LinkError []Signature

	// err is why a Definition could not make the task.
	err error
}

func (Task) isSignature() {}

// Delivery says what happens to a task whose confirm was lost with its connection.
type Delivery uint8

const (
	// AtLeastOnce sends it again with the same id, so it may run twice. It is the default.
	AtLeastOnce Delivery = iota + 1
	// AtMostOnce fails the send with ErrOutcomeUnknown.
	AtMostOnce
)

// inherit takes from lower the options that t does not set. Options that
// exclude or depend on each other are taken together.
func (t *Task) inherit(lower *Task) {
	t.ID = cmp.Or(t.ID, lower.ID)
	t.ParentID = cmp.Or(t.ParentID, lower.ParentID)
	t.RootID = cmp.Or(t.RootID, lower.RootID)
	t.inheritRoute(&Route{Queue: lower.Queue, Exchange: lower.Exchange, RoutingKey: lower.RoutingKey, Priority: lower.Priority})
	if t.ETA.IsZero() && t.Countdown == 0 {
		t.ETA, t.Countdown = lower.ETA, lower.Countdown
	}
	if t.Expires.IsZero() && t.ExpiresIn == 0 {
		t.Expires, t.ExpiresIn = lower.Expires, lower.ExpiresIn
	}
	t.TimeLimit = cmp.Or(t.TimeLimit, lower.TimeLimit)
	t.SoftTimeLimit = cmp.Or(t.SoftTimeLimit, lower.SoftTimeLimit)
	t.Shadow = cmp.Or(t.Shadow, lower.Shadow)
	t.ArgsRepr = cmp.Or(t.ArgsRepr, lower.ArgsRepr)
	t.KwargsRepr = cmp.Or(t.KwargsRepr, lower.KwargsRepr)
	t.IgnoreResult = cmp.Or(t.IgnoreResult, lower.IgnoreResult)
	t.Serializer = cmp.Or(t.Serializer, lower.Serializer)
	t.Compression = cmp.Or(t.Compression, lower.Compression)
	t.Transient = cmp.Or(t.Transient, lower.Transient)
	t.Delivery = cmp.Or(t.Delivery, lower.Delivery)
	t.Headers = overlay(t.Headers, lower.Headers)
	t.Immutable = t.Immutable || lower.Immutable
	if t.Link == nil {
		t.Link = lower.Link
	}
	if t.LinkError == nil {
		t.LinkError = lower.LinkError
	}
	if t.err == nil {
		t.err = lower.err
	}
}

func (t *Task) inheritRoute(route *Route) {
	if t.Queue == "" && t.Exchange == "" {
		t.Queue, t.Exchange, t.RoutingKey = route.Queue, route.Exchange, cmp.Or(t.RoutingKey, route.RoutingKey)
	}
	t.Priority = cmp.Or(t.Priority, route.Priority)
}

// overlay returns the entries of both maps and changes neither.
func overlay(upper, lower map[string]any) map[string]any {
	if len(lower) == 0 {
		return upper
	}
	both := maps.Clone(lower)
	maps.Copy(both, upper)
	return both
}

// lower writes t into call, in the protocol's terms, and validates it.
func (t *Task) lower(call *protocol.Signature) error {
	if t.err != nil {
		return t.err
	}
	if t.Delivery > AtMostOnce {
		return fmt.Errorf("Delivery is %d; it must be celery.AtLeastOnce or celery.AtMostOnce", t.Delivery)
	}
	serializer, compression, err := parseFormat(t.Serializer, t.Compression)
	if err != nil {
		return err
	}
	*call = protocol.Signature{Task: t.Name, Args: t.Args, Kwargs: t.Kwargs, Immutable: t.Immutable, Options: protocol.Options{
		ID: t.ID, RootID: t.RootID, ParentID: t.ParentID,
		Queue: t.Queue, Exchange: t.Exchange, RoutingKey: t.RoutingKey,
		Priority: t.Priority, Transient: t.Transient != nil && *t.Transient,
		ETA: t.ETA, Countdown: t.Countdown, Expires: t.Expires, ExpiresIn: t.ExpiresIn,
		TimeLimit: t.TimeLimit, SoftTimeLimit: t.SoftTimeLimit,
		Shadow: t.Shadow, ArgsRepr: t.ArgsRepr, KwargsRepr: t.KwargsRepr, IgnoreResult: t.IgnoreResult,
		Serializer: serializer, Compression: compression, Headers: t.Headers,
	}}
	return call.Validate()
}

func parseFormat(serializer, compression string) (s codec.Serializer, c codec.Compression, err error) {
	if serializer != "" {
		if s, err = codec.ParseSerializer(serializer); err != nil {
			return s, c, fmt.Errorf("Serializer: %w", err)
		}
	}
	if compression != "" && compression != "none" {
		if c, err = codec.ParseCompression(compression); err != nil {
			return s, c, fmt.Errorf("Compression: %w", err)
		}
	}
	return s, c, nil
}
