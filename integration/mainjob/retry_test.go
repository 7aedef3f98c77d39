package mainjob

import (
	"math"
	"strings"
	"testing"

	"github.com/celery-headroom/headroom/budget"
	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/integration/rig"
)

const pluginName = "celery-headroom"

// eachWorker runs test on a stock worker of each supported Celery version, and
// then checks that the worker still runs tasks and publishes.
func eachWorker(t *testing.T, test func(t *testing.T, site *rig.Site)) {
	t.Helper()
	t.Parallel()
	for _, pair := range rig.Pairs() {
		versions := []string{pair.Celery}
		if pair == rig.Newest {
			versions = append(versions, rig.Celery55, rig.Celery54)
		}
		for _, version := range versions {
			t.Run("celery"+version, func(t *testing.T) {
				t.Parallel()
				site := stockSite(t, rig.Pair{Rabbit: pair.Rabbit, Celery: version})
				test(t, site)

				parent := send(t, clientFor(t, site, celery.Config{}), celery.Task{Name: "jobs.publish"})
				wantEqual(t, "a later task's child", resultOf[string](t, site, resultOf[string](t, site, parent.ID)), "('child') {}")
				wantNoBrokerError(t, site.Vhost)
			})
		}
	}
}

func wantRuns(t *testing.T, site *rig.Site, id, runs string) {
	t.Helper()
	wantEqual(t, "runs of the task's body", site.Backend.Client.Get(t.Context(), "runs-"+id).Val(), runs)
}

func namesPlugin(meta rig.Meta) bool {
	return meta.Status == "FAILURE" && strings.Contains(string(meta.Result), pluginName)
}

func wantFailureNamingPlugin(t *testing.T, site *rig.Site, id string) {
	t.Helper()
	if meta := site.Backend.Wait(t, id); !namesPlugin(meta) {
		t.Errorf("the task is %s: %.500s; want a failure that names %s", meta.Status, meta.Result, pluginName)
	}
}

func TestRetryOfSpilledTaskIsARecordedFailure(t *testing.T) {
	eachWorker(t, func(t *testing.T, site *rig.Site) {
		big := map[string]any{"context": text(bigHeader)}
		for _, serializer := range serializers {
			client := clientFor(t, site, celery.Config{Serializer: serializer})
			for name, task := range map[string]celery.Task{
				"retry":         {Name: "jobs.retry", Headers: big},
				"autoretry_for": {Name: "jobs.autoretry", Headers: big},
				"other queue":   {Name: "jobs.retry", Headers: big, Queue: "other"},
				"exchange":      {Name: "jobs.retry", Headers: big, Exchange: "events", RoutingKey: "a.b"},
				"compressed":    {Name: "jobs.retry", Headers: big, Compression: "zstd"},
				"retry(queue)":  {Name: "jobs.retry", Headers: big, Kwargs: map[string]any{"queue": "other"}},
				"NaN":           {Name: "jobs.retry", Headers: map[string]any{"context": math.NaN()}},
			} {
				if task.Kwargs != nil && site.App.Celery == rig.Celery52 {
					continue // This passes the guard by, and 5.2 drops the header as it drops small ones.
				}
				t.Run(serializer+"/"+name, func(t *testing.T) {
					result := send(t, client, task)
					wantEqual(t, "the plug-in is needed", result.Budget.Plugin, budget.PluginOnRetry)
					wantFailureNamingPlugin(t, site, result.ID)
					wantRuns(t, site, result.ID, "1")
				})
			}
		}
	})
}

