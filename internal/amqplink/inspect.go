package amqplink

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// inquiryPatience is how long a queue may take to describe itself. RabbitMQ
// waits a minute for one whose node has failed.
const inquiryPatience = 2 * time.Second

// errQueueDown says that a queue exists, but its node or process does not answer.
var errQueueDown = errors.New("is down")

// inquiries are the open questions about queues. There is one for each queue at
// most, so that a queue that is down does not use up the channels.
type inquiries struct {
	mu   sync.Mutex
	open map[string]*inquiry
}

type inquiry struct {
	overdue time.Time
	done    chan struct{}
	queue   amqp.Queue
	err     error
}

func (c *connection) inquire(name string) (q *inquiry, fresh bool) {
	c.inquiries.mu.Lock()
	defer c.inquiries.mu.Unlock()
	if q = c.inquiries.open[name]; q != nil {
		return q, false
	}
	q = &inquiry{overdue: time.Now().Add(inquiryPatience), done: make(chan struct{})}
	c.inquiries.open[name] = q
	go func() { // It ends with the connection at the latest.
		q.err = c.withChannel(func(channel *amqp.Channel) (err error) {
			q.queue, err = channel.QueueDeclarePassive(name, false, false, false, false, nil)
			return err
		})
		c.inquiries.mu.Lock()
		delete(c.inquiries.open, name)
		c.inquiries.mu.Unlock()
		close(q.done)
	}()
	return q, true
}

// inspectQueue returns the queue's state as of this call, the broker's 404 if
// it is missing, or errQueueDown.
func (c *connection) inspectQueue(name string) (amqp.Queue, error) {
	q, fresh := c.inquire(name)
	if !c.awaitAnswer(q) {
		return amqp.Queue{}, fmt.Errorf("queue %q %w: it does not answer", name, errQueueDown)
	}
	if !fresh {
		// That answer may be older than this call. The next one is not.
		if q, _ = c.inquire(name); !c.awaitAnswer(q) {
			return c.inspectQueue(name)
		}
	}
	if isNotFound(q.err) {
		if reason := brokerReply(q.err).Reason; !strings.Contains(reason, "- no queue '") {
			return amqp.Queue{}, fmt.Errorf("queue %q %w: %s", name, errQueueDown, reason)
		}
	}
	return q.queue, q.err
}

// awaitAnswer returns false if the queue is slow while the broker is not.
func (c *connection) awaitAnswer(q *inquiry) bool {
	select {
	case <-q.done:
		return true
	case <-time.After(time.Until(q.overdue)):
	}
	_ = c.roundTrip() // If it fails, so does the inquiry.
	select {
	case <-q.done:
		return true
	case <-time.After(outagePause):
		return false
	}
}
