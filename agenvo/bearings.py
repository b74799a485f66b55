"""Where a listener goes on when the room no longer holds the last message that it heard.

As a rule it stays where it is, since what is said next has a higher id. That fails if the id came
from a fast clock, and the room then lost it: to a restore, a clean-up, or being made anew. New
messages may then sort below the position, among restored ones that were heard before. Only their
times tell the two apart: a new one was both said and written since the listener last heard.
"""

from __future__ import annotations

import time

from . import ids
from .message import Damaged, decode, timestamp
from .query import past

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .store import Store

_FEW = 20
_COPYING_SECONDS = 0.5
_LAG_SECONDS = 0.01  # of a file's time behind the clock
_FASTEST_CLOCK = 86_400  # seconds ahead; a later time says nothing


class Bearings:
    """What a room holds below a position that it has lost, and that was heard at `since`.

    If the room may be another one, `former` has some names from the one before it.
    """

    def __init__(self, store: Store, position: str, since: float, former: list[str]) -> None:
        self._store, self._since = store, since
        self.position = position  # after which all that is new lies
        self.too_soon = False  # to tell
        self.doubtful = False  # whether files that may be new stay behind the position
        names = store.names("", past(position), _FEW + 1)
        if former and self._begun_anew(names, former):
            self.position = position if self.too_soon else ""
        elif self._first_new(names) is not None:
            names = store.names("", past(position))
            first = self._first_new(names)
            if first is not None:
                self.position = names[first - 1][:36] if first else ""

    def _begun_anew(self, names: list[str], former: list[str]) -> bool:
        """Whether it has only a few files, all just written and none known: so, whatever their
        writers' clocks say, new ones. A copy looks like that only at its very beginning."""
        known = {name[:36] for name in former}
        if not 0 < len(names) <= _FEW or any(name[:36] in known for name in names):
            return False
        oldest = max(map(self._store.age, names))
        if not self._written_since(oldest):
            return False
        self.too_soon = abs(oldest) < _COPYING_SECONDS and not all(map(self._said_since, names))
        return True

    def _first_new(self, names: list[str]) -> int | None:
        """Search from the highest down, until a few in a row are not new."""
        first, self.doubtful = len(names), False
        for place in reversed(range(len(names))):
            if first - place > _FEW:
                break
            said, age = self._said_since(names[place]), self._store.age(names[place])
            # A bucket does not say when a file was written.
            written = said if age == float("inf") else self._written_since(age)
            if said and written:
                first, self.doubtful = place, False
            elif said or written:
                self.doubtful = True
        return first if first < len(names) else None

    def _written_since(self, age: float) -> bool:
        return time.time() - age > self._since - _LAG_SECONDS

    def _said_since(self, name: str) -> bool:
        now = time.time()
        if self._since < ids.seconds(name) <= now:
            return True
        data = next(self._store.read([name]), None)
        try:
            said = decode(name, data).created_at if isinstance(data, bytes) else ""
        except Damaged:
            return False
        return timestamp(self._since) < said <= timestamp(now + _FASTEST_CLOCK)
