package budget

import (
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/celery-headroom/headroom/protocol"
	"github.com/celery-headroom/headroom/protocol/spill"
)

// stepKey lets the members of a chord share the work on its body.
type stepKey struct {
	step   *protocol.Signature
	frame  Frame
	legacy bool
}

// fittedStep is a later step, with what fitting it and its own steps came to.
type fittedStep struct {
	signature *protocol.Signature
	moves     []Move
	uploads   []spill.Blob
	// The steps are all due by the latest of their fixed times plus their waits.
	lastFixed time.Time
	waits     time.Duration
}

// fitFollowers fits the steps that workers will publish after m.
func (f *Fitter) fitFollowers(m *protocol.Message, frame Frame, plan *Plan) (protocol.Followers, error) {
	frame.Growth = 0
	all, err := f.fitInner(&protocol.Signature{Options: protocol.Options{Followers: m.Followers}}, frame, m.Legacy)
	if err != nil {
		return protocol.Followers{}, err
	}
	if len(all.moves) > 0 {
		plan.Report.Moves, plan.Report.Plugin = all.moves, PluginAlways
	}
	plan.uploads = all.uploads
	plan.lastNeeded = latest(all.lastFixed, m.Sent, m.Due(), m.Expiry()).Add(all.waits)
	return all.signature.Followers, nil
}

// fitInner fits the steps inside s, but not s itself.
func (f *Fitter) fitInner(s *protocol.Signature, frame Frame, legacy bool) (all *fittedStep, err error) {
	all = &fittedStep{lastFixed: latest(s.ETA, s.Expires), waits: max(s.Countdown, s.ExpiresIn, 0)}
	all.signature, err = s.MapSteps(func(inner *protocol.Signature) (*protocol.Signature, error) {
		fitted, err := f.fitStep(stepKey{inner, frame, legacy})
		if err != nil {
			return nil, err
		}
		all.moves = append(all.moves, fitted.moves...)
		all.uploads = append(all.uploads, fitted.uploads...)
		all.lastFixed = latest(all.lastFixed, fitted.lastFixed)
		if s.Kind == protocol.KindGroup {
			all.waits = max(all.waits, fitted.waits)
		} else {
			all.waits = min(all.waits+fitted.waits, maxWait)
		}
		return fitted.signature, nil
	})
	return all, err
}

// maxWait keeps a sum of waits from overflowing.
const maxWait = 50 * 365 * 24 * time.Hour

func (f *Fitter) fitStep(key stepKey) (*fittedStep, error) {
	if fitted := f.steps[key]; fitted != nil {
		return fitted, nil
	}
	fitted, err := f.fitInner(key.step, key.frame, key.legacy)
	if err != nil {
		return nil, err
	}
	if len(key.step.Headers) > 0 {
		if err := f.fitStepHeaders(fitted, key.frame, key.legacy); err != nil {
			return nil, fmt.Errorf("step %q: %w", key.step.Task, err)
		}
	}
	if f.steps == nil {
		f.steps = map[stepKey]*fittedStep{}
	}
	f.steps[key] = fitted
	return fitted, nil
}

func (f *Fitter) fitStepHeaders(fitted *fittedStep, frame Frame, legacy bool) error {
	step := fitted.signature
	headers, err := readHeaders(nil, step.Headers)
	if err != nil {
		return err
	}
	own, err := Size((&protocol.Message{Signature: *step}).Properties(amqp.Table{}, protocol.MaxReprSize))
	if err != nil {
		return err
	}
	size, _ := measure(headers)
	limit := f.Policy.Limit(frame.Size)
	task := crowded{call: step, headers: headers, size: own + size, limit: limit - workerGrowth(limit), later: true}
	if !frame.Nominal {
		task.unfit = oddNumber | textLikeBytes
	}
	if legacy {
		task.unfit |= binary // a worker may pass the step on as JSON
	}
	split, err := f.relieve(task, frame)
	if err != nil {
		return err
	}
	step.Headers = split.table()
	if split.disguise != nil {
		step.Link = spill.Stop(step.Link, split.inline)
		fitted.moves = append(split.moves(step.Task), fitted.moves...)
		fitted.uploads = append(fitted.uploads, split.stored...)
	}
	return nil
}
