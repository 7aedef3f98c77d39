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
	compared := 250
	if rig.Soak() {
		compared = 1000
	}
	// The last ones have callbacks on groups, and are sent from Go alone.
	canvases := slices.Concat(randomCanvases(compared, false), randomCanvases(compared/5, true))
	rig.EachPair(t, func(t *testing.T, pair rig.Pair) {
		site := stockSite(t, pair)
		for seed, got := range sendFromGo(t, site, canvases) {
			if want := plainMeaning(canvases[seed]); got.String() != want.String() {
				t.Errorf("canvas %d: %v\nfrom Go:     %v\nits meaning: %v", seed, canvases[seed], got, want)
			}
		}
		tally := map[string]int{}
		for seed, got := range sendFromPython(t, site, canvases[:compared]) {
			want := plainMeaning(canvases[seed])
			verdict := judgePython(canvases[seed], got, want)
			switch tally[verdict]++; verdict {
			case "agrees":
			case "":
				t.Errorf("canvas %d: %v\nfrom Python: %v\nfrom Go:     %v", seed, canvases[seed], got, want)
			default:
				t.Logf("canvas %d: Python %s: %v", seed, verdict, canvases[seed])
			}
		}
		t.Logf("Python on %d canvases: %s", compared, asJSON(tally))
		if tally["agrees"] < leastAgreed {
			t.Errorf("only %d canvases could be compared with Python; want %d", tally["agrees"], leastAgreed)
		}
	})
}

func sendFromGo(t *testing.T, site *rig.Site, canvases []*node) []ending {
	client, prefix := open(t, configOf(site)), rig.Name("go")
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
	must(t, os.WriteFile(file, []byte(asJSON(byRun)), 0o600))
	command := site.App.Command(t, "testdata/send_canvases.py", file, fmt.Sprint(patience.Seconds()))
	command.Stderr = t.Output()
	printed, err := command.Output()
	must(t, err)
	var reported map[string]ending
	must(t, json.Unmarshal(printed, &reported))

	endings := make([]ending, len(canvases))
	for seed := range endings {
		endings[seed] = reported[fmt.Sprint(prefix, "/", seed)]
	}
	return endings
}
