"""One conversation of an agent client, or one runner, as its name's inbox knows it."""

from __future__ import annotations

import time

from . import processes
from .record import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, ClassVar

RUNNER = "run"  # in place of a client

# A session's phase. Some clients report no interruption, so BUSY may be out of date.
IDLE = "idle"
BUSY = "busy"
INTERRUPTED = "interrupted"  # its client takes no nudge before its person's next prompt
FAILED = "failed"  # idle, after a turn that failed

WOKEN = "woken after "  # with the last turn's id, names a turn that no event has named yet

_LONGEST_PAUSE = 300


class Session(Record):
    key = ""  # ours, which stays the same through /clear
    client = ""
    id = ""  # the client's
    process = ""  # where it runs
    screens: list[str]  # if that is a shared daemon, the processes of which one shows it
    shared = False  # whether it is
    left = False  # its screen has gone on to another conversation
    directory = ""
    headless = False  # it ends with its turn
    alias = ""  # the name that it chose in place of this inbox's

    phase = IDLE
    since = 0.0  # when its last turn ended
    turn = ""
    by_person = False  # whether a person began this turn
    stopped = False  # by its person, though it is BUSY until its next turn takes back the offers
    transcript = ""
    forgot = True  # it has yet to be reminded of its name and its unanswered calls
    told_second = False  # its person was told that another session holds the name
    subagents = 0  # at work, where their events look like its own
    context = 0  # tokens, where only their fall shows a compaction

    status_file = ""  # where its client says what it is doing
    waiter = ""  # the hook that waits at its stop
    waker = ""  # the process that will wake it
    renewer = ""  # the process that renews its holds, if it has no waker to do that
    rearms = False  # whether each prompt starts a waker
    tries = 0  # nudges since it last confirmed a call
    not_before = 0.0  # when it may be nudged again
    blocks = 0  # stops that we blocked in this turn
    streak = 0  # stops in a row, with no tool in between, after which it had to go on

    LISTS: ClassVar[dict[str, Any]] = {"screens": str}

    def runs(self) -> bool:
        return processes.runs(self.process)

    def present(self) -> bool:
        """Whether it runs, and where that needs a screen, has one."""
        shown = not self.screens or any(map(processes.runs, self.screens))
        return not self.left and shown and self.runs()

    def wakeable(self) -> bool:
        if self.client == RUNNER:
            return True
        if self.phase == INTERRUPTED or not self.waker:
            return False
        # A waker that has just nudged has ended, and the turn that it began starts the next.
        return processes.runs(self.waker) or (
            self.phase != FAILED and self.not_before > time.time()
        )

    def back_off(self, least: float = 0) -> None:
        self.not_before = time.time() + least + min(2 ** min(self.tries, 9), _LONGEST_PAUSE)
