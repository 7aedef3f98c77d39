package protocol

import (
	"strconv"
	"time"
	"unicode/utf8"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/celery-headroom/headroom/protocol/codec"
	"github.com/celery-headroom/headroom/protocol/pyvalue"
)

// MaxReprSize caps argsrepr and kwargsrepr, in bytes.
const MaxReprSize = 1024

// maxExpiration is the longest time to live that RabbitMQ accepts.
const maxExpiration = 3650 * 24 * time.Hour

// Message is a task call as a producer publishes it.
type Message struct {
	Signature
	// Origin names the sender in logs and monitors.
	Origin string
	// Legacy says that the workers run Celery 5.2, whose JSON has no envelopes.
	Legacy bool
	// Sent is the moment from which Countdown and ExpiresIn run.
	Sent time.Time
}

// Due returns the task's ETA, or the zero time if it may run at once.
func (m *Message) Due() time.Time {
	if m.Countdown != 0 {
		return m.Sent.Add(m.Countdown).UTC()
	}
	return m.ETA
}

// Expiry returns when the task expires, or the zero time if it never does.
func (m *Message) Expiry() time.Time {
	if m.ExpiresIn != 0 {
		return m.Sent.Add(m.ExpiresIn).UTC()
	}
	return m.Expires
}

// AppendArguments appends the part of the body that no spill changes, and
// fills in the reprs that the user left empty. AppendEmbed completes the body.
func (m *Message) AppendArguments(dst []byte) ([]byte, error) {
	dst, err := m.Serializer.AppendArguments(dst, m.Args, m.Kwargs, codec.Options{Legacy: m.Legacy})
	if err != nil {
		return nil, err
	}
	end := len(dst) // the buffer's spare room serves as scratch space
	if m.ArgsRepr == "" {
		dst = pyvalue.AppendArgsRepr(dst, m.Args, MaxReprSize)
		m.ArgsRepr = string(dst[end:])
	}
	if m.KwargsRepr == "" {
		dst = pyvalue.AppendKwargsRepr(dst[:end], m.Kwargs, MaxReprSize)
		m.KwargsRepr = string(dst[end:])
	}
	return dst[:end], nil
}

// AppendEmbed completes a body. A nil embed stands for one with no followers.
func (m *Message) AppendEmbed(dst []byte, embed map[string]any) ([]byte, error) {
	// The tripwire is for newer workers, which may run beside 5.2 ones.
	return m.Serializer.AppendEmbed(dst, embed, codec.Options{Legacy: m.Legacy, NotLegacy: SpillNotice, SortKeys: true})
}

// Tasks index into these, so they are sent though they are empty.
var noTimeLimits, noStamps any = []any{nil, nil}, amqp.Table{}

// Properties writes Celery's own headers into table and returns the message's
// properties, with table as their Headers and no body. A header is left out
// where a worker assumes the same value without it. The reprs are cut to
// reprSize bytes.
func (m *Message) Properties(table amqp.Table, reprSize int) amqp.Publishing {
	var id any = m.ID
	table["lang"] = "py"
	table["task"] = m.Task
	table["id"] = id
	table["root_id"] = id
	table["origin"] = m.Origin
	table["argsrepr"] = reprHeader(m.ArgsRepr, reprSize)
	table["kwargsrepr"] = reprHeader(m.KwargsRepr, reprSize)
	table["timelimit"] = noTimeLimits
	if m.TimeLimit != 0 || m.SoftTimeLimit != 0 {
		table["timelimit"] = []any{seconds(m.TimeLimit), seconds(m.SoftTimeLimit)}
	}
	if !m.Legacy {
		table["stamps"] = noStamps
	}
	setText(table, "root_id", m.RootID)
	setText(table, "parent_id", m.ParentID)
	setText(table, "shadow", m.Shadow)
	setText(table, "compression", m.Compression.Header())
	if m.GroupID != "" {
		table["group"], table["group_index"] = m.GroupID, int64(m.GroupIndex)
	}
	if m.IgnoreResult != nil {
		table["ignore_result"] = *m.IgnoreResult
	}
	if due := m.Due(); !due.IsZero() {
		table["eta"] = FormatTime(due)
	}

	properties := amqp.Publishing{
		Headers:         table,
		ContentType:     m.Serializer.ContentType(),
		ContentEncoding: m.Serializer.ContentEncoding(),
		CorrelationId:   m.ID,
		ReplyTo:         m.ReplyTo,
		DeliveryMode:    amqp.Persistent,
	}
	if m.Transient {
		properties.DeliveryMode = amqp.Transient
	}
	if m.Priority != nil {
		properties.Priority = uint8(*m.Priority) //nolint:gosec // Validate checks the range
	}
	if expiry := m.Expiry(); !expiry.IsZero() {
		table["expires"] = FormatTime(expiry)
		if left := expiry.Sub(m.Sent); left <= maxExpiration {
			properties.Expiration = strconv.FormatInt(max(left.Milliseconds(), 0), 10)
		}
	}
	return properties
}

// FormatTime writes t as Python's isoformat does.
func FormatTime(t time.Time) string {
	if _, offset := t.Zone(); offset%60 != 0 {
		t = t.UTC() // Celery 5.2 reads no seconds in an offset
	}
	var buf [40]byte
	return string(pyvalue.AppendTime(buf[:0], t))
}

func setText(table amqp.Table, name, text string) {
	if text != "" {
		table[name] = text
	}
}

// reprHeader returns the two commonest reprs without allocating.
func reprHeader(repr string, size int) any {
	switch repr {
	case "()":
		return "()"
	case "{}":
		return "{}"
	}
	return shorten(repr, size)
}

func shorten(text string, size int) string {
	const ellipsis = "..."
	if len(text) <= size {
		return text
	}
	end := max(size-len(ellipsis), 0)
	for end > 0 && !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end] + ellipsis
}

// seconds returns d as a Python caller would write it: None, an int or a float.
func seconds(d time.Duration) any {
	switch {
	case d == 0:
		return nil
	case d > 0 && d%time.Second == 0:
		return int64(d / time.Second)
	}
	return d.Seconds()
}
