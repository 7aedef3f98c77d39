package amqplink

import amqp "github.com/rabbitmq/amqp091-go"

// When the broker objects to a message it closes the channel, and the confirms
// of the messages before it are lost. So a message that the broker may object
// to goes on trial: alone on a channel, until the broker has routed it. That is
// the first message to an exchange, the largest so far, and any suspect.

// sendCarefully sends a message that needs round trips to the broker.
func (s *session) sendCarefully(p *pending) error {
	if err := s.topology.prepare(p.route); err != nil {
		return err
	}
	p.exchange, p.key = s.topology.address(p.route)
	p.onTrial = p.onTrial || !s.provenTargets[p.exchange]
	if err := s.chooseLane(p.onTrial || s.crowded); err != nil {
		return err
	}
	if m := p.flight.Take(); m != nil && s.write(m, p) && p.onTrial {
		s.awaitVerdict(p)
	}
	return nil
}

// awaitVerdict waits until the broker has routed the message on trial or has
// closed its lane, in which case collect tells the owner.
func (s *session) awaitVerdict(p *pending) {
	// The message leaves with the question. Were it refused before we asked, we
	// would be asking on a closed channel, which ends the connection.
	s.commit()
	if err := s.current.catchUp(); err != nil {
		refused := refusal(err)
		if refused != nil && refused.Code != amqp.PreconditionFailed && !s.link.catalog.owns(p.route) {
			s.refusals[p.route.target()] = refused
		}
		s.collect()
		return
	}
	s.mu.Lock()
	for i := range s.current.pending {
		s.current.pending[i].onTrial = false
	}
	s.mu.Unlock()
	if len(s.provenTargets) >= maxRemembered {
		clear(s.provenTargets)
	}
	s.provenTargets[p.exchange] = true
	s.provenSize = max(s.provenSize, p.size)
}

// chooseLane makes s.current an open lane and, if asked, an empty one.
func (s *session) chooseLane(empty bool) error {
	old := s.current
	if old != nil && !old.channel.IsClosed() {
		s.mu.Lock()
		usable := !empty || len(old.pending) == 0
		s.mu.Unlock()
		if usable {
			s.crowded = false
			return nil
		}
		_ = old.catchUp() // The new lane must not overtake. If this fails, collect sees why.
	}
	fresh, err := openLane(s.connection)
	if err != nil {
		return err
	}
	s.current, s.crowded = fresh, false
	s.mu.Lock()
	defer s.mu.Unlock()
	if old != nil {
		old.retired = true
	}
	s.lanes = append(s.lanes, fresh)
	return nil
}
