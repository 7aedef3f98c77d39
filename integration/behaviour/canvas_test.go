package behaviour_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/integration/rig"
)

func TestCanvas(t *testing.T) {
	everywhere(t, func(t *trial) {
		add := func(args ...any) celery.Task { return call("rig.add", args...) }
		routed := add(100)
		routed.Exchange, routed.RoutingKey, routed.Priority = "media", "media.video", new(5)
		expect(t, t.send(celery.Chain(add(1, 2), routed, add(1000))), 1103)
		expect(t, t.send(celery.Group(add(1, 1), add(2, 2), celery.Chain(add(3, 3), add(1)))), []int{2, 4, 7})
		expect(t, t.send(celery.Chain(add(1, 1), celery.Chord(celery.Group(add(10), add(20)), call("total")))), 34)

		errback := celery.Task{Name: "mark", Args: []any{rig.Name("errback")}, Immutable: true}
		failing := celery.Chain(add(1, 1), call("rig.fail"), add(1)).LinkError(errback)
		if err := t.send(failing).Get(t.ctx, nil); !errors.Is(err, celery.ErrTaskFailed) {
			t.Errorf("got %v", err)
		}
		rig.Eventually(t, "the errback", func() bool { return get[int](t, t.send(call("count_marks", errback.Args...))) > 0 })
	})
}

func TestHeadersOfALaterStep(t *testing.T) {
	everywhere(t, func(t *trial) {
		t.withPlugin()
		first := celery.Task{Name: "turn", Queue: "plugin"}
		later := celery.Task{Name: "size_after_retry", Args: []any{"context"}, Queue: "plugin", Immutable: true}
		for size, value := range map[int]any{2: []byte{0xff, 0}, 245_000: strings.Repeat("x", 245_000)} {
			later.Headers = map[string]any{"context": value}
			expect(t, t.send(celery.Chain(first, later)), size)
		}
	})
}