// Headers that a task passes on itself get past the guard, to the tripwire.
func TestForwardingSpilledHeadersFailsBeforeTheBroker(t *testing.T) {
	eachWorker(t, func(t *testing.T, site *rig.Site) {
		big := map[string]any{"context": text(bigHeader)}
		for _, serializer := range serializers {
			t.Run(serializer, func(t *testing.T) {
				client := clientFor(t, site, celery.Config{Serializer: serializer})
				forwarded := send(t, client, celery.Task{Name: "jobs.forward", Headers: big})
				retried := send(t, client, celery.Task{Name: "jobs.retry_with_headers", Headers: big})
				if site.App.Celery == rig.Celery52 {
					// Its request.headers is None, so nothing is passed on.
					wantEqual(t, "the forwarding task", site.Backend.Wait(t, forwarded.ID).Status, "SUCCESS")
					return
				}
				wantFailureNamingPlugin(t, site, forwarded.ID)

				site.Worker.WaitLog(t, "["+retried.ID+"] reject requeue=False")
				_, rejection, _ := strings.Cut(site.Worker.Log(), "["+retried.ID+"] reject")
				if !strings.Contains(rejection, pluginName) {
					t.Errorf("the logged Reject does not name %s: %.500s", pluginName, rejection)
				}
				wantRuns(t, site, retried.ID, "1")
			})
		}
	})
}

// Where the report says that no plug-in is needed, a retry must work.
func TestRetryWorksWhereThePluginIsNeverNeeded(t *testing.T) {
	eachWorker(t, func(t *testing.T, site *rig.Site) {
		client := clientFor(t, site, celery.Config{})
		// The largest reprs that a worker makes: it cuts them by characters, not bytes.
		wide := strings.Repeat("🚀", 2000)
		for size := 3000; size < defaultFrame; size += min(100_000, (defaultFrame-size)/4+1000) {
			header := text(size)
			result := send(t, client, celery.Task{
				Name: "jobs.retry", Args: []any{wide}, Kwargs: map[string]any{"note": wide}, Headers: map[string]any{"context": header},
			})
			switch {
			case result.Budget.Plugin != budget.PluginNever:
				if len(result.Budget.Moves) == 0 {
					t.Errorf("%d bytes: nothing moved, yet the plug-in is needed %s", size, result.Budget.Plugin)
				}
				wantFailureNamingPlugin(t, site, result.ID)
			case site.App.Celery == rig.Celery52:
				wantEqual(t, "the header, which a 5.2 retry always drops", resultOf[string](t, site, result.ID), "None")
			default:
				wantEqual(t, "the header on the retry", resultOf[string](t, site, result.ID), described(header))
			}
		}
	})
}

func TestBinaryHeaderInJSONFailsVisiblyOnCelery52(t *testing.T) {
	eachPair(t, func(t *testing.T, pair rig.Pair) {
		// The setting is for the oldest worker of a fleet, so newer ones get such tasks too.
		site := stockSite(t, pair)
		client := clientFor(t, site, celery.Config{Workers: celery.Celery52})
		result := send(t, client, celery.Task{Name: "jobs.retry", Headers: map[string]any{"context": noise(bigHeader)}})
		wantEqual(t, "the plug-in is needed", result.Budget.Plugin, budget.PluginAlways)
		wantFailureNamingPlugin(t, site, result.ID)
		wantRuns(t, site, result.ID, "")
	})
}

func TestCelery52SettingGuardsNewerWorkersToo(t *testing.T) {
	eachWorker(t, func(t *testing.T, site *rig.Site) {
		client := clientFor(t, site, celery.Config{Workers: celery.Celery52})
		big := map[string]any{"context": text(bigHeader)}
		wantFailureNamingPlugin(t, site, send(t, client, celery.Task{Name: "jobs.retry", Headers: big}).ID)
		if site.App.Celery != rig.Celery52 {
			// The delivery_info guard alone would let these reach the broker.
			wantFailureNamingPlugin(t, site, send(t, client, celery.Task{Name: "jobs.forward", Headers: big}).ID)
			wantFailureNamingPlugin(t, site, send(t, client, celery.Task{Name: "jobs.retry", Headers: big, Kwargs: map[string]any{"queue": "other"}}).ID)
		}
	})
}
