"""The listener that reads a store itself."""

from __future__ import annotations

import os
import time

from . import ids
from .errors import Outage, StoreError
from .listener import GRACE_SECONDS, Listener
from .message import Damaged, Unfinished, decode
from .query import past

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from .message import Message
    from .query import Query
    from .store import Store, Watch

    Opened = Iterator[tuple[str, Message | Damaged | None]]

_NEWEST = 500
_KNOWN = 100
_FORKS = 4
_BRIEF_SECONDS = 1


def open_files(store: Store, names: list[str]) -> Opened:
    """Yield each name with its message, why it is none, or None if it was deleted."""
    for name, data in zip(names, store.read(names)):
        try:
            yield name, decode(name, data) if isinstance(data, bytes) else data
        except Damaged as damage:
            yield name, damage


class Reader(Listener):
    def __init__(
        self, store: Store, warn: Callable[[str], None], query: Query, seconds: float = 0
    ) -> None:
        super().__init__(warn, query, seconds)
        self._store = store
        self._watch: Watch | None = None
        self._foreseen: list[str] | None = None  # the names that come next, if the watch knows
        self._known: list[str] = []  # some names by which to know a copy of the room
        self._disturbed = False  # the watch said so, and nothing has been heard since
        self._unsure = False  # whether to see that the room still has the position
        self._doubted = ""
        self._lost = ""  # a position that the room was found to lack
        self.held = ""  # the latest file that was still being written
        self._noted = ""  # the latest of those that was worth a note
        self.skipped: Callable[[str], None] = lambda name: None
        self.open_files: Callable[[Store, list[str]], Opened] = open_files

    def _look(self) -> Iterator[Message]:
        return self.read(self._query.wanted(self._unread()))

    def _moved(self) -> None:
        self._foreseen, self._unsure = None, True

    def wait(self, stop: Callable[[], bool] | None = None) -> bool:
        if self.seconds_left <= 0:
            return False
        first = self._watch is None
        if self._watch is None:
            self._watch = self._store.watch()
            self.settle_in()
        elif stop and stop():
            return False
        # The first time is only for another look, at what came before the watch began.
        self._foreseen = self._watch.wait(self._start(), 0 if first else self._deadline)
        if first or self._foreseen is None:
            self._unsure = True
        if self._watch.disturbed():
            self.doubt()
        if self.seconds_left <= 0:
            self._foreseen = None
        return True

    def close(self) -> None:
        if self._watch:
            self._watch.close()
            self._watch = None

    def adopt(self, after: str, messages: list[Message]) -> list[Message] | None:
        place = self._place
        passed = super().adopt(after, messages)
        if self._place != place:
            self._note([each.file for each in messages if each.file > place])
        return passed

    def settle_in(self) -> None:
        if os.path.isabs(self._store.name):
            self._known += self._store.names("", "", _KNOWN)

    def doubt(self) -> None:
        self._unsure = self._disturbed = True

    def read(self, names: list[str]) -> Iterator[Message]:
        passes = self._query.passes
        for name, found in self.open_files(self._store, names):
            if found is None:
                continue  # its room may have been replaced, so the position stays
            if not isinstance(found, Damaged):
                self._place = name
                if passes(found):
                    yield found
            elif self._in_progress(name, found):
                self._stop_before(name)
                return
            else:
                self._place = name
                self.warn(f"skipped {name} in {self._store.name}: {found}")
                self.skipped(name)

    def ahead(self) -> str:
        """If the position is ahead of the room and of the clock, return a line that says so."""
        position = self.position
        if not position or ids.seconds(position) <= time.time():
            return ""
        onward = "".join(self._store.names(position)[:1])[:36]
        if onward and position in (onward, ids.just_below(onward)):
            return ""
        return (
            f"the cursor {position} is ahead of the room and of this clock, so new messages may "
            "sort below it, unheard; if the room was restored or made anew, hear again without it"
        )

    def _start(self) -> str:
        """Return the bound above which names are new. A file system may change a name's case."""
        start = past(self.position) if len(self._place) > ids.LENGTH else self._place
        return max(start, self._query.earliest)

    def _unread(self) -> list[str]:
        names, self._foreseen = self._foreseen, None
        # Nothing tells when the caller heard its cursor, or what was said below it since.
        if self._given and (line := self.ahead()):
            self.warn(line)
        self._given = False
        if names is None or self._unsure:
            before = self._place
            if not self._keep_bearings():
                self.behind = True
                return []
            self._unsure = False
            names = None if self._place != before or self._lost else names
        if self._last is not None:
            names = self._skip_to_last(self._last)
            self._last = None
        elif names is None:
            names = self._list_onward()
        elif self._query.stop:
            names = [name for name in names if name < self._query.stop]
        if names:
            self._note(names)
        return names

    def _note(self, names: list[str]) -> None:
        """These files come next."""
        self.heard_at, self._disturbed = time.time(), False
        self._known = self._known[-_KNOWN:] + names[-_KNOWN:]
        if self._lost:
            self.forks = [*self.forks, f"{self._lost} {names[0][:36]}"][-_FORKS:]
            self._lost = ""
            self.forked()

    def _list_onward(self) -> list[str]:
        """Return the new names. The same listing shows whether the room has the position."""
        position, start = self.position, self._start()
        if start != past(position) or self._query.stop or not position:
            return self._store.names(start, self._query.stop)
        names = self._store.names(position)
        if names and names[0] < start:
            self._lost = "" if self._lost == position else self._lost
            return [name for name in names if name > start]
        if self._rejoin():
            return self._store.names(self._start())
        self._lost = self._lost or position
        return names

    def _rejoin(self) -> bool:
        """Go to where we left a room, if that has come back, as when a disk is mounted again.

        A fork is a position that the room lost, and the id that was heard next. If the first is
        there again and the second is not, all that was heard since was in another room.
        """
        for place, fork in enumerate(self.forks):
            left, _, following = fork.partition(" ")
            if self._has(left) and not self._has(following):
                former, self._place = self.position, past(left)
                self.forks, self._lost, self._disturbed = self.forks[:place], "", False
                self.warn(
                    f"{self._store.name} is again the room that it was at {left}; going on from "
                    "there (what was said at that path meanwhile is not in it)"
                )
                self.went_back(former)
                self.forked()
                return True
        return False

    def _has(self, message_id: str) -> bool:
        return bool(self._store.names(message_id, past(message_id)))

    def _keep_bearings(self) -> bool:
        """Go back if new messages lie below the position. Return False if that is not clear yet."""
        position, now = self.position, time.time()
        ahead = bool(position) and ids.seconds(position) > self.heard_at
        if self._query.stop or not position or not (ahead or self._disturbed):
            return True
        onward = self._store.names(position)
        if onward and onward[0].startswith(position):
            self.heard_at, self._disturbed = now, False
            return True
        if self._rejoin():
            return True
        from .bearings import Bearings

        self._lost = self._lost or position
        former = [position, *self._known] if self._disturbed else []
        found = Bearings(self._store, position, self.heard_at, former)
        lost = f"{self._store.name} has lost the last message heard"
        if found.doubtful and self._doubted != position:
            self._doubted = position
            self.warn(
                f"{lost}, {position}; older files there that look restored count as heard, "
                "so check with --last if one may be new"
            )
        if found.position != position:
            self._place, self.heard_at, self._disturbed = past(found.position), now, False
            self.warn(f"{lost}; going back for new ones")
            self.went_back(position)
        return not found.too_soon

    def _in_progress(self, name: str, damage: Damaged) -> bool:
        return isinstance(damage, Unfinished) and abs(self._store.age(name)) < GRACE_SECONDS

    def _stop_before(self, name: str) -> None:
        """One that waits wakes as the original or cp opens its file, so a brief stop is usual."""
        self.held, self.behind = name, True
        if name != self._noted and (
            self.seconds_left <= 0 or abs(self._store.age(name)) > _BRIEF_SECONDS
        ):
            self._noted = name
            self.warn(f"{name} is still being written; later messages wait for it")

    def _skip_to_last(self, count: int) -> list[str]:
        """Move to just before the last `count` messages that pass; return the names to read."""
        most = max(_NEWEST, 2 * count)
        newest = self._store.names(self._start(), self._query.stop, most)
        names = self._query.wanted(newest)
        first, kept = self._search_back(names, count)
        if first == 0 and len(newest) == most:
            names = self._query.wanted(self._store.names(self._start(), self._query.stop))
            first, kept = self._search_back(names, count)
        if first:
            self._place = names[first - 1]
        # The newest is read in any case, which takes the position to the end.
        return sorted({*kept, *names[first:][-1:]})

    def _search_back(self, names: list[str], count: int) -> tuple[int, list[str]]:
        """Return how far back the search went, and the names that pass or are in trouble.

        No body is kept. Nothing past a file that ends the output counts.
        """
        first, wanted, kept = len(names), count, []
        while wanted and first:
            # Batches keep a store that reads ahead from fetching far more than is wanted.
            batch = names[max(0, first - max(wanted, len(names) - first)) : first][::-1]
            opened = self.open_files(self._store, batch)
            for name in batch:
                first -= 1
                try:
                    found = next(opened, ("", None))[1]
                except Outage:
                    raise
                except StoreError:
                    kept.append(name)
                    wanted = count
                    break
                if isinstance(found, Damaged):
                    kept.append(name)
                    wanted = count if self._in_progress(name, found) else wanted
                elif found and self._query.passes(found):
                    kept.append(name)
                    wanted -= 1
                    if not wanted:
                        break
        return first, kept
