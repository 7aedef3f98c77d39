package celery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/celery-headroom/headroom/protocol"
	"github.com/celery-headroom/headroom/protocol/pyvalue"
)

// Reply is one worker's answer to a command.
type Reply struct {
	// Worker is the worker's node name.
	Worker string
	// Value is the answer. Decode turns it into a Go type.
	Value any
	// Err matches ErrCommandFailed if the worker answered with an error.
	Err error
}

// Decode stores Value in the value that out points to, or returns Err.
func (r Reply) Decode(out any) error {
	if r.Err != nil {
		return r.Err
	}
	if err := pyvalue.Assign(out, r.Value); err != nil {
		return fmt.Errorf("reply of worker %q: %w", r.Worker, err)
	}
	return nil
}

// replyBox gathers the replies to one command.
type replyBox struct {
	reader  protocol.ReplyReader
	control Control
	// full is closed when no more replies are wanted.
	full chan struct{}

	mu      sync.Mutex
	closed  bool
	count   int
	size    int64
	replies []Reply
	// err is why the first unreadable reply is so.
	err error
}

func (b *replyBox) receive(d amqp.Delivery) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return
	}
	b.count++
	b.size += int64(len(d.Body))
	overflow := b.reader.CheckSize(b.size)
	b.err = cmp.Or(b.err, overflow)
	if overflow == nil {
		b.add(d.Body)
	}
	if overflow != nil || b.count == b.control.limit || b.count == len(b.control.workers) {
		b.closed = true
		close(b.full)
	}
}

func (b *replyBox) add(body []byte) {
	answer, err := b.reader.Answer(body)
	if err != nil {
		b.err = cmp.Or(b.err, err)
		return
	}
	reply := Reply{Worker: answer.Worker, Value: answer.Value}
	if answer.Failure != "" {
		reply.Err = fmt.Errorf("%w on worker %q: %s", ErrCommandFailed, answer.Worker, showArg(answer.Failure))
	}
	b.replies = append(b.replies, reply)
}

func (b *replyBox) wait(ctx context.Context) ([]Reply, error) {
	var err error
	select {
	case <-b.full:
	case <-time.After(b.control.window):
	case <-ctx.Done():
		err = ctx.Err()
	case <-b.control.client.lifetime.Done():
		err = ErrClosed
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed = true
	slices.SortStableFunc(b.replies, func(x, y Reply) int { return strings.Compare(x.Worker, y.Worker) })
	if err = errors.Join(err, b.err); err != nil {
		return b.replies, fmt.Errorf("reading the workers' replies: %w", err)
	}
	return b.replies, nil
}
