// Package doctor looks at a Celery deployment from where a sender stands, and
// says what would go wrong. It changes no queue and consumes no task.
package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/celery-headroom/headroom/budget"
	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/cmd/headroom/internal/screen"
)

// Store is a store that can say where it is, in the plug-in's words.
type Store interface {
	budget.Store
	Location() string
}

// Exam is what to examine.
type Exam struct {
	Client *celery.Client
	// Config is the client's.
	Config celery.Config
	// Store is nil if there is none, or if StoreErr says why it cannot be opened.
	Store    Store
	StoreErr error
	// Queues must have consumers. If there are none, the default queue should.
	Queues []string
	// Controls are ways to reach the workers, which are tried until one gets a reply.
	Controls []celery.Control
	// Timeout bounds the checks of the result backend and of the store.
	Timeout time.Duration

	report Report
}

// Run makes every check.
func (e *Exam) Run(ctx context.Context) *Report {
	e.checkBackend(ctx)
	e.checkStore(ctx)
	if e.checkBroker(ctx) {
		workers, asked := e.findWorkers(ctx)
		consumed := e.checkQueues(ctx, workers)
		for _, w := range workers {
			e.checkWorker(w)
		}
		if len(workers) == 0 && asked {
			e.explainSilence(consumed)
		}
	} else {
		e.report.add(Note, "worker.skipped", "", "Queues and workers were not checked, for want of a broker.", "")
	}
	slices.SortStableFunc(e.report.Findings, func(a, b Finding) int { return a.area() - b.area() })
	return &e.report
}

// checkBroker reports whether tasks and commands can be sent.
func (e *Exam) checkBroker(ctx context.Context) bool {
	nodes := e.Client.Nodes(ctx)
	usable := slices.ContainsFunc(nodes, func(n celery.NodeStatus) bool { return n.Err == nil })
	frames := map[int]bool{}
	for _, node := range nodes {
		software := strings.TrimSpace(node.Product + " " + node.Version)
		switch {
		case errors.Is(node.Err, celery.ErrAccessRefused):
			e.report.add(Problem, "broker.node", node.Address, screen.Cause(node.Err),
				"Check the user, the password and the vhost in the broker URL, and that user's permissions.")
		case node.Err != nil && usable:
			e.report.add(Warning, "broker.node", node.Address, screen.Cause(node.Err),
				"Tasks go through the other nodes. Start this one, or take it out of the broker URL.")
		case node.Err != nil:
			e.report.add(Problem, "broker.node", node.Address, screen.Cause(node.Err),
				"Check that the broker is running, and that the URL has its host, its port and the right scheme for TLS.")
		case node.FrameSize == 0:
			e.report.add(Good, "broker.node", node.Address, software+", which has no frame limit", "")
		default:
			frames[node.FrameSize] = true
			e.report.add(Good, "broker.node", node.Address, fmt.Sprintf("%s; frame_max is %s, so headers may take %s bytes before they move",
				software, screen.Number(node.FrameSize), screen.Number(e.Config.Budget.Limit(node.FrameSize))), "")
		}
	}
	if len(frames) > 1 {
		e.report.add(Warning, "broker.frame_max", "", "The nodes differ in frame_max, so a task that fits on one can break a worker's connection to another.",
			"Give all nodes the same frame_max in rabbitmq.conf.")
	}
	if !usable {
		return false
	}
	err := e.Client.Ping(ctx)
	if err != nil {
		e.brokerFailed(err)
	}
	return err == nil
}

func (e *Exam) brokerFailed(err error) {
	switch {
	case errors.Is(err, celery.ErrBlocked):
		e.report.add(Problem, "broker.alarm", "", "The broker takes no messages: "+alarmOf(err),
			"Free memory or disk space on the broker, or drain its longest queues.")
	case errors.Is(err, celery.ErrAccessRefused):
		e.report.add(Warning, "broker.permissions", "", "A check was refused: "+screen.Cause(err),
			"Run doctor as a user who may use the control exchanges and look at the queues, such as the workers' user.")
	default:
		e.report.add(Problem, "broker.request", "", "A request failed: "+screen.Cause(err), "Look in the broker's log for the cause.")
	}
}

// alarmOf leaves out which request met the alarm, so that it is reported once.
func alarmOf(err error) string {
	if failure, ok := errors.AsType[*celery.SendError](err); ok {
		err = &celery.SendError{Kind: failure.Kind, Text: failure.Text}
	}
	return screen.Cause(err)
}

// checkQueues reports whether any queue has a consumer.
func (e *Exam) checkQueues(ctx context.Context, workers []*worker) (consumed bool) {
	readers := map[string]int{}
	for _, w := range workers {
		for _, queue := range w.queues {
			readers[queue]++
		}
	}
	wanted, level := e.Queues, Problem
	if len(wanted) == 0 {
		// A deployment that routes all its tasks needs no default queue.
		if wanted = []string{cmp.Or(e.Config.DefaultQueue, "celery")}; len(readers) > 0 {
			level = Warning
		}
	}
	names := slices.AppendSeq(slices.Clone(wanted), maps.Keys(readers))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		status, err := e.Client.InspectQueue(ctx, name)
		if err != nil {
			e.brokerFailed(err)
			continue
		}
		consumers := status.Consumers
		if consumers < 0 {
			consumers = readers[name]
		}
		advice := "Start a worker for it (celery worker -Q " + name + "), or name the queues that you send to with --queue."
		waiting := screen.Count(status.Messages, "task") + " waiting"
		switch {
		case consumers > 0:
			consumed = true
			e.report.add(Good, "queue.consumers", name, screen.Count(consumers, "consumer")+", "+waiting, "")
		case !status.Exists && status.Consumers >= 0:
			e.report.add(level, "queue.missing", name, "does not exist, so a task sent to it is refused", advice)
		default:
			e.report.add(level, "queue.consumers", name, "no consumer, "+waiting, advice)
		}
	}
	return consumed
}
