"""Where blobs live: a shared directory, Redis or S3, laid out as docs/stores.md says."""

from __future__ import annotations

import re

from .base import (
    BlobMissingError,
    BlobSizeError,
    InvalidKeyError,
    Store,
    StoreError,
    StoreUnreachableError,
    check_key,
)
from .directory import DirectoryStore
from .redis_store import RedisStore
from .redis_url import DEFAULT_PORTS
from .s3_store import S3Store

__all__ = [
    "BlobMissingError",
    "BlobSizeError",
    "InvalidKeyError",
    "Store",
    "StoreError",
    "StoreUnreachableError",
    "check_key",
    "open_store",
]


def open_store(url: str) -> Store:
    """Return the store that a URL names. It connects on first use.

    Raises ValueError for a bad URL, and ImportError if the store's extra is not installed.
    """
    if not isinstance(url, str):
        raise TypeError(f"the store must be a URL such as file:///var/lib/headroom, not a {type(url).__name__}")
    url = url.strip(" \t\r\n\ufeff")
    if re.search("[\x00-\x1f\x7f-\x9f]", url):
        raise ValueError("bad store URL: it holds a line break or another control character")
    scheme, separator, rest = url.partition("://")
    scheme = scheme.lower() if separator else ""
    if scheme == "file":
        return DirectoryStore(rest)
    if scheme == "s3":
        return S3Store(rest)
    if scheme in DEFAULT_PORTS:
        return RedisStore(url)
    raise ValueError(
        "bad store URL: it must start with file://, s3://, redis://, rediss://, redis+socket:// or sentinel://"
    )
