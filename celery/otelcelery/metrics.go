package otelcelery

import (
	"context"
	"errors"
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/semconv/v1.44.0/messagingconv"

	"github.com/celery-headroom/headroom/budget"
	"github.com/celery-headroom/headroom/celery"
)

type metrics struct {
	sent        messagingconv.ClientSentMessages
	duration    messagingconv.ClientOperationDuration
	size        metric.Int64Histogram
	utilization metric.Float64Histogram
	moved       metric.Int64Counter
}

func newMetrics(meter metric.Meter) (m metrics, err error) {
	var errs [5]error
	m.sent, errs[0] = messagingconv.NewClientSentMessages(meter)
	m.duration, errs[1] = messagingconv.NewClientOperationDuration(meter, metric.WithExplicitBucketBoundaries(
		0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10))
	m.size, errs[2] = meter.Int64Histogram("headroom.headers.size", metric.WithUnit("By"),
		metric.WithDescription("Size of a task's header frame before any header is moved."),
		metric.WithExplicitBucketBoundaries(512, 2<<10, 8<<10, 32<<10, 64<<10, 128<<10, 1<<20, 16<<20))
	m.utilization, errs[3] = meter.Float64Histogram("headroom.headers.utilization", metric.WithUnit("1"),
		metric.WithDescription("That size as a share of the limit. Above 1, headers do not fit."),
		metric.WithExplicitBucketBoundaries(0.1, 0.25, 0.5, 0.75, 0.9, 1, 2, 10))
	m.moved, errs[4] = meter.Int64Counter("headroom.headers.moved", metric.WithUnit("{header}"),
		metric.WithDescription("Headers moved into the body or the store."))
	return m, errors.Join(errs[:]...)
}

func (m metrics) record(ctx context.Context, outcome celery.Outcome, attributes []attribute.KeyValue) {
	set := attribute.NewSet(attributes...)
	m.sent.AddSet(ctx, 1, set)
	m.duration.RecordSet(ctx, outcome.Duration.Seconds(), set)

	size, limit := outcome.Budget.Unmoved, outcome.Budget.Limit
	if overflow, refused := errors.AsType[*budget.OverflowError](outcome.Err); refused {
		size, limit = overflow.Size, overflow.Limit
	}
	if limit > 0 {
		with := metric.WithAttributeSet(set)
		m.size.Record(ctx, int64(size), with)
		m.utilization.Record(ctx, float64(size)/float64(limit), with)
	}

	moves := map[budget.Place]int64{}
	for _, move := range outcome.Budget.Moves {
		moves[move.To]++
	}
	for place, count := range moves {
		to := attribute.String("headroom.moved_to", string(place))
		m.moved.Add(ctx, count, metric.WithAttributes(append(slices.Clip(attributes), to)...))
	}
}
