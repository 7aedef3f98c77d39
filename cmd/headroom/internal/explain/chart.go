package explain

import (
	"fmt"
	"strings"

	"github.com/celery-headroom/headroom/budget"
	"github.com/celery-headroom/headroom/cmd/headroom/internal/screen"
)

// The chart fits 80 columns.
const (
	textColumns  = 76
	nameColumns  = 18
	sizeColumns  = 11
	barColumns   = 36
	shownHeaders = 12
	partColumns  = 24
	typeColumns  = 42
)

// page draws a Report.
type page struct {
	strings.Builder
	screen.Painter
	*Report
	// mark is the column of the limit in a bar.
	mark int
}

// Text returns the report as a chart with its verdict.
func (r *Report) Text(painter screen.Painter) string {
	p := &page{Painter: painter, Report: r, mark: barColumns}
	if r.Unmoved > r.Limit {
		p.mark = max(1, int(barColumns*int64(r.Limit)/int64(r.Unmoved)))
	}
	destination := "queue " + r.Queue
	if r.Exchange != "" {
		destination = "exchange " + r.Exchange + ", key " + r.RoutingKey
	}
	p.line("%s %s", p.Paint(screen.Bold, screen.Line(r.Task)), p.Paint(screen.Faint, "→ "+screen.Line(destination)))
	p.chart()
	for _, h := range r.Headers[:min(len(r.Headers), shownHeaders)] {
		if h.Pickle != nil {
			p.pickle(h)
		}
	}
	p.verdict()
	return p.String()
}

func (p *page) line(format string, args ...any) {
	p.WriteString(strings.TrimRight(fmt.Sprintf(format, args...), " ") + "\n")
}

func (p *page) chart() {
	label := "limit " + screen.Number(p.Limit)
	if p.mark > len(label) {
		label = strings.Repeat(" ", p.mark-len(label)-1) + label + " ╷"
	} else {
		label = strings.Repeat(" ", p.mark) + "╷ " + label
	}
	p.line("\n  %s", p.Paint(screen.Faint, fmt.Sprintf("%-*s%*s  %s", nameColumns, "header", sizeColumns, "bytes", label)))

	shown := p.Headers
	if len(shown) > shownHeaders+1 {
		shown = shown[:shownHeaders]
	}
	for _, h := range shown {
		p.row(h.Name, h.Size, p.moveNote(h.Place, ""))
	}
	if rest := p.Headers[len(shown):]; len(rest) > 0 {
		size, moved, place := 0, 0, inTable
		for _, h := range rest {
			if size += h.Size; h.Place != inTable {
				moved, place = moved+1, h.Place
			}
		}
		p.row(screen.Number(len(rest))+" more", size, p.moveNote(place, screen.Number(moved)+" "))
	}
	p.row("Celery's own", p.Own, "")
	p.line("  %s", p.Paint(screen.Faint, strings.Repeat("─", nameColumns+sizeColumns+2+p.mark)+"┼"+strings.Repeat("─", barColumns-p.mark)))
	p.row("all headers", p.Unmoved, p.share(p.Unmoved))
	if p.Size != p.Unmoved {
		p.row("after the move", p.Size, p.share(p.Size))
	}
}

func (p *page) moveNote(place budget.Place, count string) string {
	if place == inTable {
		return ""
	}
	return p.Paint(screen.Yellow, count+"→ "+string(place))
}

func (p *page) share(size int) string { return percent(100 * float64(size) / float64(p.Limit)) }

func percent(share float64) string {
	switch {
	case share < 1:
		return "<1%"
	case share > 99 && share < 100:
		return "99%"
	case share > 100 && share < 101:
		return "101%"
	}
	return fmt.Sprintf("%.0f%%", share)
}

