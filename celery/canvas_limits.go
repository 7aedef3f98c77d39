package celery

import (
	"fmt"
	"slices"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/celery-headroom/headroom/budget"
	"github.com/celery-headroom/headroom/protocol"
)

const (
	maxCanvasSize = 1_000_000
	// maxCanvasDepth counts the levels that remain in a message, each of which is
	// up to eight lists and dicts deep.
	maxCanvasDepth = 20
	// maxCanvasNesting also counts those that are flattened, as in a chain that a
	// loop has built by wrapping it again and again.
	maxCanvasNesting = 10_000
	// maxChordCopies bounds the bytes that members carry for their chords.
	maxChordCopies = 256 << 20
)

var (
	errCanvasSize = invalid("", fmt.Errorf(
		"the canvas has more than %d parts, where a shared part or errback counts each time that it is used", maxCanvasSize))
	errCanvasDepth = invalid("", fmt.Errorf(
		"groups, chords and callbacks are nested more than %d levels deep, or a callback is its own callback", maxCanvasDepth))
	errCanvasNesting = invalid("", fmt.Errorf(
		"the canvas contains itself (a cycle), or is nested more than %d levels deep", maxCanvasNesting))
)

// checkExtent refuses a cycle or a huge canvas before any work is spent on it.
func checkExtent(signatures []Signature) error {
	var size int
	return countParts(&size, 0, signatures)
}

func countParts(size *int, nesting int, lists ...[]Signature) error {
	for _, list := range lists {
		if *size += len(list); *size > maxCanvasSize {
			return errCanvasSize
		}
		for _, s := range list {
			if nesting > maxCanvasNesting {
				return errCanvasNesting
			}
			var err error
			if task, canvas := openSignature(s); task != nil && len(task.Link)+len(task.LinkError) > 0 {
				err = countParts(size, nesting+1, task.Link, task.LinkError)
			} else if canvas != nil {
				err = countParts(size, nesting+1, canvas.parts, canvas.link, canvas.linkError)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *builder) grow(parts int) error {
	if b.size += parts; b.size > maxCanvasSize {
		return errCanvasSize
	}
	return nil
}

// growBy counts one more copy of signatures.
func (b *builder) growBy(signatures []*protocol.Signature) error {
	for _, s := range signatures {
		if s == nil {
			continue
		}
		if err := b.grow(1); err != nil {
			return err
		}
		for _, inner := range [][]*protocol.Signature{s.Tasks, s.Link, s.LinkError, {s.Body}} {
			if err := b.growBy(inner); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *builder) descend() error {
	if b.depth++; b.depth > maxCanvasDepth {
		return errCanvasDepth
	}
	return nil
}

func (b *builder) ascend() { b.depth-- }

// checkCopies returns the most bytes that the chords in stages copy at one time.
// outer is what the stages carry for chords around them. Their own size is
// measured only as far as it is copied, or if sized is set.
func (b *builder) checkCopies(stages []stage, outer int, sized bool) (size, copies int, err error) {
	firstGroup := slices.IndexFunc(stages, func(s stage) bool { return s.isGroup() })
	for i, s := range slices.Backward(stages) {
		copied := sized || firstGroup >= 0 && i > firstGroup
		if !s.isGroup() {
			if copied {
				size += b.weigh(s.call)
			}
			continue
		}
		carried := outer + size
		total := carried * len(s.members)
		if total > maxChordCopies {
			return 0, 0, invalid("", fmt.Errorf("the body of a chord and the steps after it take %d bytes, "+
				"and each of its %d members carries a copy: %w", carried, len(s.members), errChordCopies(total)))
		}
		for _, member := range s.members {
			memberSize, memberCopies, err := b.checkCopies(member.stages, carried, copied)
			if err != nil {
				return 0, 0, err
			}
			size, total = size+memberSize, total+memberCopies
		}
		if total > maxChordCopies {
			return 0, 0, invalid("", fmt.Errorf("the members of chords that run side by side carry copies of their bodies: %w", errChordCopies(total)))
		}
		copies = max(copies, total)
	}
	return size, copies, nil
}

func errChordCopies(total int) error {
	return fmt.Errorf("%d bytes in all, over the limit of %d; set Config.Budget.Store to keep oversized headers "+
		"out of the copies, and pass large arguments by reference", total, maxChordCopies)
}

// scale measures later steps. It has a fitter of its own because a fitter
// remembers the steps that it has seen, and these are not yet final.
type scale struct {
	fitter budget.Fitter
	table  amqp.Table
	buffer []byte
}

// weigh returns the bytes that call adds to a message. A fault in it is left
// for the encoding of that message to report.
func (b *builder) weigh(call *protocol.Signature) int {
	c := b.client
	if b.scale == nil {
		b.scale = &scale{fitter: budget.Fitter{Policy: &c.config.Budget}, table: amqp.Table{}}
	}
	carrier := protocol.Message{Legacy: c.legacy}
	carrier.Chord = call
	if b.home != nil {
		carrier.Serializer = b.home.Serializer
	}
	clear(b.scale.table)
	plan, err := b.scale.fitter.Fit(&carrier, budget.Frame{Size: c.transport.FrameSize(), Nominal: c.frameless}, b.scale.table)
	if err != nil {
		return 0
	}
	b.scale.buffer, _ = carrier.AppendEmbed(b.scale.buffer[:0], plan.Embed)
	return len(b.scale.buffer)
}
