"""Version 1 of the spill format: header values as blobs, and the pointer that lists them."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, Callable, Mapping, Sequence

from . import values
from .errors import BlobCorruptError, HeadroomError, InvalidPointerError, UnknownFormatError
from .names import RESERVED
from .stores import BlobSizeError, check_key
from .table import entry_size, text_size, value_size

VERSION = 1
HEADER = "headroom"

_OWN_BLOB_SIZE = 4096
_OWN_BLOBS = 8
_MAX_BLOBS = 64
_BLOB_ENTRY_SIZE = 208
_DIGEST = re.compile("[0-9a-f]{64}")


@dataclass(frozen=True)
class Blob:
    """One entry of a pointer. A json blob has no name, and an inline blob no key."""

    name: str | None
    encoding: str
    key: str | None
    size: int
    sha256: str

    @property
    def label(self) -> str:
        return "the blob of spilled headers" if self.name is None else f"header {self.name!r}"


@dataclass(frozen=True)
class Pointer:
    """The content of the ``headroom`` header."""

    task: str
    shadow: bool
    blobs: Sequence[Blob]

    def dumps(self) -> str:
        fields: dict[str, Any] = {"v": VERSION, "task": self.task}
        if self.shadow:
            fields["shadow"] = True
        fields["blobs"] = [
            {key: value for key, value in vars(blob).items() if value is not None} for blob in self.blobs
        ]
        return json.dumps(fields, ensure_ascii=False, separators=(",", ":"))


def size_bound(task: str, *groups: Mapping[str, Any]) -> int:
    """Return the most that a stand-in for these groups of headers adds to a table."""
    blobs = sum(_BLOB_ENTRY_SIZE + len(json.dumps(name)) for group in groups for name in _with_own_blobs(group))
    return 128 + text_size(task) + len(json.dumps(task)) + blobs + _BLOB_ENTRY_SIZE * sum(map(bool, groups))


def _with_own_blobs(headers: Mapping[str, Any]) -> list[str]:
    """Name the large values, which get blobs that tasks can share. The rest go into one."""
    large = [name for name, value in headers.items() if name and value_size(value) >= _OWN_BLOB_SIZE]
    return sorted(large, key=lambda name: (-entry_size(name, headers[name]), name))[:_OWN_BLOBS]


def pack(headers: Mapping[str, Any], *, for_store: bool) -> list[tuple[Blob, bytes]]:
    """Turn header values into blobs, in pointer order. A bytes value is not copied."""
    own = _with_own_blobs(headers)
    encoded = [_encode(name, headers[name]) for name in own]
    rest = {name: value for name, value in headers.items() if name not in own}
    if rest:
        encoded.append((None, "json", values.dumps(rest)))
    packed = []
    for name, encoding, data in encoded:
        digest = sha256(data).hexdigest()
        packed.append((Blob(name, encoding, digest if for_store else None, len(data), digest), data))
    return packed


def _encode(name: str, value: Any) -> tuple[str | None, str, bytes]:
    if isinstance(value, bytes):
        return name, "bytes", value
    if isinstance(value, str):
        try:
            return name, "text", value.encode()
        except UnicodeEncodeError:
            pass  # Only JSON can spell a lone surrogate.
    return None, "json", values.dumps({name: value})


def unpack(pointer: Pointer, inline: bytes, fetch: Callable[[Blob], bytes]) -> tuple[dict[str, Any], set[str]]:
    """Return a pointer's headers, and the names of the stored ones. ``fetch`` reads the store."""
    claimed = sum(blob.size for blob in pointer.blobs if blob.key is None)
    if claimed != len(inline):
        raise BlobSizeError(f"the message holds {len(inline)} bytes of inline headers, and its pointer says {claimed}")
    offset = 0

    def read(blob: Blob) -> bytes:
        nonlocal offset
        if blob.key is None:
            data = inline[offset : offset + blob.size]
            offset += blob.size
        else:
            data = fetch(blob)
        if len(data) != blob.size:
            raise BlobSizeError(f"{blob.label} has {len(data)} bytes, and its pointer says {blob.size}")
        if sha256(data).hexdigest() != blob.sha256:
            raise BlobCorruptError(f"{blob.label} does not match its SHA-256 {blob.sha256}")
        return data

    headers: dict[str, Any] = {}
    stored: set[str] = set()
    for blob in pointer.blobs:
        for name, value in _decode(blob, read).items():
            if name in RESERVED or name in headers:
                raise InvalidPointerError(f"spilled header {name!r} is named twice, or like a field of Celery's")
            headers[name] = value
            if blob.key is not None:
                stored.add(name)
    return headers, stored


