"""Views: what follows from the log, worked out by folding each message in once.

A view's state is kept in a cache outside the room. The cache holds names, ids and tasks'
titles, and may be deleted or missing at any time. It is used only while the room still has the last
message that went into it.
"""

from __future__ import annotations

import json
import os
from binascii import crc32

from ..errors import StoreError
from ..files import digest, own_folder, read_file, remove_file, replace_file
from ..message import compact
from ..query import Query
from ..reader import Reader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeVar

    from ..message import Message
    from ..store import Store

    V = TypeVar("V", bound="View")

_SAVE_EVERY = 20_000  # messages, so that a fold that is cut short has not been in vain
_WORTH_SAVING = 20  # messages that were found without a listing; fewer are quicker to fold again


class View:
    """A subclass folds messages into `state`, which is JSON."""

    NAME = ""  # of its cache; a change to the state's shape or meaning takes a new one
    EXACT = False  # whether to start again when older messages were added or deleted
    AUDIT_SECONDS = 60  # how often to look for that, where it takes a listing of the whole room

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
        self._path = _folder() and os.path.join(_folder(), f"{digest(identity)}.{kind.NAME}")
        self.unsaved = 0  # how many messages' worth of work
        try:
            data = read_file(self._path)
            if data[:8] != b"%08x" % crc32(data[8:]):
                raise ValueError("it is damaged")
            self.last, self.checksum, self.revision, self.skipped, self.state = json.loads(data[8:])
        except (OSError, ValueError):
            self.clear()
        self._saved = self.last, self.checksum, self.revision

    def clear(self) -> None:
        self.last, self.checksum, self.revision, self.skipped, self.state = "", 0, "", [], {}
        self._saved, self.unsaved = ("", 0, ""), _WORTH_SAVING

    def move_past(self, names: list[str]) -> None:
        if names:
            self.last, self.checksum = names[-1], _checksum(names, self.checksum)
            self.unsaved += len(names)

    def save(self) -> None:
        reached = self.last, self.checksum, self.revision
        if (
            not self._path
            or not self.last
            or reached == self._saved
            or self.unsaved < _WORTH_SAVING
        ):
            return
        data, self._saved = compact([*reached, self.skipped, self.state]), reached
        self.unsaved = 0
        try:
            os.makedirs(os.path.dirname(self._path), 0o700, exist_ok=True)
            replace_file(self._path, b"%08x" % crc32(data) + data, 0o600, durable=False)
        except OSError:
            pass  # the next fold starts from further back


def forget(message_id: str) -> None:
    """Delete every cache that names a message, under any path that its room has had."""
    for name in os.listdir(_folder()) if os.path.isdir(_folder()) else ():
        try:
            if message_id.encode() in read_file(path := os.path.join(_folder(), name)):
                remove_file(path)
        except FileNotFoundError:
            pass
        except OSError as error:
            raise StoreError(f"can't clear the cache {path}: {error.strerror}; delete it") from None


def _folder() -> str:
    return own_folder("XDG_CACHE_HOME", "~/.cache")


def fold(store: Store, warn: Callable[[str], None], kind: type[V], cache: Cache | None = None) -> V:
    """Return the view of the room as it is now. A caller that gives the cache also saves it."""
    given, cache = bool(cache), cache or Cache(store.identity(), kind)
    listener = Reader(store, warn, Query(None, all=True))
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
    if not given:
        cache.save()
    return view


def _unfolded(store: Store, listener: Reader, cache: Cache, kind: type[View]) -> list[str]:
    """Return the files that the cache lacks, after clearing it if it no longer fits the room."""
    last = cache.last[:36]  # by id, since a file system may list a name in another case
    names = store.said_since(last) if last else None
    fits, revision, whole = True, cache.revision, None
    if names is None:
        cache.unsaved = _WORTH_SAVING
        revision = store.revision(kind.AUDIT_SECONDS) if kind.EXACT else ""
        audit = kind.EXACT and not (revision and revision == cache.revision)
        listed = store.names("" if audit else last)
        names = [name for name in listed if name[:36] > last]
        folded = listed[: len(listed) - len(names)]
        fits = _checksum(folded) == cache.checksum if audit else bool(folded)
        whole = listed if audit else None
    # A file that was damaged may have been mended. If not, this names it again.
    if cache.last and (not fits or any(listener.read(cache.skipped))):
        cache.clear()
        names = store.names("") if whole is None else whole
    listener.seek("")
    listener.held = ""
    cache.revision = revision
    return names


def _checksum(names: list[str], earlier: int = 0) -> int:
    return crc32("".join(names).encode(), earlier)
