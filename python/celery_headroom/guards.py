"""The forms that make a worker without the plug-in fail visibly, and their removal.

They lean on Celery's internals; docs/spill-format.md says how each one works.
"""

from __future__ import annotations

from base64 import b64decode, b64encode
from datetime import date
from typing import Any, Mapping

from .errors import BlobCorruptError
from .pointer import HEADER, Pointer
from .values import seal
from .version import REQUEST_HAS_STAMPS

TEXT = "this task needs the celery-headroom plug-in on the worker"
STAND_IN = "celery.accumulate"

_TRIPWIRE_DATE = date(2000, 1, 1)
_TRIPWIRE_SECONDS = 946684800


def stop_link(inline: bytes = b"") -> dict[str, Any]:
    """Return a callback that no stock worker can parse, carrying the inline blobs."""
    kwargs = {"data": b64encode(inline).decode()} if inline else {}
    return {"task": STAND_IN, "subtask_type": TEXT, "args": [], "kwargs": kwargs, "options": {}, "immutable": False}


def is_stop_link(signature: Any) -> bool:
    return isinstance(signature, dict) and signature.get("subtask_type") == TEXT


def has_stop_link(links: Any) -> bool:
    return isinstance(links, (list, tuple)) and any(map(is_stop_link, links))


def split_stop_link(links: Any) -> tuple[list[Any] | None, bytes]:
    """Return the real callbacks, and the inline blobs that the stop link carried."""
    links = links if isinstance(links, (list, tuple)) else ()
    stop: dict[str, Any] = next(filter(is_stop_link, links), {})
    try:
        inline = b64decode((stop.get("kwargs") or {}).get("data", ""), validate=True)
    except (ValueError, TypeError, AttributeError):
        raise BlobCorruptError("the inline headers are not valid base64") from None
    return [link for link in links if not is_stop_link(link)] or None, inline


def stand_in_headers(pointer: Pointer) -> dict[str, Any]:
    headers = {"task": STAND_IN, HEADER: pointer.dumps()}
    return {**headers, "shadow": pointer.task} if pointer.shadow else headers


def is_stand_in(headers: Mapping[Any, Any]) -> bool:
    return headers.get("task") == STAND_IN and HEADER in headers


def retry_guard(headers: Mapping[str, Any], options: Mapping[str, Any], serializer: str) -> dict[str, Any]:
    """Return the embed entries that turn a stock worker's retry into a recorded failure."""
    overrides = {"headers": {"task": STAND_IN}, "link": [stop_link()]}
    guard: dict[str, Any] = {
        "stamped_headers": headers.get("stamped_headers") or [],
        "stamps": {**(headers.get("stamps") or {}), **overrides},
    }
    if not REQUEST_HAS_STAMPS:  # Workers as old as this process ignore stamps.
        exchange, key = options.get("exchange"), options.get("routing_key")
        target = {"exchange": getattr(exchange, "name", exchange)} if exchange else {"exchange": None, "queue": key}
        guard["delivery_info"] = {**target, "routing_key": key, **overrides}
    if serializer == "msgpack":
        from msgpack import Timestamp  # Optional, and present if it is the serializer.

        guard[TEXT] = Timestamp(_TRIPWIRE_SECONDS)
    elif serializer == "json":
        guard[TEXT] = seal(_TRIPWIRE_DATE)
    elif serializer in ("pickle", "yaml"):
        guard[TEXT] = _TRIPWIRE_DATE
    return guard


def remove_retry_guard(fields: dict[str, Any]) -> None:
    """Take any guard out of an embed dict or a request.

    The guard for 5.2 has replaced ``delivery_info``, which is then left absent.
    """
    if _is_guard(fields.get("delivery_info")):
        del fields["delivery_info"]
    if _is_guard(fields.get("stamps")):
        fields["stamps"] = {name: stamp for name, stamp in fields["stamps"].items() if name not in ("headers", "link")}
        fields["stamped_headers"] = fields.get("stamped_headers") or None
    fields.pop(TEXT, None)


def _is_guard(entry: Any) -> bool:
    return isinstance(entry, dict) and has_stop_link(entry.get("link"))
