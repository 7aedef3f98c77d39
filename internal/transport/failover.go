package transport

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// Failover picks the node and the moment of each attempt to connect, and logs
// what comes of it. It serves one goroutine.
type Failover struct {
	addresses []string
	log       *slog.Logger
	node      int
	pauses    backoff.ExponentialBackOff
}

// NewFailover starts at the first address.
func NewFailover(addresses []string, log *slog.Logger) *Failover {
	return &Failover{addresses: addresses, log: log, pauses: backoff.ExponentialBackOff{
		InitialInterval:     25 * time.Millisecond,
		RandomizationFactor: 0.5,
		Multiplier:          2,
		MaxInterval:         time.Second,
	}}
}

// Dial calls dial for each node in turn, until it returns nil. If all fail, the
// error is a refusal of access if there was one, and otherwise names every node.
func (f *Failover) Dial(ctx context.Context, dial func(node int) error) *Error {
	var failure, refusal *Error
	for range f.addresses {
		address := f.addresses[f.node]
		err := dial(f.node)
		if err == nil {
			f.log.Info("connected to the broker", "address", address)
			return nil
		}
		if ctx.Err() != nil {
			return AsError(err)
		}
		f.log.Warn("cannot connect to the broker", "address", address, "error", AsError(err).cause())
		f.advance()
		if errors.Is(err, ErrAccessRefused) {
			refusal = AsError(err)
		}
		failure = joinFailures(failure, AsError(err))
	}
	if refusal != nil {
		f.Reset() // The next caller is to hear of it at once too.
		return refusal
	}
	return failure
}

func joinFailures(earlier, latest *Error) *Error {
	if earlier == nil || earlier.Err == nil || latest.Err == nil {
		return latest
	}
	joined := *latest
	joined.Err = fmt.Errorf("%w; %w", earlier.Err, latest.Err)
	return &joined
}

// Lost notes that the connection broke. The next Dial starts at another node.
func (f *Failover) Lost(err error) {
	f.log.Warn("lost the connection to the broker", "address", f.addresses[f.node], "error", AsError(err).cause())
	f.advance()
}

func (f *Failover) advance() { f.node = (f.node + 1) % len(f.addresses) }

// Pause waits, longer each time, or until ctx ends.
func (f *Failover) Pause(ctx context.Context) {
	select {
	case <-time.After(f.pauses.NextBackOff()):
	case <-ctx.Done():
	}
}

// Reset makes the next pause short again.
func (f *Failover) Reset() { f.pauses.Reset() }
