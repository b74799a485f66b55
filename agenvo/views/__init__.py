"""Views: what follows from the log, worked out by folding each message in once.

A view's state is kept in a cache outside the room. The cache holds names and ids, never a body,
and may be deleted or missing at any time. It is used only while the room still has the last
message that went into it.
"""

from __future__ import annotations

import os
from binascii import crc32

from ..files import digest, own_folder, read_file, replace_file
from ..listener import Listener
from ..message import compact, load
from ..query import Query

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeVar

    from ..message import Message
    from ..store import Store

    V = TypeVar("V", bound="View")

_SAVE_EVERY = 20_000  # messages, so that a fold that is cut short has not been in vain


class View:
    """A subclass folds messages into `state`, which is JSON."""

    NAME = ""  # of its cache; a change to the state's shape or meaning takes a new one
    EXACT = False  # whether to start again when older messages were added or deleted

    def __init__(self, state: dict[str, Any]) -> None:
        self.state = state

    def wanted(self, names: list[str]) -> list[str]:
        """Return those of these files that have to be opened."""
        return names

    def add(self, message: Message) -> None:
        raise NotImplementedError


class Cache:
    """A view's `state` after the file `last`. `checksum` covers the names of all up to there."""

    def __init__(self, identity: str, kind: type[View]) -> None:
        folder = own_folder("XDG_CACHE_HOME", "~/.cache")
        self._path = folder and os.path.join(folder, f"{digest(identity)}.{kind.NAME}")
        self._data = b""
        try:
            self._data = read_file(self._path)
            if self._data[:8] != b"%08x" % crc32(self._data[8:]):
                raise ValueError("it is damaged")
            self.last, self.checksum, self.revision, self.skipped, self.state = load(self._data[8:])
        except (OSError, ValueError):
            self.clear()

    def clear(self) -> None:
        self.last, self.checksum, self.revision, self.skipped, self.state = "", 0, "", [], {}

    def move_past(self, names: list[str]) -> None:
        if names:
            self.last, self.checksum = names[-1], _checksum(names, self.checksum)

    def save(self) -> None:
        data = compact([self.last, self.checksum, self.revision, self.skipped, self.state])
        data = b"%08x" % crc32(data) + data
        try:
            if self._path and self.last and data != self._data:
                os.makedirs(os.path.dirname(self._path), 0o700, exist_ok=True)
                replace_file(self._path, data, 0o600, durable=False)
        except OSError:
            pass  # the next fold starts from further back


def fold(
    store: Store,
    warn: Callable[[str], None],
    kind: type[V],
    said: tuple[str, Message] | None = None,
) -> V:
    """Return the view of the room as it is now.

    A speaker can give the id that it spoke above, and its message. If the cache ends at that id,
    the view as of that message needs no listing.
    """
    cache = Cache(store.identity(), kind)
    listener = Listener(store, warn, Query(None, all=True))
    if said and cache.last and cache.last[:36] == said[0]:
        names = [said[1].file]
    else:
        names = _unfolded(store, listener, cache, kind)
    view = kind(cache.state)
    listener.skipped = cache.skipped.append
    for start in range(0, len(names), _SAVE_EVERY):
        batch = names[start : start + _SAVE_EVERY]
        wanted = view.wanted(batch)
        for message in listener.read(wanted):
            view.add(message)
        # The listener stops before a file that is still being written.
        held = listener.held if listener.held[:36] > listener.position else "~"
        cache.move_past([name for name in batch if name < held])
        if held != "~":
            break
        if start + _SAVE_EVERY < len(names):
            cache.save()
    cache.save()
    return view


def _unfolded(store: Store, listener: Listener, cache: Cache, kind: type[View]) -> list[str]:
    """Return the files that the cache lacks, after clearing it if it no longer fits the room."""
    revision = store.revision() if kind.EXACT else ""
    audit = kind.EXACT and not (revision and revision == cache.revision)
    last = cache.last[:36]  # by id, since a file system may list a name in another case
    listed = store.names("" if audit else last)
    names = [name for name in listed if name[:36] > last]
    folded = listed[: len(listed) - len(names)]
    fits = _checksum(folded) == cache.checksum if audit else bool(folded)
    # A file that was damaged may have been mended. If not, this names it again.
    if cache.last and (not fits or any(listener.read(cache.skipped))):
        cache.clear()
        names = listed if audit else store.names("")
    listener.seek("")
    listener.held = ""
    cache.revision = revision
    return names


def _checksum(names: list[str], earlier: int = 0) -> int:
    return crc32("".join(names).encode(), earlier)
