"""Waking a process's waiters on one room, in whichever loops they are, from one hub."""

from __future__ import annotations

import asyncio
import threading
import time
from collections.abc import Iterable
from contextlib import suppress

from ..hub import Follower, Hub
from ..room import Room

_LINGER_SECONDS = 5.0  # for which a room is watched when nobody waits
_bells: dict[tuple[str, str], Bell] = {}
_lock = threading.Lock()


class Bell:
    def __init__(self, room: Room) -> None:
        self._key, self._used = room.access, time.monotonic()
        self._waiters: dict[asyncio.AbstractEventLoop, set[asyncio.Future[None]]] = {}
        self.hub = Hub(room.listen, lambda _: None, self._ring, self._end_if_unused)

    @staticmethod
    def of(room: Room) -> Bell:
        with _lock:
            bell = _bells.get(room.access)
            if not (bell and bell.hub.running()):
                bell = _bells[room.access] = Bell(room)
            bell._used = time.monotonic()
            return bell

    async def wait(self, follower: Follower, seconds: float) -> None:
        loop = asyncio.get_running_loop()
        woken = loop.create_future()
        with _lock:
            self._waiters.setdefault(loop, set()).add(woken)
        timer = loop.call_later(seconds, _wake, [woken])
        try:
            if follower.is_up_with(self.hub):
                await woken
        finally:
            timer.cancel()
            with _lock:
                self._waiters.get(loop, set()).discard(woken)
                self._used = time.monotonic()

    def _ring(self) -> None:
        with _lock:
            waiters, self._waiters = self._waiters, {}
        for loop, futures in waiters.items():
            with suppress(RuntimeError):  # the loop is closed
                loop.call_soon_threadsafe(_wake, futures)

    def _end_if_unused(self) -> None:
        with _lock:
            waiting = any(each and not loop.is_closed() for loop, each in self._waiters.items())
            if not waiting and time.monotonic() - self._used > _LINGER_SECONDS:
                self.hub.close()
                del _bells[self._key]


def _wake(futures: Iterable[asyncio.Future[None]]) -> None:
    for future in futures:
        if not future.done():
            future.set_result(None)
