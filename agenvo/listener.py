"""One listener's way through a room of any kind."""

from __future__ import annotations

import time

from .errors import Outage
from .query import past

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import TypeVar

    from .message import Message
    from .query import Query

    T = TypeVar("T")

# A half-written file younger than this may be the original, or cp, still at work.
GRACE_SECONDS = 5
FOR_EVER = float("inf")


def patiently(
    action: Callable[[], T],
    seconds: float,
    warn: Callable[[str], None],
    stop: Callable[[], bool] | None = None,
) -> T:
    """Do something that may be repeated, through an outage of up to so many seconds."""
    deadline, told = time.monotonic() + seconds, False
    while True:
        try:
            return action()
        except Outage as error:
            if not told and time.monotonic() < deadline:
                warn(f"{error} (still trying)")
            told = True
            for _ in range(5):
                if time.monotonic() >= deadline or (stop and stop()):
                    raise
                time.sleep(0.1)


class Listener:
    """The caller drives it: `poll`, act on what came, `wait`, and again. One thread at a time.

    Its time to wait, `seconds`, runs from when it is made. Until then an outage is only noted.
    """

    def __init__(self, warn: Callable[[str], None], query: Query, seconds: float) -> None:
        self.warn, self._query = warn, query
        self._deadline = time.monotonic() + seconds
        self._last = query.last
        self._place = query.start  # all file names up to this are dealt with
        self._given = not query.stop  # the position is still the caller's
        self._in_outage = False
        self.behind = False  # the latest poll was held up before the room's end
        self.heard_at = time.time()  # up to then, all below the position had been heard
        self.went_back: Callable[[str], None] = lambda former: None
        self.forks: list[str] = []  # see `Reader._rejoin`
        self.forked: Callable[[], None] = lambda: None

    @property
    def position(self) -> str:
        """The id of the last message that was yielded or passed over, or '' at the start.

        It moves back only when the room has lost that message, and has new ones below it.
        """
        return self._place[:36]

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def seek(self, position: str, heard_at: float = 0) -> None:
        """Go on after the message with this id. `heard_at` matters if the id's time is later."""
        if position != self.position:
            self._place, self._given = past(position), False
            self.heard_at = heard_at or time.time()
            self._moved()

    def poll(self) -> Iterator[Message]:
        """Yield what the room holds now after the position, and passes the filters."""
        began, self.behind = self._place, False
        try:
            yield from self._look()
        except Outage as error:
            partial = self._place != began and self._deadline != FOR_EVER
            if partial or self.seconds_left <= 0:
                raise
            if not self._in_outage:
                self.warn(f"{error} (still trying)")
            self._in_outage = self.behind = True
        else:
            self._in_outage = False

    def wait(self, stop: Callable[[], bool] | None = None) -> bool:
        """Sleep until something may have come, for at most 0.1 s.

        Return False, without sleeping, if the time is up or `stop()` is true.
        """
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError

    def __enter__(self) -> Listener:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def read(self, names: list[str]) -> Iterator[Message]:
        """Go through these files, in order, and yield the messages that pass the filters."""
        raise NotImplementedError

    def _look(self) -> Iterator[Message]:
        raise NotImplementedError

    def _moved(self) -> None:
        """Forget whatever was known of what comes next."""
        raise NotImplementedError

    # For one that waits on a `Hub`, and so does not call `wait`.

    def adopt(self, after: str, messages: list[Message]) -> list[Message] | None:
        """Go through all that another listener has heard since the id `after`.

        Return those that pass, or None if only a poll can tell what comes next.
        """
        query, place = self._query, past(self.position)
        if self._last is not None or query.elsewhere or max(place, query.earliest) < past(after):
            return None
        new = [each for each in messages if place < each.id < (query.stop or "~")]
        if new:
            self._place, self.heard_at, self.behind = new[-1].file, time.time(), False
        return [each for each in new if query.passes(each)]

    def settle_in(self) -> None:
        """Learn enough of the room to know it again, should it be replaced."""

    def doubt(self) -> None:
        """The room may have been replaced."""
