"""Decides which headers leave the table, and where they go."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Mapping

from . import guards, names, pointer, table, values
from .errors import HeaderOverflowError, UnsupportedValueError
from .settings import Settings
from .version import JSON_HAS_ENVELOPES


@dataclass
class Moves:
    """The headers that leave a table, by destination."""

    embed: dict[str, Any] = field(default_factory=dict)
    inline: dict[str, Any] = field(default_factory=dict)
    stored: dict[str, Any] = field(default_factory=dict)

    @property
    def need_stand_in(self) -> bool:
        return bool(self.inline or self.stored)

    def remaining(self, headers: Mapping[Any, Any]) -> dict[Any, Any]:
        moved = {*self.embed, *self.inline, *self.stored}
        return {name: value for name, value in headers.items() if name not in moved}


@dataclass(frozen=True)
class Route:
    """What limits the way that one task's headers travel."""

    #: False for a later step, whose embed is not ours to fill.
    has_embed: bool = True
    #: A retry must show the task the very values that it saw before.
    retry: bool = False
    #: A retry sends headers the way that they came: the blobs are there already, and
    #: other workers may have no store yet.
    through_store: frozenset[str] = frozenset()
    past_store: frozenset[str] = frozenset()


class Budget:
    """The rules for one message, and the blobs that it needs in the store."""

    def __init__(self, settings: Settings, serializer: str, frame_max: int | None) -> None:
        """``frame_max`` is None on a transport that has no frames, such as Redis."""
        self.settings = settings
        self.serializer = serializer
        self.frame_max = frame_max
        # Without frames there is a limit only for the store's sake.
        unlimited = frame_max is None and settings.store is None
        self.limit = float("inf") if unlimited else table.limit_for(frame_max or table.DEFAULT_FRAME_MAX)
        #: Blobs that this message adds, by key.
        self.uploads: dict[str, bytes] = {}
        #: Keys in pointers that it only passes on.
        self.passed_keys: set[str] = set()

    def carries(self, name: Any, value: Any, *, exactly: bool = False) -> bool:
        """Tell whether the transport takes a header to the worker."""
        if self.frame_max is not None:
            return table.carries({name: value}, exactly=exactly)
        if JSON_HAS_ENVELOPES:
            return True
        # Celery 5.2 writes times, decimals and UUIDs as text, which its producers are used to.
        return values.serializer_carries("json", value) if exactly else not values.holds_bytes(value)

    def plan(self, task: str, headers: Mapping[Any, Any], overhead: int, route: Route) -> Moves:
        """Move as little as possible. ``overhead`` is the rest of the frame."""
        disguised = guards.is_stand_in(headers)
        sizes = {name: table.entry_size(name, value) for name, value in headers.items()}
        movable = [name for name in headers if self._is_movable(name, headers[name], disguised)]
        movable.sort(key=lambda name: (-sizes[name], name))
        crowding = {name for name in movable if sizes[name] > self.limit or name in route.through_store}
        # Those leave anyway, and an exact look at them would copy them.
        unfit = {
            name
            for name in movable
            if name not in crowding and not self.carries(name, headers[name], exactly=route.retry)
        }
        size = overhead + sum(cost for name, cost in sizes.items() if name not in crowding and name not in unfit)
        staying = (name for name in movable if name not in crowding and name not in unfit)

        # The pointer takes room too, but how much is known only after the choice.
        pointer_size = 0
        while True:
            while size + pointer_size > self.limit:
                name = next(staying, None)
                if name is None:
                    break
                crowding.add(name)
                size -= sizes[name]
            leaving = {name: headers[name] for name in movable if name in crowding or name in unfit}
            moves = Moves(embed=leaving) if disguised else self._divide(leaving, crowding, route)
            needed = pointer.size_bound(task, moves.stored, moves.inline) if moves.need_stand_in else 0
            if needed <= pointer_size:
                break
            pointer_size = needed

        if moves.need_stand_in and pointer.HEADER in headers and pointer.HEADER not in moves.stored:
            moves.embed.pop(pointer.HEADER, None)  # A user's own header of that name makes way.
            moves.inline[pointer.HEADER] = headers[pointer.HEADER]
        return moves

    def _is_movable(self, name: Any, value: Any, disguised: bool) -> bool:
        if (name == pointer.HEADER and disguised) or (name == "headers" and not isinstance(value, dict)):
            return False
        return isinstance(name, str) and name not in names.FIXED and name not in self.settings.pinned

    def _divide(self, leaving: dict[str, Any], crowding: set[str], route: Route) -> Moves:
        moves = Moves()
        for name, value in leaving.items():
            stored = name in crowding and self._belongs_in_store(name, value, route)
            embedded = route.has_embed and values.serializer_carries(self.serializer, value)
            if (stored or not embedded) and values.blob_carries(value):
                (moves.stored if stored else moves.inline)[name] = value
            elif route.has_embed and not (self.serializer == "json" and values.mimics_envelope(value)):
                moves.embed[name] = value  # The serializer has the last word.
            else:
                raise UnsupportedValueError(
                    f"header {name!r} must leave the header table, so it can hold only JSON values, bytes, times, "
                    "decimals and UUIDs, and no dict with just the keys __type__ and __value__"
                )
        return moves

    def _belongs_in_store(self, name: str, value: Any, route: Route) -> bool:
        if self.settings.store is None or name in route.past_store:
            return False
        return name in route.through_store or table.value_size(value) >= self.settings.store_threshold

    def disguise(self, task: str, shadow: Any, moves: Moves) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return a stand-in's headers and its stop link, and note its blobs for the store."""
        stored, inline = pointer.pack(moves.stored, for_store=True), pointer.pack(moves.inline, for_store=False)
        self.uploads.update((blob.sha256, data) for blob, data in stored)
        headers = guards.stand_in_headers(pointer.Pointer(task, not shadow, [blob for blob, _ in stored + inline]))
        return headers, guards.stop_link(b"".join(data for _, data in inline))

    def check(self, task: Any, headers: Mapping[Any, Any], overhead: int) -> None:
        """Refuse what would break the connection. What cannot move may use up the reserve."""
        if self.frame_max is None:
            return
        size, room = overhead + table.entries_size(headers), self.frame_max - table.FRAME_ENVELOPE
        if size > room:
            sizes = sorted(((table.entry_size(*entry), str(entry[0])) for entry in headers.items()), reverse=True)
            largest = ", ".join(f"{name!r} ({size} bytes)" for size, name in sizes[:3])
            raise HeaderOverflowError(
                f"task {task!r}: the headers that cannot move need {size} bytes and the broker's frame "
                f"holds {room}; the largest are {largest}"
            )
        for name, value in headers.items():
            if not table.carries({name: value}):
                raise UnsupportedValueError(f"header {name!r} cannot move, and no AMQP table carries its value")
