package budget

import (
	"maps"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/celery-headroom/headroom/protocol"
	"github.com/celery-headroom/headroom/protocol/codec"
	"github.com/celery-headroom/headroom/protocol/spill"
)

// Frame is the room that a broker gives a message's headers.
type Frame struct {
	// Size is the negotiated frame_max.
	Size int
	// Growth is what the broker is known to add to this message on its way.
	Growth int
	// Nominal is for a broker without frames, whose headers travel as JSON.
	// Size then serves only for the Report and for the Store.
	Nominal bool
}

// Plan is a fitted message, short of its body.
type Plan struct {
	// Properties has the header table.
	Properties amqp.Publishing
	// Embed is for protocol.Message.AppendEmbed.
	Embed  map[string]any
	Report Report

	uploads []spill.Blob
	// lastNeeded is the latest time at which a task of the plan may be due.
	lastNeeded time.Time
}

// Fitter fits the messages of one call, such as a batch, and does the work that
// they share once. The messages' values must not change while it is in use, and
// it is not safe for concurrent use.
type Fitter struct {
	Policy *Policy

	packer   spill.Packer
	uploaded map[string]upload
	// storeHung spares a batch one timeout for each of its tasks.
	storeHung error
	steps     map[stepKey]*fittedStep
}

// Fit builds m's header table in table, which must be empty, and decides what
// moves where. It changes nothing in m and does no I/O: call Upload before the
// message is published. A message that fits costs it no allocation beyond the
// table's values.
func (f *Fitter) Fit(m *protocol.Message, frame Frame, table amqp.Table) (Plan, error) {
	limit := f.Policy.Limit(frame.Size) - frame.Growth
	plan := Plan{Properties: m.Properties(table, min(protocol.MaxReprSize, limit/4))}
	own, err := Size(plan.Properties)
	if err != nil {
		return Plan{}, err
	}

	unfit := oddNumber
	if frame.Nominal && m.Legacy {
		unfit |= binary
	}
	var few [8]header
	headers, err := readHeaders(few[:0], m.Headers)
	if err != nil {
		return Plan{}, err
	}
	size, found := measure(headers)
	size += own
	plan.Report = Report{Size: size, Unmoved: size, Limit: limit}

	followers := m.Followers
	if !followers.IsZero() {
		if followers, err = f.fitFollowers(m, frame, &plan); err != nil {
			return Plan{}, err
		}
	}
	if found&unfit == 0 && (size <= limit || !f.enforces(frame)) {
		for i := range headers {
			table[headers[i].Name] = headers[i].Value
		}
		if !followers.IsZero() {
			plan.Embed = followers.Embed()
		}
		return plan, nil
	}

	task := crowded{call: &m.Signature, headers: append([]header(nil), headers...), size: size, limit: limit, unfit: unfit}
	if m.Legacy && m.Serializer == codec.JSON {
		task.unembeddable = binary
	}
	split, err := f.relieve(task, frame)
	if err != nil {
		return Plan{}, err
	}
	f.apply(&plan, split, m, followers, frame)
	return plan, nil
}

// enforces reports whether headers have to stay inside frame.
func (f *Fitter) enforces(frame Frame) bool { return !frame.Nominal || f.Policy.Store != nil }

// apply writes the split of m's own headers into plan.
func (f *Fitter) apply(plan *Plan, split split, m *protocol.Message, followers protocol.Followers, frame Frame) {
	maps.Copy(plan.Properties.Headers, split.table())
	plan.Report.Size = split.size
	plan.Report.Moves = append(split.moves(""), plan.Report.Moves...)
	plan.uploads = append(plan.uploads, split.stored...)
	plan.lastNeeded = latest(plan.lastNeeded, m.Sent, m.Due(), m.Expiry())

	if split.disguise != nil {
		followers.Link = spill.Stop(followers.Link, split.inline)
		plan.Embed, plan.Report.Plugin = followers.Embed(), PluginAlways
		return
	}
	plan.Embed = make(map[string]any, len(split.moved))
	maps.Copy(plan.Embed, followers.Embed())
	for _, h := range split.moved {
		plan.Embed[h.Name] = h.Value
	}
	// A stock worker's retry puts every moved header back into a table.
	_, found := measure(split.moved)
	retrySize := plan.Report.Unmoved + workerGrowth(f.Policy.Limit(frame.Size)) + frame.Growth
	if !frame.Nominal && (found&oddNumber != 0 || retrySize > frame.Size-frameOverhead) {
		spill.GuardRetry(plan.Embed, m)
		plan.Report.Plugin = max(plan.Report.Plugin, PluginOnRetry)
	}
}

// workerGrowth is the room for what a worker adds when it publishes a task: the
// headers that we leave out, and reprs of its own, which it cuts by characters.
func workerGrowth(limit int) int { return min(8<<10, limit/2) }

// CheckHeaders returns the error that Fit gives for a header that cannot be
// sent at any size.
func CheckHeaders(headers map[string]any) error {
	_, err := readHeaders(nil, headers)
	return err
}

func readHeaders(dst []header, values map[string]any) ([]header, error) {
	if len(values) > cap(dst) {
		dst = make([]header, 0, len(values))
	}
	for name, value := range values {
		h, err := newHeader(name, value)
		if err != nil {
			return nil, err
		}
		dst = append(dst, h)
	}
	return dst, nil
}

func measure(headers []header) (size int, found traits) {
	for i := range headers {
		size += headers[i].cost()
		found |= headers[i].traits
	}
	return size, found
}

func latest(t time.Time, others ...time.Time) time.Time {
	for _, other := range others {
		if other.After(t) {
			t = other
		}
	}
	return t
}
