package celery

import (
	"fmt"

	"github.com/celery-headroom/headroom/internal/backend"
)

// resultPlan lists the tasks behind a Result, each once and after its parents.
type resultPlan struct {
	steps []backend.Step
	// index gives a task's place in steps. Groups are in it to be visited once.
	index map[*Result]int
}

func planOf(r *Result) resultPlan {
	p := resultPlan{
		steps: make([]backend.Step, 0, len(r.members)+1),
		index: make(map[*Result]int, len(r.members)+1),
	}
	p.visit(r)
	return p
}

func (p *resultPlan) visit(r *Result) {
	if _, seen := p.index[r]; seen || r == nil {
		return
	}
	for _, parent := range r.parents {
		p.visit(parent)
	}
	for _, member := range r.members {
		p.visit(member)
	}
	p.index[r] = len(p.steps)
	if !r.group {
		p.steps = append(p.steps, backend.Step{Ref: r.ref()})
	}
}

func (r *Result) ref() backend.Ref { return backend.Ref{ID: r.ID, Slot: r.slot} }

// readPlan marks the tasks that make up r's value, or says why it has none.
func (r *Result) readPlan() (resultPlan, error) {
	if err := r.check(); err != nil {
		return resultPlan{}, err
	}
	p := planOf(r)
	return p, p.want(r)
}

func (p *resultPlan) want(r *Result) error {
	if err := r.check(); err != nil {
		return err
	}
	if r.group {
		for _, member := range r.members {
			if err := p.want(member); err != nil {
				return err
			}
		}
		// An empty group has no task of its own to show that its turn has come.
		if len(r.members) == 0 {
			p.wantParents(r)
		}
		return nil
	}
	if r.ignored {
		return fmt.Errorf("%w: task %s was sent with its result ignored", ErrResultUnavailable, r.ID)
	}
	p.steps[p.index[r]].Wanted = true
	return nil
}

func (p *resultPlan) wantParents(r *Result) {
	for _, parent := range r.parents {
		// A parent that ignores its result cannot be waited for, and need not be.
		_ = p.want(parent)
	}
}

// value assembles r's value from the outcomes of the plan's steps.
func (p *resultPlan) value(r *Result, outcomes []backend.Outcome) any {
	if !r.group {
		return outcomes[p.index[r]].Value
	}
	values := make([]any, len(r.members))
	for i, member := range r.members {
		values[i] = p.value(member, outcomes)
	}
	return values
}
