package spill

import (
	"errors"
	"fmt"
	"maps"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/celery-headroom/headroom/protocol"
)

// Fetch returns the blob that a store has under key.
type Fetch func(key string) ([]byte, error)

// Decode reads a version 2 message as a worker with the plug-in does: with its
// real task name, and with every header of it and of its later steps back in
// Headers. fetch may be nil where there is no store.
func Decode(published amqp.Publishing, fetch Fetch) (*protocol.Message, error) {
	message, err := protocol.Decode(published)
	if err != nil {
		return nil, err
	}
	call, err := restore(&message.Signature, fetch)
	if err != nil {
		return nil, err
	}
	message.Signature = *call
	return message, nil
}

func restore(disguised *protocol.Signature, fetch Fetch) (*protocol.Signature, error) {
	call, err := disguised.MapSteps(func(step *protocol.Signature) (*protocol.Signature, error) {
		return restore(step, fetch)
	})
	if err != nil {
		return nil, err
	}
	call.Headers = maps.Clone(call.Headers)
	if header, ok := call.Headers[protocol.SpillHeader]; ok {
		if err := undisguise(call, header, fetch); err != nil {
			return nil, err
		}
	}
	dropGuard(call.Headers)
	return call, nil
}

func undisguise(call *protocol.Signature, header any, fetch Fetch) error {
	p, err := parsePointer(header)
	if err != nil {
		return err
	}
	call.Task = p.Task
	if p.Shadow {
		call.Shadow = ""
	}
	inline, err := takeStopLink(call)
	if err != nil {
		return fmt.Errorf("the stop link's data: %w", err)
	}
	restored := map[string]any{}
	for i, blob := range p.Blobs {
		var data []byte
		switch {
		case blob.Key != "" && fetch == nil:
			err = errors.New("it is in a store, and none was given")
		case blob.Key != "":
			data, err = fetch(blob.Key)
		default:
			size := min(max(blob.Size, 0), len(inline))
			data, inline = inline[:size:size], inline[size:]
		}
		if err == nil {
			err = blob.unpack(data, restored)
		}
		if err != nil {
			return fmt.Errorf("spilled blob %d of task %q: %w", i, p.Task, err)
		}
	}
	if len(inline) > 0 {
		return fmt.Errorf("the stop link of task %q holds %d bytes that its pointer does not list", p.Task, len(inline))
	}
	maps.Copy(call.Headers, restored)
	return nil
}
