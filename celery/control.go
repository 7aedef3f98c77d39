package celery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/celery-headroom/headroom/internal/transport"
	"github.com/celery-headroom/headroom/protocol"
)

const (
	defaultReplyWindow = time.Second
	// replyQueueLinger is Celery's default control_queue_expires.
	replyQueueLinger = 10 * time.Second
)

// ErrCommandFailed says that a worker does not know a control command, or that
// the command raised an exception there.
var ErrCommandFailed = errors.New("control command failed")

// Control sends commands to running workers, as Python's app.control does. It is
// a value: To, Within, Limit and Namespace return changed copies.
type Control struct {
	client    *Client
	workers   []string
	window    time.Duration
	limit     int
	namespace string
}

// Control addresses all workers, and gives them one second to reply.
func (c *Client) Control() Control {
	return Control{client: c, window: defaultReplyWindow, namespace: protocol.DefaultControlNamespace}
}

// To addresses only the named workers, such as "celery@host", or all if there
// are no names. A wait for replies ends as soon as each has replied.
func (c Control) To(workers ...string) Control {
	c.workers = slices.Compact(slices.Sorted(slices.Values(workers)))
	return c
}

// Within sets how long workers have to reply. It must be positive.
func (c Control) Within(window time.Duration) Control {
	c.window = window
	return c
}

// Limit ends a wait after n replies. Zero means no limit.
func (c Control) Limit(n int) Control {
	c.limit = n
	return c
}

// Namespace addresses workers whose control_exchange setting is name.
func (c Control) Namespace(name string) Control {
	c.namespace = cmp.Or(name, protocol.DefaultControlNamespace)
	return c
}

// Broadcast sends any command, such as "rate_limit", and asks for no reply. A
// worker that is not running never learns of it.
func (c Control) Broadcast(ctx context.Context, command string, arguments map[string]any) error {
	return c.publish(ctx, protocol.Command{Method: command, Arguments: arguments})
}

// Inspect sends any command, such as "stats" or "conf", and returns the replies
// in the order of the workers' names. Nobody knows how many workers there are,
// so silence is no error.
//
// If ctx ends early or a reply cannot be read, the error comes with the replies
// that were read.
func (c Control) Inspect(ctx context.Context, command string, arguments map[string]any) ([]Reply, error) {
	if err := c.validate(command); err != nil {
		return nil, err
	}
	id, err := uuid.NewRandom()
	if err != nil {
		return nil, fmt.Errorf("control command %q: %w", command, err)
	}
	ticket := id.String()
	_, exchange := protocol.ControlExchanges(c.namespace)
	box := &replyBox{reader: c.client.config.Results.reader(), control: c, full: make(chan struct{})}

	setup, cancel := c.client.bound(ctx)
	defer cancel()
	stop, err := c.client.transport.Listen(setup, transport.Inbox{
		Queue:      ticket + "." + exchange,
		Exchange:   transport.Exchange{Name: exchange, Kind: amqp.ExchangeDirect},
		RoutingKey: ticket,
		Linger:     replyQueueLinger,
	}, box.receive)
	if err != nil {
		return nil, fmt.Errorf("control command %q: %w", command, err)
	}
	defer stop()
	err = c.publish(ctx, protocol.Command{Method: command, Arguments: arguments, Ticket: ticket, ReplyExchange: exchange})
	if err != nil {
		return nil, err
	}
	return box.wait(ctx)
}

func (c Control) validate(command string) error {
	// The reply queue's name, which holds the namespace, is an AMQP short string.
	const maxNamespace = 200
	switch {
	case c.client == nil:
		return errors.New("a Control must come from Client.Control")
	case command == "":
		return errors.New("a control command needs a name")
	case c.window <= 0:
		return fmt.Errorf("the time for replies is %v; it must be positive", c.window)
	case c.limit < 0:
		return fmt.Errorf("the limit of replies is %d; it must be positive, or 0 for none", c.limit)
	case len(c.namespace) > maxNamespace:
		return fmt.Errorf("the control namespace has %d bytes; the limit is %d", len(c.namespace), maxNamespace)
	case slices.Contains(c.workers, ""):
		return errors.New("a worker's name is empty")
	}
	return nil
}

func (c Control) publish(ctx context.Context, command protocol.Command) error {
	if err := c.validate(command.Method); err != nil {
		return err
	}
	command.Destination = c.workers
	// Workers accept the same formats for commands as for tasks.
	serializer, _, err := parseFormat(c.client.config.Serializer, "")
	if err != nil {
		return err
	}
	message, err := c.client.transient(serializer, command.Body())
	if err == nil {
		ctx, cancel := c.client.bound(ctx)
		defer cancel()
		exchange, _ := protocol.ControlExchanges(c.namespace)
		err = c.client.transport.Broadcast(ctx, transport.Exchange{Name: exchange, Kind: amqp.ExchangeFanout}, "", message)
	}
	if err != nil {
		return fmt.Errorf("control command %q: %w", command.Method, err)
	}
	return nil
}
