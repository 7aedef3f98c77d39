package canvas_test

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"strings"
	"testing"

	"github.com/celery-headroom/headroom/budget"
	"github.com/celery-headroom/headroom/budget/filestore"
	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/integration/rig"
	"github.com/celery-headroom/headroom/protocol/spill"
)

type siteWithStore struct {
	*rig.Site
	store budget.Store
}

// pluginSite returns the pair's worker with the plug-in and a store.
func pluginSite(t rig.T, pair rig.Pair) siteWithStore {
	return rig.Shared(t, "plug-in "+pair.String(), func(t rig.T) siteWithStore {
		dir := rig.TempDir(t)
		store, err := filestore.New(dir)
		if err != nil {
			t.Fatalf("%v", err)
		}
		app := rig.App{Modules: []string{"flows"}, Plugin: true, Store: "file://" + dir}
		return siteWithStore{pair.Start(t, app, rig.WorkerOptions{Args: quiet}), store}
	})
}

// positions are the places from which a worker publishes a step.
var positions = map[string]func(step celery.Task) celery.Signature{
	"chain step": func(step celery.Task) celery.Signature { return celery.Chain(add(1, 1), add(1), step) },
	"link": func(step celery.Task) celery.Signature {
		return celery.Task{Name: "rig.add", Args: []any{1, 1}, Link: []celery.Signature{step}}
	},
	"errback": func(step celery.Task) celery.Signature {
		return celery.Task{Name: "rig.fail", LinkError: []celery.Signature{step}}
	},
	"chord body": func(step celery.Task) celery.Signature { return celery.Chord(celery.Group(add(1, 1), add(2, 2)), step) },
	"later chord body": func(step celery.Task) celery.Signature {
		return celery.Chain(add(1, 1), celery.Group(add(1), add(2)), step)
	},
	"later member": func(step celery.Task) celery.Signature {
		return celery.Chain(add(1, 1), celery.Group(add(1), celery.Chain(add(2), step)))
	},
}

type headerCase struct {
	name    string
	value   any
	want    string
	inStore bool
}

func eachHeaderCase(t *testing.T, site *rig.Site, store budget.Store, check func(t *testing.T, c headerCase, step *celery.Result)) {
	large := bytes.Repeat([]byte{0x80, 0, 0xff, 'a', '"'}, 49_120)
	described := fmt.Sprintf("%d bytes, crc %d", len(large), crc32.ChecksumIEEE(large))
	for _, c := range []headerCase{
		{"oversized", large, described, false},
		{"stored", large, described, true},
		{"odd numbers", []any{math.NaN(), int64(-1) << 40}, "[nan, -1099511627776]", false},
	} {
		config := configOf(site)
		if c.inStore {
			config.Budget.Store = store
		}
		client := rig.Client(t, config)
		for position, place := range positions {
			t.Run(c.name+"/"+position, func(t *testing.T) {
				step := celery.Task{Name: "flow.header", ID: rig.Name("step"), Headers: map[string]any{"context": c.value}}
				if report := send(t, client, place(step)).Budget; report.Plugin != budget.PluginAlways {
					t.Errorf("the report does not ask for the plug-in: %+v", report)
				}
				check(t, c, client.Result(step.ID))
			})
		}
	}
	if log := site.Vhost.Log(); strings.Contains(log, "frame_too_large") {
		t.Fatalf("the broker got an oversized frame:\n%s", log)
	}
}

func TestLaterHeadersArriveWholeWithThePlugin(t *testing.T) {
	t.Parallel()
	rig.EachPair(t, func(t *testing.T, pair rig.Pair) {
		site := pluginSite(t, pair)
		eachHeaderCase(t, site.Site, site.store, func(t *testing.T, c headerCase, step *celery.Result) {
			if got := get[string](t, step); got != c.want {
				t.Fatalf("the step saw %s, want %s", got, c.want)
			}
		})
	})
}

func TestLaterHeadersFailVisiblyWithoutThePlugin(t *testing.T) {
	t.Parallel()
	rig.EachPair(t, func(t *testing.T, pair rig.Pair) {
		store, err := filestore.New(t.TempDir())
		rig.Check(t, err)
		eachHeaderCase(t, stockSite(t, pair), store, func(t *testing.T, _ headerCase, step *celery.Result) {
			err := step.Get(patient(t), nil)
			if !errors.Is(err, celery.ErrTaskFailed) || !strings.Contains(err.Error(), spill.Notice) {
				t.Fatalf("got %v, want a failure that names the plug-in", err)
			}
		})
	})
}
