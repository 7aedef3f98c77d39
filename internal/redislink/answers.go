package redislink

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/celery-headroom/headroom/internal/transport"
)

// freshFor is how long a connection is trusted to lead where its name does. A
// hosted service moves the name to the new master and leaves the old one up.
const freshFor = time.Second

// exchange sends a batch and answers each of its flights.
func (s *session) exchange(b *batch) {
	if s.life.Err() != nil {
		unsent := transport.AsError(context.Cause(s.life))
		for i, e := range slices.Backward(b.entries) {
			if i == 0 || b.entries[i-1].flight != e.flight {
				e.flight.Retry(unsent)
			}
		}
		return
	}
	before, start := s.connection.socket.written, time.Now()
	err := b.exec(s.connection)
	s.roundTrip = time.Since(start)
	wrote := s.connection.socket.written > before
	if !s.endIfBroken(err) {
		err = nil // Each command has its own.
	}
	for rest := b.entries; len(rest) > 0; {
		copies := 1
		for copies < len(rest) && rest[copies].flight == rest[0].flight {
			copies++
		}
		s.answer(rest[:copies], err, wrote)
		rest = rest[copies:]
	}
	s.link.Confirm(s.confirmed...)
	clear(s.confirmed)
	s.confirmed = s.confirmed[:0]
}

// answer decides on one message, from the replies to its entries. broken is the
// connection's error, if any.
func (s *session) answer(entries []entry, broken error, wrote bool) {
	var failure *transport.Error
	arrived := false
	for i := range entries {
		command := entries[i].command
		if command.Val() > 0 { // the list's length, or the number of receivers
			arrived = true
		} else if err := cmp.Or(command.Err(), broken); err != nil {
			failure = describe(err)
			if s.endIfBroken(err) && wrote {
				arrived = true // for all we know
			}
		}
	}
	switch first := &entries[0]; {
	case failure != nil:
		failure.MaybeSent = arrived
		s.refuse(first.flight, failure)
	case arrived || first.optional:
		s.confirmed = append(s.confirmed, first.flight)
	default:
		first.flight.Fail(&transport.Error{Kind: transport.ErrUnroutable, Err: fmt.Errorf(
			"no worker listens on the channel %q, and Redis keeps nothing for a fanout exchange", first.key)})
	}
}

// refuse fails a message, or has it sent again if a new connection may do better.
func (s *session) refuse(f *transport.Flight, failure *transport.Error) {
	again := startsWithAny(failure.Text, delays)
	demoted := startsWithAny(failure.Text, demotions)
	if demoted {
		again = s.link.canFailOver() || time.Since(s.opened) > freshFor
	}
	if again || demoted {
		s.end(&transport.Error{Kind: failure.Kind, Text: failure.Text})
	}
	// A message with a fault of its own meets it again on the next connection.
	if lost := failure.Kind == nil && s.life.Err() != nil; again || lost {
		f.Retry(failure)
	} else {
		f.Fail(failure)
	}
}
