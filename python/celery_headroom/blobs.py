"""Reading and writing the store, with back-off while it is unreachable."""

from __future__ import annotations

import logging
import random
import time
from functools import partial
from typing import Callable, Mapping, TypeVar

from .errors import StoreNotConfiguredError
from .pointer import Blob
from .settings import Settings
from .stores import BlobMissingError, Store, StoreError, StoreUnreachableError

logger = logging.getLogger("celery_headroom")

_FIRST_WAIT = 0.1
_LONGEST_WAIT = 5.0

T = TypeVar("T")


def fetch(settings: Settings, blob: Blob) -> bytes:
    if settings.store is None or blob.key is None:
        raise StoreNotConfiguredError(f"{blob.label} is in a store: pass store= to celery_headroom.install")
    try:
        return _with_back_off(partial(settings.store.get, blob.key, blob.size), settings.store_timeout)
    except StoreError as exc:
        raise type(exc)(f"{blob.label}: {exc}") from None


def save(settings: Settings, uploads: Mapping[str, bytes], present: set[str], due: float) -> None:
    """Make blobs outlive a task that is due at a time. The keys in ``present`` are only renewed."""
    store, until = settings.store, due + settings.retention
    if store is None:
        return
    renewed = {key for key in present if _renew(store, key, until)}
    for key in uploads.keys() - renewed:
        _with_back_off(partial(store.put, key, uploads[key], until), settings.store_timeout)


def _renew(store: Store, key: str, until: float) -> bool:
    """Return False if the blob is gone. After any other failure it has its old life."""
    try:
        store.renew(key, until)
    except BlobMissingError:
        logger.warning("could not renew blob %s: it is gone", key)
        return False
    except StoreError as exc:
        logger.warning("could not renew blob %s: %s", key, exc)
    return True


def _with_back_off(attempt: Callable[[], T], timeout: float) -> T:
    deadline = time.monotonic() + timeout
    wait = _FIRST_WAIT
    while True:
        try:
            return attempt()
        except StoreUnreachableError as exc:
            pause = min(random.uniform(wait / 2, wait), deadline - time.monotonic())
            if pause <= 0:
                raise
            logger.warning("trying the store again in %.1f s: %s", pause, exc)
        time.sleep(pause)
        wait = min(2 * wait, _LONGEST_WAIT)
