package redislink

import (
	"context"

	"github.com/redis/go-redis/v9"

	"github.com/celery-headroom/headroom/internal/transport"
)

const (
	// maxCommandBytes keeps a push of several envelopes under the lowest limit
	// that a server can have, and a large task's fate apart from small ones'.
	maxCommandBytes = 256 << 10
	// A larger buffer is left to the garbage collector.
	maxKeptBytes = 4 << 20
)

// batch is envelopes that go out in one pipeline. Its buffers are reused.
type batch struct {
	buf     []byte
	entries []entry

	args     []any
	commands []*redis.IntCmd
}

// entry is an envelope for one destination. A message that is routed to several
// has an entry for each, in a row.
type entry struct {
	flight *transport.Flight
	destination
	// optional is for a broadcast, which nobody has to receive.
	optional   bool
	start, end int

	data    []byte
	command *redis.IntCmd
}

// MarshalBinary lets go-redis take a pointer, which needs no allocation.
func (e *entry) MarshalBinary() ([]byte, error) { return e.data, nil }

// exec sends the entries, and leaves each its reply. Neighbours for one list
// share an LPUSH, which keeps their order and succeeds or fails as a whole.
func (b *batch) exec(c *connection) error {
	ctx := context.Background()
	for i := 0; i < len(b.entries); {
		first, from, to := &b.entries[i], len(b.args), i+1
		if first.channel {
			b.args = append(b.args, "publish", &first.key)
		} else {
			b.args = append(b.args, "lpush", &first.key)
			for to < len(b.entries) && b.entries[to].destination == first.destination && b.entries[to].end-first.start <= maxCommandBytes {
				to++
			}
		}
		for j := i; j < to; j++ {
			e := &b.entries[j]
			e.data = b.buf[e.start:e.end]
			b.args = append(b.args, e)
		}
		command := redis.NewIntCmd(ctx, b.args[from:]...)
		b.commands = append(b.commands, command)
		for ; i < to; i++ {
			b.entries[i].command = command
		}
	}
	if len(b.commands) == 1 {
		return c.Process(ctx, b.commands[0])
	}
	pipeline := c.Pipeline()
	for _, command := range b.commands {
		_ = pipeline.Process(ctx, command) // it only queues
	}
	_, err := pipeline.Exec(ctx)
	return err
}

func (b *batch) reset() {
	if cap(b.buf) > maxKeptBytes {
		b.buf = nil
	}
	clear(b.entries)
	clear(b.args)
	clear(b.commands)
	b.buf, b.entries, b.args, b.commands = b.buf[:0], b.entries[:0], b.args[:0], b.commands[:0]
}
