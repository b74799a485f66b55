"""`run --tasks`: take a task, hand it to a command, and finish it with the command's output.

A worker keeps no place in the log, and acts only on its own take. So any number can run, under one
name or many, and a task whose worker was killed goes to another when its lease has run out.
"""

from __future__ import annotations

import re
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial

from ...errors import AgenvoError, InputError, Outage, Refused, StoreError, report
from ...ids import short
from ...inbox import Inbox, brake
from ...inbox.frame import quote
from ...listener import FOR_EVER, patiently
from ...tasks.brief import brief
from ...tasks.ledger import Ledger
from ...tasks.survey import READY, Task
from ...views.board import action_of
from . import PAGE_BYTES, SMALLEST_PAGE
from .command import variables_for
from .respondent import Failed, Prompt, Respondent, TooLong, Unfit, ending_in_order
from .results import KeptResult, kept_results

TASK_VARIABLE = "AGENVO_TASK"
_MOST_FAILED = 5  # tasks in a row, after which the fault is more likely the command's
_GAVE_UP = re.compile(r"\W{0,9}FAILED\W{0,3}:")  # models like to dress it in Markdown
_OPENING = (
    "You are {name}, a worker in an agenvo room, and have been given one task. Do it, and print "
    "its result for whoever asked and for the tasks that build on it. That finishes the task, so "
    "use no task command on it. If you could not do it, begin with FAILED: and say why."
)


