package protocol

import (
	"cmp"
	"math"
	"time"
)

// Where task-sent events are published: a durable topic exchange.
const (
	EventExchange      = "celeryev"
	TaskSentRoutingKey = "task.sent"
)

// SentEvent returns the body of the task-sent event for m, as the process with
// the given id publishes it.
func (m *Message) SentEvent(pid int) map[string]any {
	routingKey := m.RoutingKey
	if m.Exchange == "" {
		routingKey = cmp.Or(m.Queue, routingKey)
	}
	_, secondsEast := m.Sent.Local().Zone()
	event := map[string]any{
		"type":        "task-sent",
		"uuid":        m.ID,
		"name":        m.Task,
		"args":        shorten(m.ArgsRepr, MaxReprSize),
		"kwargs":      shorten(m.KwargsRepr, MaxReprSize),
		"root_id":     cmp.Or(m.RootID, m.ID),
		"parent_id":   nil,
		"retries":     0,
		"eta":         nil,
		"expires":     nil,
		"queue":       m.Queue,
		"exchange":    m.Exchange,
		"routing_key": routingKey,
		"hostname":    m.Origin,
		"pid":         pid,
		// Receivers replace the logical clock of a task-sent event with their own.
		"clock": 1,
		// Celery counts whole hours west of UTC, rounded down.
		"utcoffset": int(math.Floor(float64(-secondsEast) / 3600)),
		"timestamp": float64(m.Sent.UnixMicro()) / 1e6,
	}
	if m.ParentID != "" {
		event["parent_id"] = m.ParentID
	}
	for name, at := range map[string]time.Time{"eta": m.Due(), "expires": m.Expiry()} {
		if !at.IsZero() {
			event[name] = FormatTime(at)
		}
	}
	return event
}
