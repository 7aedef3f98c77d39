package amqplink

import (
	"bytes"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/celery-headroom/headroom/internal/transport"
)

// framesPerRead is more returns or notices than amqp091-go's 4 KiB read buffer
// holds. We empty their channels between reads, so its reader never waits for us.
const framesPerRead = 128

// lane is a channel in confirm mode, with the messages that it has to answer.
type lane struct {
	channel *amqp.Channel
	returns chan amqp.Return
	closes  chan *amqp.Error

	// Guarded by session.mu.
	pending []pending
	retired bool // it gets no more messages
	ended   bool
}

// pending is a written message. It holds all that we need to know of it, since
// its owner may abandon and reuse the message itself.
type pending struct {
	flight        *transport.Flight
	confirm       *amqp.DeferredConfirmation
	route         route
	exchange, key string // as written
	id            string
	size          int // of the body
	headerSize    int
	onTrial       bool
	answered      bool
	returned      *transport.Error
}

func openLane(c *connection) (*lane, error) {
	channel, err := c.Channel()
	if err != nil {
		return nil, err
	}
	return &lane{
		channel: channel,
		returns: channel.NotifyReturn(make(chan amqp.Return, framesPerRead)),
		closes:  channel.NotifyClose(make(chan *amqp.Error, 1)),
	}, channel.Confirm(false)
}

// catchUp returns once the broker has routed all that was written to the lane.
func (l *lane) catchUp() error { return l.channel.Qos(0, 0, false) }

// markAnswered notes which messages the broker has answered, and how. A return
// comes before its confirm, so looking in the opposite order misses none.
func (l *lane) markAnswered() (some bool) {
	for i := range l.pending {
		p := &l.pending[i]
		select {
		case <-p.confirm.Done():
			// Closing a channel reads as a nack of all that is left on it.
			p.answered = p.confirm.Acked() || !l.channel.IsClosed()
			some = true
		default:
		}
	}
	for len(l.returns) > 0 {
		returned := <-l.returns
		if p := l.senderOf(&returned); p != nil {
			p.returned = unroutable(p.route, &returned)
		}
	}
	return some
}

// senderOf finds the message that came back. A return has no sequence number
// and task ids can repeat, so among look-alikes the content decides.
func (l *lane) senderOf(r *amqp.Return) *pending {
	var best *pending
	bestLikeness := -1
	for i := range l.pending {
		p := &l.pending[i]
		if p.id != r.CorrelationId || p.returned != nil || p.size != len(r.Body) || p.key != r.RoutingKey || p.exchange != r.Exchange {
			continue
		}
		switch likeness := p.likeness(r); {
		case likeness == identical:
			return p
		case likeness > bestLikeness:
			best, bestLikeness = p, likeness
		}
	}
	return best
}

// How far a message agrees with a return.
const (
	otherBody = iota
	otherHeaders
	abandoned // so we cannot look
	identical
)

func (p *pending) likeness(r *amqp.Return) int {
	m := p.flight.Take()
	if m == nil {
		return abandoned
	}
	defer p.flight.Release(false)
	if !bytes.Equal(m.Publishing.Body, r.Body) {
		return otherBody
	}
	for name, value := range m.Publishing.Headers {
		if !reflect.DeepEqual(value, r.Headers[name]) {
			return otherHeaders
		}
	}
	return identical
}

var refusedSize = regexp.MustCompile(`message size (\d+) is larger`)

// blame returns a test for the messages that the broker may have closed the
// lane over, and the position from which on it has surely taken none.
func (l *lane) blame(reason string) (mayBeCause func(pending) bool, untouched int) {
	if match := refusedSize.FindStringSubmatch(reason); match != nil {
		size, _ := strconv.Atoi(match[1])
		mayBeCause = func(p pending) bool { return p.size >= size }
		if first := slices.IndexFunc(l.pending, mayBeCause); first >= 0 {
			return mayBeCause, first
		}
	}
	// An exchange can go at any moment, so of several messages to it the earlier
	// ones may have got through.
	mayBeCause = func(p pending) bool { return strings.Contains(reason, "exchange '"+p.exchange+"'") }
	for i, p := range slices.Backward(l.pending) {
		if mayBeCause(p) {
			return mayBeCause, i
		}
	}
	return func(pending) bool { return true }, len(l.pending) - 1
}
