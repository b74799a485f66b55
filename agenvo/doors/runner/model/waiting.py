"""Waiting for a model or a tool, while the runner goes on renewing its holds."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from ....deadline import Background
from ..respondent import Failed

T = TypeVar("T")
_TICK = 0.2


class TimedOut(Exception):
    """One step took too long, and the turn has time left."""


class Turn(NamedTuple):
    deadline: float
    seconds: float
    step_seconds: float
    tick: Callable[[], None]

    def run(self, job: Callable[[], T], abandon: Callable[[], None]) -> T:
        """Do one step in a thread. `abandon` is called if it is given up."""
        self._check()
        work, end = Background(job), time.monotonic() + self.step_seconds
        try:
            while not work.ends_within(_TICK):
                self._check()
                if time.monotonic() > end:
                    raise TimedOut(f"took longer than {self.step_seconds:g} s")
        except BaseException:
            abandon()
            raise
        return work.result()

    def sleep_until(self, moment: float) -> None:
        while (left := moment - time.monotonic()) > 0:
            self._check()
            time.sleep(min(left, _TICK))

    def _check(self) -> None:
        if time.monotonic() >= self.deadline:
            raise Failed(f"took longer than {self.seconds:g} s")
        self.tick()
