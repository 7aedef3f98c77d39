"""The options of ``install``, checked once."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from .stores import Store, open_store

_ATTRIBUTE = "_headroom_settings"


@dataclass
class Settings:
    """See ``install`` for the meaning of each field."""

    given_store: str | os.PathLike[str] | Store | None = field(repr=False)
    store_threshold: float
    store_timeout: float
    retention: float
    pinned: frozenset[str]
    max_restore_size: int
    max_body_size: int

    def __post_init__(self) -> None:
        for name in ("store_threshold", "store_timeout"):
            value = getattr(self, name)
            if not (isinstance(value, (int, float)) and value >= 0):
                raise ValueError(f"{name} is {value!r}; it must be a number, 0 or more")
        for name in ("retention", "max_restore_size", "max_body_size"):
            value = getattr(self, name)
            if not (isinstance(value, (int, float)) and 0 < value < float("inf")):
                raise ValueError(f"{name} is {value!r}; it must be a finite number above 0")
        self.store = _open(self.given_store)  # A bad URL fails at start-up, not at the first large header.

    def __reduce__(self) -> tuple[Any, ...]:
        return Settings, tuple(getattr(self, option.name) for option in fields(self))

    def attach_to(self, app: Any) -> None:
        setattr(app, _ATTRIBUTE, self)


def _open(store: str | os.PathLike[str] | Store | None) -> Store | None:
    if isinstance(store, os.PathLike):
        store = Path(store).absolute().as_uri()
    if isinstance(store, str):
        return open_store(store) if store else None
    if store is not None and not all(hasattr(store, name) for name in ("get", "put", "renew", "location")):
        raise TypeError(f"store is a {type(store).__name__}; it must be a URL, or have get, put, renew and location")
    return store


def settings_of(app: Any) -> Settings:
    """Return the settings of an app that has the plug-in."""
    settings: Settings = getattr(app, _ATTRIBUTE)
    return settings


def is_installed(app: Any) -> bool:
    return hasattr(app, _ATTRIBUTE)
