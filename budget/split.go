package budget

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/celery-headroom/headroom/protocol"
	"github.com/celery-headroom/headroom/protocol/spill"
)

// crowded is a task call whose headers cannot all stay in its table.
type crowded struct {
	call        *protocol.Signature
	headers     []header
	size, limit int
	// unfit are the traits that this table cannot carry, and unembeddable those
	// that the embed cannot.
	unfit, unembeddable traits
	// later marks a step that a worker publishes, whose embed is not ours to fill.
	later bool
}

// split says which of a task's headers stay, and how the others travel.
type split struct {
	kept, moved []header
	size        int
	// disguise is nil if the moved headers travel in the embed. Otherwise they
	// are in the blobs stored and inline.
	disguise       map[string]any
	stored, inline []spill.Blob
}

// relieve moves as few headers as it can: the unfit ones, then the largest.
func (f *Fitter) relieve(task crowded, frame Frame) (split, error) {
	slices.SortFunc(task.headers, func(a, b header) int {
		if a.cost() != b.cost() {
			return b.cost() - a.cost()
		}
		return strings.Compare(a.Name, b.Name)
	})
	moving := make([]bool, len(task.headers))
	size := task.size
	for i, h := range task.headers {
		if h.traits&task.unfit == 0 {
			continue
		}
		if f.Policy.Overflow == Refuse || f.Policy.pins(h.Name) {
			return split{}, fmt.Errorf("header %q holds %s, and the budget does not let it move", h.Name, h.traits&task.unfit)
		}
		moving[i], size = true, size-h.cost()
	}

	// The disguise takes room in the table too, but how much is known only after
	// the choice. It is bounded, so this ends within a few rounds.
	for next, disguiseSize := 0, 0; ; {
		for ; next < len(moving) && size+disguiseSize > task.limit && f.enforces(frame); next++ {
			if h := &task.headers[next]; !moving[next] && f.Policy.Overflow == Spill && !f.Policy.pins(h.Name) {
				moving[next], size = true, size-h.cost()
			}
		}
		s, err := f.divide(task, moving, size)
		switch {
		case err != nil:
			return split{}, err
		case s.size <= task.limit || !f.enforces(frame):
			return s, nil
		case next == len(moving) && frame.Nominal:
			return s, nil
		case next == len(moving):
			return split{}, s.overflow(task.limit)
		}
		disguiseSize = s.size - size
	}
}

// divide packs the moving headers. size is that of the table without them.
func (f *Fitter) divide(task crowded, moving []bool, size int) (s split, err error) {
	s.size, s.moved = size, make([]header, 0, len(moving))
	disguised := false
	for i, h := range task.headers {
		if !moving[i] {
			s.kept = append(s.kept, h)
			continue
		}
		h.stored = f.belongsInStore(h, task)
		s.moved = append(s.moved, h)
		disguised = disguised || h.stored || task.later || h.traits&task.unembeddable != 0
	}
	if !disguised {
		return s, nil
	}

	var forStore, forBody []spill.Header
	for _, h := range s.moved {
		if h.stored {
			forStore = append(forStore, h.Header)
		} else {
			forBody = append(forBody, h.Header)
		}
	}
	if s.stored, err = f.packer.Pack(forStore, true); err != nil {
		return s, err
	}
	if s.inline, err = f.packer.Pack(forBody, false); err != nil {
		return s, err
	}
	if s.disguise, err = spill.Disguise(task.call, slices.Concat(s.stored, s.inline)); err != nil {
		return s, err
	}
	added, err := tableSize(s.disguise, 0)
	replaced, _ := tableSize(map[string]any{"task": task.call.Task}, 0)
	s.size += added - replaced
	return s, err
}

// belongsInStore keeps a value out of the store if it moves only for its traits.
func (f *Fitter) belongsInStore(h header, task crowded) bool {
	if f.Policy.Store == nil || h.Size < f.Policy.StoreThreshold {
		return false
	}
	return h.traits&task.unfit == 0 || task.size > task.limit
}

// table returns the entries that stand in the table for the user's headers.
func (s *split) table() map[string]any {
	table := make(map[string]any, len(s.kept)+len(s.disguise))
	for _, h := range s.kept {
		table[h.Name] = h.Value
	}
	maps.Copy(table, s.disguise)
	return table
}

func (s *split) moves(step string) []Move {
	moves := make([]Move, len(s.moved))
	for i, h := range s.moved {
		moves[i] = Move{HeaderSize{h.Name, h.cost()}, InBody, step}
		if h.stored {
			moves[i].To = InStore
		}
	}
	return moves
}

func (s *split) overflow(limit int) error {
	err := &OverflowError{Size: s.size, Limit: limit}
	for _, h := range s.kept[:min(5, len(s.kept))] {
		err.Largest = append(err.Largest, HeaderSize{h.Name, h.cost()})
	}
	return err
}

func (t traits) String() string {
	if t&oddNumber != 0 {
		return "a number that no header table carries to Python (NaN, an infinity, or an integer below -2^31 or past 64 bits)"
	}
	return "bytes that these workers would not get back as bytes from a header table"
}
