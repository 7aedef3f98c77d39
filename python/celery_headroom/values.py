"""The JSON of a blob, and which values each way of travelling keeps intact."""

from __future__ import annotations

import json
from base64 import b64decode, b64encode
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any, Callable, Iterator
from uuid import UUID

from .version import JSON_HAS_ENVELOPES

_ENVELOPE_KEYS = {"__type__", "__value__"}
_PLAIN = (type(None), str, int, float)
_ENVELOPED = (bytes, date, time, Decimal, UUID)

_DECODERS: dict[str, Callable[[Any], Any]] = {
    "bytes": str.encode,
    "base64": lambda text: b64decode(text, validate=True),
    "datetime": lambda text: datetime.fromisoformat(text.replace("Z", "+00:00")),
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "decimal": Decimal,
    "uuid": lambda fields: UUID(fields["hex"]),
}

#: What decoding malformed JSON or a malformed envelope raises.
DECODE_ERRORS = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)


def dumps(value: Any) -> bytes:
    """Encode a value so that equal values give equal bytes."""
    text = json.dumps(value, default=seal, ensure_ascii=False, separators=(",", ":"), sort_keys=True)
    return text.encode("utf-8", "backslashreplace")  # A lone surrogate becomes its JSON escape.


def loads(text: str) -> Any:
    return json.loads(text, object_hook=_open)


def open_envelopes(value: Any) -> Any:
    """Decode the envelopes that Celery 5.2 left as dicts. Other dicts stay as they are."""
    if isinstance(value, list):
        return [open_envelopes(item) for item in value]
    if not isinstance(value, dict):
        return value
    try:
        return _open({key: open_envelopes(item) for key, item in value.items()})
    except DECODE_ERRORS:
        return value


def blob_carries(value: Any) -> bool:
    return all(isinstance(leaf, _PLAIN + _ENVELOPED) for leaf in _leaves(value))


def holds_bytes(value: Any) -> bool:
    return any(isinstance(leaf, bytes) for leaf in _leaves(value))


def serializer_carries(serializer: str, value: Any) -> bool:
    """Tell whether a message body in this serializer can hold a value."""
    if serializer == "pickle" or (serializer == "json" and JSON_HAS_ENVELOPES):
        return True
    if serializer == "msgpack":
        return all(
            -(2**63) <= leaf < 2**64 if isinstance(leaf, int) else isinstance(leaf, (*_PLAIN, bytes))
            for leaf in _leaves(value)
        )
    return all(isinstance(leaf, _PLAIN) for leaf in _leaves(value))


def mimics_envelope(value: Any) -> bool:
    """Tell whether a value holds a dict that kombu's JSON reader would take for an envelope."""
    return JSON_HAS_ENVELOPES and any(
        isinstance(leaf, dict) and leaf.keys() == _ENVELOPE_KEYS for leaf in _leaves(value)
    )


def _leaves(value: Any) -> Iterator[Any]:
    """Yield what a value's lists and dicts hold. A dict that JSON would alter is a leaf."""
    if isinstance(value, dict) and value.keys() != _ENVELOPE_KEYS and all(isinstance(key, str) for key in value):
        value = list(value.values())
    if isinstance(value, (list, tuple)):
        for item in value:
            yield from _leaves(item)
    else:
        yield value


def seal(value: Any) -> dict[str, Any]:
    """Return the envelope of a value that JSON has no form for."""
    content: Any
    if isinstance(value, bytes):
        kind, content = "base64", b64encode(value).decode()
    elif isinstance(value, datetime):
        kind, content = "datetime", value.isoformat()
    elif isinstance(value, date):
        kind, content = "date", value.isoformat()
    elif isinstance(value, time):
        kind, content = "time", value.isoformat()
    elif isinstance(value, Decimal):
        kind, content = "decimal", str(value)
    elif isinstance(value, UUID):
        kind, content = "uuid", {"hex": value.hex}
    else:
        raise TypeError(f"a blob cannot hold a {type(value).__name__}")
    return {"__type__": kind, "__value__": content}


def _open(fields: dict[str, Any]) -> Any:
    if fields.keys() != _ENVELOPE_KEYS:
        return fields
    return _DECODERS[fields["__type__"]](fields["__value__"])
