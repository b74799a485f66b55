"""Where a listener goes on when the room no longer holds the last message that it heard.

As a rule it stays where it is, since what is said next has a higher id. That fails if the id came
from a fast clock, and the room then lost it: to a restore, a clean-up, or being made anew. New
messages may then sort below the position, among restored ones that were heard before. Only their
times tell the two apart.
"""

from __future__ import annotations

import time

from . import ids
from .message import Damaged, decode, timestamp
from .query import past

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from .store import Store

_COARSEST_CLOCK = 2  # seconds, of a file system
_COPYING_SECONDS = 0.5
_ENOUGH_OLD = 20  # in a row, to end the search for new ones


def way_back(store: Store, position: str, since: float, former: list[str]) -> str | None:
    """Return the id after which all that came after the time `since` lies, or None for not yet.

    If the room's directory was replaced, `former` has some names from the one before it.
    """
    newest = store.names("", past(position), _ENOUGH_OLD)
    if next(_new(store, newest, since, bool(former)), None) is None:
        return position
    names = store.names("", past(position))
    # A copy may have been written just now, but has messages that we know.
    known = {name[:36] for name in former}
    another = bool(former) and not any(name[:36] in known for name in names)
    said = min(_new(store, names, since, False), default=None)
    first = min(_new(store, names, since, True), default=None) if another else said
    if first is None:
        return position
    if first != said and abs(store.age(names[first])) < _COPYING_SECONDS:
        return None  # those may have yet to come
    return names[first - 1][:36] if first else ""


def _new(store: Store, names: list[str], since: float, if_written: bool) -> Iterator[int]:
    """Yield the places of the messages that were said after `since`, from the highest down.

    With `if_written`, it is enough that the file was.
    """
    old = 0
    for place in reversed(range(len(names))):
        name, now = names[place], time.time()
        age = store.age(name)
        written = age == float("inf") or now - age > since - _COARSEST_CLOCK  # a bucket won't say
        old += 1
        if written and (if_written or _said_between(store, name, since, now, now - age > since)):
            old = 0
            yield place
        elif old == _ENOUGH_OLD:
            return


def _said_between(store: Store, name: str, since: float, now: float, surely_later: bool) -> bool:
    """Whether a message's own times are in this span. A fast clock's count if its file's does."""
    if since < ids.seconds(name) <= now:
        return True
    data = next(store.read([name]), None)
    try:
        said = decode(name, data).created_at if isinstance(data, bytes) else ""
    except Damaged:
        return False
    latest = timestamp(now + 3600 if surely_later else now + _COARSEST_CLOCK)
    return timestamp(since) < said <= latest
