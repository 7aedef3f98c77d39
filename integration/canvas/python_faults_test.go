package canvas_test

import "slices"

// pythonFaults are the shapes on which Python's own client ends without an error,
// but not as the canvas says. Headroom follows the canvas.
var pythonFaults = []struct {
	name string
	has  func(n, root *node) bool
}{
	{"misorders a group inside a group", func(n, _ *node) bool {
		return n.Kind == "group" && slices.ContainsFunc(n.Parts, isJustGroup)
	}},
	{"mishandles a chord whose body is a group", func(n, _ *node) bool {
		return n.Kind == "chord" && n.Parts[1].endsInGroup() || n.Kind == "chain" && count(n.Parts, (*node).endsInGroup) > 1
	}},
	{"drops the link of an inner chain", func(n, root *node) bool {
		return n.Kind == "chain" && n.Link != nil && n != root
	}},
	{"does not wait for the steps before an empty group", func(n, root *node) bool {
		return n.Kind == "group" && len(n.Parts) == 0 && root.fails()
	}},
	{"loses or repeats an errback of a nested chord", func(n, root *node) bool {
		isChord := n.Kind == "chord" || n.Kind == "chain" && count(n.Parts[:len(n.Parts)-1], (*node).endsInGroup) > 0
		return isChord && n.fails() && (n != root || n.contains(func(inner *node) bool { return inner != n && inner.Kind == "chain" }))
	}},
}

// judgePython returns "" for a difference that no known fault explains.
func judgePython(canvas *node, got, want ending) string {
	switch {
	case got.String() == want.String():
		return "agrees"
	case got.State != "success" && got.State != "failure":
		return got.State
	}
	for _, fault := range pythonFaults {
		if canvas.contains(func(n *node) bool { return fault.has(n, canvas) }) {
			return fault.name
		}
	}
	return ""
}

func (n *node) contains(match func(*node) bool) bool {
	return match(n) || slices.ContainsFunc(slices.Concat(n.Parts, n.Link), func(inner *node) bool { return inner.contains(match) })
}

func (n *node) fails() bool { return n.contains(func(inner *node) bool { return inner.Fail }) }

func count(nodes []*node, match func(*node) bool) (total int) {
	for _, n := range nodes {
		if match(n) {
			total++
		}
	}
	return total
}
