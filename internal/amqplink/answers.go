package amqplink

import (
	"errors"
	"slices"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/celery-headroom/headroom/internal/transport"
)

// collect acts on all that the broker has said. It runs on amqp091-go's reader
// between two reads, which spares a goroutine and a wake-up for each confirm.
func (s *session) collect() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return
	}
	for len(s.blockings) > 0 {
		s.noteAlarm(<-s.blockings)
	}
	s.lanes = slices.DeleteFunc(s.lanes, func(l *lane) bool {
		closed := len(l.closes) > 0
		if l.markAnswered() {
			s.answer(l)
		}
		if closed {
			s.laneClosed(l, <-l.closes)
		} else if l.retired && !slices.ContainsFunc(l.pending, isAwaited) {
			l.ended = true
			go l.channel.Close() // It ends with the connection at the latest.
		}
		return l.ended
	})
}

func isAwaited(p pending) bool { return !p.flight.Settled() }

func (s *session) noteAlarm(notice amqp.Blocking) {
	var cause *transport.Error
	if notice.Active {
		cause = &transport.Error{Kind: transport.ErrBlocked, Text: notice.Reason}
		s.link.log.Warn("the broker blocks publishing", "address", s.address, "reason", notice.Reason)
	} else {
		s.link.log.Info("the broker accepts tasks again", "address", s.address)
	}
	s.blocked.Store(cause)
	s.link.Stall(cause)
}

// answer passes on the outcomes that markAnswered found.
func (s *session) answer(l *lane) {
	left := 0
	for i := range l.pending {
		switch p := &l.pending[i]; {
		case !p.answered:
			if left != i {
				l.pending[left] = *p
			}
			left++
		case p.returned != nil:
			s.refuse(p, p.returned)
		case p.confirm.Acked():
			s.confirmed = append(s.confirmed, p.flight)
		default:
			s.nacked(*p)
		}
	}
	clear(l.pending[left:])
	l.pending = l.pending[:left]
	s.link.Confirm(s.confirmed...)
	clear(s.confirmed)
	s.confirmed = s.confirmed[:0]
}

// refuse fails a message that the broker did not take, unless declaring again
// what is ours may help it.
func (s *session) refuse(p *pending, cause *transport.Error) {
	f := p.flight
	if errors.Is(cause, transport.ErrUnroutable) && f.Marks&redeclared == 0 && s.link.catalog.owns(p.route) {
		f.Marks |= redeclared
		s.doubtTopology.Store(true)
		f.Retry(cause)
		return
	}
	f.Fail(cause)
}

// laneClosed sorts out the messages that a closed channel leaves unanswered.
func (s *session) laneClosed(l *lane, reason *amqp.Error) {
	l.ended = true
	cause := refusal(reason)
	if cause == nil {
		if !isMalformed(reason) {
			s.socket.fail(errSocketClosed) // The engine takes the messages back.
			return
		}
		cause = &transport.Error{Kind: transport.ErrRejected, Code: reason.Code, Text: reason.Reason}
	}
	s.link.log.Warn("the broker closed a channel", "address", s.address, "code", reason.Code, "reason", reason.Reason)
	if len(l.pending) == 1 && l.pending[0].onTrial {
		s.refuse(&l.pending[0], cause)
		return
	}
	s.doubtTargets.Store(true)
	mayBeCause, untouched := l.blame(reason.Reason)
	for i, p := range slices.Backward(l.pending) {
		if mayBeCause(p) && reason.Code != amqp.NotFound { // One trial finds a missing exchange.
			p.flight.Marks |= suspect
		}
		p.flight.Retry(&transport.Error{
			MaybeSent: i < untouched && p.returned == nil,
			Code:      reason.Code,
			Text:      reason.Reason,
			Err:       errors.New("the channel was closed before the confirm came"),
		})
	}
}

// isMalformed reports whether the broker closed the whole connection over a message.
func isMalformed(reason *amqp.Error) bool {
	return reason.Server && (reason.Code == amqp.FrameError || reason.Code == amqp.SyntaxError)
}
