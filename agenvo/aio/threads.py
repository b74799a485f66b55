"""Threads for what may block.

Each room has its own, so that one that hangs holds up neither the loop's executor, nor another
room, nor the end of the program.
"""

from __future__ import annotations

import asyncio
import os
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")
_MOST_THREADS = 8  # for one room


class _Crew:
    def __init__(self) -> None:
        self.jobs: deque[tuple[Callable[[], Any], Future[Any]]] = deque()
        self.threads = 0


_crews: dict[tuple[int, str], _Crew] = {}  # by process, since a fork has none of the threads
_lock = threading.Lock()


def in_thread(room: str, job: Callable[[], T]) -> asyncio.Future[T]:
    """A job that is cancelled before it has begun is never run."""
    key, future = (os.getpid(), room), Future[T]()
    with _lock:
        crew = _crews.setdefault(key, _Crew())
        if crew.threads < _MOST_THREADS:
            threading.Thread(target=_work, args=[key, crew], daemon=True).start()
            crew.threads += 1
        crew.jobs.append((job, future))
    return asyncio.wrap_future(future)


def _work(key: tuple[int, str], crew: _Crew) -> None:
    while True:
        with _lock:
            if not crew.jobs:
                crew.threads -= 1
                if not crew.threads:
                    del _crews[key]
                return
            job, future = crew.jobs.popleft()
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(job())
            except BaseException as error:
                future.set_exception(error)
