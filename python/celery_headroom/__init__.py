"""Task headers of any size for Celery: call ``install(app)`` where the app is created."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Iterable

from .errors import (
    BlobCorruptError,
    HeaderOverflowError,
    HeadroomError,
    InvalidPointerError,
    StoreNotConfiguredError,
    UnknownFormatError,
    UnsupportedValueError,
)
from .hooks import hook
from .settings import Settings
from .stores import BlobMissingError, BlobSizeError, InvalidKeyError, Store, StoreError, StoreUnreachableError
from .version import __version__

if TYPE_CHECKING:
    from celery import Celery

__all__ = [
    "BlobCorruptError",
    "BlobMissingError",
    "BlobSizeError",
    "HeaderOverflowError",
    "HeadroomError",
    "InvalidKeyError",
    "InvalidPointerError",
    "Store",
    "StoreError",
    "StoreNotConfiguredError",
    "StoreUnreachableError",
    "UnknownFormatError",
    "UnsupportedValueError",
    "__version__",
    "install",
]


def install(
    app: Celery,
    store: str | os.PathLike[str] | Store | None = None,
    *,
    store_threshold: float = 0,
    store_timeout: float = 60,
    retention: float = 7 * 24 * 3600,
    pinned: Iterable[str] = (),
    max_restore_size: int = 1 << 30,
    max_body_size: int = 16 << 20,
) -> None:
    """Restore spilled headers before tasks run, and spill large ones when publishing.

    Call it before the worker starts. A second call replaces the options of the first.

    Args:
        app: The Celery app.
        store: A ``file://``, ``redis://`` or ``s3://`` URL, a ``Path`` or a ``Store``.
            Without one, headers that do not fit go into the message body.
        store_threshold: A header of fewer bytes goes into the body even with a store.
        store_timeout: Seconds for which an unreachable store is tried again.
        retention: Seconds for which a blob outlives its task's ETA or expiry.
        pinned: Headers that never move, such as those that an exchange routes on.
        max_restore_size: The most bytes of blobs that one task may bring.
        max_body_size: The largest body that spilling may produce on an AMQP broker.
    """
    settings = Settings(
        given_store=store,
        store_threshold=store_threshold,
        store_timeout=store_timeout,
        retention=retention,
        pinned=frozenset([pinned] if isinstance(pinned, str) else pinned),
        max_restore_size=max_restore_size,
        max_body_size=max_body_size,
    )
    hook(app, settings)
