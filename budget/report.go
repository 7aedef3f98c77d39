package budget

import (
	"fmt"
	"strings"
)

// Report says how a message was fitted. Sizes are header-frame payloads in bytes.
type Report struct {
	// Size is the frame as it was sent. On Redis, which has no frames, it is
	// what the frame would be on RabbitMQ.
	Size int `json:"size"`
	// Unmoved is the frame as it would be with every header in it.
	Unmoved int `json:"unmoved"`
	Limit   int `json:"limit"`
	// Moves lists the headers that left a table, each task's largest first.
	Moves []Move `json:"moves"`
	// Plugin says when the worker needs the celery-headroom plug-in.
	Plugin PluginNeed `json:"plugin"`
}

// Move is one header that left the table.
type Move struct {
	HeaderSize
	To Place `json:"to"`
	// Step is the name of the later step whose header it is, or empty for the
	// task that was sent.
	Step string `json:"step,omitempty"`
}

// HeaderSize is what one header takes in the table, with its name.
type HeaderSize struct {
	Name string `json:"name"`
	Size int    `json:"size"`
}

// Place is where a moved header travels.
type Place string

// The places that a header moves to.
const (
	InBody  Place = "body"
	InStore Place = "store"
)

// PluginNeed says when a task needs the celery-headroom plug-in on its worker.
// A worker that lacks it then records a failure that names the plug-in.
type PluginNeed uint8

const (
	// PluginNever means that a stock worker can run and retry the task.
	PluginNever PluginNeed = iota
	// PluginOnRetry means that a stock worker runs the task but cannot retry it.
	PluginOnRetry
	// PluginAlways means that a stock worker cannot run the task, or a later step.
	PluginAlways
)

func (n PluginNeed) String() string {
	switch n {
	case PluginNever:
		return "never"
	case PluginOnRetry:
		return "on retry"
	}
	return "always"
}

// MarshalText returns the text of String.
func (n PluginNeed) MarshalText() ([]byte, error) { return []byte(n.String()), nil }

// OverflowError says that a message's headers do not fit and were not moved.
type OverflowError struct {
	// Size is the header frame's payload, after any moves, and Limit its limit.
	Size, Limit int
	// Largest lists up to five of the user's headers in that frame, largest first.
	Largest []HeaderSize
}

func (e *OverflowError) Error() string {
	var text strings.Builder
	fmt.Fprintf(&text, "the headers take %d bytes, over the limit of %d", e.Size, e.Limit)
	separator := "; the largest: "
	for _, h := range e.Largest {
		fmt.Fprintf(&text, "%s%q (%d bytes)", separator, h.Name, h.Size)
		separator = ", "
	}
	return text.String()
}
