"""The contract that every store keeps. Stores move names and bytes, and know no speakers."""

from __future__ import annotations

import os
import re

from ..errors import InputError
from ..message import is_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator
    from typing import Protocol

    from ..message import Damaged, Draft, Message

    class Watch(Protocol):
        def wait(self, position: str, deadline: float) -> list[str] | None:
            """Sleep for at most 0.1 s. Return the names that are known to come right after
            `position`, which may be none, or None when it is time to list the room."""

        def disturbed(self) -> bool:
            """Whether, since the last call, another room has taken this one's place, or a
            message has come below the position."""

        def close(self) -> None: ...

    class Store(Protocol):
        name: str

        def identity(self) -> str: ...

        def exists(self) -> bool: ...

        def append(self, draft: Draft) -> Message:
            """Seal the draft above every stored message and publish it whole, durably, and
            after every lower message that will ever be published."""

        def finish(self) -> None:
            """Publish the message that a stopped writer has claimed a place for, if any."""

        def names(self, start: str, stop: str = "", newest: int = 0) -> list[str]:
            """Return the message names between two bounds, or the `newest` of them, sorted.
            None that is lower than the last of them will appear later."""

        def read(self, names: list[str]) -> Iterator[bytes | Damaged | None]:
            """Yield each one's bytes, why it can't be a message, or None if it was deleted.
            Raise StoreError at the first that can't be read."""

        def age(self, name: str) -> float:
            """Seconds, at the least, since the file was last written to."""

        def revision(self, period: float) -> str:
            """Text that changes when older messages may have been added or deleted; '' if
            that can't be told just now. A store that never can changes it once a `period`.
            It serves views, and never decides what is heard."""

        def said_since(self, message_id: str) -> list[str] | None:
            """The names after this id, if it is known without a listing that the room has not
            changed otherwise since. It serves views too."""

        def written_at(self, name: str) -> float | None:
            """When the file was written, at the latest, by the store's clock; None if gone."""

        def clock(self) -> float:
            """The time by the store's own clock, which only a writer can learn."""

        def delete(self, names: list[str]) -> None:
            """Delete these messages for good, with any copies that ordering has made."""

        def watch(self) -> Watch: ...


# As a directory, each of these would take a message that was meant for a server.
_MISTYPED = r"""(?ix) \s*https?(:|;?//) | [^:/]*https?://
    | (localhost | (\d+\.){3}\d+ | ([\w-]+\.)+[a-z]+ | \[[\da-f:]+\]) :\d+ (/|$)
    | [\w-]+ :9876 (/|$)"""


def open_store(location: str, hurried: bool = False, traceless: bool = False) -> Store:
    """Return the store for a path or a URI, without touching it."""
    if not location or "\0" in location:
        raise InputError("the room is empty or holds a NUL; give a directory or a URI")
    unusual = ":" in location or "//" in location  # a plain path need not compile the pattern
    if unusual and re.match(_MISTYPED, location) and not os.path.isdir(location):
        raise InputError(
            "the room looks like a server's address; write it like http://host:9876, "
            "or begin a directory's name with ./"
        )
    if "://" in location:
        from .uri import Uri

        uri = Uri(location)
        if not uri.is_local:
            from .objects import ObjectStore

            return ObjectStore(uri, hurried)
        location = uri.directory()
    from .local import LocalStore

    path = os.path.expanduser(location)
    if path == "~" or path.startswith("~/"):
        raise InputError("there is no home directory for ~ to mean; give the room's full path")
    return LocalStore(path, traceless)


def select(listing: Iterable[str], start: str, stop: str = "", newest: int = 0) -> list[str]:
    """Return the message names in a raw listing that `Store.names` asks for."""
    if stop:
        names = [name for name in listing if start < name < stop]
    else:
        names = [name for name in listing if name > start]
    if newest and len(names) > 8 * newest:
        from heapq import nlargest

        top = list(filter(is_name, nlargest(2 * newest, names)))
        if len(top) >= newest:
            return top[:newest][::-1]
    return sorted(filter(is_name, names))[-newest:]


def without_gaps(look: Callable[[str], tuple[list[str], bool]], start: str, stop: str) -> list[str]:
    """Return names with none missing in between, from listings that are not snapshots.

    `look(stop)` lists once, and tells whether the room stood still meanwhile. One pass can miss
    an older new name and see a newer one. Messages appear in order, though, so all up to the
    first pass's highest are in place before a second pass begins.
    """
    names, still = look(stop)
    if still or not names or names[-1][:36] == start:  # the last leaves no room for a gap
        return names
    bound = names[-1] + "~"
    del names
    return look(bound)[0]
