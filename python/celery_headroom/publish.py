"""Applies the budget to every task that the process publishes."""

from __future__ import annotations

import time
from dataclasses import replace
from typing import Any, Callable

from celery import signals
from kombu import compression, serialization

from . import blobs, guards, names, pointer, steps, table, values
from .budget import Budget, Moves, Route
from .errors import HeaderOverflowError
from .restore import arrival
from .settings import settings_of

Sender = Callable[..., Any]

_REPR_MAX = 1024
# What a stock worker's retry may add to the headers that it received.
_RETRY_GROWTH = 8192
_CHORD_UNLOCK = "celery.chord_unlock"
_RETRY_POLICY_KEYS = ("max_retries", "interval_start", "interval_step", "interval_max")


def fitting(app: Any, send: Sender) -> Sender:
    """Wrap ``app.amqp.send_task_message``."""
    before_publish = signals.before_task_publish

    def send_task_message(producer: Any, name: str, message: Any, *args: Any, **options: Any) -> Any:
        # With no handler to change it, the message can be judged now, which is quicker.
        if not (before_publish.receivers or args):
            size = table.size_of_own(message[0])
            if options.get("headers"):
                size += table.size_if_plain(options["headers"])
            if not _needs_fitting(producer, size, name, message[2]):
                return send(producer, name, message, **options)
        return send(_Producer(app, producer), name, message, *args, **options)

    return send_task_message


class _Producer:
    """Sees a message last: after tracing has added its headers, and where errors reach the caller."""

    __slots__ = ("_app", "_producer")

    def __init__(self, app: Any, producer: Any) -> None:
        self._app = app
        self._producer = producer

    def __getattr__(self, name: str) -> Any:
        return getattr(self._producer, name)

    def publish(self, body: Any, **options: Any) -> Any:
        producer, headers = self._producer, options.get("headers")
        if headers and _needs_fitting(producer, table.size_if_plain(headers), headers.get("task"), body):
            body, options = _fit_or_record_failure(self._app, _frame_max(producer, options), body, options)
        return producer.publish(body, **options)


def _needs_fitting(producer: Any, size: float, task: Any, body: Any) -> bool:
    """Tell quickly whether a message with headers of at most this size needs a closer look."""
    if size > table.ALWAYS_FITS:
        connection = producer.connection
        frame_max = getattr(connection._connection, "frame_max", None)  # The public way connects.
        if not frame_max and connection.transport.driver_type == "amqp":
            return True
        if size + table.MAX_PROPERTIES_SIZE > table.limit_for(frame_max or table.DEFAULT_FRAME_MAX):
            return True
    return isinstance(body, tuple) and (
        (any(body[2].values()) and steps.have_headers(body[2]))
        or task == _CHORD_UNLOCK
        or arrival.get().error is not None
    )


def _frame_max(producer: Any, options: dict[str, Any]) -> int | None:
    connection = producer.connection
    if connection.transport.driver_type != "amqp":
        return None
    if not connection.connected:
        policy = (options.get("retry_policy") or {}) if options.get("retry") else {"max_retries": 0}
        connection.ensure_connection(**{key: policy[key] for key in _RETRY_POLICY_KEYS if key in policy})
    return connection.connection.frame_max or table.DEFAULT_FRAME_MAX


def _fit_or_record_failure(
    app: Any, frame_max: int | None, body: Any, options: dict[str, Any]
) -> tuple[Any, dict[str, Any]]:
    headers, settings, task = options["headers"], settings_of(app), app.current_worker_task

    def fit(route: Route) -> tuple[Any, dict[str, Any]]:
        return _fit(Budget(settings, options.get("serializer") or "json", frame_max), route, body, dict(options))

    if task is None or task.request.id != headers.get("id") or not headers.get("retries"):
        return fit(Route())
    arrived = arrival.get()
    if arrived.error is not None:  # Retried from on_failure: it must not come back as a task with no data.
        options["headers"] = {**headers, "task": guards.STAND_IN, pointer.HEADER: arrived.pointer}
    same = frozenset(name for name, value in headers.items() if vars(task.request).get(name) is value)
    route = Route(retry=True, through_store=same & arrived.stored_names, past_store=same - arrived.stored_names)
    try:
        try:
            return fit(route)
        except HeaderOverflowError:
            if settings.store is None:
                raise
            # The retry's serializer may need more room than the first message's did.
            return fit(replace(route, past_store=frozenset()))
    except Exception as exc:  # retry() turns this into a Reject, which tells neither backend nor errbacks.
        store_result = not task.ignore_result or task.store_errors_even_if_ignored
        task.backend.mark_as_failure(task.request.id, exc, request=task.request, store_result=store_result)
        raise


