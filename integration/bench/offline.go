package main

import (
	"context"
	"encoding/json"

	"github.com/celery-headroom/headroom/budget"
	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/internal/backend"
	"github.com/celery-headroom/headroom/internal/transport"
	"github.com/celery-headroom/headroom/protocol/codec"
)

// The contenders here reach no broker.

// instantBroker confirms without looking, which leaves the cost of building.
type instantBroker struct{ transport.Transport }

func (instantBroker) FrameSize() int                { return transport.DefaultFrameSize }
func (instantBroker) Growth(*transport.Message) int { return 0 }
func (instantBroker) Connect(context.Context) error { return nil }

func (instantBroker) Publish(_ context.Context, m *transport.Message) error {
	m.Owner.Settle(nil)
	return nil
}

func (j job) offlineClient() *celery.Client {
	return must(celery.Assemble(j.config(), instantBroker{}, &backend.Memory{}))
}

func build(j job) work { return sendWith(j, j.offlineClient(), loop) }

// buildBatch, buildChord and buildChain count a call of j.Size tasks as one.
func buildBatch(j job) work {
	sendAll := batchWith(job{Shape: "text", Size: 100}, j.offlineClient(), j.Size)
	return loop(func() error {
		sendAll(j.Size)
		return nil
	})
}

func buildChord(j job) work {
	client, members := j.offlineClient(), numbered(j, j.Size)
	return loop(func() error {
		return errorOf(client.Send(ctx, celery.Chord(celery.Group(members...), celery.Task{Name: taskName})))
	})
}

func buildChain(j job) work {
	client, steps := j.offlineClient(), numbered(j, j.Size)
	return loop(func() error { return errorOf(client.Send(ctx, celery.Chain(steps...))) })
}

func body(j job) work {
	task := j.task()
	var buffer []byte
	return loop(func() (err error) {
		if buffer, err = codec.JSON.AppendArguments(buffer[:0], task.Args, task.Kwargs, codec.Options{}); err == nil {
			buffer, err = codec.JSON.AppendEmbed(buffer, nil, codec.Options{})
		}
		return err
	})
}

func standardJSON(j job) work {
	task := j.task()
	return loop(func() error { return errorOf(json.Marshal(plainBody(task))) })
}

func budgetCheck(j job) work {
	published := j.publishing()
	return loop(func() error { return errorOf(budget.Size(published)) })
}