@dataclass
class Worker:
    inbox: Inbox
    respondent: Respondent
    role: str
    timeout: float
    retries: int
    lease: float
    _lost: Counter[str] = field(default_factory=Counter)  # how often each task has come back

    def run(self, max_turns: int, once: bool) -> None:
        try:
            self._work(max_turns, once)
        except (Failed, Unfit):
            if not once:  # which cron would repeat all night
                with suppress(AgenvoError):
                    brake.announce(self.inbox, "as a worker it keeps failing")
            raise

    def _work(self, max_turns: int, once: bool) -> None:
        room, failed = self.inbox.room, set[str]()
        if not patiently(room.tasks.list, 0 if once else FOR_EVER, report) and not room.exists():
            report(f"there is no room at {room.name} yet")
        else:
            self._hand_in_kept_results()
        for _ in range(1 if once else max_turns):
            if not (task := self._take(once)):
                return
            try:
                self._work_on(task)
                failed.clear()
            except Refused as refusal:
                if once:
                    raise
                report(f"{refusal}; its command's work is not used")
                self._note_loss(task)
            except Failed as failure:
                failed.add(task.id)
                problem = f"{self.respondent.name} {failure}"
                self._give_back(task, problem)
                if once or len(failed) == _MOST_FAILED:
                    raise Failed(f"{problem}; mend it and run again") from None
                time.sleep(min(2**task.failures, 30))  # so that another worker may try first
        if not once:
            report(f"stopped after {max_turns} turns; raise --max-turns to allow more")

    def _take(self, once: bool) -> Task | None:
        def take() -> Task:
            return self.inbox.room.tasks.take(
                self.inbox.speaker,
                wait=0 if once else 1e9,
                lease=self.lease,
                shun=[task for task, losses in self._lost.items() if losses > self.retries],
                most_failures=self.retries,
            )

        try:
            return take() if once else self._patiently(take)
        except Refused:
            return None

    def _note_loss(self, task: Task) -> None:
        """A command that gives its task back by itself leaves no failure in the room."""
        room, speaker = self.inbox.room, self.inbox.speaker
        with suppress(AgenvoError):
            if room.tasks.get(task.id).state == READY:
                self._lost[task.id] += 1
                if self._lost[task.id] > self.retries:
                    body = f"Task {short(task.id)} keeps coming back, so this worker leaves it."
                    room.say(speaker, body, to=task.added_by, reply_to=task.id)

    def _work_on(self, task: Task) -> None:
        kept = KeptResult(self.inbox.cursor.path, task.id, task.hold or "")
        try:
            with ending_in_order(), self._unless_finished(kept):
                result = self._earlier_result(task) or self._execute(task)
                with kept.locked():
                    kept.keep(result)
                    self._hand_in(kept, result)
        except Refused:
            kept.forget()
            raise
        except InputError as error:
            kept.forget()
            raise Failed(f"gave no usable result ({error})") from None
        except (KeyboardInterrupt, SystemExit, Unfit, StoreError) as error:
            if kept.exists():
                report(f"the task's result is kept for this worker's next start, in {kept.path}")
            elif not isinstance(error, StoreError):
                why = "'s model keeps failing" if isinstance(error, Unfit) else " was stopped"
                release = partial(self.inbox.room.tasks.release, hold=task.hold)
                try:
                    release(self.inbox.speaker, task.id, f"Its worker{why}.")
                except StoreError as failure:
                    report(f"task {short(task.id)} stays held until its lease ends: {failure}")
                except AgenvoError:
                    pass  # it is no longer ours
            raise

    def _hand_in_kept_results(self) -> None:
        for kept in kept_results(self.inbox.cursor.path):
            try:
                with kept.locked() as free:
                    if free and (result := kept.text()) is not None:
                        with self._unless_finished(kept):
                            self._hand_in(kept, result)
            except (Refused, InputError) as error:
                kept.set_aside(error)

    def _earlier_result(self, task: Task) -> str | None:
        """A worker of our name may have done the work, and ended while we were running."""
        return next((each.text() for each in kept_results(self.inbox.cursor.path, task.id)), None)

    def _hand_in(self, kept: KeptResult, result: str) -> None:
        done = partial(self.inbox.room.tasks.done, self.inbox.speaker, kept.task, result)
        self._patiently(lambda: done(hold=kept.hold), holding=True)
        for each in kept_results(self.inbox.cursor.path, kept.task):
            each.forget()

    @contextmanager
    def _unless_finished(self, kept: KeptResult) -> Iterator[None]:
        """Pass over a refusal or a failure if the task is done already, under the same take."""
        try:
            yield
        except (Refused, Failed):
            with self._ledger() as ledger:
                if not _is_finished(ledger, kept.task, kept.hold):
                    raise
            kept.forget()

    def _answer(self, task: Task, size: int = PAGE_BYTES) -> str:
        opening = _OPENING.format(name=quote(self.inbox.speaker[:80]))
        role, text = (
            "\n\n".join(filter(None, [opening, self.role])),
            brief(task, size, "This is the task."),
        )
        prompt = Prompt(role, "", text, {**variables_for(self.inbox), TASK_VARIABLE: task.id})
        try:
            with self._ledger() as ledger:
                minder = _Minder(ledger, self.inbox.speaker, task)
                return self.respondent.answer(prompt, self.timeout, minder.tick)
        except TooLong as failure:
            if (size := min(size, len(text.encode()))) <= SMALLEST_PAGE:
                raise Unfit(f"{self.respondent.name} {failure}; give it a larger context") from None
            return self._answer(task, max(size // 2, SMALLEST_PAGE))

    def _execute(self, task: Task) -> str:
        result = self._answer(task).strip("\n")
        if _GAVE_UP.match(result):
            raise Failed(f"gave up: {' '.join(result[:2000].split())}")
        return result

    def _give_back(self, task: Task, problem: str) -> None:
        tasks, last = self.inbox.room.tasks, task.failures >= self.retries
        reason = f"Try {task.failures + 1} failed: {problem}."
        if last:
            reason += " Workers will leave it alone now; take it by hand, or drop it."
        report(f"task {short(task.id)}: {reason}")
        release = partial(tasks.release, hold=task.hold, failed=True, calling=last)
        with suppress(Refused, InputError):
            self._patiently(lambda: release(self.inbox.speaker, task.id, reason), holding=True)

    def _patiently(self, action: Callable[[], Task], holding: bool = False) -> Task:
        """Try through an outage, and if `holding` a task, while its directory is away."""

        def attempt() -> Task:
            if holding and self.inbox.room.is_away():
                raise Outage(f"the room {self.inbox.room.name} has gone")
            return action()

        return patiently(attempt, FOR_EVER, report)

    def _ledger(self) -> Ledger:
        return patiently(lambda: Ledger(self.inbox.room), FOR_EVER, report)


class _Minder:
    """Renews a hold while the command runs, and ends the command if the task is taken away."""

    def __init__(self, ledger: Ledger, speaker: str, task: Task) -> None:
        self._ledger, self._speaker, self._task = ledger, speaker, task
        self._every = (task.lease or 0) / 2
        self._renewed = self._looked = time.time()

    def tick(self) -> None:
        task, now = self._task, time.time()
        due = not 0 <= now - self._renewed < self._every
        if not due and 0 <= now - self._looked < 2:
            return
        self._looked = now
        with suppress(StoreError):  # the next tick tries again
            self._ledger.refresh()
            card = self._ledger.board.cards.get(task.id, {})
            if not self._ledger.position:
                return  # the room is away
            if card.get("hold") != task.hold:
                if not _is_finished(self._ledger, task.id, task.hold):
                    raise Refused(f"task {short(task.id)} is no longer ours")
            elif due:
                self._ledger.room.tasks.renew(self._speaker, task.id, hold=task.hold)
                self._renewed = now


def _is_finished(ledger: Ledger, task: str, hold: str | None) -> bool:
    """Whether it was done under our own take: by the command, or by us with a lost reply."""
    end = ledger.board.cards.get(task, {}).get("end")
    ends = map(action_of, ledger.room.fetch([end] if end else []))
    return any(action and action.get("hold") == hold for action in ends)