def _fit(budget: Budget, route: Route, body: Any, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Return the body and the options to publish, once the store has what they point to."""
    headers, overhead = options["headers"], table.properties_size(options)
    task = headers.get("task")
    if not isinstance(body, tuple):  # Protocol 1 has no embed dict.
        budget.check(body.get("task"), headers, overhead)
        return body, options
    if overhead + table.entries_size(headers) > budget.limit:
        headers = {**headers, **_capped_reprs(headers, int(min(_REPR_MAX, budget.limit / 4)))}

    args, kwargs, given = body
    embed = steps.fit_entries(budget, given)
    followers = [given.get(key) for key in names.EMBED_KEYS]
    if task == _CHORD_UNLOCK and len(args) > 1:  # Its second argument is the chord's body.
        followers.append(args[1])
        args = (args[0], steps.fit(budget, args[1]), *args[2:])

    moves = budget.plan(task, headers, overhead, route)
    sent = options["headers"] = moves.remaining(headers)
    if guards.is_stand_in(headers):
        budget.passed_keys.update(pointer.keys_in(headers[pointer.HEADER]))
    elif moves.need_stand_in:
        stand_in, stop_link = budget.disguise(task, headers.get("shadow"), moves)
        sent.update(stand_in)
        embed = {**embed, "callbacks": [stop_link, *(embed.get("callbacks") or ())]}
    elif moves.embed and not _stock_retry_is_safe(budget, headers, moves, overhead):
        embed = {**embed, **guards.retry_guard(headers, options, budget.serializer)}
    if moves.embed:
        embed = {**embed, **{name: _compact(value, budget.serializer) for name, value in moves.embed.items()}}
    budget.check(task, sent, overhead)

    body = (args, kwargs, embed)
    if embed is not given:
        body = _serialize(budget, task, body, options)
    renewals = budget.passed_keys if route.retry else set()
    if budget.uploads or renewals:
        due = steps.last_due(followers, steps.latest(time.time(), headers.get("eta"), headers.get("expires")))
        blobs.save(budget.settings, budget.uploads, renewals | (arrival.get().stored_keys & budget.uploads.keys()), due)
    return body, options


def _capped_reprs(headers: dict[str, Any], size: int) -> dict[str, str]:
    reprs = {name: headers.get(name) for name in ("argsrepr", "kwargsrepr")}
    return {
        name: text[:size].encode(errors="replace")[: size - 3].decode(errors="ignore") + "..."
        for name, text in reprs.items()
        if isinstance(text, str) and table.text_size(text) > size
    }


def _compact(value: Any, serializer: str) -> Any:
    """Keep kombu from writing bytes as JSON text, which takes up to six times their size."""
    return values.seal(value) if serializer == "json" and isinstance(value, bytes) else value


def _stock_retry_is_safe(budget: Budget, headers: dict[str, Any], moves: Moves, overhead: int) -> bool:
    """Tell whether a stock worker can put every moved header back into a table."""
    if budget.frame_max is None:
        return True
    size = overhead + table.entries_size(headers) + min(_RETRY_GROWTH, budget.limit / 2)
    return size <= budget.frame_max - table.FRAME_ENVELOPE and table.carries(moves.embed)


def _serialize(budget: Budget, task: str, body: Any, options: dict[str, Any]) -> bytes:
    """Do kombu's serializing, to learn whether the broker takes a body that has grown."""
    options["content_type"], options["content_encoding"], data = serialization.dumps(body, budget.serializer)
    if isinstance(data, str):
        data = data.encode(options["content_encoding"])
    if options.get("compression"):
        data, options["headers"]["compression"] = compression.compress(data, options["compression"])
    options["compression"] = ""  # None would mean the producer's default.
    if budget.frame_max is not None and len(data) > budget.settings.max_body_size:
        raise HeaderOverflowError(
            f"task {task!r}: with its spilled headers the body has {len(data)} bytes, and max_body_size is "
            f"{budget.settings.max_body_size}; use a store, or raise it if the broker takes more"
        )
    return bytes(data)
