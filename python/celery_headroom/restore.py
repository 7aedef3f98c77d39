"""The pool's part: put spilled headers back before Celery builds ``task.request``."""

from __future__ import annotations

import gc
from contextvars import ContextVar
from functools import partial
from typing import Any, Callable, NamedTuple

from celery.app.trace import build_tracer

from . import blobs, guards, names, pointer, values
from .consumer import NOTE, Note
from .settings import Settings, settings_of
from .stores import BlobSizeError
from .version import JSON_HAS_ENVELOPES, REQUEST_HAS_HEADERS

Tracer = Callable[..., Any]

_COLLECT_FROM_SIZE = 16 << 20

# Celery 5.2 would send the broker's headers back to it with a retry.
_NOT_CUSTOM = names.CELERY if REQUEST_HAS_HEADERS else names.CELERY | names.BROKER


class Arrival(NamedTuple):
    """How the running task's headers came."""

    task_id: str | None = None
    stored_keys: frozenset[str] = frozenset()
    stored_names: frozenset[str] = frozenset()
    #: Why they could not be restored, and the pointer that a retry takes along.
    error: Exception | None = None
    pointer: Any = None


_NO_ARRIVAL = Arrival()
arrival: ContextVar[Arrival] = ContextVar("celery_headroom.arrival", default=_NO_ARRIVAL)


def restoring(task: Any, trace: Tracer) -> Tracer:
    """Wrap the function with which a pool runs a task."""

    def tracer(task_id: str, args: Any, kwargs: Any, request: Any = None) -> Any:
        if request and NOTE in request and isinstance(request[NOTE], Note):
            # A copy: in a thread pool the consumer holds the original, and would hold the values.
            return _trace_spilled(task, trace, task_id, args, kwargs, dict(request))
        if not REQUEST_HAS_HEADERS and request:
            _gather_headers(request)
        return trace(task_id, args, kwargs, request)

    return tracer


def _trace_spilled(task: Any, trace: Tracer, task_id: str, args: Any, kwargs: Any, request: dict[str, Any]) -> Any:
    note = request.pop(NOTE)
    guards.remove_retry_guard(request)
    request.setdefault("delivery_info", note.delivery_info)
    arrived = Arrival(task_id)
    if not note.stand_in:
        _gather_headers(request)
    else:
        text = request.pop(pointer.HEADER)
        try:
            arrived = _restore(settings_of(task.app), task_id, text, request)
        except Exception as exc:  # before_start raises it, and Celery records it.
            arrived = Arrival(task_id, error=exc, pointer=text)
            _gather_headers(request)
            trace = _failing_tracer(task, request.get("hostname"))
    token = arrival.set(arrived)
    try:
        return trace(task_id, args, kwargs, request)
    finally:
        arrival.reset(token)


def _restore(settings: Settings, task_id: str, text: Any, request: dict[str, Any]) -> Arrival:
    """Give a request the headers of its pointer. On an error the request is unchanged."""
    parsed = pointer.parse(text)
    size = sum(blob.size for blob in parsed.blobs)
    if size > settings.max_restore_size:
        raise BlobSizeError(f"the spilled headers have {size} bytes; max_restore_size is {settings.max_restore_size}")
    if size >= _COLLECT_FROM_SIZE:
        gc.collect()  # A task that raised, as a retry does, left its headers in a reference cycle.
    callbacks, inline = guards.split_stop_link(request.get("callbacks"))
    restored, stored_names = pointer.unpack(parsed, inline, partial(blobs.fetch, settings))
    request["callbacks"] = callbacks
    nested = restored.pop("headers", None)
    _gather_headers(request)
    request.update(restored)
    request["headers"] = {**(request["headers"] or {}), **restored, **(nested if isinstance(nested, dict) else {})}
    keys = frozenset(blob.key for blob in parsed.blobs if blob.key)
    return Arrival(task_id, keys, frozenset(stored_names))


def _gather_headers(request: dict[str, Any]) -> None:
    """List all custom headers in ``request.headers``, which is what a retry sends."""
    headers = {}
    for name in set(request) - _NOT_CUSTOM:
        value = headers[name] = request[name]
        if not JSON_HAS_ENVELOPES and type(value) in (dict, list):
            request[name] = headers[name] = values.open_envelopes(value)
    nested = request.get("headers")  # Some tracing libraries send a header of that name.
    if isinstance(nested, dict):
        headers.update(nested)
    request["headers"] = headers or None


def _failing_tracer(task: Any, hostname: str | None) -> Tracer:
    """Return a tracer whose ``before_start`` raises the arrival's error.

    Celery records a failure there as it does one in the body. The hook is added at the
    first failure, so that other tasks pay nothing for it.
    """
    previous = task.before_start
    if not hasattr(previous, "raises_arrival_error"):

        def before_start(task_id: str, args: Any, kwargs: Any) -> Any:
            arrived = arrival.get()
            if arrived.error is not None and arrived.task_id == task_id:
                raise arrived.error
            return previous(task_id, args, kwargs)

        before_start.raises_arrival_error = True  # type: ignore[attr-defined]
        cls = type(task)
        if "before_start" not in vars(cls):
            cls.before_start = cls.before_start  # Celery calls only a hook that a subclass defines.
        task.before_start = before_start
    tracer: Tracer = build_tracer(task.name, task, hostname=hostname, app=task.app)
    return tracer
