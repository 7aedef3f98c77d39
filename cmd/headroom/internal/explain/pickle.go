package explain

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/big"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/cmd/headroom/internal/input"
	"github.com/celery-headroom/headroom/cmd/headroom/internal/screen"
	"github.com/celery-headroom/headroom/protocol/pickle"
	"github.com/celery-headroom/headroom/protocol/pyvalue"
)

const (
	shownParts   = 6
	shownLevels  = 3
	shownClasses = 8
	// A part is opened up if it has at least this percentage of the whole.
	openedShare = 25
)

// Pickle summarises a pickle by names, types and sizes. It holds no values, which
// may be secret.
type Pickle struct {
	Part
	// Classes are those that the worker must be able to import.
	Classes []string `json:"classes,omitempty"`
	// Unreadable is why there is no summary. Python may load it all the same.
	Unreadable string `json:"unreadable,omitempty"`
}

// Part is a value inside a pickle.
type Part struct {
	Name string `json:"name,omitempty"`
	Type string `json:"type,omitempty"`
	// Percent is its estimated share of the pickle.
	Percent float64 `json:"percent"`
	// Parts are its largest parts, and More counts the others.
	Parts []Part `json:"parts,omitempty"`
	More  int    `json:"more,omitzero"`
}

// AddPickles summarises the headers of task that are pickles.
func (r *Report) AddPickles(task celery.Task) {
	for i, h := range r.Headers {
		data, isBytes := task.Headers[h.Name].([]byte)
		if !isBytes {
			continue
		}
		value, err := pickle.Unmarshal(data)
		switch {
		case err == nil:
			r.Headers[i].Pickle = summarise(value)
		case input.LooksPickled(data):
			r.Headers[i].Pickle = &Pickle{Unreadable: err.Error()}
		}
	}
}

func summarise(value any) *Pickle {
	s := scale{classes: map[string]bool{}}
	s.total = s.weigh(value)
	return &Pickle{Part: s.part(member{value: value, weight: s.total}, 0), Classes: slices.Sorted(maps.Keys(s.classes))}
}

type scale struct {
	total   int
	classes map[string]bool
}

// weigh estimates the bytes that v takes in a pickle. Keys count little, since a
// pickle writes one that repeats only once.
func (s *scale) weigh(v any) int {
	const item = 3
	weight := item
	switch v := v.(type) {
	case string:
		weight += len(v)
	case []byte:
		weight += len(v)
	case *big.Int:
		weight += v.BitLen() / 8
	case float64:
		weight = 9
	case time.Time, uuid.UUID, pyvalue.Date, pyvalue.Decimal:
		weight = 24
	case []any:
		for _, element := range v {
			weight += s.weigh(element)
		}
	case map[string]any:
		for _, element := range v {
			weight += item + s.weigh(element)
		}
	case pyvalue.Dict:
		for _, entry := range v {
			weight += s.weigh(entry.Key) + s.weigh(entry.Value)
		}
	case pyvalue.Object:
		s.classes[v.Module+"."+v.Class] = true
		weight += s.weigh(v.Args) + s.weigh(v.State)
	}
	return weight
}

type member struct {
	name   string
	value  any
	weight int
}

func (s *scale) part(m member, level int) Part {
	part := Part{Name: m.name, Type: describe(m.value), Percent: math.Round(1000*float64(m.weight)/float64(s.total)) / 10}
	if level == shownLevels || part.Percent < openedShare {
		return part
	}
	members := membersOf(m.value)
	for i := range members {
		members[i].weight = s.weigh(members[i].value)
	}
	slices.SortStableFunc(members, func(a, b member) int { return b.weight - a.weight })
	// A long list is opened only to show an item that stands out.
	if list, ok := m.value.([]any); ok && len(list) > shownParts {
		members = slices.DeleteFunc(members, func(item member) bool { return 100*item.weight < openedShare*m.weight })
	}
	for _, member := range members[:min(len(members), shownParts)] {
		part.Parts = append(part.Parts, s.part(member, level+1))
	}
	part.More = len(members) - len(part.Parts)
	return part
}

func membersOf(v any) (members []member) {
	switch v := v.(type) {
	case []any:
		for i, element := range v {
			members = append(members, member{name: fmt.Sprintf("[%d]", i), value: element})
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(v)) {
			members = append(members, member{name: screen.Redact(cmp.Or(key, "''")), value: v[key]})
		}
	case pyvalue.Dict:
		for _, entry := range v {
			members = append(members, member{name: screen.Redact(string(pyvalue.AppendRepr(nil, entry.Key, 200))), value: entry.Value})
		}
	case pyvalue.Object:
		if state, ok := v.State.(map[string]any); ok {
			members = membersOf(state)
		} else if v.State != nil {
			members = []member{{name: "(state)", value: v.State}}
		}
		if len(v.Args) > 0 {
			members = append(members, member{name: "(arguments)", value: v.Args})
		}
	}
	return members
}

func describe(v any) string {
	switch v := v.(type) {
	case string:
		return "str, " + screen.Count(utf8.RuneCountInString(v), "character")
	case []byte:
		return "bytes, " + screen.Count(len(v), "byte")
	case map[string]any:
		return "dict, " + screen.Count(len(v), "key")
	case pyvalue.Dict:
		return "dict, " + screen.Count(len(v), "key")
	case []any:
		if len(v) > 0 {
			kind := typeName(v[0])
			if !slices.ContainsFunc(v, func(item any) bool { return typeName(item) != kind }) {
				return "list, " + screen.Number(len(v)) + " × " + kind
			}
		}
		return "list, " + screen.Count(len(v), "item")
	}
	return typeName(v)
}

func typeName(v any) string {
	switch v := v.(type) {
	case bool:
		return "bool"
	case int64, *big.Int:
		return "int"
	case float64:
		return "float"
	case string:
		return "str"
	case []byte:
		return "bytes"
	case time.Time:
		return "datetime"
	case pyvalue.Date:
		return "date"
	case uuid.UUID:
		return "UUID"
	case pyvalue.Decimal:
		return "Decimal"
	case []any:
		return "list"
	case map[string]any, pyvalue.Dict:
		return "dict"
	case pyvalue.Object:
		return v.Module + "." + v.Class
	}
	return "None"
}
