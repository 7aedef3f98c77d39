package celery_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/internal/backend"
)

func instantClient(t testing.TB, config celery.Config) *celery.Client {
	t.Helper()
	client, err := celery.Assemble(config, &instantBroker{}, &backend.Memory{})
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func BenchmarkCanvas(b *testing.B) {
	body := celery.Task{Name: "reports.bind", Kwargs: map[string]any{"title": strings.Repeat("x", 200)}}
	for _, c := range []struct {
		name  string
		size  int
		build func([]celery.Task) celery.Canvas
	}{
		{"group", 5000, celery.GroupOf},
		{"chord", 5000, func(tasks []celery.Task) celery.Canvas { return celery.Chord(celery.GroupOf(tasks), body) }},
		{"laterChord", 5000, func(tasks []celery.Task) celery.Canvas { return celery.Chain(body, celery.GroupOf(tasks), body) }},
		{"chain", 200, celery.ChainOf},
		{"chainOfChords", 200, func(tasks []celery.Task) celery.Canvas {
			var steps []celery.Signature
			for i := 0; i < len(tasks); i += 4 {
				steps = append(steps, celery.GroupOf(tasks[i:i+3]), tasks[i+3])
			}
			return celery.Chain(steps...)
		}},
	} {
		for _, size := range []int{c.size, 10 * c.size} {
			b.Run(fmt.Sprint(c.name, size), func(b *testing.B) {
				client := instantClient(b, celery.Config{})
				tasks := make([]celery.Task, size)
				for i := range tasks {
					tasks[i] = celery.Task{Name: "reports.render", Args: []any{i, "zh"}}
				}
				b.ReportAllocs()
				for b.Loop() {
					if _, err := client.Send(b.Context(), c.build(tasks)); err != nil {
						b.Fatal(err)
					}
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*size), "ns/task")
			})
		}
	}
}
