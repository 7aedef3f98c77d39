package canvas_test

import (
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/celery-headroom/headroom/celery"
)

// node describes a canvas to Go, to Python and to the reference evaluator.
type node struct {
	// Kind is chain, group, chord, or the name of a task of flows.py.
	Kind            string
	Label           string
	Fail, Immutable bool
	Parts           []*node
	Link, LinkError []*node
}

// generator makes a canvas in which at most one step fails.
type generator struct {
	*rand.Rand
	labels int
	steps  []*node
	// groupLinks allows a callback on the result of a group, which Python lacks.
	groupLinks bool
}

func randomCanvases(count int, groupLinks bool) []*node {
	canvases := make([]*node, count)
	for seed := range canvases {
		canvases[seed] = randomCanvas(uint64(seed), groupLinks)
	}
	return canvases
}

func randomCanvas(seed uint64, groupLinks bool) *node {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 0)), groupLinks: groupLinks}
	root := g.canvas(1+g.IntN(4), true)
	if len(g.steps) > 0 && g.oneIn(3) {
		g.steps[g.IntN(len(g.steps))].Fail = true
	}
	return root
}

func (g *generator) oneIn(n int) bool { return g.IntN(n) == 0 }

func (g *generator) task(kind string) *node {
	g.labels++
	return &node{Kind: kind, Label: fmt.Sprintf("%c%d", kind[0], g.labels)}
}

func (g *generator) step() *node {
	n := g.task("step")
	n.Immutable = g.oneIn(8)
	g.steps = append(g.steps, n)
	return n
}

func (g *generator) part(depth int) *node {
	if depth == 0 || g.oneIn(2) {
		return g.decorate(g.step())
	}
	return g.canvas(depth, true)
}

func (g *generator) parts(count, depth int) []*node {
	parts := make([]*node, count)
	for i := range parts {
		parts[i] = g.part(depth)
	}
	return parts
}

func (g *generator) group(depth int) *node {
	sizes := []int{0, 1, 1, 2, 2, 2, 2, 2, 3, 3}
	return &node{Kind: "group", Parts: g.parts(sizes[g.IntN(len(sizes))], depth-1)}
}

func (g *generator) canvas(depth int, decorated bool) (n *node) {
	switch g.IntN(3) {
	case 0:
		n = &node{Kind: "chain", Parts: g.parts(1+g.IntN(3), depth-1)}
	case 1:
		n = g.group(depth)
	default:
		n = &node{Kind: "chord", Parts: []*node{g.group(depth), g.part(depth - 1)}}
	}
	if decorated {
		g.decorate(n)
	}
	return n
}

func (g *generator) decorate(n *node) *node {
	for g.oneIn(10) && (g.groupLinks || !n.endsInGroup()) {
		callback := g.step()
		if g.oneIn(3) {
			callback = g.canvas(1, false)
		}
		n.Link = append(n.Link, callback)
	}
	for g.oneIn(4) {
		n.LinkError = append(n.LinkError, g.errback())
	}
	return n
}

func (g *generator) errback() *node {
	switch g.IntN(8) {
	case 0:
		return &node{Kind: "chain", Parts: []*node{g.task("errback"), g.task("step")}}
	case 1:
		return &node{Kind: "chord", Parts: []*node{{Kind: "group", Parts: []*node{g.task("errback"), g.task("errback")}}, g.task("step")}}
	case 2, 3, 4:
		return g.task("inline_errback")
	}
	return g.task("errback")
}

func (n *node) endsInGroup() bool {
	return n.Kind == "group" || len(n.Parts) > 0 && n.Parts[len(n.Parts)-1].endsInGroup()
}

func (n *node) signature(run string) celery.Signature {
	var canvas celery.Canvas
	parts, link, linkError := signatures(n.Parts, run), signatures(n.Link, run), signatures(n.LinkError, run)
	switch n.Kind {
	case "chain":
		canvas = celery.Chain(parts...)
	case "group":
		canvas = celery.Group(parts...)
	case "chord":
		canvas = celery.Chord(parts[0], parts[1])
	default:
		kwargs := map[string]any{"run": run, "label": n.Label}
		if n.Fail {
			kwargs["fail"] = true
		}
		task := celery.Task{Name: "flow." + n.Kind, Kwargs: kwargs, Immutable: n.Immutable, Link: link, LinkError: linkError}
		if strings.ContainsAny(n.Label, "37") {
			task.Priority = new(0) // a chord's body then takes another form
		}
		return task
	}
	return canvas.Link(link...).LinkError(linkError...)
}

func signatures(nodes []*node, run string) (list []celery.Signature) {
	for _, n := range nodes {
		list = append(list, n.signature(run))
	}
	return list
}

// String writes a failing step as s1✗ and an immutable one as s1°.
func (n *node) String() string {
	text := n.Label
	if text == "" {
		text = n.Kind + list(n.Parts)
	}
	for _, mark := range []struct {
		on   bool
		text string
	}{{n.Fail, "✗"}, {n.Immutable, "°"}, {n.Link != nil, ".link" + list(n.Link)}, {n.LinkError != nil, ".err" + list(n.LinkError)}} {
		if mark.on {
			text += mark.text
		}
	}
	return text
}

func list(nodes []*node) string {
	texts := make([]string, len(nodes))
	for i, n := range nodes {
		texts[i] = n.String()
	}
	return "(" + strings.Join(texts, " ") + ")"
}
