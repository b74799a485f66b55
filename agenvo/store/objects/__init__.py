"""A room under a prefix of an object store."""

from __future__ import annotations

import random
import threading
import time
from collections import deque
from collections.abc import Iterator
from queue import SimpleQueue

from ...message import MAX_BYTES, TOO_LARGE, Damaged, Draft, Message
from .. import select, without_gaps
from ..uri import Uri
from .bucket import Bucket
from .claims import Claims

_READERS = 48
_SMALL = 1 << 16
_AHEAD_BYTES = 16 << 20
_FIRST_POLL, _LAST_POLL = 0.05, 2.0


class ObjectStore:
    def __init__(self, uri: Uri, hurried: bool = False) -> None:
        self.name = uri.shown
        self._server = uri.endpoint() or uri.options.get("account_name", "")
        self._bucket = Bucket(uri, hurried)
        self._claims = Claims(self._bucket)
        self._sizes: dict[str, int] = {}  # of the listed objects that are not small
        self._missing = False

    def identity(self) -> str:
        return f"{self.name} at {self._server}" if self._server else self.name

    def exists(self) -> bool:
        # Proving absence after a cursor would cost a quiet hear a second request.
        return not self._missing

    def append(self, draft: Draft) -> Message:
        return self._claims.append(draft)

    def finish(self) -> None:
        self._claims.survey()

    def names(self, start: str, stop: str = "", newest: int = 0) -> list[str]:
        def look(bound: str) -> tuple[list[str], bool]:
            listing = self._bucket.list("/", start, lambda path: bool(bound) and path > bound)[0]
            self._missing = not (start or listing)
            self._sizes.update({path: size for path, size in listing.items() if size > _SMALL})
            return select(listing, start, bound, newest), False

        return without_gaps(look, stop)

    def read(self, names: list[str]) -> Iterator[bytes | Damaged | None]:
        """Fetch ahead on threads, within a window of objects and of bytes."""
        if len(names) == 1:
            yield self._fetch(names[0])
            return
        jobs: SimpleQueue[tuple[str, SimpleQueue[bytes | Exception | None]] | None] = SimpleQueue()
        window: deque[tuple[int, SimpleQueue[bytes | Exception | None]]] = deque()
        ended = threading.Event()
        threads = ahead = asked = 0

        def work() -> None:
            while (job := jobs.get()) and not ended.is_set():
                try:
                    job[1].put(self._fetch(job[0]))
                except Exception as error:
                    job[1].put(error)

        try:
            for _ in names:
                while asked < len(names) and len(window) < 2 * _READERS and ahead < _AHEAD_BYTES:
                    size = self._sizes.get(names[asked], _SMALL)
                    window.append((size, SimpleQueue()))
                    jobs.put((names[asked], window[-1][1]))
                    asked, ahead = asked + 1, ahead + size
                    if threads < _READERS:
                        # Daemons, since a pool would hang at exit on a stuck read.
                        threading.Thread(target=work, daemon=True).start()
                        threads += 1
                size, slot = window.popleft()
                ahead -= size
                result = slot.get()
                if isinstance(result, Exception) and not isinstance(result, Damaged):
                    raise result
                yield result
        finally:
            ended.set()
            for _thread in range(threads):
                jobs.put(None)

    def _fetch(self, name: str) -> bytes | Damaged | None:
        if self._sizes.get(name, 0) > MAX_BYTES:
            return Damaged(TOO_LARGE)
        return self._bucket.read(name)

    def age(self, name: str) -> float:
        return float("inf")  # an object appears whole or not at all

    def revision(self) -> str:
        return str(time.time() // 60)  # only a whole listing can tell, so allow one a minute

    def watch(self) -> _Backoff:
        return _Backoff()


class _Backoff:
    """Polls quickly after a message, and ever more slowly while the room is idle."""

    def __init__(self) -> None:
        self._position = ""
        self._pause = _FIRST_POLL
        self._due: float | None = None

    def wait(self, position: str, deadline: float) -> list[str] | None:
        if self._due is None:
            idle = position == self._position
            self._pause = min(self._pause * 1.5, _LAST_POLL) if idle else _FIRST_POLL
            self._position = position
            self._due = min(deadline, time.monotonic() + self._pause * random.uniform(0.8, 1))
        left = self._due - time.monotonic()
        time.sleep(min(max(left, 0), 0.1))
        if left > 0.1:
            return []
        self._due = None
        return None

    def disturbed(self) -> bool:
        return False

    def close(self) -> None:
        pass
