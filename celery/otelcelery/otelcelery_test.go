package otelcelery_test

import (
	"context"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/codes"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/celery/celerytest"
	"github.com/celery-headroom/headroom/celery/otelcelery"
)

type instrumented struct {
	*celerytest.Client
	tracer  trace.Tracer
	spans   *tracetest.SpanRecorder
	metrics *sdkmetric.ManualReader
}

func instrument(t *testing.T, config celery.Config) instrumented {
	t.Helper()
	c := instrumented{spans: tracetest.NewSpanRecorder(), metrics: sdkmetric.NewManualReader()}
	tracers := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(c.spans))
	c.tracer = tracers.Tracer("test")
	err := otelcelery.Instrument(&config, otelcelery.Options{
		TracerProvider: tracers, MeterProvider: sdkmetric.NewMeterProvider(sdkmetric.WithReader(c.metrics)),
	})
	if err == nil {
		c.Client, err = celerytest.New(config)
	}
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func (c instrumented) metric(t *testing.T, name string) metricdata.Aggregation {
	t.Helper()
	var collected metricdata.ResourceMetrics
	if err := c.metrics.Collect(t.Context(), &collected); err != nil {
		t.Fatal(err)
	}
	for _, m := range collected.ScopeMetrics[0].Metrics {
		if m.Name == name {
			return m.Data
		}
	}
	t.Fatalf("no metric %s", name)
	return nil
}

func valueOf(attributes []attribute.KeyValue, key attribute.Key) string {
	set := attribute.NewSet(attributes...)
	value, _ := set.Value(key)
	return value.AsString()
}

func TestASendIsAProducerSpanThatTheTaskContinues(t *testing.T) {
	observed := 0
	client := instrument(t, celery.Config{Observer: func(context.Context, celery.Outcome) { observed++ }})
	ctx, parent := client.tracer.Start(t.Context(), "request")
	result, err := client.Send(ctx, celery.Task{Name: "reports.render", Queue: "reports"})
	if err != nil {
		t.Fatal(err)
	}
	span := client.spans.Ended()[0]
	if span.Name() != "send reports" || span.SpanKind() != trace.SpanKindProducer || !span.Parent().Equal(parent.SpanContext()) || observed != 1 {
		t.Errorf("span %q of kind %s; observed %d times", span.Name(), span.SpanKind(), observed)
	}
	for key, want := range map[attribute.Key]string{
		"messaging.system": "rabbitmq", "messaging.operation.name": "send", "messaging.operation.type": "send",
		"messaging.destination.name": "reports", "messaging.message.id": result.ID, "celery.task_name": "reports.render",
	} {
		if got := valueOf(span.Attributes(), key); got != want {
			t.Errorf("%s = %q, want %q", key, got, want)
		}
	}
	want := "00-" + span.SpanContext().TraceID().String() + "-" + span.SpanContext().SpanID().String()
	if got, _ := client.Sent()[0].Publishing.Headers["traceparent"].(string); !strings.HasPrefix(got, want) {
		t.Errorf("traceparent = %q, want %s", got, want)
	}
	if sent := client.metric(t, "messaging.client.sent.messages").(metricdata.Sum[int64]); sent.DataPoints[0].Value != 1 {
		t.Errorf("sent messages: %+v", sent)
	}
}

func TestBaggageMovesAndTraceparentStays(t *testing.T) {
	client := instrument(t, celery.Config{})
	client.SetFrameSize(8192)
	bag, err := baggage.Parse("a=" + strings.Repeat("x", 3500) + ",b=" + strings.Repeat("y", 3500))
	if err != nil {
		t.Fatal(err)
	}
	if _, err := client.Send(baggage.ContextWithBaggage(t.Context(), bag), celery.Task{Name: "t"}); err != nil {
		t.Fatal(err)
	}
	sent := client.Sent()[0]
	if table := sent.Publishing.Headers; table["traceparent"] == nil || table["baggage"] != nil || len(sent.Headers["baggage"].(string)) != 7005 {
		t.Errorf("the table: %.50v", table)
	}
	if use := client.metric(t, "headroom.headers.utilization").(metricdata.Histogram[float64]).DataPoints[0].Sum; use < 1.1 || use > 1.3 {
		t.Errorf("utilization = %v", use)
	}
	if moved := client.metric(t, "headroom.headers.moved").(metricdata.Sum[int64]).DataPoints[0]; moved.Value != 1 ||
		valueOf(moved.Attributes.ToSlice(), "headroom.moved_to") != "body" {
		t.Errorf("moved: %+v", moved)
	}
}

func TestEveryWayOfFailingEndsTheSpan(t *testing.T) {
	client := instrument(t, celery.Config{Middleware: []celery.Middleware{
		func(ctx context.Context, task *celery.Task) (context.Context, error) {
			if task.Name == "refused" {
				return nil, context.Canceled
			}
			return ctx, nil
		},
	}})
	client.FailSends("lost", celery.ErrUnroutable)
	if _, err := client.SendBatch(t.Context(), []celery.Task{{}, {Name: "refused"}, {Name: "lost"}}); err == nil {
		t.Fatal("the batch was sent")
	}
	spans := client.spans.Ended()
	for i, want := range []string{"invalid", "canceled", "unroutable"} {
		if got := valueOf(spans[i].Attributes(), "error.type"); got != want || spans[i].Status().Code != codes.Error {
			t.Errorf("span %d: error.type %q, status %v", i, got, spans[i].Status())
		}
	}
}
