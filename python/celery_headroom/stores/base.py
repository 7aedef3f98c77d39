"""What all stores share: the interface, the errors and the rule for keys."""

from __future__ import annotations

import math
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from ..errors import HeadroomError

_KEY = re.compile("[0-9a-f]{64}")
_LAST_SECOND = 253402300799  # of the year 9999

# A step is repeated only when another process got in between, so this is never reached in earnest.
ATTEMPTS = 100


class StoreError(HeadroomError):
    """A store failed. Each subclass takes one message, so that a result backend can rebuild it."""


class BlobMissingError(StoreError):
    """The store has no blob for a key."""


class BlobSizeError(StoreError):
    """A blob is not of the size that its pointer says, or is too large."""


class InvalidKeyError(StoreError):
    """A key is not a SHA-256 in hex, so it could name something that is not a blob."""


class StoreUnreachableError(StoreError):
    """The store did not answer. A later attempt may succeed."""


def check_key(key: str) -> None:
    """Refuse a key that could leave a store's directory or prefix."""
    if not isinstance(key, str) or not _KEY.fullmatch(key):
        raise InvalidKeyError(f"the blob key {key!r:.80} is not 64 lower-case hex digits")


class Store(ABC):
    """Blobs by key. Safe for threads, greenlets and forks. Times are Unix seconds."""

    location: str
    """The store's URL, without credentials."""

    def get(self, key: str, size: int) -> bytes:
        """Return a blob. One of another size is refused without being read."""
        with self._using(key):
            return self._get(key, size)

    def put(self, key: str, data: bytes, until: float) -> None:
        """Make a blob readable until a time. One that is there already is only prolonged."""
        with self._using(key):
            self._put(key, data, _whole_seconds(until))

    def renew(self, key: str, until: float) -> None:
        """Prolong a blob's life, and never shorten it. Raises BlobMissingError if it is gone."""
        with self._using(key):
            if not self._prolong(key, _whole_seconds(until)):
                raise self._missing(key)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.location}>"

    @abstractmethod
    def _get(self, key: str, size: int) -> bytes: ...

    @abstractmethod
    def _put(self, key: str, data: bytes, until: int) -> None: ...

    @abstractmethod
    def _prolong(self, key: str, until: int) -> bool:
        """Return False if there is no blob to prolong."""

    @abstractmethod
    def _is_passing(self, exc: Exception) -> bool:
        """Say whether a later attempt may get past an error."""

    @contextmanager
    def _using(self, key: str) -> Iterator[None]:
        check_key(key)
        try:
            yield
        except StoreError:
            raise
        except Exception as exc:
            # Celery raises its time limit inside whatever code is running.
            if type(exc).__module__.startswith(("billiard.", "celery.")):
                raise
            kind = StoreUnreachableError if self._is_passing(exc) else StoreError
            raise kind(f"{self.location}: {type(exc).__name__}: {exc}") from None

    def _missing(self, key: str) -> BlobMissingError:
        return BlobMissingError(f"{self.location} has no blob {key}: it expired, or the sender uses another store")

    def _contended(self, key: str) -> StoreUnreachableError:
        return StoreUnreachableError(f"{self.location}: blob {key} keeps changing")

    def _check_size(self, key: str, found: int, size: int) -> None:
        if found != size:
            raise BlobSizeError(f"blob {key} in {self.location} has {found} bytes, and its pointer says {size}")


def _whole_seconds(until: float) -> int:
    return math.ceil(min(max(until, 0), _LAST_SECOND))


def require(module: str, extra: str) -> None:
    """Fail at start-up if a library is missing, without paying for its import."""
    if find_spec(module) is None:
        raise ImportError(f"this store needs {module}: pip install 'celery-headroom[{extra}]'")


class PerProcess:
    """A client that is made on first use, and again after a fork.

    It takes no lock, which a fork could copy while it is held: racing threads each make one.
    """

    def __init__(self, make: Callable[[], Any]) -> None:
        self._make = make
        self._made: tuple[int, Any] = (-1, None)

    def __call__(self) -> Any:
        if self._made[0] != os.getpid():
            self._made = (os.getpid(), self._make())
        return self._made[1]
