package adopt_test

import (
	"context"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/baggage"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/celery-headroom/headroom/budget"
	"github.com/celery-headroom/headroom/budget/filestore"
	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/celery/otelcelery"
	"github.com/celery-headroom/headroom/integration/rig"
)

func TestTheTraceContinuesInTheWorker(t *testing.T) {
	t.Parallel()
	for _, place := range []budget.Place{budget.InBody, budget.InStore} {
		t.Run(string(place), func(t *testing.T) {
			t.Parallel()
			// The reserve leaves 4 KB, so baggage of a size that Python accepts has to move.
			app, policy := rig.App{Modules: []string{"traced"}}, budget.Policy{Reserve: 127_000}
			if place == budget.InStore {
				app.Plugin, app.Store = true, "file://"+rig.TempDir(t)
				policy.Store = must(filestore.Open(app.Store))
			}
			site, spans := rig.Newest.Start(t, app, rig.WorkerOptions{}), tracetest.NewSpanRecorder()
			tracers := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
			config := celery.Config{BrokerURL: site.Vhost.URL, ResultBackend: site.Backend.URL, Budget: policy}
			if err := otelcelery.Instrument(&config, otelcelery.Options{TracerProvider: tracers}); err != nil {
				t.Fatal(err)
			}
			client := must(celery.New(config))
			defer client.Close(t.Context())

			ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
			defer cancel()
			ctx, request := tracers.Tracer("test").Start(ctx, "request")
			run := func(ctx context.Context, signature celery.Signature) (seen workerSpan, report budget.Report) {
				result, err := client.Send(ctx, signature)
				if err == nil {
					err = result.Get(ctx, &seen)
				}
				if err != nil {
					t.Fatal(err)
				}
				return seen, result.Budget
			}

			value := strings.Repeat("x", 3000)
			seen, report := run(baggage.ContextWithBaggage(ctx, must(baggage.Parse("a="+value+",b="+value))), celery.Task{Name: "traced"})
			producer := spans.Ended()[0].SpanContext()
			if seen.Trace != producer.TraceID().String() || seen.Parent != producer.SpanID().String() || seen.Baggage["b"] != value {
				t.Errorf("the worker saw %.60v", seen)
			}
			if len(report.Moves) != 1 || report.Moves[0].Name != "baggage" || report.Moves[0].To != place {
				t.Errorf("moves: %v", report.Moves)
			}

			seen, _ = run(ctx, celery.Chain(celery.Task{Name: "rig.echo"}, celery.Task{Name: "traced"}))
			if seen.Trace != request.SpanContext().TraceID().String() {
				t.Errorf("a later step saw %.60v", seen)
			}
		})
	}
}

type workerSpan struct {
	Trace   string            `json:"trace"`
	Parent  string            `json:"parent"`
	Baggage map[string]string `json:"baggage"`
}

// must is for calls whose arguments are the test's own constants.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
