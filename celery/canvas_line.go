package celery

import (
	"slices"
	"time"

	"github.com/celery-headroom/headroom/protocol"
)

// line is the normal form of a canvas: stages that run one after another.
//
// Workers expand nested canvases themselves, and lose arguments, order or the
// count of a chord in many shapes. A line has only those that they get right:
//
//   - no member of a group is just a group;
//   - what follows a group is a task, which makes the two a chord;
//   - each member of a chord ends in a task.
//
// Where the user's canvas has no such task, a relay stands in.
type line struct {
	stages []stage
	// later says that a worker, not the client, publishes what is added next.
	later bool
}

// stage is a task or, if call is nil, a group.
type stage struct {
	call *protocol.Signature
	// out holds call if the client publishes it.
	out *outgoing
	// relay marks a task of ours that only passes a group's results on.
	relay bool

	groupID string
	members []line
}

func (s *stage) isGroup() bool { return s.call == nil }

// due returns when the last task of s may start, if s is set off at start.
func (s *stage) due(start time.Time) time.Time {
	if !s.isGroup() {
		return start.Add(max(s.call.Countdown, s.call.ETA.Sub(start), 0))
	}
	latest := start
	for _, member := range s.members {
		due := start
		for i := range member.stages {
			due = member.stages[i].due(due)
		}
		if due.After(latest) {
			latest = due
		}
	}
	return latest
}

// last returns the last stage, or nil.
func (l *line) last() *stage {
	if len(l.stages) == 0 {
		return nil
	}
	return &l.stages[len(l.stages)-1]
}

func (l *line) endsInGroup() bool { return len(l.stages) > 0 && l.last().isGroup() }

func (l *line) isJustGroup() bool { return len(l.stages) == 1 && l.endsInGroup() }

// since returns what was added after l had start stages. A relay at the head of
// that belongs to the group before.
func (l *line) since(start int) *line {
	if l.stages[start].relay {
		start++
	}
	return &line{stages: l.stages[start:]}
}

// laterSteps returns stages as the steps of a chain, for a worker to expand.
func laterSteps(stages []stage) []*protocol.Signature {
	var steps []*protocol.Signature
	for i := 0; i < len(stages); i++ {
		switch s := &stages[i]; {
		case !s.isGroup():
			steps = append(steps, s.call)
		case len(s.members) == 0:
			// The next task has its empty list already.
		case i == len(stages)-1:
			steps = append(steps, &protocol.Signature{
				Kind: protocol.KindGroup, Tasks: s.memberSignatures(), Options: protocol.Options{ID: s.groupID},
			})
		default:
			i++
			steps = append(steps, s.chord(stages[i].call))
		}
	}
	return steps
}

// signature returns l as one signature, or nil if it has no task.
func (l *line) signature() *protocol.Signature {
	switch steps := laterSteps(l.stages); len(steps) {
	case 0:
		return nil
	case 1:
		return steps[0]
	default:
		return &protocol.Signature{Kind: protocol.KindChain, Tasks: steps}
	}
}

func (s *stage) memberSignatures() []*protocol.Signature {
	members := make([]*protocol.Signature, len(s.members))
	for i := range s.members {
		members[i] = s.members[i].signature()
	}
	return members
}

// chord leaves the group id to the worker, since Celery 5.2 takes none. Under
// the id of its body, the chord is marked as failed if an earlier step fails.
func (s *stage) chord(body *protocol.Signature) *protocol.Signature {
	options := protocol.Options{ID: body.ID}
	if body.Priority != nil {
		// The worker overwrites the priority of a body, but not of a step inside it.
		body = &protocol.Signature{Kind: protocol.KindChain, Tasks: []*protocol.Signature{body}, Options: protocol.Options{
			ID: body.ID, Followers: protocol.Followers{LinkError: body.LinkError},
		}}
	}
	return &protocol.Signature{Kind: protocol.KindChord, Tasks: s.memberSignatures(), Body: body, Options: options}
}

// opening is what the client does to set a canvas off.
type opening struct {
	messages []*outgoing
	// chords are the groups whose size the backend must know first.
	chords []*stage
}

// membership is the place of a line's result in a group.
type membership struct {
	groupID string
	index   int
	body    *protocol.Signature
}

// add expands stages as far as their first tasks, and hangs the rest on those.
func (o *opening) add(stages []stage, in membership) {
	if last := stages[len(stages)-1].call; last != nil {
		last.GroupID, last.GroupIndex, last.Chord = in.groupID, in.index, in.body
	}
	if len(stages) > 1 && stages[0].isGroup() && len(stages[0].members) == 0 {
		stages = stages[1:]
	}
	first := &stages[0]
	if !first.isGroup() {
		first.call.Chain = restOfChain(stages[1:])
		o.messages = append(o.messages, first.out)
		return
	}
	var body *protocol.Signature
	if len(stages) > 1 {
		body = stages[1].call
		body.Chain = restOfChain(stages[2:])
		o.chords = append(o.chords, first)
	}
	for i := range first.members {
		o.add(first.members[i].stages, membership{first.groupID, i, body})
	}
}

func restOfChain(stages []stage) []*protocol.Signature {
	steps := laterSteps(stages)
	slices.Reverse(steps)
	return steps
}
