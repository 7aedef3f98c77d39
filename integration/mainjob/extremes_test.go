package mainjob

import (
	"errors"
	"math"
	"math/big"
	"testing"
	"time"

	"github.com/celery-headroom/headroom/budget"
	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/integration/rig"
	"github.com/celery-headroom/headroom/protocol/pyvalue"
)

// The longest names and the deepest values that are taken must also work in a worker.
func TestInputAtTheLimitsRuns(t *testing.T) {
	eachPair(t, func(t *testing.T, pair rig.Pair) {
		site := stockSite(t, pair)
		client := clientFor(t, site, celery.Config{})
		longest := headerTask(map[string]any{text(255): 1})
		longest.ID, longest.Shadow = rig.Name(text(244)), text(255)
		wantEqual(t, "the header", resultOf[map[string]string](t, site, send(t, client, longest).ID)[text(255)], "1")

		nested := func(depth int) (value any) {
			for range depth {
				value = map[string]any{"k": value}
			}
			return value
		}
		for _, serializer := range serializers {
			for place, task := range map[string]func(any) celery.Task{
				"args":   func(v any) celery.Task { return celery.Task{Args: []any{v}} },
				"header": func(v any) celery.Task { return celery.Task{Headers: map[string]any{"context": v}} },
			} {
				// Refused sends leave no trace, so go down to the first depth that is taken.
				t.Run(serializer+"/"+place, func(t *testing.T) {
					for depth := pyvalue.MaxDepth + 1; depth > pyvalue.MaxDepth-5; depth-- {
						deep := task(nested(depth))
						deep.Name, deep.Serializer = "jobs.nothing", serializer
						if result, err := client.Send(t.Context(), deep); err == nil {
							resultOf[any](t, site, result.ID)
							return
						}
					}
					t.Errorf("no depth near the stated limit of %d is taken", pyvalue.MaxDepth)
				})
			}
		}
		wantNoBrokerError(t, site.Vhost)
	})
}

// A worker drops a message that it cannot decode, and records nothing.
func TestOddValuesAreRefusedOrRun(t *testing.T) {
	values := map[string]any{
		"integer of 5,000 digits": new(big.Int).Exp(big.NewInt(10), big.NewInt(5000), nil),
		"zero time":               time.Time{},
		"year 0":                  time.Date(0, 1, 1, 0, 0, 0, 0, time.UTC),
		"year 10000":              time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC),
		"zone with seconds":       someTime.In(time.FixedZone("", 3601)),
		"zone of two days":        someTime.In(time.FixedZone("", 48*3600)),
		"zero date":               celery.Date{},
		"30 February":             celery.Date{Year: 2027, Month: time.February, Day: 30},
		"empty decimal":           celery.Decimal(""),
		"decimal NaN":             celery.Decimal("NaN"),
		"huge decimal exponent":   celery.Decimal("1e99999999999999999999"),
		"envelope":                map[string]any{"__type__": "uuid", "__value__": "x"},
		"envelope as a struct": struct {
			Type  string `json:"__type__"`
			Value string `json:"__value__"`
		}{"unknown", "x"},
		"empty key":    map[string]any{"": 1},
		"NUL":          map[string]any{"\x00": "\x00"},
		"integer key":  map[int]int{1: 1},
		"array as key": map[[2]int]int{{1, 2}: 1},
		"nil as key":   map[any]int{nil: 1},
		"nil bytes":    []byte(nil),
		"nil pickle":   celery.Pickled{},
	}
	eachPair(t, func(t *testing.T, pair rig.Pair) {
		site := stockSite(t, pair)
		sent := map[string]*celery.Result{}
		for _, serializer := range serializers {
			client := clientFor(t, site, celery.Config{Serializer: serializer})
			for name, value := range values {
				for place, task := range map[string]celery.Task{
					"args":         {Args: []any{value}},
					"header":       {Headers: map[string]any{"context": value}},
					"moved header": {Headers: map[string]any{"context": []any{value, math.NaN()}}},
				} {
					task.Name = "jobs.nothing"
					what := name + " in " + place + ", " + serializer
					result, err := client.Send(t.Context(), task)
					if err == nil {
						sent[what] = result
					} else if !errors.Is(err, celery.ErrInvalid) {
						t.Errorf("%s: %v", what, err)
					}
				}
			}
		}
		drain(t, site)
		for what, result := range sent {
			meta := site.Backend.Meta(t, result.ID)
			if meta.Status != "SUCCESS" && (result.Budget.Plugin != budget.PluginAlways || !namesPlugin(meta)) {
				t.Errorf("%s was sent, and is %s: %.300s", what, meta.Status, meta.Result)
			}
		}
		wantNoBrokerError(t, site.Vhost)
	})
}

// drain waits until the worker has ended the tasks that are due in its default queue.
func drain(t *testing.T, site *rig.Site) {
	t.Helper()
	resultOf[any](t, site, send(t, clientFor(t, site, celery.Config{}), celery.Task{Name: "jobs.nothing"}).ID)
}

// The worker's main process does the sums on these, and an exception there ends it.
func TestExtremeTimesDoNotStopTheWorker(t *testing.T) {
	const forever = time.Duration(math.MaxInt64)
	first, last := time.Date(2, 1, 1, 0, 0, 0, 0, time.UTC), time.Date(9998, 12, 31, 23, 59, 59, 0, time.UTC)
	eachPair(t, func(t *testing.T, pair rig.Pair) {
		site := stockSite(t, pair)
		client := clientFor(t, site, celery.Config{})
		for name, row := range map[string]struct {
			task celery.Task
			runs bool
		}{
			"first ETA":          {celery.Task{ETA: first}, true},
			"last ETA":           {celery.Task{ETA: last}, false},
			"negative countdown": {celery.Task{Countdown: -forever}, true},
			"longest countdown":  {celery.Task{Countdown: forever}, false},
			"first expiry":       {celery.Task{Expires: first}, false},
			"last expiry":        {celery.Task{Expires: last}, true},
			"negative expiry":    {celery.Task{ExpiresIn: -time.Second}, false},
			"longest expiry":     {celery.Task{ExpiresIn: forever}, true},
			"longest limits":     {celery.Task{TimeLimit: forever, SoftTimeLimit: forever}, true},
		} {
			row.task.Name = "jobs.nothing"
			id := send(t, client, row.task).ID
			if row.runs {
				site.Backend.Wait(t, id)
			}
			drain(t, site)
			wantEqual(t, name+" runs", site.Backend.Meta(t, id).Status == "SUCCESS", row.runs)
		}
		wantNoBrokerError(t, site.Vhost)
	})
}
