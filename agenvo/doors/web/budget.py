"""A limit on the large request bodies that are in memory at once."""

from __future__ import annotations

import sys
import threading
from contextlib import suppress

BUDGET_BYTES = 64 << 20
FREE_BYTES = 1 << 16  # a body up to this size never waits
WAIT_SECONDS = 30.0
_MMAP_THRESHOLD = -3  # an option of glibc's mallopt


def return_freed_memory() -> None:
    """Left alone, glibc keeps the large blocks that each thread has freed, beyond any budget."""
    if sys.platform == "linux":
        with suppress(ImportError, AttributeError, OSError):
            import ctypes

            ctypes.CDLL(None).mallopt(_MMAP_THRESHOLD, 1 << 20)


class Budget:
    def __init__(self) -> None:
        self._left = BUDGET_BYTES
        self._freed = threading.Condition()

    def take(self, size: int) -> bool:
        if size <= FREE_BYTES:
            return True
        with self._freed:
            if fits := self._freed.wait_for(lambda: self._left >= size, WAIT_SECONDS):
                self._left -= size
            return fits

    def give_back(self, size: int) -> None:
        if size > FREE_BYTES:
            with self._freed:
                self._left += size
                self._freed.notify_all()
