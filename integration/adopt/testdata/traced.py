"""Starts a span as Python's Celery instrumentation does: in task_prerun, from attributes of the request."""

from celery import signals
from opentelemetry import baggage, propagate, trace
from opentelemetry.propagators.textmap import Getter
from opentelemetry.sdk.trace import TracerProvider
from rigapp import app

tracer = TracerProvider().get_tracer("worker")
seen = {}


class Attributes(Getter):
    def get(self, carrier, key):
        return [getattr(carrier, key)] if hasattr(carrier, key) else None

    def keys(self, carrier):
        return []


@signals.task_prerun.connect
def continue_trace(task, **_):
    context = propagate.extract(task.request, getter=Attributes())
    span = tracer.start_span(task.name, context=context, kind=trace.SpanKind.CONSUMER)
    seen.update(
        trace=trace.format_trace_id(span.context.trace_id),
        parent=span.parent and trace.format_span_id(span.parent.span_id),
        baggage=dict(baggage.get_all(context)),
    )


@app.task(name="traced")
def traced(*_):
    return seen
