// Package otelcelery traces and measures a client's sends with OpenTelemetry,
// by its conventions for messaging.
//
// Each send is a producer span, whose context travels in the task's headers, so
// the trace continues in a worker that uses Python's Celery instrumentation.
// Oversized baggage moves as any header does; traceparent never moves.
package otelcelery

import (
	"context"
	"slices"
	"strings"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.44.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/celery-headroom/headroom/celery"
)

const scope = "github.com/celery-headroom/headroom/celery/otelcelery"

// Options choose the providers. The zero value uses the global ones.
type Options struct {
	TracerProvider trace.TracerProvider
	MeterProvider  metric.MeterProvider
	// Propagator writes the trace context into headers. Nil means W3C trace
	// context and baggage, which is what Python reads by default, and whatever
	// the global propagator adds.
	Propagator propagation.TextMapPropagator
}

// Instrument adds tracing and metrics to config, before it is given to
// celery.New. The middleware and the observer that config has go on working,
// inside the span.
func Instrument(config *celery.Config, options Options) error {
	if options.TracerProvider == nil {
		options.TracerProvider = otel.GetTracerProvider()
	}
	if options.MeterProvider == nil {
		options.MeterProvider = otel.GetMeterProvider()
	}
	if options.Propagator == nil {
		// Go's global propagator does nothing until it is set, which would cut every trace.
		options.Propagator = propagation.NewCompositeTextMapPropagator(
			propagation.TraceContext{}, propagation.Baggage{}, otel.GetTextMapPropagator())
	}
	metrics, err := newMetrics(options.MeterProvider.Meter(scope, metric.WithSchemaURL(semconv.SchemaURL)))
	if err != nil {
		return err
	}
	spans := spans{
		tracer:     options.TracerProvider.Tracer(scope, trace.WithSchemaURL(semconv.SchemaURL)),
		propagator: options.Propagator,
		system:     systemOf(config.BrokerURL),
	}

	config.Middleware = slices.Concat([]celery.Middleware{spans.start}, config.Middleware, []celery.Middleware{spans.inject})
	inner := config.Observer
	config.Observer = func(ctx context.Context, outcome celery.Outcome) {
		attributes := describe(spans.system, outcome)
		defer spans.end(ctx, outcome, attributes)
		metrics.record(ctx, outcome, attributes)
		if inner != nil {
			inner(ctx, outcome)
		}
	}
	return nil
}

func systemOf(brokerURL string) attribute.KeyValue {
	url := strings.ToLower(strings.TrimSpace(brokerURL))
	if strings.HasPrefix(url, "redis") || strings.HasPrefix(url, "sentinel") {
		return semconv.MessagingSystemKey.String("redis")
	}
	return semconv.MessagingSystemKey.String("rabbitmq")
}
