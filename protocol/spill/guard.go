package spill

import (
	"encoding/base64"
	"maps"
	"slices"
	"time"

	"github.com/celery-headroom/headroom/protocol"
	"github.com/celery-headroom/headroom/protocol/codec"
	"github.com/celery-headroom/headroom/protocol/pyvalue"
)

// This file holds every form that leans on Celery's internals.

// Notice is the text of the failure that a worker without the plug-in records.
const Notice = protocol.SpillNotice

// standIn is built into every worker, takes any arguments and does nothing.
const standIn = "celery.accumulate"

// stopLink is a callback that no worker can parse. It turns its task into a
// failure, KeyError(Notice), before a result is stored or a follower is sent.
func stopLink(inline []byte) *protocol.Signature {
	link := &protocol.Signature{Kind: Notice, Task: standIn}
	if inline != nil {
		link.Kwargs = map[string]any{"data": base64.StdEncoding.EncodeToString(inline)}
	}
	return link
}

// GuardRetry adds to m's embed what makes a stock worker's retry a recorded
// failure instead of a frame that the broker refuses.
func GuardRetry(embed map[string]any, m *protocol.Message) {
	// A worker copies its stamps over the options of the retry.
	redirect := map[string]any{
		"headers": map[string]any{"task": standIn},
		"link":    []any{stopLink(nil)},
	}
	embed["stamped_headers"], embed["stamps"] = []any{}, redirect
	if m.Legacy {
		// Celery 5.2 has no stamps, but does the same with its delivery_info.
		delivery := maps.Clone(redirect)
		delivery["exchange"], delivery["routing_key"] = m.Exchange, m.RoutingKey
		if m.Exchange == "" {
			delivery["exchange"], delivery["queue"] = nil, m.Queue
		}
		embed["delivery_info"] = delivery
	}

	// The tripwire is a value that py-amqp cannot write, so a task that forwards
	// request.headers itself fails before a byte is sent.
	embed[Notice] = pyvalue.Date{Year: 2000, Month: time.January, Day: 1}
	if m.Serializer == codec.Msgpack {
		embed[Notice] = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)
	}
}

// Disguise returns the headers that address call to the stand-in task and tell
// the plug-in where its blobs are.
func Disguise(call *protocol.Signature, blobs []Blob) (map[string]any, error) {
	text, err := pointer{Version: Version, Task: call.Task, Shadow: call.Shadow == "", Blobs: blobs}.encode()
	headers := map[string]any{"task": standIn, protocol.SpillHeader: text}
	if call.Shadow == "" {
		headers["shadow"] = call.Task
	}
	return headers, err
}

// Stop returns links behind the stop link of a disguised task, which carries
// the blobs that are in no store.
func Stop(links []*protocol.Signature, blobs []Blob) []*protocol.Signature {
	var inline []byte
	for _, blob := range blobs {
		if blob.Key == "" {
			inline = append(inline, blob.Data()...)
		}
	}
	return append([]*protocol.Signature{stopLink(inline)}, links...)
}

// takeStopLink removes the stop link from call and returns its inline blobs.
func takeStopLink(call *protocol.Signature) ([]byte, error) {
	at := slices.IndexFunc(call.Link, func(link *protocol.Signature) bool { return link.Kind == Notice })
	if at < 0 {
		return nil, nil
	}
	text, _ := call.Link[at].Kwargs["data"].(string)
	call.Link = slices.Delete(slices.Clone(call.Link), at, at+1)
	return base64.StdEncoding.DecodeString(text)
}

// dropGuard removes from headers what is not the user's.
func dropGuard(headers map[string]any) {
	maps.DeleteFunc(headers, func(name string, _ any) bool {
		return protocol.HeaderOwner(name) != ""
	})
}
