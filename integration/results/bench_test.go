package results_test

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/integration/rig"
)

// report takes the seconds that Go and Python need for one operation.
func report(b *testing.B, ours, python float64) {
	b.ReportMetric(ours*1e9, "ns/op")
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
	python, err := strconv.ParseFloat(app.Run(b, `
import os, time
group = app.GroupResult("g", [app.AsyncResult(str(n)) for n in range(5000)])
start = time.perf_counter()
assert group.get()[-1] == 4999
print(time.perf_counter() - start)
os._exit(0)
`), 64)
	rig.Check(b, err)
	report(b, b.Elapsed().Seconds()/float64(b.N), python)
}

// roundTrips times one call for each line of its input.
const roundTrips = `
import sys, time
from rigapp import add
for _ in sys.stdin:
    start = time.perf_counter()
    add.delay(1, 2).get()
    print(time.perf_counter() - start)
`

// Go and Python take turns, so that a busy machine slows both alike.
func BenchmarkRoundTrip(b *testing.B) {
	for name, url := range map[string]string{"redis": "", "rpc": "rpc://"} {
		b.Run(name, func(b *testing.B) {
			site := rig.Newest.Start(b, rig.App{Backend: url}, rig.WorkerOptions{Args: []string{"--loglevel=WARNING"}})
			ctx, client := patient(b), rig.Client(b, celery.Config{BrokerURL: site.App.Broker, ResultBackend: site.App.Backend})
			python := site.App.Command(b, "-c", roundTrips)
			input, err := python.StdinPipe()
			rig.Check(b, err)
			output, err := python.StdoutPipe()
			rig.Check(b, err)
			rig.Check(b, python.Start())
			defer func() { _, _ = python.Process.Kill(), python.Wait() }()

			const turn = 10
			var ours, theirs []float64
			for b.Loop() {
				for range turn {
					start := time.Now()
					result, err := client.Send(ctx, celery.Task{Name: "rig.add", Args: []any{1, 2}})
					rig.Check(b, err)
					rig.Check(b, result.Get(ctx, new(int)))
					ours = append(ours, time.Since(start).Seconds())
				}
				_, err = io.WriteString(input, strings.Repeat("\n", turn))
				rig.Check(b, err)
				for range turn {
					var seconds float64
					_, err = fmt.Fscanln(output, &seconds)
					rig.Check(b, err)
					theirs = append(theirs, seconds)
				}
			}
			slices.Sort(ours)
			slices.Sort(theirs)
			median := len(ours) / 2
			report(b, ours[median], theirs[median])
		})
	}
}
