"""Blobs in a shared directory, each as ``<key>/until-<Unix seconds>``.

A blob's life is in its name, so prolonging it is one rename and a sweep can unlink only a
name that has expired. That needs no lock, and works between users of one group.
"""

from __future__ import annotations

import errno
import os
import re
import secrets
import shutil
import stat
from contextlib import suppress
from urllib.parse import unquote

from .base import ATTEMPTS, Store, StoreUnreachableError

_BLOB = re.compile("until-([0-9]{12})")
_LASTING_ERRORS = {errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR, errno.ENOSPC, errno.EDQUOT, errno.ELOOP}


class DirectoryStore(Store):
    """The store of a ``file://`` URL."""

    def __init__(self, rest_of_url: str) -> None:
        host, slash, path = rest_of_url.partition("/")
        if host.lower() not in ("", "localhost") or not slash:
            raise ValueError("bad store URL: a directory needs an absolute path, as in file:///var/lib/headroom")
        if "?" in path or "#" in path:
            raise ValueError("bad store URL: in a path, write ? and # as %3F and %23")
        self._root = os.path.normpath("/" + unquote(path, errors="surrogateescape").lstrip("/"))
        self.location = "file://" + self._root

    def _path(self, key: str, until: int) -> str:
        return os.path.join(self._root, key, _name(until))

    def _life(self, key: str) -> int | None:
        """Return the end of a blob's life, or None if there is no blob."""
        try:
            with os.scandir(os.path.join(self._root, key)) as entries:
                names = [entry.name for entry in entries if not (entry.is_symlink() or entry.is_dir())]
        except FileNotFoundError:
            return None
        return max((int(match[1]) for match in map(_BLOB.fullmatch, names) if match), default=None)

    def _get(self, key: str, size: int) -> bytes:
        for _ in range(ATTEMPTS):
            life = self._life(key)
            if life is None:
                if not os.path.isdir(self._root):
                    raise StoreUnreachableError(f"{self.location}: there is no such directory; is it mounted?")
                raise self._missing(key)
            with suppress(FileNotFoundError), open(self._path(key, life), "rb") as file:
                self._check_size(key, os.fstat(file.fileno()).st_size, size)
                return file.read(size)
        raise self._contended(key)

    def _put(self, key: str, data: bytes, until: int) -> None:
        if not self._prolong(key, until, len(data)):
            # A file that was cut short is replaced, and hands on its life.
            self._write(key, data, max(until, self._life(key) or 0))

    def _prolong(self, key: str, until: int, size: int | None = None) -> bool:
        for _ in range(ATTEMPTS):
            life = self._life(key)
            if life is None:
                return False
            with suppress(FileNotFoundError):
                if size not in (None, os.stat(self._path(key, life)).st_size):
                    return False
                if life < until:
                    os.rename(self._path(key, life), self._path(key, until))
                self._sync(key)
                return True
        raise self._contended(key)

    def _write(self, key: str, data: bytes, until: int) -> None:
        if not os.path.isdir(self._root):
            os.makedirs(os.path.dirname(self._root), exist_ok=True)
            with suppress(FileExistsError):
                _make_directory(self._root)
        draft = os.path.join(self._root, ".draft-" + secrets.token_hex(16))
        _make_directory(draft)
        try:
            with open(os.path.join(draft, _name(until)), "xb") as file:
                _set_mode(file.name, 0o640)
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            self._publish(draft, key, until)
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    def _publish(self, draft: str, key: str, until: int) -> None:
        for _ in range(ATTEMPTS):
            try:
                os.rename(draft, os.path.join(self._root, key))
            except OSError as exc:
                if exc.errno not in (errno.EEXIST, errno.ENOTEMPTY):
                    raise
                try:
                    os.rename(os.path.join(draft, _name(until)), self._path(key, until))
                except FileNotFoundError:
                    continue  # A sweep has just removed the directory.
            with suppress(FileNotFoundError):  # A sweep may take a blob that has expired already.
                self._sync(key)
            return
        raise self._contended(key)

    def _sync(self, key: str) -> None:
        for directory in (os.path.join(self._root, key), self._root):
            descriptor = os.open(directory, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            except OSError as exc:
                if exc.errno not in (errno.EINVAL, errno.ENOTSUP):  # SMB cannot sync a directory.
                    raise
            finally:
                os.close(descriptor)

    def _is_passing(self, exc: Exception) -> bool:
        return isinstance(exc, OSError) and exc.errno not in _LASTING_ERRORS


def _name(until: int) -> str:
    return f"until-{until:012d}"


def _make_directory(path: str) -> None:
    os.mkdir(path, 0o770)
    _set_mode(path, 0o770 | (os.stat(path).st_mode & stat.S_ISGID))


def _set_mode(path: str, mode: int) -> None:
    """Undo the umask, except on a mount that fixes the modes itself."""
    with suppress(PermissionError):
        os.chmod(path, mode)
