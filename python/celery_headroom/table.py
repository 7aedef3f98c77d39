"""What py-amqp does with a header table: its size, and the values that survive."""

from __future__ import annotations

import marshal
from datetime import datetime
from decimal import Decimal
from math import inf, isfinite
from typing import Any, Collection, Mapping

DEFAULT_FRAME_MAX = 131072
SMALLEST_FRAME_MAX = 4096
FRAME_ENVELOPE = 8

_SHORT_STRING_MAX = 255
# py-amqp writes -2**31 in 64 bits, and a negative 64-bit integer comes back unsigned.
_INT32_MAX = 2**31 - 1
_STRING_PROPERTIES = ("correlation_id", "reply_to", "message_id", "type", "user_id", "app_id", "cluster_id")
# Class, weight, body size, flags and the table's length; then room for what kombu sets
# after us: content type and encoding, delivery mode, priority, expiration, timestamp
# and the compression header.
_FIXED_SIZE = 18 + 160
MAX_PROPERTIES_SIZE = _FIXED_SIZE + len(_STRING_PROPERTIES) * (1 + _SHORT_STRING_MAX)


def limit_for(frame_max: int) -> int:
    """Return the budget of a header frame, which leaves a reserve for what others add."""
    return frame_max - FRAME_ENVELOPE - max(frame_max // 8, 2048)


def text_size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode("utf-8", "surrogatepass"))


def value_size(value: Any) -> int:
    """Return a value's size in a table with its type tag; 9 for a type that has none."""
    if isinstance(value, str):
        return 5 + text_size(value)
    if isinstance(value, (bytes, bytearray)):
        return 5 + len(value)
    if value is None:
        return 1
    if isinstance(value, bool):
        return 2
    if isinstance(value, int):
        return 5 if abs(value) <= _INT32_MAX else 9
    if isinstance(value, dict):
        # Not entries_size, whose frames would exhaust the stack on a deep value.
        return 5 + sum(map(_key_size, value)) + sum(map(value_size, value.values()))
    if isinstance(value, (list, tuple)):
        return 5 + sum(map(value_size, value))
    return 6 if isinstance(value, Decimal) else 9


def entry_size(name: Any, value: Any) -> int:
    return _key_size(name) + value_size(value)


def _key_size(name: Any) -> int:
    return 1 + (len(name) if isinstance(name, bytes) else text_size(str(name)))


def entries_size(headers: Mapping[Any, Any]) -> int:
    return sum(entry_size(name, value) for name, value in headers.items())


def properties_size(properties: Mapping[str, Any]) -> int:
    """Return at least the size of all that a header frame holds beside the entries."""
    values = (properties.get(name) for name in _STRING_PROPERTIES)
    return _FIXED_SIZE + sum(1 + text_size(str(getattr(value, "name", value))) for value in values if value is not None)


def size_of_own(headers: Mapping[str, Any]) -> float:
    """Return about the size of Celery's own headers, which never move, with no loop in Python."""
    try:
        return len(marshal.dumps(headers, 2))  # type: ignore[arg-type]  # Version 2 is laid out much like a table.
    except ValueError:
        return inf


def size_if_plain(headers: Mapping[Any, Any]) -> float:
    """Return quickly at least the size of ordinary entries, or infinity to say "look closer"."""
    try:
        names = "".join(headers)
    except TypeError:
        return inf
    if not names.isascii() or (len(names) > _SHORT_STRING_MAX and max(map(len, headers)) > _SHORT_STRING_MAX):
        return inf
    return len(names) + len(headers) + _size_if_plain(headers.values())


def _size_if_plain(values: Collection[Any]) -> float:
    size: float = 9 * len(values)
    for value in values:
        if value is None:
            continue
        kind = type(value)
        if kind is str:
            size += len(value) if value.isascii() else 4 * len(value)
        elif kind is int:
            if not -_INT32_MAX <= value < 2**63:
                return inf
        elif kind is list:
            size += _size_if_plain(value)
        elif kind is dict:
            size += size_if_plain(value) if value else 0
        elif kind is not bool and not (kind is float and isfinite(value)):
            return inf
    return size


#: Entries up to this size suit every broker, so its frame size need not be asked.
ALWAYS_FITS = limit_for(SMALLEST_FRAME_MAX) - _FIXED_SIZE


def carries(value: Any, *, exactly: bool = False) -> bool:
    """Tell whether a table takes a value to the worker.

    py-amqp turns bytes that are UTF-8 into text, and cuts the zone and the fraction
    off a time. Python producers are used to that, so it counts only with ``exactly``.
    """
    if value is None or isinstance(value, str):
        return True
    if isinstance(value, bytes):
        return not (exactly and _is_utf8(value))
    if isinstance(value, int):
        return -_INT32_MAX <= value < 2**63
    if isinstance(value, float):
        return isfinite(value)
    if isinstance(value, dict):
        return all(_is_key(key) and carries(item, exactly=exactly) for key, item in value.items())
    if isinstance(value, (list, tuple)):
        return all(carries(item, exactly=exactly) for item in value)
    if isinstance(value, datetime):
        return value.year >= 1970 and not (exactly and (value.tzinfo or value.microsecond))
    if isinstance(value, Decimal):
        _, digits, exponent = value.as_tuple()
        if not isinstance(exponent, int) or not -255 <= exponent <= 0 or len(digits) > 10:
            return False
        return int("".join(map(str, digits))) <= _INT32_MAX
    return False


def _is_key(key: Any) -> bool:
    return isinstance(key, (str, bytes)) and value_size(key) - 5 <= _SHORT_STRING_MAX


def _is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True
