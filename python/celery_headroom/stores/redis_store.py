"""Blobs in Redis, each a string under ``headroom:blob:<key>`` that expires by itself."""

from __future__ import annotations

import io
import math
import time

from .base import ATTEMPTS, BlobSizeError, PerProcess, Store, require
from .redis_url import RedisTarget

_PREFIX = "headroom:blob:"
_MAX_SIZE = 512 << 20
# redis-py holds a reply three times over, so a large blob is read in pieces.
_PIECE = 4 << 20

_PROLONGED = -1
# Returns _PROLONGED, or else the milliseconds of life that a blob of the wrong size hands on.
_PROLONG = """
local left = redis.call('PTTL', KEYS[1])
if left == -2 then return 0 end
if ARGV[2] ~= '' and redis.call('STRLEN', KEYS[1]) ~= tonumber(ARGV[2]) then
  redis.call('DEL', KEYS[1])
  return math.max(left, 0)
end
if left >= 0 and left < tonumber(ARGV[1]) then redis.call('PEXPIRE', KEYS[1], ARGV[1]) end
return -1
"""


class RedisStore(Store):
    """The store of a ``redis://``, ``rediss://``, ``redis+socket://`` or ``sentinel://`` URL."""

    def __init__(self, url: str) -> None:
        target = RedisTarget(url)
        require("redis", "redis")
        self.location = target.location
        self._client = PerProcess(target.client)

    def _get(self, key: str, size: int) -> bytes:
        name, client = _PREFIX + key, self._client()
        first = client.pipeline(transaction=False).strlen(name).getrange(name, 0, min(size, _PIECE)).exists(name)
        found, piece, exists = first.execute()
        if not exists:
            raise self._missing(key)
        self._check_size(key, found, size)
        data = io.BytesIO()
        while data.write(piece) and data.tell() < size:
            piece = client.getrange(name, data.tell(), data.tell() + _PIECE)
        if data.tell() < size:
            raise self._missing(key)
        return data.getvalue()

    def _put(self, key: str, data: bytes, until: int) -> None:
        if len(data) > _MAX_SIZE:
            raise BlobSizeError(f"a blob of {len(data)} bytes is more than the {_MAX_SIZE} that Redis takes")
        life = _milliseconds_to(until)
        for _ in range(ATTEMPTS):
            left = self._client().eval(_PROLONG, 1, _PREFIX + key, life, len(data))
            life = max(life, left)
            if left == _PROLONGED or self._client().set(_PREFIX + key, data, px=life, nx=True):
                return
        raise self._contended(key)

    def _prolong(self, key: str, until: int) -> bool:
        return bool(self._client().eval(_PROLONG, 1, _PREFIX + key, _milliseconds_to(until), "") == _PROLONGED)

    def _is_passing(self, exc: Exception) -> bool:
        from redis import exceptions

        if isinstance(exc, exceptions.AuthenticationError):
            return False
        passing = (exceptions.ConnectionError, exceptions.TimeoutError, exceptions.ReadOnlyError, OSError)
        return isinstance(exc, passing) or any(word in str(exc) for word in ("BUSY ", "READONLY ", "MASTER is down"))


def _milliseconds_to(until: int) -> int:
    """A life is sent as a span, so the server's clock does not matter."""
    return max(1, math.ceil((until - time.time()) * 1000))
