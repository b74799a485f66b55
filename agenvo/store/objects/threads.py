"""Requests side by side, on as many threads as can be started, which may be none."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from queue import SimpleQueue
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_THREADS = 48
_AHEAD_BYTES = 16 << 20


def ahead(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    size_of: Callable[[Item], int] = lambda _: 0,
) -> Iterator[Result]:
    """Like `map`, but working ahead, within a window of items and of their bytes."""
    jobs: SimpleQueue[tuple[Item, SimpleQueue[Result | _Raised]] | None] = SimpleQueue()
    window: deque[tuple[int, SimpleQueue[Result | _Raised]]] = deque()
    ended = threading.Event()

    def work() -> None:
        while (job := jobs.get()) and not ended.is_set():
            try:
                job[1].put(function(job[0]))
            except Exception as error:
                job[1].put(_Raised(error))

    if len(items) < 2 or not _start(work):
        yield from map(function, items)
        return
    threads, wanted = 1, min(_THREADS, len(items))
    held = asked = 0
    try:
        for _ in items:
            while asked < len(items) and len(window) < 2 * _THREADS and held < _AHEAD_BYTES:
                size = size_of(items[asked])
                window.append((size, SimpleQueue()))
                jobs.put((items[asked], window[-1][1]))
                asked, held = asked + 1, held + size
                if threads < wanted and _start(work):
                    threads += 1
                else:
                    wanted = threads
            size, slot = window.popleft()
            held -= size
            result = slot.get()
            if isinstance(result, _Raised):
                raise result.error
            yield result
    finally:
        ended.set()
        for _thread in range(threads):
            jobs.put(None)


def together(*jobs: Callable[[], object]) -> None:
    """Run the jobs at once, and wait for them."""
    list(ahead(lambda job: job(), jobs))


class _Raised:
    def __init__(self, error: Exception) -> None:
        self.error = error


def _start(work: Callable[[], None]) -> bool:
    try:
        # A daemon, since a pool would hang at exit on a stuck request.
        threading.Thread(target=work, daemon=True).start()
    except RuntimeError:
        return False
    return True
