"""Blobs in S3, each a few objects under ``<prefix>/<key>/``; docs/stores.md has the protocol."""

from __future__ import annotations

import re
import secrets
import time
from contextlib import closing, suppress
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote

from .base import ATTEMPTS, PerProcess, Store, require

_OBJECT = re.compile("(alive-until)-([0-9]{12})|(condemned|data)-([0-9a-f]{32})")
_ENDPOINT = re.compile(r"https?://[^@\s/]+(/[^@\s]*)?")
_PASSING_CODES = ("RequestTimeout", "SlowDown", "OperationAborted")


class _Listing(NamedTuple):
    leases: list[int]
    sizes: dict[str, int]  # of each copy of the data, by its id
    condemned: set[str]

    def has_safe_copy(self, size: int | None) -> bool:
        return any(copy not in self.condemned and size in (None, found) for copy, found in self.sizes.items())


class S3Store(Store):
    """The store of an ``s3://`` URL. Credentials come from boto3's usual sources."""

    def __init__(self, rest_of_url: str) -> None:
        path, _, query = rest_of_url.partition("?")
        self._bucket, _, prefix = path.partition("/")
        if not re.fullmatch("[A-Za-z0-9._-]+", self._bucket):
            raise ValueError("bad store URL: it must be s3://bucket/prefix, with no credentials or port")
        if "#" in rest_of_url:
            raise ValueError("bad store URL: write # as %23")
        segments = [segment for segment in unquote(prefix).split("/") if segment]
        if "." in segments or ".." in segments:
            raise ValueError("bad store URL: the prefix must not have . or .. as a part")
        self._prefix = "".join(segment + "/" for segment in segments)
        parameters = parse_qsl(query, keep_blank_values=True)
        self._options = dict(parameters)
        if self._options.keys() - {"region", "endpoint_url"} or len(self._options) < len(parameters):
            raise ValueError("bad store URL: s3:// takes only the parameters region and endpoint_url, once each")
        if self._options.get("endpoint_url") and not _ENDPOINT.fullmatch(self._options["endpoint_url"]):
            raise ValueError("bad store URL: endpoint_url must be http://host or https://host, with no credentials")
        require("boto3", "s3")
        self.location = "s3://" + "/".join([self._bucket, *segments])
        self._client = PerProcess(self._new_client)

    def _new_client(self) -> Any:
        from boto3.session import Session
        from botocore.config import Config

        return Session().client(
            "s3",
            region_name=self._options.get("region") or None,
            endpoint_url=self._options.get("endpoint_url") or None,
            # One repeat replaces a connection that died while idle; the caller has the back-off.
            config=Config(connect_timeout=5, retries={"mode": "standard", "total_max_attempts": 2}),
        )

    def _object(self, key: str, name: str) -> dict[str, str]:
        return {"Bucket": self._bucket, "Key": f"{self._prefix}{key}/{name}"}

    def _list(self, key: str) -> _Listing:
        listing, folder = _Listing([], {}, set()), f"{self._prefix}{key}/"
        for page in self._client().get_paginator("list_objects_v2").paginate(Bucket=self._bucket, Prefix=folder):
            for entry in page.get("Contents", ()):
                match = _OBJECT.fullmatch(entry["Key"].rpartition(key + "/")[2])
                if not match:
                    continue
                if match[1]:
                    listing.leases.append(int(match[2]))
                elif match[3] == "data":
                    listing.sizes[match[4]] = entry["Size"]
                else:
                    listing.condemned.add(match[4])
        return listing

    def _get(self, key: str, size: int) -> bytes:
        for _ in range(ATTEMPTS):
            sizes = self._list(key).sizes
            if not sizes:
                raise self._missing(key)
            copy = next((copy for copy in sizes if sizes[copy] == size), min(sizes))
            self._check_size(key, sizes[copy], size)
            with suppress(self._client().exceptions.NoSuchKey):  # A sweep took this copy.
                reply = self._client().get_object(**self._object(key, "data-" + copy))
                with closing(reply["Body"]) as body:
                    self._check_size(key, reply["ContentLength"], size)
                    data: bytes = body.read()
                    return data
        raise self._contended(key)

    def _put(self, key: str, data: bytes, until: int) -> None:
        if not self._secure(key, self._list(key), until, len(data)):
            self._client().put_object(Body=data, **self._object(key, "data-" + secrets.token_hex(16)))

    def _prolong(self, key: str, until: int) -> bool:
        listing = self._list(key)
        return listing.has_safe_copy(None) and self._secure(key, listing, until, None)

    def _secure(self, key: str, listing: _Listing, until: int, size: int | None) -> bool:
        """Take out a lease, and say whether it covers a copy that no sweep will delete."""
        if max(listing.leases, default=-1) >= until:
            return listing.has_safe_copy(size)
        until += max(0, int(until - time.time()) // 100)  # Later senders then need no lease of their own.
        # Not empty: after an empty upload, older botocore hangs on that connection's next request.
        self._client().put_object(Body=b"\n", **self._object(key, f"alive-until-{until:012d}"))
        for lease in listing.leases[:2]:
            with suppress(self._client().exceptions.ClientError):  # A sweep removes what we may not.
                self._client().delete_object(**self._object(key, f"alive-until-{lease:012d}"))
        # A sweep condemns a copy and then looks for leases, so one of us sees the other.
        return listing.has_safe_copy(size) and self._list(key).has_safe_copy(size)

    def _is_passing(self, exc: Exception) -> bool:
        from botocore import exceptions

        if isinstance(exc, exceptions.ClientError):
            status = exc.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
            return bool(status >= 500 or status == 429 or exc.response.get("Error", {}).get("Code") in _PASSING_CODES)
        passing = (exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.IncompleteReadError, OSError)
        return isinstance(exc, passing) or type(exc).__module__.startswith("urllib3.")