// row draws a bar. Past the limit it has another shade, which shows without colour too.
func (p *page) row(name string, size int, note string) {
	inside := max(1, int(8*int64(p.mark)*int64(min(size, p.Limit))/int64(p.Limit)))
	bar := strings.Repeat("█", inside/8)
	if eighths := inside % 8; eighths > 0 {
		bar += string([]rune("▏▎▍▌▋▊▉")[eighths-1])
	}
	outside := 0
	if size > p.Limit {
		outside = max(1, int(int64(barColumns-p.mark)*int64(size-p.Limit)/int64(max(p.Unmoved, size)-p.Limit)))
	}
	p.line("  %s%*s  %s%s%s%s%s %s", screen.Fit(name, nameColumns), sizeColumns, screen.Number(size),
		p.Paint(screen.Cyan, bar), strings.Repeat(" ", p.mark-screen.Columns(bar)), p.Paint(screen.Faint, "│"),
		p.Paint(screen.Red, strings.Repeat("▒", outside)), strings.Repeat(" ", max(0, barColumns-p.mark-outside)), note)
}

func (p *page) pickle(h Header) {
	name := p.Paint(screen.Bold, screen.Line(h.Name))
	if h.Pickle.Unreadable != "" {
		p.line("\n  %s is a pickle that cannot be summarised:\n  %s", name, screen.Wrap(h.Pickle.Unreadable, textColumns, "  "))
		return
	}
	p.line("\n  %s is a pickled %s", name, screen.Line(h.Pickle.Type))
	p.parts(h.Pickle.Part, "")
	if classes := h.Pickle.Classes; len(classes) > 0 {
		list := strings.Join(classes[:min(len(classes), shownClasses)], ", ")
		if len(classes) > shownClasses {
			list += fmt.Sprintf(" and %d more", len(classes)-shownClasses)
		}
		p.line("  %s", p.Paint(screen.Faint, screen.Wrap("Loading it imports "+list+".", textColumns, "  ")))
	}
}

func (p *page) parts(whole Part, indent string) {
	for i, part := range whole.Parts {
		branch, below := "├ ", "│ "
		if i == len(whole.Parts)-1 && whole.More == 0 {
			branch, below = "└ ", "  "
		}
		p.line("  %s%s %s  %s", p.Paint(screen.Faint, indent+branch), screen.Fit(part.Name, partColumns-2-screen.Columns(indent)),
			fmt.Sprintf("%4s", percent(part.Percent)), strings.TrimRight(screen.Fit(part.Type, typeColumns), " "))
		p.parts(part, indent+below)
	}
	if whole.More > 0 {
		p.line("  %s", p.Paint(screen.Faint, indent+"└ "+screen.Number(whole.More)+" more"))
	}
}

func (p *page) verdict() {
	style, sign, headline := screen.Green, "✓", "Fits"
	var details string
	switch {
	case p.Refusal != "":
		style, sign, headline, details = screen.Red, "✗", "Cannot be sent", p.Refusal+"."
	case !p.Fits:
		style, sign, headline, details = screen.Yellow, "!", "Does not fit unmoved", p.moves()
	case p.Frameless:
		details = "Redis has no frames, so nothing moves."
	default:
		details = screen.Count(p.Limit-p.Unmoved, "byte") + " to spare, and nothing moves."
	}
	text := screen.Wrap(headline+": "+details, textColumns, "  ")
	p.line("\n%s%s", p.Paint(style, p.Paint(screen.Bold, sign+" "+headline)), text[len(headline):])
	switch {
	case p.Refusal != "" || p.Fits:
	case p.Plugin == budget.PluginNever:
		p.line("  Stock workers can run and retry this task; they need no plug-in.")
	case p.Plugin == budget.PluginOnRetry:
		p.line("  Stock workers run this task. To retry it they need the plug-in.")
	default:
		p.line("  Workers need the plug-in to run this task.")
	}
}

func (p *page) moves() string {
	var sentences []string
	for _, place := range []budget.Place{budget.InStore, budget.InBody} {
		var names []string
		for _, h := range p.Headers {
			if h.Place == place {
				names = append(names, h.Name)
			}
		}
		switch {
		case len(names) == 1:
			sentences = append(sentences, names[0]+" moves into the "+string(place))
		case len(names) > 1:
			sentences = append(sentences, screen.Count(len(names), "header")+" move into the "+string(place))
		}
	}
	text := strings.Join(sentences, ", and ")
	if p.Unmoved <= p.Limit {
		text += ", for a value that the header table would not bring to Python unchanged"
	}
	return text + "."
}
