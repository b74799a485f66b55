"""A limit on what a mount that has stopped answering can hold up, for a process that stays."""

from __future__ import annotations

import threading
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import TypeVar

from .errors import Outage
from .files import hung, patience_for

T = TypeVar("T")


def unless_hung(room: str, size: int, action: Callable[[], T]) -> T:
    """Do something that stores about `size` bytes in a room. If it hangs, leave it behind."""
    outcome: SimpleQueue[Callable[[], T] | BaseException] = SimpleQueue()

    def work() -> None:
        try:
            result = action()
            outcome.put(lambda: result)
        except BaseException as error:
            outcome.put(error)

    if "://" in room:  # an object store has its own time-outs
        return action()
    try:
        threading.Thread(target=work, daemon=True).start()
    except RuntimeError:
        return action()  # no thread is left, and the action matters more
    for _ in range(seconds := patience_for(size)):  # a time of being suspended does not count
        try:
            found = outcome.get(timeout=1)
        except Empty:
            continue
        if isinstance(found, BaseException):
            raise found
        return found()
    raise Outage(hung(room, seconds))
