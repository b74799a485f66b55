"""Work that may never end, done in a thread so that a process that stays can leave it behind."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

from .errors import Outage
from .files import hung, patience_for

T = TypeVar("T")


class Background(Generic[T]):
    """It starts at once, or raises RuntimeError if no thread is left."""

    def __init__(self, action: Callable[[], T]) -> None:
        self._ended = threading.Event()
        self._error: BaseException | None = None
        threading.Thread(target=self._work, args=[action], daemon=True).start()

    def _work(self, action: Callable[[], T]) -> None:
        try:
            self._result = action()
        except BaseException as error:
            self._error = error
        self._ended.set()

    def ends_within(self, seconds: float) -> bool:
        return self._ended.wait(seconds)

    def result(self) -> T:
        """Return or raise what the action did, once it has ended."""
        if self._error:
            raise self._error
        return self._result


def unless_hung(room: str, size: int, action: Callable[[], T]) -> T:
    """Do something that stores about `size` bytes in a room, whose mount may stop answering."""
    if "://" in room:  # an object store has its own time-outs
        return action()
    try:
        work = Background(action)
    except RuntimeError:
        return action()  # no thread is left, and the action matters more
    for _ in range(seconds := patience_for(size)):  # a time of being suspended does not count
        if work.ends_within(1):
            return work.result()
    raise Outage(hung(room, seconds))
