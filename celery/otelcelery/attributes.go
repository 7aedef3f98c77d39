package otelcelery

import (
	"cmp"
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.44.0"

	"github.com/celery-headroom/headroom/celery"
)

const operation = "send"

// taskNameKey is the name that Python's instrumentation uses.
const taskNameKey = attribute.Key("celery.task_name")

// describe returns the attributes that spans and metrics share. Each takes few values.
func describe(system attribute.KeyValue, outcome celery.Outcome) []attribute.KeyValue {
	attributes := append(make([]attribute.KeyValue, 0, 6),
		system, semconv.MessagingOperationName(operation), semconv.MessagingOperationTypeSend, taskNameKey.String(outcome.Task))
	if name := destination(outcome); name != "" {
		attributes = append(attributes, semconv.MessagingDestinationName(name))
	}
	if outcome.Err != nil {
		attributes = append(attributes, semconv.ErrorTypeKey.String(errorType(outcome.Err)))
	}
	return attributes
}

func destination(outcome celery.Outcome) string { return cmp.Or(outcome.Queue, outcome.Exchange) }

var errorTypes = []struct {
	err  error
	name string
}{
	{celery.ErrInvalid, "invalid"},
	{celery.ErrUnroutable, "unroutable"},
	{celery.ErrRejected, "rejected"},
	{celery.ErrBlocked, "blocked"},
	{celery.ErrAccessRefused, "access_refused"},
	{celery.ErrClosed, "closed"},
	{celery.ErrOutcomeUnknown, "outcome_unknown"},
	{context.DeadlineExceeded, "timeout"},
	{context.Canceled, "canceled"},
}

func errorType(err error) string {
	for _, known := range errorTypes {
		if errors.Is(err, known.err) {
			return known.name
		}
	}
	return "not_sent"
}