def _decode(blob: Blob, read: Callable[[Blob], bytes]) -> dict[str, Any]:
    content: bytes | str = read(blob)
    try:
        if isinstance(content, bytes) and blob.encoding != "bytes":
            content = content.decode()  # Frees the bytes before JSON makes another copy.
        decoded = values.loads(str(content)) if blob.name is None else {blob.name: content}
    except values.DECODE_ERRORS as exc:
        raise BlobCorruptError(f"{blob.label} is not valid {blob.encoding} ({type(exc).__name__})") from None
    if not isinstance(decoded, dict):
        raise BlobCorruptError(f"{blob.label} is not a JSON object")
    return decoded


def addressee(text: Any) -> tuple[str | None, bool]:
    """Return ``task`` and ``shadow``, which every version has; no task if there is none."""
    try:
        fields = _fields(text)
    except InvalidPointerError:
        return None, False
    task = fields.get("task")
    return (task, fields.get("shadow") is True) if isinstance(task, str) and task else (None, False)


def keys_in(text: Any) -> list[str]:
    """Return a pointer's keys; none if it cannot be read, which is for its own task to report."""
    try:
        return [blob.key for blob in parse(text).blobs if blob.key]
    except HeadroomError:
        return []


def parse(text: Any) -> Pointer:
    """Read a pointer, and check all that can be checked without its blobs."""
    fields = _fields(text)
    version, blobs = fields.get("v"), fields.get("blobs")
    if type(version) is not int:
        raise InvalidPointerError("the headroom header has no version number")
    if version != VERSION:
        raise UnknownFormatError(
            f"the message uses spill format {version} and this worker knows {VERSION}: upgrade celery-headroom"
        )
    task, shadow = addressee(text)
    if task is None:
        raise InvalidPointerError("the headroom header names no task")
    if not isinstance(blobs, list) or not 0 < len(blobs) <= _MAX_BLOBS:
        raise InvalidPointerError(f"the headroom header must list 1 to {_MAX_BLOBS} blobs")
    return Pointer(task, shadow, [_parse_blob(blob) for blob in blobs])


def _fields(text: Any) -> dict[str, Any]:
    try:
        fields = json.loads(text)
    except values.DECODE_ERRORS:
        fields = None
    if not isinstance(fields, dict):
        raise InvalidPointerError("the headroom header is not a JSON object")
    return fields


def _parse_blob(fields: Any) -> Blob:
    if not isinstance(fields, dict):
        raise InvalidPointerError("a blob in the headroom header is not a JSON object")
    name, encoding, key = fields.get("name"), fields.get("encoding"), fields.get("key")
    size, digest = fields.get("size"), fields.get("sha256")
    if not isinstance(encoding, str) or encoding not in ("bytes", "text", "json"):
        raise InvalidPointerError("a blob's encoding must be bytes, text or json")
    if not (name is None if encoding == "json" else isinstance(name, str) and name):
        raise InvalidPointerError("a bytes or text blob must have a name, and a json blob none")
    if type(size) is not int or size < 0:
        raise InvalidPointerError("a blob's size must be a whole number, 0 or more")
    if not isinstance(digest, str) or not _DIGEST.fullmatch(digest):
        raise InvalidPointerError("a blob's sha256 must be 64 lower-case hex digits")
    if key is not None:
        if not isinstance(key, str):
            raise InvalidPointerError("a blob's key must be a string")
        check_key(key)
    return Blob(name, encoding, key, size, digest)
