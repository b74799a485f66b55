"""A room for asyncio. What may block runs in threads, and waiting takes none."""

from __future__ import annotations

import asyncio
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from ..errors import report
from ..hub import Follower
from ..listener import FOR_EVER, patiently
from ..message import Message, check_flag
from ..query import Query, check_seconds
from ..room import Room
from .bell import Bell
from .threads import in_thread

if TYPE_CHECKING:
    from ..views.roster import Activity
    from ..when import When

_LONGEST_SLEEP = 60.0


class AsyncRoom:
    """`Room` for asyncio. `sync` is the same room for code that may block."""

    def __init__(
        self,
        location: str | os.PathLike[str],
        *,
        warn: Callable[[str], None] = report,
        token: str | None = None,
    ) -> None:
        self.sync = Room(location, warn=warn, token=token)

    @property
    def name(self) -> str:
        return self.sync.name

    def __repr__(self) -> str:
        return f"AsyncRoom({self.name!r})"

    async def say(
        self,
        speaker: str,
        body: str,
        *,
        to: Iterable[str] = (),
        reply_to: str | None = None,
        fyi: bool = False,
        unless_said_after: str | None = None,
    ) -> Message:
        """See `Room.say`. If it is cancelled, the message is stored once or not at all."""
        say = partial(self.sync.say, speaker, body, to=to, reply_to=reply_to, fyi=fyi)
        return await in_thread(self.name, partial(say, unless_said_after=unless_said_after))

    def hear(
        self,
        speaker: str | None,
        after: str | None = None,
        *,
        wait: float = 0,
        follow: bool = False,
        before: str | None = None,
        id: str | None = None,
        limit: int | None = None,
        last: int | None = None,
        senders: Iterable[str] = (),
        grep: str | None = None,
        for_me: bool = False,
        all: bool = False,
        thread: str | None = None,
        since: When | None = None,
        to: Iterable[str] = (),
        unanswered: bool = False,
    ) -> Hearing:
        """See `Room.hear`. To end a wait, cancel it."""
        filters: dict[str, Any] = {"after": after, "before": before, "id": id, "limit": limit}
        filters.update(last=last, senders=senders, grep=grep, for_me=for_me, all=all)
        filters.update(since=since, to=to)
        query = partial(self.sync.query, speaker, thread, unanswered, **filters)
        seconds = check_seconds(wait, "wait")
        return Hearing(self.sync, query, FOR_EVER if check_flag(follow, "follow") else seconds)

    async def who(self) -> list[Activity]:
        return await in_thread(self.name, self.sync.who)


class Hearing:
    """What `hear` returns. Unlike a generator, it goes on where it was after a cancellation."""

    def __init__(self, room: Room, query: Callable[[], Query], seconds: float) -> None:
        self._room, self._make_query, self._seconds = room, query, seconds
        self._follower: Follower | None = None
        self._left = FOR_EVER  # of the limit
        self._ready: deque[Message] = deque()
        self._looking: Iterator[list[Message]] | None = None
        self._step: asyncio.Future[None] | None = None  # in a thread, and so beyond cancelling
        self._heard = self._ended = self._busy = False
        self._error: Exception | None = None

    def __aiter__(self) -> Hearing:
        return self

    async def __anext__(self) -> Message:
        if self._busy:
            raise RuntimeError("two tasks wait on one hear(); give each its own")
        if self._error:
            raise self._error  # a quiet end would pass for a room with nothing new
        self._busy = True
        try:
            while not (self._ended or (self._ready and not self._step)):
                await self._advance()
        except Exception as error:
            self._error = error
            raise
        finally:
            self._busy = False
        if self._ended:
            raise StopAsyncIteration
        self._heard, self._left = True, self._left - 1
        self._ended = not self._left
        return self._ready.popleft()

    async def aclose(self) -> None:
        """End it. It holds nothing that needs this."""
        self._ended, self._error = True, None

    async def _advance(self) -> None:
        follower = self._follower
        if self._step or self._looking or not follower:
            if not self._step:
                self._step = in_thread(self._room.name, self._look)
                self._step.add_done_callback(lambda step: step.cancelled() or step.exception())
            await asyncio.shield(self._step)
            self._step = None
        elif follower.over or (self._heard and self._seconds != FOR_EVER):
            self._ended = True
        else:
            bell = Bell.of(self._room)
            await bell.wait(follower, follower.pause(_LONGEST_SLEEP))
            if (news := follower.from_hub(bell.hub)) is None:
                self._looking = follower.from_room()
            else:
                self._ready.extend(news)

    def _look(self) -> None:
        """Read one batch. This alone runs in a thread."""
        if not self._follower:
            query = patiently(self._make_query, self._seconds, self._room.warn)
            self._left = query.limit or FOR_EVER
            self._follower = Follower(self._room.listen(query, self._seconds))
            if self._seconds:
                self._follower.from_hub(Bell.of(self._room).hub)
            else:
                self._follower.over = True
            self._looking = self._follower.from_room()
        assert self._looking
        if batch := next(self._looking, None):
            self._ready.extend(batch)
        else:
            self._looking = None
