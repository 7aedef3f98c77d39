package otelcelery

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.44.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/celery-headroom/headroom/celery"
)

type spans struct {
	tracer     trace.Tracer
	propagator propagation.TextMapPropagator
	system     attribute.KeyValue
}

// spanKey finds our span even where a later middleware has started another.
type spanKey struct{}

func (s spans) start(ctx context.Context, task *celery.Task) (context.Context, error) {
	// A worker publishes a later step, and the step joins the caller's trace.
	if celery.IsLaterStep(ctx) {
		return ctx, nil
	}
	ctx, span := s.tracer.Start(ctx, operation, trace.WithSpanKind(trace.SpanKindProducer), trace.WithAttributes(
		s.system, semconv.MessagingOperationName(operation), semconv.MessagingOperationTypeSend, taskNameKey.String(task.Name)))
	return context.WithValue(ctx, spanKey{}, span), nil
}

// inject runs last, to take in the baggage that other middleware adds.
func (s spans) inject(ctx context.Context, task *celery.Task) (context.Context, error) {
	carrier := propagation.MapCarrier{}
	s.propagator.Inject(ctx, carrier)
	if task.Headers == nil {
		task.Headers = make(map[string]any, len(carrier))
	}
	for name, value := range carrier {
		task.Headers[name] = value
	}
	return ctx, nil
}

func (s spans) end(ctx context.Context, outcome celery.Outcome, shared []attribute.KeyValue) {
	span, started := ctx.Value(spanKey{}).(trace.Span)
	if !started {
		return
	}
	defer span.End()
	if !span.IsRecording() {
		return
	}
	// The destination is known only after routing.
	if name := destination(outcome); name != "" {
		span.SetName(operation + " " + name)
	}
	span.SetAttributes(shared...)
	span.SetAttributes(
		semconv.MessagingMessageID(outcome.ID),
		semconv.MessagingMessageBodySize(outcome.BodySize),
		attribute.Int("headroom.headers.size", outcome.Budget.Unmoved),
		attribute.Int("headroom.headers.limit", outcome.Budget.Limit),
		attribute.Int("headroom.headers.moved", len(outcome.Budget.Moves)),
	)
	if outcome.RoutingKey != "" && s.system.Value.AsString() == "rabbitmq" {
		span.SetAttributes(attribute.String("messaging.rabbitmq.destination.routing_key", outcome.RoutingKey))
	}
	if outcome.Err != nil {
		span.SetStatus(codes.Error, outcome.Err.Error())
	}
}
