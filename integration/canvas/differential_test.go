package canvas_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/integration/rig"
)

// With -v, this lists each canvas on which Python departs from the plain meaning.
func TestRandomCanvasesMatchPython(t *testing.T) {
	t.Parallel()
	const leastAgreed = 200
	compared := 270
	if rig.Soak() {
		compared = 600
	}
	// The last ones have callbacks on groups, and are sent from Go alone.
	canvases := slices.Concat(randomCanvases(compared, false), randomCanvases(compared/5, true))
	rig.EachPair(t, func(t *testing.T, pair rig.Pair) {
		site := stockSite(t, pair)
		wantPlainMeaning(t, configOf(site), canvases)
		tally := map[string]int{}
		for seed, got := range sendFromPython(t, site, canvases[:compared]) {
			want := plainMeaning(canvases[seed])
			verdict := judgePython(canvases[seed], got, want)
			switch tally[verdict]++; verdict {
			case "agrees":
			case "":
				t.Errorf("canvas %d: %v\nfrom Python: %v\nfrom Go:     %v", seed, canvases[seed], got, want)
			default:
				t.Logf("canvas %d: Python %s: %v\nfrom Python: %v\nfrom Go:     %v", seed, verdict, canvases[seed], got, want)
			}
		}
		t.Logf("Python on %d canvases: %s", compared, asJSON(tally))
		if tally["agrees"] < leastAgreed {
			t.Errorf("only %d canvases could be compared with Python; want %d", tally["agrees"], leastAgreed)
		}
	})
}

func TestRandomCanvasesOverRedisWithThePlugin(t *testing.T) {
	t.Parallel()
	each := 12
	if rig.Soak() {
		each = 50
	}
	serializers := []string{"json", "pickle", "msgpack"}
	canvases := randomCanvases(each*len(serializers), true)
	rig.EachPair(t, func(t *testing.T, pair rig.Pair) {
		app := rig.App{Celery: pair.Celery, Broker: rig.RedisDB(t).URL, Backend: rig.RedisDB(t).URL, Modules: []string{"flows"}, Plugin: true}
		app.Start(t, rig.WorkerOptions{Args: quiet})
		for i, serializer := range serializers {
			t.Run(serializer, func(t *testing.T) {
				config := configOf(&rig.Site{App: app})
				config.Serializer = serializer
				wantPlainMeaning(t, config, canvases[i*each:][:each])
			})
		}
	})
}

func wantPlainMeaning(t *testing.T, config celery.Config, canvases []*node) {
	for i, got := range sendFromGo(t, config, canvases) {
		if want := plainMeaning(canvases[i]); got.String() != want.String() {
			t.Errorf("canvas %d: %v\nfrom Go:     %v\nits meaning: %v", i, canvases[i], got, want)
		}
	}
}

func sendFromGo(t *testing.T, config celery.Config, canvases []*node) []ending {
	client, prefix := rig.Client(t, config), rig.Name("go")
	results := make([]*celery.Result, len(canvases))
	for seed, canvas := range canvases {
		results[seed] = send(t, client, canvas.signature(fmt.Sprint(prefix, "/", seed)))
	}
	calls := get[map[string][]string](t, send(t, client, celery.Task{Name: "flow.settle"}))

	endings := make([]ending, len(canvases))
	for seed, result := range results {
		end := &endings[seed]
		end.State, end.Calls = "success", slices.Sorted(slices.Values(calls[fmt.Sprint(prefix, "/", seed)]))
		err := result.Get(patient(t), &end.Value)
		if failure, ok := errors.AsType[*celery.TaskError](err); ok && failure.Type == "ValueError" {
			end.State = "failure"
		} else if err != nil {
			t.Fatalf("seed %d: %v: %v", seed, canvases[seed], err)
		}
	}
	return endings
}

func sendFromPython(t *testing.T, site *rig.Site, canvases []*node) []ending {
	prefix, byRun := rig.Name("python"), map[string]*node{}
	for seed, canvas := range canvases {
		byRun[fmt.Sprint(prefix, "/", seed)] = canvas
	}
	file := filepath.Join(t.TempDir(), "canvases.json")
	rig.Check(t, os.WriteFile(file, []byte(asJSON(byRun)), 0o600))
	command := site.App.Command(t, "testdata/send_canvases.py", file, fmt.Sprint(patience.Seconds()))
	command.Stderr = t.Output()
	printed, err := command.Output()
	rig.Check(t, err)
	var reported map[string]ending
	rig.Check(t, json.Unmarshal(printed, &reported))

	endings := make([]ending, len(canvases))
	for seed := range endings {
		endings[seed] = reported[fmt.Sprint(prefix, "/", seed)]
	}
	return endings
}
