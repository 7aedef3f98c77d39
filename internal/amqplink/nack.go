package amqplink

import (
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/celery-headroom/headroom/internal/transport"
)

const (
	// outagePause is the wait before a message is offered again to a queue that is down.
	outagePause = 200 * time.Millisecond
	// outageMemory is longer than the way from one look at a queue, over a resend
	// and its nack, to the answer to the next look.
	outageMemory = 2*inquiryPatience + time.Second
)

// recentOutages holds the queues that were lately seen down. One that answers
// again may still have nacked a message just before it came back.
type recentOutages map[string]outage

type outage struct {
	cause *transport.Error
	seen  time.Time
}

// judge takes the error of a look at queue, and returns the outage that explains
// a nack from it, or nil.
func (r recentOutages) judge(queue string, err error, now time.Time) *transport.Error {
	maps.DeleteFunc(r, func(_ string, o outage) bool { return now.Sub(o.seen) > outageMemory })
	if errors.Is(err, errQueueDown) {
		r[queue] = outage{&transport.Error{MaybeSent: true, Err: err}, now}
	}
	return r[queue].cause
}

// nacked finds out what a nack means. A full queue has not taken the message,
// but a queue whose node has failed may have, and may be back soon. The caller
// holds s.mu.
func (s *session) nacked(p pending) {
	if p.route.queue == "" || p.exchange == delayEntrance {
		p.flight.Fail(rejection(p))
		return
	}
	if s.nacks = append(s.nacks, p); !s.checkingNacks {
		s.checkingNacks = true
		go s.checkNacks() // It ends with the connection at the latest.
	}
}

func (s *session) checkNacks() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.nacks) > 0 {
		nacks := s.nacks
		s.nacks = nil
		s.mu.Unlock()
		outages := s.findOutages(nacks)
		s.mu.Lock()
		if s.closed || s.IsClosed() {
			return // The engine takes the messages back.
		}
		for _, p := range nacks {
			if outage := outages[p.route.queue]; outage != nil {
				p.flight.Retry(outage)
			} else {
				p.flight.Fail(rejection(p))
			}
		}
	}
	s.checkingNacks = false
}

// findOutages returns an error for each of the messages' queues that is down.
func (s *session) findOutages(nacks []pending) map[string]*transport.Error {
	outages, some := map[string]*transport.Error{}, false
	for _, p := range nacks {
		queue := p.route.queue
		if _, seen := outages[queue]; seen {
			continue
		}
		_, err := s.inspectQueue(queue)
		outages[queue] = s.outages.judge(queue, err, time.Now())
		some = some || outages[queue] != nil
	}
	if some {
		select {
		case <-time.After(outagePause):
		case <-s.Done():
		}
	}
	return outages
}

func rejection(p pending) *transport.Error {
	cause := errors.New("a queue is full or unavailable (basic.nack)")
	if p.route.queue != "" {
		cause = fmt.Errorf("queue %q is full or unavailable (basic.nack)", p.route.queue)
	}
	// Of several queues, the others may have taken it.
	return &transport.Error{Kind: transport.ErrRejected, Err: cause, MaybeSent: p.exchange != "" || p.route.copied}
}
