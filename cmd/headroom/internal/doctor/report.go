package doctor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/celery-headroom/headroom/cmd/headroom/internal/screen"
)

// Level says how serious a finding is.
type Level string

// The levels.
const (
	Good Level = "ok"
	// Note is a fact that needs nothing done.
	Note Level = "note"
	// Warning is something that may make tasks fail or wait.
	Warning Level = "warning"
	// Problem is something that will.
	Problem Level = "problem"
)

// Finding is one thing that the doctor saw.
type Finding struct {
	// Check names the kind of finding for scripts, as area.topic.
	Check string `json:"check"`
	Level Level  `json:"level"`
	// Subjects are the nodes, queues or workers that it is about.
	Subjects []string `json:"subjects,omitempty"`
	Message  string   `json:"message"`
	Advice   string   `json:"advice,omitempty"`
}

// Report is the doctor's findings, in the order of their areas.
type Report struct {
	Findings []Finding `json:"findings"`
	Problems int       `json:"problems"`
	Warnings int       `json:"warnings"`
}

var areas = []struct{ name, title string }{
	{"broker", "Broker"}, {"queue", "Queues"}, {"worker", "Workers"}, {"backend", "Result backend"}, {"store", "Store"},
}

func (f *Finding) area() int {
	return slices.IndexFunc(areas, func(a struct{ name, title string }) bool { return strings.HasPrefix(f.Check, a.name+".") })
}

// add joins equal findings, so that a fleet of workers reads as one.
func (r *Report) add(level Level, check, subject, message, advice string) {
	message, advice = screen.Redact(message), screen.Redact(advice)
	i := slices.IndexFunc(r.Findings, func(f Finding) bool { return f.Check == check && f.Message == message && f.Advice == advice })
	if i < 0 {
		i, r.Findings = len(r.Findings), append(r.Findings, Finding{Check: check, Level: level, Message: message, Advice: advice})
		switch level {
		case Problem:
			r.Problems++
		case Warning:
			r.Warnings++
		}
	}
	if subject != "" {
		r.Findings[i].Subjects = append(r.Findings[i].Subjects, subject)
	}
}

var marks = map[Level]struct {
	style screen.Style
	sign  string
}{
	Good: {screen.Green, "✓"}, Note: {screen.Faint, "·"}, Warning: {screen.Yellow, "!"}, Problem: {screen.Red, "✗"},
}

// Text returns the report for people.
func (r *Report) Text(p screen.Painter) string {
	const columns, shownSubjects = 74, 3
	var out strings.Builder
	area := -1
	for _, f := range r.Findings {
		if f.area() != area {
			area = f.area()
			fmt.Fprintln(&out, p.Paint(screen.Bold, areas[area].title))
		}
		text := f.Message
		if more := len(f.Subjects) - shownSubjects; more > 0 {
			text = fmt.Sprintf("%s and %d more: %s", strings.Join(f.Subjects[:shownSubjects], ", "), more, text)
		} else if len(f.Subjects) > 0 {
			text = strings.Join(f.Subjects, ", ") + ": " + text
		}
		mark := marks[f.Level]
		fmt.Fprintf(&out, "  %s %s\n", p.Paint(mark.style, mark.sign), screen.Wrap(text, columns, "    "))
		if f.Advice != "" {
			fmt.Fprintf(&out, "    %s %s\n", p.Paint(mark.style, "→"), screen.Wrap(f.Advice, columns, "      "))
		}
	}
	if r.Problems+r.Warnings == 0 {
		return out.String() + "\nAll is well.\n"
	}
	return fmt.Sprintf("%s\n%s, %s.\n", out.String(), screen.Count(r.Problems, "problem"), screen.Count(r.Warnings, "warning"))
}
