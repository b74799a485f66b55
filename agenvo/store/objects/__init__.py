"""A room under a prefix of an object store."""

from __future__ import annotations

import os
import random
import time
from collections.abc import Iterator

from ...message import MAX_BYTES, TOO_LARGE, Damaged, Draft, Message
from .. import select, without_gaps
from ..unsure import Unsure
from ..uri import Uri
from . import deleting, speaking
from .bucket import Bucket
from .marks import FOLDER
from .newest import find_newest
from .rereads import Rereads
from .threads import ahead

_SMALL = 1 << 16
_FIRST_POLL, _LAST_POLL = 0.05, 2.0


class ObjectStore:
    def __init__(self, uri: Uri, hurried: bool = False) -> None:
        self.name = uri.shown
        self._server = uri.endpoint() or uri.options.get("account_name", "")
        self._bucket = Bucket(uri, hurried)
        self._sizes: dict[str, int] = {}  # of the listed objects that are not small
        self._rereads = Rereads()
        self._missing = False

    def identity(self) -> str:
        return f"{self.name} at {self._server}" if self._server else self.name

    def exists(self) -> bool:
        # Proving absence after a cursor would cost a quiet hear a second request.
        return not self._missing

    def append(self, draft: Draft) -> Message:
        return speaking.say(self._bucket, draft, Unsure(self.identity(), draft.speaker))

    def finish(self) -> None:
        speaking.finish(self._bucket)

    def names(self, start: str, stop: str = "", newest: int = 0) -> list[str]:
        def look(bound: str, since: str = start) -> tuple[list[str], bool]:
            listing = self._bucket.list("/", since, lambda path, _: path > (bound or "~"))[0]
            self._missing = not (since or listing)
            self._sizes.update({path: size for path, size in listing.items() if size > _SMALL})
            return select(listing, since, bound, newest), False

        self._rereads = Rereads(bool(newest))
        if not (newest and self._bucket.skips_ahead):
            return without_gaps(look, start, stop)
        since, last = find_newest(self._bucket, start, stop, newest)
        if not last:
            self._missing = not (start or stop)
            return []
        # The search was the first of the two passes that `without_gaps` describes.
        names = look(last + "~", since)[0]
        return names if len(names) == newest or since == start else look(last + "~")[0]

    def read(self, names: list[str]) -> Iterator[bytes | Damaged | None]:
        return ahead(self._fetch, names, lambda name: self._sizes.get(name, _SMALL))

    def _fetch(self, name: str) -> bytes | Damaged | None:
        if self._sizes.get(name, 0) > MAX_BYTES:
            return Damaged(TOO_LARGE)
        return self._rereads.read(self._bucket, name)

    def age(self, name: str) -> float:
        return float("inf")  # an object appears whole or not at all

    def written_at(self, name: str) -> float | None:
        written = self._bucket.written_at(name)
        return written and written + 1  # servers count whole seconds

    def clock(self) -> float:
        probe = f"{FOLDER}clock.{os.urandom(8).hex()}"
        self._bucket.create(probe, b"")
        now = self._bucket.written_at(probe)
        self._bucket.erase(probe, or_empty=False)
        return now or time.time()

    def delete(self, names: list[str]) -> None:
        deleting.delete(self._bucket, names)

    def said_since(self, message_id: str) -> None:
        return None

    def revision(self, period: float) -> str:
        return str(time.time() // period)  # only a whole listing can tell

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
