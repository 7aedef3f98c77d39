package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/protocol/codec"
	"github.com/celery-headroom/headroom/protocol/spill"
)

const installAdvice = "Install celery-headroom there, and call celery_headroom.install(app%s) where the app is made."

// worker is what one worker has said of itself. What it has not said is empty.
type worker struct {
	name    string
	version string
	// backend is its result backend's URL, or "disabled".
	backend string
	queues  []string
	accepts []string
	// plugin is nil both for a worker that is stock and for one that was silent.
	plugin *plugin
	stock  bool
}

type plugin struct {
	Version string `json:"version"`
	Formats []int  `json:"formats"`
	Store   string `json:"store"`
}

var (
	versionInReport = regexp.MustCompile(`software -> celery:(\S+)`)
	backendInReport = regexp.MustCompile(`settings -> transport:\S* results:(\S+)`)
)

// questions each fill other fields of a worker, so they are asked together.
var questions = []struct {
	command   string
	arguments map[string]any
	read      func(*worker, celery.Reply)
}{
	{"report", nil, func(w *worker, reply celery.Reply) {
		var report struct {
			Text string `json:"ok"`
		}
		_ = reply.Decode(&report) // what cannot be read stays unknown, here and below
		if match := versionInReport.FindStringSubmatch(report.Text); match != nil {
			w.version = match[1]
		}
		if match := backendInReport.FindStringSubmatch(report.Text); match != nil {
			w.backend = match[1]
		}
	}},
	{"conf", map[string]any{"with_defaults": true}, func(w *worker, reply celery.Reply) {
		var settings struct {
			Accepts    []string `json:"accept_content"`
			OldAccepts []string `json:"CELERY_ACCEPT_CONTENT"`
		}
		if _ = reply.Decode(&settings); settings.OldAccepts != nil {
			settings.Accepts = settings.OldAccepts
		}
		w.accepts = settings.Accepts
	}},
	{"active_queues", nil, func(w *worker, reply celery.Reply) {
		var queues []struct {
			Name string `json:"name"`
		}
		_ = reply.Decode(&queues)
		for _, queue := range queues {
			w.queues = append(w.queues, queue.Name)
		}
	}},
	{"headroom", nil, func(w *worker, reply celery.Reply) {
		w.stock = errors.Is(reply.Decode(&w.plugin), celery.ErrCommandFailed)
	}},
}

// findWorkers also reports whether the broker let it ask.
func (e *Exam) findWorkers(ctx context.Context) (_ []*worker, asked bool) {
	for _, control := range e.Controls {
		names, err := control.Ping(ctx)
		if err != nil {
			e.brokerFailed(err)
		}
		if len(names) > 0 {
			return interview(ctx, control, names), true
		} else if err != nil {
			return nil, false
		}
	}
	return nil, true
}

func interview(ctx context.Context, control celery.Control, names []string) []*worker {
	workers := make([]*worker, len(names))
	for i, name := range names {
		workers[i] = &worker{name: name}
	}
	var asking sync.WaitGroup
	for _, question := range questions {
		asking.Go(func() {
			// A reply that is missing shows as a worker that was not fully checked.
			replies, _ := control.To(names...).Inspect(ctx, question.command, question.arguments)
			for _, reply := range replies {
				if i, found := slices.BinarySearch(names, reply.Worker); found {
					question.read(workers[i], reply)
				}
			}
		})
	}
	asking.Wait()
	return workers
}

func (e *Exam) explainSilence(consumed bool) {
	if consumed {
		e.report.add(Warning, "worker.none", "", "Queues have consumers, but no worker replied, so none was checked.",
			"They may be busy (raise --within), have remote control off, or not accept "+e.serializer().String()+" (set --serializer).")
		return
	}
	e.report.add(Problem, "worker.none", "", "No worker replied.",
		"Start one (celery -A yourapp worker) on this broker and vhost. If some are running but busy, raise --within.")
}

func (e *Exam) serializer() codec.Serializer {
	serializer, _ := codec.ParseSerializer(e.Config.Serializer) // the client has accepted it
	return serializer
}

func (e *Exam) checkWorker(w *worker) {
	if w.version == "" || w.plugin == nil && !w.stock {
		e.report.add(Warning, "worker.silent", w.name, "replied to a ping but not to every question, so some checks are missing",
			"It may be busy; raise --within.")
	}
	e.checkVersion(w)
	s := e.serializer()
	if w.accepts != nil && !slices.Contains(w.accepts, s.String()) && !slices.Contains(w.accepts, s.ContentType()) {
		e.report.add(Problem, "worker.serializer", w.name, fmt.Sprintf("accepts %s, and would discard a task in %s", strings.Join(w.accepts, ", "), s),
			"Add "+s.String()+" to its accept_content, or choose another --serializer.")
	}
	e.checkPlugin(w)
	e.compareBackend(w)
}

// release returns 502 for "5.2.6", or 0.
func release(version string) int {
	var major, minor int
	if _, err := fmt.Sscanf(version, "%d.%d", &major, &minor); err != nil {
		return 0
	}
	return 100*major + minor
}

func (e *Exam) checkVersion(w *worker) {
	oldest := release(string(celery.Celery52))
	switch running := release(w.version); {
	case running == 0:
	case running < oldest:
		e.report.add(Problem, "worker.version", w.name, "Celery "+w.version+" is older than any that Headroom supports", "Upgrade it to Celery 5.2 or later.")
	case running == oldest && release(string(e.Config.Workers)) != oldest:
		e.report.add(Problem, "worker.version", w.name, "Celery "+w.version+" is too old for these settings: bytes, times, UUIDs and decimals would reach its tasks as dicts",
			"Pass --workers 5.2 (HEADROOM_WORKERS=5.2; in Go, Config.Workers), or upgrade it to Celery 5.3 or later.")
	default:
		e.report.add(Good, "worker.version", w.name, "Celery "+w.version, "")
	}
}

func (e *Exam) checkPlugin(w *worker) {
	switch {
	case w.stock && e.Store != nil:
		e.report.add(Problem, "worker.plugin", w.name, "no plug-in, so a task whose header moved into the store fails there", fmt.Sprintf(installAdvice, ", store=URL"))
	case w.stock:
		e.report.add(Warning, "worker.plugin", w.name, "no plug-in; a task whose header moved into the body runs there, but cannot be retried", fmt.Sprintf(installAdvice, ""))
	case w.plugin == nil:
	case !slices.Contains(w.plugin.Formats, spill.Version):
		e.report.add(Problem, "worker.plugin", w.name, fmt.Sprintf("plug-in %s does not read version %d of the spill format", w.plugin.Version, spill.Version),
			"Install the plug-in of the same release as this client.")
	default:
		e.report.add(Good, "worker.plugin", w.name, fmt.Sprintf("plug-in %s, reading %s", w.plugin.Version, cmp.Or(w.plugin.Store, "no store")), "")
		e.compareStore(w)
	}
}
