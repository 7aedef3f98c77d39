"""The consumer's part: give a stand-in its real name. No store is touched here."""

from __future__ import annotations

from typing import Any, Callable, NamedTuple

from . import guards, names, pointer

Handler = Callable[..., Any]

#: The entry of a request that holds the consumer's ``Note``.
NOTE = "celery_headroom.note"

_USUAL_EMBED = frozenset(names.EMBED_KEYS)


class Note(NamedTuple):
    """Tells the pool that a request needs work. No message can forge one."""

    stand_in: bool = False
    #: The real delivery info, which the guard for 5.2 overwrites in the pool.
    delivery_info: dict[str, Any] | None = None


def notice_spills(handle: Handler) -> Handler:
    """Wrap a task's message handler, so that it notes headers and guards in the embed."""

    def handler(message: Any, body: Any, ack: Any, reject: Any, callbacks: Any) -> Any:
        try:
            embed = message.payload[2]  # kombu keeps the payload for Celery, which decodes it anyway.
            usual = _USUAL_EMBED.issuperset(embed)
        except (LookupError, TypeError):
            usual = True
        if usual or not isinstance(embed, dict):
            return handle(message, body, ack, reject, callbacks)
        # This copy of the embed serves when the consumer itself fails or revokes the task.
        guards.remove_retry_guard(embed)
        earlier = message.headers.get(NOTE)
        note = Note(isinstance(earlier, Note) and earlier.stand_in, _delivery_info(message))
        return _with_headers(message, {NOTE: note}, lambda: handle(message, body, ack, reject, callbacks))

    return handler


def unmask_stand_ins(handle: Handler, consumer: Any) -> Handler:
    """Wrap the stand-in task's handler, so that it passes stand-ins to their real tasks."""

    def handler(message: Any, *args: Any) -> Any:
        if not guards.is_stand_in(message.headers or {}):
            return handle(message, *args)
        # With no readable name the stand-in keeps the message, and records the failure.
        task, shadowed = pointer.addressee(message.headers[pointer.HEADER])
        task = task or guards.STAND_IN
        changes: dict[str, Any] = {"task": task, NOTE: Note(stand_in=True)}
        if shadowed:
            changes["shadow"] = None
        real = handle if task == guards.STAND_IN else consumer.strategies.get(task)
        if real is None:
            return _with_headers(message, changes, lambda: consumer.on_unknown_task(None, message, KeyError(task)))
        return _with_headers(message, changes, lambda: real(message, *args))

    return handler


def _with_headers(message: Any, changes: dict[str, Any], handle: Callable[[], Any]) -> Any:
    """Change headers for one call only: some transports requeue from the message object."""
    original = message.headers
    message.headers = {**original, **changes}
    try:
        return handle()
    finally:
        message.headers = original


def _delivery_info(message: Any) -> dict[str, Any]:
    info = message.delivery_info or {}
    return {
        "exchange": info.get("exchange"),
        "routing_key": info.get("routing_key"),
        "priority": (message.properties or {}).get("priority"),
        "redelivered": info.get("redelivered", False),
    }
