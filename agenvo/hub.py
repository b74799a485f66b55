"""One watcher of a room, for any number of listeners that wait in one process.

The hub hears everything, and keeps the latest messages in a ring. A follower reads the room itself
at first, and then takes from the ring whatever joins on to its position. Whenever that is in doubt
it reads the room again, so a hub that fails costs only speed.
"""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import takewhile
from typing import NamedTuple

from .errors import AgenvoError, explained
from .listener import FOR_EVER, Listener
from .message import Message
from .query import Query

RING_MESSAGES = 2048
RING_BYTES = 16 << 20
BATCH_BYTES = 1 << 16
_RETRY_SECONDS = 0.5
_NOWHERE = "~"

Listen = Callable[[Query, float], Listener]


class News(NamedTuple):
    """The hub's counts, and its latest messages, which join on to any position from `floor` on."""

    version: int
    upsets: int
    seen: int
    floor: str
    messages: list[Message]


class Hub:
    """`ring` is called in the hub's thread after each change, and `idle` between changes."""

    def __init__(
        self,
        listen: Listen,
        warn: Callable[[str], None],
        ring: Callable[[], None] = lambda: None,
        idle: Callable[[], None] = lambda: None,
    ) -> None:
        self._listen, self._warn, self._ring_out, self._idle = listen, warn, ring, idle
        self._changed = threading.Condition()
        self._ring: deque[Message] = deque()
        self._bytes = 0
        self._floor = _NOWHERE  # the ring has every message above this id
        self.version = self.upsets = self.seen = 0
        self.trouble = ""
        self.faulty = False  # whether the trouble is a fault of ours
        self._closed = threading.Event()
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()

    def close(self) -> None:
        self._closed.set()
        if threading.current_thread() is not self._watcher:
            self._watcher.join(1)

    def running(self) -> bool:
        return self._watcher.is_alive() and not self._closed.is_set()

    def wait(self, version: int, seconds: float) -> None:
        with self._changed:
            if version == self.version:
                self._changed.wait(seconds)

    def after(self, position: str) -> News:
        with self._changed:
            new = list(takewhile(lambda each: each.id > position, reversed(self._ring)))[::-1]
            newest = self._ring[-1].id if self._ring else self._floor
            ahead = position > newest and not self.trouble
            return News(
                self.version, self.upsets, self.seen, _NOWHERE if ahead else self._floor, new
            )

    def _watch(self) -> None:
        while not self._closed.is_set():
            try:
                with self._listen(Query(None, all=True, last=0), FOR_EVER) as listener:
                    self._hear(listener)
            except Exception as error:
                trouble = explained(error) or f"the room's watcher failed: {type(error).__name__}"
                if trouble != self.trouble:
                    self._warn(trouble)
                self.trouble, self.faulty = trouble, not isinstance(error, AgenvoError)
                self._upset(_NOWHERE)
                self._closed.wait(_RETRY_SECONDS)
                self._idle()

    def _hear(self, listener: Listener) -> None:
        def warn(line: str) -> None:
            self._warn(line)
            self._upset(_NOWHERE if self._floor == _NOWHERE else listener.position)

        listener.warn, listener.forked = warn, lambda: self._upset(listener.position)
        while not self._closed.is_set():
            count = self.seen
            for message in listener.poll():
                self._add(message)
                if not self.seen % 256:
                    self._announce()
            if self._floor == _NOWHERE and not listener.behind:
                self._upset(listener.position)
            elif self.seen != count:
                self._announce()
            listener.wait()
            if self.trouble:
                self.trouble, self.faulty = "", False
            self._idle()

    def _add(self, message: Message) -> None:
        with self._changed:
            self._ring.append(message)
            self._bytes += len(message.line)
            while len(self._ring) > 1 and (
                len(self._ring) > RING_MESSAGES or self._bytes > RING_BYTES
            ):
                oldest = self._ring.popleft()
                self._bytes, self._floor = self._bytes - len(oldest.line), oldest.id
            self.seen += 1

    def _upset(self, floor: str) -> None:
        """Have every follower look for itself, and so learn what has happened."""
        with self._changed:
            self._ring.clear()
            self._bytes, self._floor, self.upsets = 0, floor, self.upsets + 1
        self._announce()

    def _announce(self) -> None:
        with self._changed:
            self.version += 1
            self._changed.notify_all()
        self._ring_out()


class Follower:
    """A listener that waits on a hub. Its caller asks `from_hub`, and failing that `from_room`."""

    def __init__(self, listener: Listener) -> None:
        self.listener = listener
        self.version = -1  # of the hub, when last asked
        self.over = False  # the listener's time is up, and it has had its last look
        self._hub: Hub | None = None
        self._upsets = 0
        self._seen = 0  # how many the hub had heard when we last read the room
        self._settled = False

    def from_hub(self, hub: Hub) -> list[Message] | None:
        """Return what is new, without touching the room, or None if only that can tell."""
        news = hub.after(self.listener.position)
        self.over = self.listener.seconds_left <= 0
        upset = self._hub is not hub or self._upsets != news.upsets
        if upset and self._hub:
            self.listener.doubt()
        found = None if upset or self.over else self._adopt(news)
        self._hub, self.version, self._upsets = hub, news.version, news.upsets
        if found is None:
            self._seen = news.seen
        return found

    def _adopt(self, news: News) -> list[Message] | None:
        # One that the hub had heard, and our look then did not find, may have been deleted.
        fresh = len(news.messages) <= news.seen - self._seen
        if not (news.messages and fresh):
            if self.listener.behind:
                return None
            if news.version == self.version:
                return []
        if not fresh or news.floor == _NOWHERE:
            return None
        return self.listener.adopt(news.floor, news.messages)

    def is_up_with(self, hub: Hub) -> bool:
        return hub is self._hub and hub.version == self.version

    def from_room(self) -> Iterator[list[Message]]:
        yield from batches(self.listener.poll())
        if not (self._settled or self.over):
            self.listener.settle_in()
            self._settled = True

    def pause(self, most: float) -> float:
        """Return how long to wait for the hub."""
        most = min(most, _RETRY_SECONDS) if self.listener.behind else most
        return max(0, min(most, self.listener.seconds_left))


def batches(messages: Iterable[Message]) -> Iterator[list[Message]]:
    """Gather small messages. What came before an error is yielded first."""
    batch: list[Message] = []
    size = 0
    try:
        for message in messages:
            batch.append(message)
            size += len(message.line)
            if size >= BATCH_BYTES:
                yield batch
                batch, size = [], 0
    except AgenvoError:
        if batch:
            yield batch
        raise
    if batch:
        yield batch
