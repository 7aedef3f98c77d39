package celery_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/protocol"
)

func step(name string) celery.Task { return celery.Task{Name: name} }

func signatures(list ...celery.Signature) []celery.Signature { return list }

// shape writes what a worker does after s: "|" is the next step, ">" a chord's
// body, "+" a callback and "!" an errback.
func shape(s *protocol.Signature) string {
	text := strings.Replace(s.Task, "celery.accumulate", "relay", 1)
	if s.Kind != protocol.KindTask {
		text = fmt.Sprintf("%s(%s)", s.Kind, shapes(s.Tasks))
	}
	if len(s.Args) > 0 {
		text += fmt.Sprint(s.Args)
	}
	next := slices.Clone(s.Chain)
	slices.Reverse(next)
	for _, part := range []struct {
		mark  string
		steps []*protocol.Signature
	}{{">", []*protocol.Signature{s.Body}}, {"+", s.Link}, {"!", s.LinkError}, {"|", next}, {">", []*protocol.Signature{s.Chord}}} {
		if len(part.steps) > 0 && part.steps[0] != nil {
			text += part.mark + "(" + shapes(part.steps) + ")"
		}
	}
	return text
}

func shapes(steps []*protocol.Signature) string {
	texts := make([]string, len(steps))
	for i, s := range steps {
		texts[i] = shape(s)
	}
	return strings.Join(texts, " ")
}

func sendCanvas(t *testing.T, config celery.Config, canvas celery.Signature) (*celery.Result, []*protocol.Signature) {
	t.Helper()
	client := recorder(t, config)
	result, err := client.Send(t.Context(), canvas)
	if err != nil {
		t.Fatal(err)
	}
	var sent []*protocol.Signature
	for _, task := range client.Sent() {
		sent = append(sent, &task.Signature)
	}
	return result, sent
}

func TestCanvasShapes(t *testing.T) {
	a, b, c, d, e := step("a"), step("b"), step("c"), step("d"), step("e")
	chain, group, chord := celery.Chain, celery.Group, celery.Chord
	for want, canvas := range map[string]celery.Signature{
		"":        group(group()),
		"a|(b c)": chain(chain(a, chain()), group(b), &c),
		"a>(relay|(group(c))) b>(relay|(group(c)))": chain(group(a, b), group(c)),
		"a b c":                      group(a, group(b, chain(c))),
		"a>(c|(d)) b>(c|(d))":        chain(group(a, b), c, d),
		"a|(chord(b c)>(d) e)":       chain(a, chord(group(b, c), d), e),
		"a|(b>(c))":                  chord(chain(a, b), c),
		"a[[]]|(b)":                  chain(group(), a, b),
		"a>(relay|(group(b c)))":     chord(a, group(b, c)),
		"a|(chord(b c)>(relay>(d)))": chord(chain(a, group(b, c)), d),
		"relay[[]]|(group(a b))":     chord(group(), group(a, b)),
		"a|(b+(c))":                  chain(a, b).Link(c),
		"a>(relay+(b))":              group(a).Link(b),
		"a!(e)|(chord(b c)>(d!(e)))": chain(a, group(b, c), d).LinkError(e),
		"a!(e) b!(e)":                group(a, b).LinkError(e),
		"a!(e)>(b>(c!(e)))":          chord(chord(a, b), c).LinkError(e),
		"a+(b)!(group(chain(c d)))":  celery.Task{Name: "a", Link: signatures(b, group()), LinkError: signatures(chain(c, d))},
		"a|(b) c":                    group(celery.ChainOf([]celery.Task{a, b}), celery.GroupOf([]celery.Task{c})),
		"a>(relay+(b)|(c))":          chain(group(a).Link(b), c),
	} {
		if _, sent := sendCanvas(t, celery.Config{}, canvas); shapes(sent) != want {
			t.Errorf("got %s, want %s", shapes(sent), want)
		}
	}
}

func TestCanvasIDs(t *testing.T) {
	a := step("a")
	result, sent := sendCanvas(t, celery.Config{}, celery.Chord(celery.Group(a, a).WithID("header"), celery.Chain(a, a)).WithID("end"))
	ids := result.TaskIDs()
	if slices.Sort(ids); len(slices.Compact(ids)) != 4 {
		t.Errorf("four uses of one task got the ids %q", ids)
	}
	if last := sent[0].Chord.Chain[0]; result.ID != "end" || last.ID != "end" {
		t.Errorf("the result is %q and the last step %q, want end", result.ID, last.ID)
	}
	header := result.Parents()[0].Parents()[0]
	for i, member := range sent {
		if header.ID != "header" || member.GroupID != "header" || member.GroupIndex != i || member.ID != header.Members()[i].ID {
			t.Errorf("member %d of %q is %+v", i, header.ID, member.Options)
		}
	}

	_, sent = sendCanvas(t, celery.Config{}, celery.Group(a, a).LinkError(step("errback")))
	if id := sent[0].LinkError[0].ID; id != "" {
		t.Errorf("an errback that may run twice has the id %q", id)
	}
}

