package amqplink

import (
	"fmt"
	"time"
)

const (
	// The watchdog counts ticks, not time, so that a pause of our own process
	// is not taken for the broker's silence.
	ticksPerHeartbeat = 20
	// A broker on an idle connection speaks at least once in a heartbeat.
	deadTicks = ticksPerHeartbeat * 3 / 2
	// While a caller waits, we ask for a sign of life and give up sooner.
	probeTicks     = 2
	impatientTicks = probeTicks + ticksPerHeartbeat*3/10
	// Behind more bytes than this, a slow network or the broker's flow control
	// could hold the question up.
	promptBytes = 64 << 10
)

// watch ends the connection if it is half-open. expecting, which may be nil,
// reports whether the broker owes us an answer and is free to give it.
func (c *connection) watch(expecting func() bool) {
	s, tick := c.socket, max(c.Config.Heartbeat, time.Second)/ticksPerHeartbeat
	s.workers.Go(func() {
		ticker := time.NewTicker(tick)
		defer ticker.Stop()
		var reads uint64
		var silent, waited int
		for {
			select {
			case <-s.life.Done():
				return
			case <-ticker.C:
			}
			if latest := s.reads.Load(); latest != reads {
				reads, silent, waited = latest, 0, 0
				continue
			}
			silent++
			if waited++; expecting == nil || !expecting() {
				waited = 0
			}
			if waited == probeTicks {
				s.workers.Go(func() { _ = c.roundTrip() }) // Any answer shows as a read.
			}
			if silent >= deadTicks || waited >= impatientTicks {
				s.fail(fmt.Errorf("the broker was silent for %v", time.Duration(silent)*tick))
			}
		}
	})
}

func (s *session) expectsAnswer() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	bytes := 0
	for _, l := range s.lanes {
		for i := range l.pending {
			bytes += l.pending[i].size + l.pending[i].headerSize
		}
	}
	return s.blocked.Load() == nil && bytes <= promptBytes && (bytes > 0 || s.waiters.Load() > 0)
}

// roundTrip asks the broker something that needs no permission.
func (c *connection) roundTrip() error {
	channel, err := c.Channel()
	if err != nil {
		return err
	}
	return channel.Close()
}
