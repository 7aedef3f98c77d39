package plugin_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/integration/rig"
	"github.com/celery-headroom/headroom/protocol/spill"
)

var between = []rig.Pair{{Rabbit: rig.Rabbit42, Celery: rig.Celery54}, {Rabbit: rig.Rabbit42, Celery: rig.Celery55}}

func stockSite(t *testing.T, pair rig.Pair) *site {
	t.Helper()
	return rig.Shared(t, "stock "+pair.String(), func(t rig.T) *site { return start(t, pair, false, setup{"solo", "file"}) })
}

// checkMainJob sends a pickled object of 245 KB as a header, and has the task unpickle it.
func (s *site) checkMainJob(t *testing.T, client *celery.Client, serializer string) {
	t.Helper()
	text := strings.Repeat("汉", headerSize/3)
	headers := map[string]any{"context": celery.Pickle(map[string]any{"text": text})}
	s.checkSucceeds(t, send(t, client, celery.Task{Name: "unpickle", Headers: headers, Serializer: serializer}), text, 1)
}

func TestThePluginOnCelery54And55(t *testing.T) {
	t.Parallel()
	for _, pair := range between {
		t.Run(pair.String(), func(t *testing.T) {
			t.Parallel()
			s := start(t, pair, true, setup{"prefork", "file"})
			for _, client := range []*celery.Client{s.client(t, nil), s.client(t, s.store)} {
				s.checkMainJob(t, client, "json")
				value := randomBytes(headerSize)
				first, second := watch(value, 3), watch(value, 3)
				send(t, client, celery.Chain(first, second))
				s.checkSucceeds(t, first.ID, value, 4)
				s.checkSucceeds(t, second.ID, value, 4)
				s.checkSucceeds(t, send(t, client, celery.Task{Name: "replaced", Headers: first.Headers}), value, 2)
			}
			s.checkUnharmed(t)
		})
	}
}

func TestAStockWorkerRunsTheMainJobAndFailsVisiblyOnTheRest(t *testing.T) {
	t.Parallel()
	for _, pair := range slices.Concat(rig.Pairs(), between) {
		t.Run(pair.String(), func(t *testing.T) {
			t.Parallel()
			s, value := stockSite(t, pair), strings.Repeat("x", headerSize)
			body, stored := s.client(t, nil), s.client(t, s.store)
			first, later := watch("small", 0), watch(value, 0)
			send(t, body, celery.Chain(first, later))
			runs := map[string]int{
				send(t, stored, watch(value, 0)): 0,
				send(t, body, watch(value, 3)):   1,
				later.ID:                         0,
			}
			for id := range runs {
				s.checkFails(t, id, "KeyError", spill.Notice)
			}

			s.checkMainJob(t, body, "pickle")
			if pair.Celery != rig.Celery52 { // Its JSON has no bytes.
				s.checkMainJob(t, body, "json")
			}
			// The worker takes one task at a time, so a loop would have shown by now.
			for id, times := range runs {
				s.checkRuns(t, id, value, times)
				if received := strings.Count(s.Worker.Log(), id+"] received"); received != times+1 {
					t.Errorf("the worker received the task %d times, want %d", received, times+1)
				}
			}
			s.checkUnharmed(t)
		})
	}
}
