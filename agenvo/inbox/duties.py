"""What the room's tasks mean for one name: renewing its holds, and calls that no message makes.

A task may become ready long after it was added, even by the mere passing of time. So its message
is not delivered when it comes. The board is reviewed instead, and the message is put in the inbox,
marked, whenever there is a reason.
"""

from __future__ import annotations

import time
from contextlib import suppress

from ..errors import InputError, Refused
from ..ids import short
from ..tasks.ledger import Ledger
from ..tasks.survey import NEVER, Survey
from ..views.board import DONE, Board, action_of
from .state import HELD, READY, WAITING, Entry, Hold

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..message import Message
    from ..room import Room
    from . import Inbox
    from .state import State

_MOST_AT_ONCE = 10
_RETRY_SECONDS = 20


def is_for_the_board(room: Room, message: Message) -> bool:
    """Whether a model learns of this message through the board, and not as it comes."""
    if not (action := action_of(message)):
        return False
    if action["do"] != "add":
        return message.upkeep or (message.fyi and action["do"] == "take")
    return message.fyi or "needs" not in action or message.id in room.view(Board).cards


def review(inbox: Inbox, idle: bool, stopping: bool) -> None:
    """An `idle` agent is offered work that is open to all; a `stopping` one hears of its holds."""
    _renew(inbox)
    seen = inbox.cursor.look().task_seen
    with Ledger(inbox.room) as ledger:
        found = _Review(ledger, inbox.speaker)
    with inbox as state:
        if state.task_seen == seen:  # or else another door may have seen a later board
            found.apply(state, idle, stopping)


def _renew(inbox: Inbox) -> None:
    if all(hold.renew_at > time.time() for hold in inbox.cursor.look().held):
        return
    with inbox as state:
        due = [hold for hold in state.held if hold.renew_at <= time.time()]
        for hold in due:  # so that no other door does it too
            hold.renew_at = time.time() + min(hold.lease / 8, _RETRY_SECONDS)
    for hold in due:
        with suppress(Refused, InputError):  # it has ended, as the review will find
            inbox.room.tasks.renew(inbox.speaker, hold.task, hold=hold.id)
            with inbox as state:
                for own in (each for each in state.held if each.id == hold.id):
                    own.renew_at = time.time() + own.lease / 2


class _Review:
    """The room is read when one is made, so that `apply` holds the inbox's lock only briefly."""

    def __init__(self, ledger: Ledger, speaker: str) -> None:
        survey, self._cards = Survey(ledger), ledger.board.cards
        self._next_change = survey.next_change()
        self._holds = [self._hold(ledger, task) for task in survey.held_by(speaker)]
        self._own: list[str] = []  # the ready tasks that name the speaker
        self._open: list[str] = []  # those and any others that it may want
        for task in survey.takeable(speaker):
            card = self._cards[task]
            named = speaker in card.get("to", ())
            if speaker not in (card.get("freed_by"), card.get("holder")):
                self._own += [task] * named
                self._open += [task] * (named or card["by"] != speaker)
        done = (c for c in self._cards.values() if c.get("state") == DONE)
        self._finished = max(
            (c.get("end", "") for c in done if c.get("holder") == speaker), default=""
        )

    def _hold(self, ledger: Ledger, task: str) -> Hold:
        card = self._cards[task]
        left = min(ledger.lease_left(card), card["lease"])
        renew_at = time.time() + left - card["lease"] / 2
        return Hold(task=task, id=card["hold"], lease=float(card["lease"]), renew_at=renew_at)

    def apply(self, state: State, idle: bool, stopping: bool) -> None:
        # Once a hold is known, it is renewed by our own clock alone.
        known = {(hold.id, hold.lease): hold for hold in state.held}
        state.held = [known.get((hold.id, hold.lease), hold) for hold in self._holds]
        withdrawn = self._withdraw(state)
        if withdrawn or state.finished != self._finished[:36]:
            state.finished, state.told_idle = self._finished[:36], ""
        told, told_idle = set(state.told.split()), set(state.told_idle.split())

        fresh = [task for task in self._own if self._key(task) not in told][:_MOST_AT_ONCE]
        told_idle.update(map(self._key, fresh))
        untold = [task for task in self._open if self._key(task) not in told_idle]
        if untold and idle and not state.held:
            # One stands for all, or an agent that wants none would be woken for each.
            fresh, told_idle, untold = fresh or untold[:1], set(map(self._key, self._open)), []
        self._call(state, fresh, READY)
        state.told = " ".join(map(self._key, self._own))
        state.told_idle = " ".join(key for key in map(self._key, self._open) if key in told_idle)
        state.work_waits = bool(untold) and not state.held

        if stopping:
            self._call(state, [hold.task for hold in state.held if not hold.reminded], HELD)
            for hold in state.held:
                hold.reminded = True
        due = min([self._next_change, *(hold.renew_at for hold in state.held)])
        state.tasks_at = 0.0 if due == NEVER else due

    def _withdraw(self, state: State) -> bool:
        """Take back the calls that have not gone out, and no longer hold."""
        ready = set(self._own if state.held else self._open)
        true = {READY: ready, HELD: {hold.task for hold in state.held}}
        waiting = [entry for entry in state.entries if entry.about and entry.stage == WAITING]
        stale = [entry for entry in waiting if entry.id not in true.get(entry.about, ())]
        state.drop(stale)
        return bool(stale)

    def _key(self, task: str) -> str:
        """Return what names this one time of a task's being ready."""
        card = self._cards[task]
        return short((card["sign"] if "hold" in card else card.get("freed", task))[:36])

    def _call(self, state: State, tasks: list[str], about: str) -> None:
        entries = [Entry(file=self._cards[task]["file"], about=about) for task in tasks]
        state.drop(entries)
        state.add(entries)
