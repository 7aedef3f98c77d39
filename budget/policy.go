// Package budget keeps a message's headers inside one AMQP frame. It measures
// the frame, and moves what does not fit into the body or a Store. It needs no
// connection: the frame size is a number that it is given.
package budget

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"
)

// DefaultRetention is how long a blob outlives its task's ETA or expiry.
const DefaultRetention = 7 * 24 * time.Hour

const minDefaultReserve = 2048

// Overflow says what to do with headers that do not fit.
type Overflow uint8

const (
	// Spill moves them, to the Store if there is one and else into the body.
	Spill Overflow = iota
	// Refuse moves nothing: the send fails with an *OverflowError.
	Refuse
)

// Policy says how headers are fitted. The zero value spills into the body.
type Policy struct {
	Overflow Overflow
	// Store takes the headers that leave the table for their size. Every worker
	// then needs the celery-headroom plug-in, set to the same store.
	Store Store
	// StoreThreshold sends values of fewer bytes into the body, not the Store.
	StoreThreshold int
	// Retention is how long a blob outlives its task's ETA or expiry, or else
	// the send. Zero means DefaultRetention.
	Retention time.Duration
	// Reserve is the part of the frame, in bytes, that stays free for what
	// brokers, workers and tracing add later. Zero means an eighth of the
	// frame, and at least 2 KiB.
	Reserve int
	// Pinned names headers that never move, such as those that a headers
	// exchange routes on. CC, BCC, traceparent and tracestate are always pinned.
	Pinned []string
}

// Validate names the first setting that is out of range.
func (p *Policy) Validate() error {
	switch {
	case p.Overflow > Refuse:
		return fmt.Errorf("Overflow is %d; it must be budget.Spill or budget.Refuse", p.Overflow)
	case p.Overflow == Refuse && p.Store != nil:
		return errors.New("Overflow is budget.Refuse, so the Store would never be used; drop one of them")
	case p.StoreThreshold < 0:
		return fmt.Errorf("StoreThreshold is %d; it must not be negative", p.StoreThreshold)
	case p.Retention < 0:
		return fmt.Errorf("Retention is %s; it must not be negative", p.Retention)
	case p.Reserve < 0:
		return fmt.Errorf("Reserve is %d; it must not be negative", p.Reserve)
	}
	return nil
}

// Limit returns the largest header-frame payload that p lets out over a
// connection with the given frame_max.
func (p *Policy) Limit(frameSize int) int {
	return frameSize - frameOverhead - cmp.Or(p.Reserve, max(frameSize/8, minDefaultReserve))
}

func (p *Policy) pins(name string) bool {
	return routesMessage(name) || name == "traceparent" || name == "tracestate" || slices.Contains(p.Pinned, name)
}
