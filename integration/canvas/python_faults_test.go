package canvas_test

import "slices"

// pythonFaults are the shapes on which Python's own client ends without an error,
// but not as the canvas says. Headroom follows the canvas.
var pythonFaults = []struct {
	name string
	has  func(n, root *node) bool
}{
	{"errs on a group or chord after a group", func(n, _ *node) bool {
		for i := 1; i < len(n.Parts) && n.Kind != "group"; i++ {
			if n.Parts[i-1].endsInGroup() && n.Parts[i].startsWithGroup() {
				return true
			}
		}
		return false
	}},
	{"drops a callback in a chain that has a link", func(n, _ *node) bool {
		return n.Kind == "chain" && n.Link != nil
	}},
	{"does not wait for the steps before an empty group", func(n, root *node) bool {
		return n.Kind == "group" && len(n.Parts) == 0 && root.fails()
	}},
	{"loses or repeats an errback of a nested chord", func(n, root *node) bool {
		isChord := n.Kind == "chord" || n.Kind == "chain" && slices.ContainsFunc(n.Parts[:len(n.Parts)-1], (*node).endsInGroup)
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
	case canvas.contains(hasInnerGroup) && isMisordered(got, want):
		return "misorders a group inside a group"
	}
	for _, fault := range pythonFaults {
		if canvas.contains(func(n *node) bool { return fault.has(n, canvas) }) {
			return fault.name
		}
	}
	return ""
}

func hasInnerGroup(n *node) bool {
	return n.Kind == "group" && slices.ContainsFunc(n.Parts, isJustGroup)
}

// isMisordered reports whether a call or the result has the right values in another order.
func isMisordered(got, want ending) bool {
	letters := func(text string) string { return string(slices.Sorted(slices.Values([]byte(text)))) }
	wanted := append(slices.Clone(want.Calls), asJSON(want.Value))
	return slices.ContainsFunc(append(slices.Clone(got.Calls), asJSON(got.Value)), func(text string) bool {
		return !slices.Contains(wanted, text) && slices.ContainsFunc(wanted, func(other string) bool { return letters(other) == letters(text) })
	})
}

func (n *node) contains(match func(*node) bool) bool {
	return match(n) || slices.ContainsFunc(slices.Concat(n.Parts, n.Link), func(inner *node) bool { return inner.contains(match) })
}

func (n *node) fails() bool { return n.contains(func(inner *node) bool { return inner.Fail }) }

func (n *node) startsWithGroup() bool {
	return n.Kind == "group" || len(n.Parts) > 0 && n.Parts[0].startsWithGroup()
}
