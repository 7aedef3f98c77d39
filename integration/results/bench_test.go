package results_test

import (
	"strconv"
	"testing"

	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/integration/rig"
)

// reportRatio runs a script that prints Python's seconds for one operation.
func reportRatio(b *testing.B, app rig.App, script string) {
	ours := b.Elapsed().Seconds() / float64(b.N)
	python, err := strconv.ParseFloat(app.Run(b, script, strconv.Itoa(b.N)), 64)
	must(b, err)
	b.ReportMetric(python*1e9, "python-ns/op")
	b.ReportMetric(python/ours, "times-python")
}

func BenchmarkCollect5000(b *testing.B) {
	db := rig.RedisDB(b)
	app := rig.App{Backend: db.URL}
	app.Run(b, storeScript, "0", "5000")
	ctx, client := patient(b), reader(b, db.URL, celery.ResultOptions{})
	results := make([]*celery.Result, 5000)
	for n := range results {
		results[n] = client.Result(strconv.Itoa(n))
	}
	for b.Loop() {
		var values []int
		if err := client.Collect(ctx, results, &values); err != nil || values[4999] != 4999 {
			b.Fatal(err)
		}
	}
	reportRatio(b, app, `
import os, time
group = app.GroupResult("g", [app.AsyncResult(str(n)) for n in range(5000)])
start = time.perf_counter()
assert group.get()[-1] == 4999
print(time.perf_counter() - start)
os._exit(0)
`)
}

func BenchmarkRoundTrip(b *testing.B) {
	for name, url := range map[string]string{"redis": "", "rpc": "rpc://"} {
		b.Run(name, func(b *testing.B) {
			site := rig.Newest.Start(b, rig.App{Backend: url}, rig.WorkerOptions{Args: []string{"--loglevel=WARNING"}})
			ctx, client := patient(b), open(b, celery.Config{BrokerURL: site.App.Broker, ResultBackend: site.App.Backend})
			task := celery.Task{Name: "rig.add", Args: []any{1, 2}}
			get[int](b, send(b, client, task))
			for b.Loop() {
				result, err := client.Send(ctx, task)
				must(b, err)
				must(b, result.Get(ctx, new(int)))
			}
			reportRatio(b, site.App, `
import os, sys, time
from rigapp import add
rounds = int(sys.argv[1])
add.delay(1, 2).get()
start = time.perf_counter()
for _ in range(rounds):
    add.delay(1, 2).get()
print((time.perf_counter() - start) / rounds)
os._exit(0)
`)
		})
	}
}