func TestCanvasRoutes(t *testing.T) {
	config := celery.Config{DefaultQueue: "main", Routes: []celery.Route{{Pattern: "routed", Queue: "matched"}}}
	_, sent := sendCanvas(t, config, celery.Chain(step("a"), step("free"), step("routed"), celery.Task{Name: "b", Queue: "given"}))
	rest := sent[0].Chain
	if got := []string{sent[0].Queue, rest[2].Queue, rest[1].Queue, rest[0].Queue}; !slices.Equal(got, []string{"main", "", "matched", "given"}) {
		t.Errorf("got the queues %q", got)
	}

	pair := celery.Group(step("routed"), step("b"))
	_, sent = sendCanvas(t, config, celery.Chain(pair, pair))
	_, leading := sendCanvas(t, config, celery.Chain(celery.Group(), pair))
	if sent[0].Chord.Queue != "matched" || leading[0].Queue != "matched" {
		t.Errorf("the relays go to %q and %q, want the first task's queue", sent[0].Chord.Queue, leading[0].Queue)
	}
}

func TestCallbacksOnEverySendPath(t *testing.T) {
	client := recorder(t, celery.Config{Defaults: celery.Task{LinkError: signatures(step("alarm"))}})
	ctx := t.Context()
	define := celery.Define[struct{}, any]("a", celery.Task{Link: signatures(step("next"))})
	task := define.Task(struct{}{})

	_, sendErr := client.Send(ctx, task)
	_, batchErr := client.SendBatch(ctx, []celery.Task{task})
	_, asyncErr := client.SendAsync(ctx, task)
	_, offErr := define.Send(ctx, client.Client, struct{}{}, celery.Task{Link: []celery.Signature{}, LinkError: []celery.Signature{}})
	if err := errors.Join(sendErr, batchErr, asyncErr, offErr, client.Flush(ctx)); err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, sent := range client.Sent() {
		got = append(got, shape(&sent.Signature))
	}
	if want := "a+(next)!(alarm)"; !slices.Equal(got, []string{want, want, want, "a"}) {
		t.Fatalf("got %q", got)
	}
}

func TestCanvasHooksLeaveTheInputAlone(t *testing.T) {
	var seen []string
	config := celery.Config{
		Middleware: []celery.Middleware{func(ctx context.Context, task *celery.Task) (context.Context, error) {
			seen = append(seen, fmt.Sprint(task.Name, " later=", celery.IsLaterStep(ctx)))
			task.Headers["tenant"] = "acme"
			if len(task.Link) > 0 {
				task.Link[0] = step("swapped")
			}
			return ctx, nil
		}},
		Observer: func(_ context.Context, outcome celery.Outcome) { seen = append(seen, "sent "+outcome.Task) },
	}
	build := func() celery.Canvas {
		first := &celery.Task{Name: "a", Args: make([]any, 1, 4), Link: signatures(step("link")), Headers: map[string]any{}}
		return celery.Chain(celery.Group(), first, step("b")).LinkError(step("errback"))
	}
	canvas := build()
	_, sent := sendCanvas(t, config, canvas)
	if want := []string{"a later=false", "swapped later=true", "b later=true", "errback later=true", "sent a"}; !slices.Equal(seen, want) {
		t.Errorf("the hooks saw %q, want %q", seen, want)
	}
	if got := sent[0].Chain[0].Headers["tenant"]; got != "acme" {
		t.Errorf("the later step's header is %v", got)
	}
	if !reflect.DeepEqual(canvas, build()) {
		t.Errorf("the canvas has changed: %+v", canvas)
	}
}

func TestChordMembersKeepTheirOwnEmbeds(t *testing.T) {
	large := strings.Repeat("x", 200_000)
	members := []celery.Task{
		step("a"), {Name: "b", Serializer: "pickle"}, step("c"), {Name: "d", Link: signatures(step("link"))},
		{Name: "e", Headers: map[string]any{"context": large}}, {Name: "f", Compression: "zstd"},
	}
	_, sent := sendCanvas(t, celery.Config{}, celery.Group(celery.Chord(celery.GroupOf(members), step("x")), celery.Chord(step("g"), step("y"))))
	if want := "a>(x) b>(x) c>(x) d+(link)>(x) e>(x) f>(x) g>(y)"; shapes(sent) != want || sent[4].Headers["context"] != large {
		t.Fatalf("got %s, want %s with e's header", shapes(sent), want)
	}
}

func TestGroupLargerThanWhatIsHeld(t *testing.T) {
	large := strings.Repeat("x", 1<<20)
	members := make([]celery.Task, 40)
	for i := range members {
		members[i] = celery.Task{Name: "a", Args: []any{i, large}}
	}
	_, sent := sendCanvas(t, celery.Config{}, celery.GroupOf(members))
	for i := range members {
		if !reflect.DeepEqual(sent[i].Args, []any{int64(i), large}) {
			t.Fatalf("member %d has other arguments", i)
		}
	}
}

func ExampleChord() {
	client := exampleClient(celery.Config{})
	pages := []celery.Task{{Name: "pages.render", Args: []any{1}}, {Name: "pages.render", Args: []any{2}}}
	book := celery.Chord(celery.GroupOf(pages), celery.Task{Name: "pages.bind"}).WithID("book-7")

	result, err := client.Send(context.Background(), book)
	fmt.Println(result.ID, err)
	for _, task := range client.Sent() {
		fmt.Println(task.Name, task.Args, "then", task.Chord.Task)
	}
	// Output:
	// book-7 <nil>
	// pages.render [1] then pages.bind
	// pages.render [2] then pages.bind
}
