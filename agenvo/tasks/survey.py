"""The board at this moment: what each task's state is, and what can be taken."""

from __future__ import annotations

import time

from ..errors import shown
from ..ids import short
from ..message import check_speakers, timestamp
from ..query import check_count
from ..views.board import DROPPED

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from typing import Any

    from ..views.board import Card
    from .ledger import Ledger

BLOCKED, READY, HELD = "blocked", "ready", "held"
NEVER = float("inf")


class Task:
    """One task. `fields` is the same as a dict, without the optional parts that are not set."""

    id: str
    title: str
    state: str
    holder: str | None
    needs: list[str]
    paths: list[str]
    added_by: str

    to: list[str] | tuple[()] = ()
    at: str | None = None
    reason: str | None = None  # why it is blocked
    hold: str | None = None  # the id of the message that took it
    lease: float | None = None
    lapsed = False  # its lease has run out
    failures = 0
    text: str | None = None
    results: list[dict[str, str]] | tuple[()] = ()  # of its needs
    result: str | None = None
    note: str | None = None  # from whoever last gave it back

    def __init__(self, fields: dict[str, Any]) -> None:
        self.__dict__ = fields

    @property
    def fields(self) -> dict[str, Any]:
        return vars(self)

    def __repr__(self) -> str:
        return f"Task(id={self.id!r}, state={self.state!r}, title={self.title!r})"


class Choice:
    """Which of the ready tasks a taker will have."""

    def __init__(self, shun: Iterable[str], most_failures: int | None) -> None:
        self.shun = check_speakers(shun, "a task to shun")
        self.most_failures = check_count(most_failures, "most_failures", 0)

    def allows(self, task: str, card: Card) -> bool:
        worn = self.most_failures is not None and card.get("failures", 0) > self.most_failures
        return not worn and task not in self.shun


class Survey:
    """With `sure`, it is fit for deciding on a takeover; see `Ledger.lease_left`."""

    def __init__(self, ledger: Ledger, sure: bool = False) -> None:
        self._ledger, self._sure = ledger, sure
        self._board, self._cards = ledger.board, ledger.board.cards
        self._now = time.time()
        self._left: dict[str, float] = {}

    def task(self, task: str) -> Task:
        card = self._cards[task]
        fields = {
            "id": task,
            "title": card["title"],
            "state": card.get("state", READY),
            "holder": card.get("holder"),
            "needs": card.get("needs", []),
            "paths": card.get("paths", []),
            "added_by": card["by"],
        }
        if len(card) > 3:
            fields.update(
                {key: card[key] for key in ("to", "hold", "lease", "failures") if key in card}
            )
            if "at" in card:
                fields["at"] = _time(card["at"])
            if "hold" in card:
                fields.update(state=HELD, lapsed=self.lapsed(task))
            elif "state" not in card and (reason := self.obstacle(task)):
                fields.update(state=BLOCKED, reason=reason)
        return Task(fields)

    def lapsed(self, task: str) -> bool:
        return self._lease_left(task) <= 0

    def obstacle(self, task: str, card: Card | None = None) -> str:
        """Return why the task can't be taken now, or ''. A new one has no card on the board."""
        card = self._cards[task] if card is None else card
        if "state" in card:
            return f"it is {card['state']}"
        if "needs" in card and (unmet := self._board.unmet(card)):
            return self._waits_for(unmet)
        if "hold" in card and not self.lapsed(task):
            return f"it is held by {shown(card['holder'])}"
        if card.get("at", 0) > self._now and "hold" not in card:
            return f"it starts at {_time(card['at'])}"
        for rival in self._board.holds.in_the_way(task, card) if "paths" in card else ():
            if not self.lapsed(rival):
                holder = shown(self._cards[rival]["holder"])
                return f"its paths overlap those of task {short(rival)}, held by {holder}"
        return ""

    def takeable(self, speaker: str | None = None) -> Iterator[str]:
        """Yield what can be taken, oldest first. For a speaker, not what waits for another."""
        for task, card in self._cards.items():
            if "state" not in card and not self.obstacle(task):
                lapsed = "hold" in card or ("freed" in card and "freed_by" not in card)
                open_to = speaker is None or "to" not in card or lapsed
                if open_to or speaker in card["to"]:
                    yield task

    def held_by(self, speaker: str) -> list[str]:
        held = self._board.holds.tasks
        return sorted(task for task in held if self._cards[task]["holder"] == speaker)

    def next_change(self) -> float:
        """Return when a task may become takeable without any message, or NEVER."""
        starts = [
            card["at"] for card in self._cards.values() if "at" in card and "state" not in card
        ]
        lapses = [self._now + self._lease_left(task) for task in self._board.holds.tasks]
        return min((each for each in starts + lapses if each > self._now), default=NEVER)

    def _lease_left(self, task: str) -> float:
        if task not in self._left:
            self._left[task] = self._ledger.lease_left(self._cards[task], self._sure)
        return self._left[task]

    def _waits_for(self, unmet: list[str]) -> str:
        for need in unmet:
            if need not in self._cards:
                return f"it needs task {short(need)}, which was deleted"
            if self._cards[need].get("state") == DROPPED:
                return f"it needs task {short(need)}, which was dropped"
        more = f" and {len(unmet) - 5} more" if len(unmet) > 5 else ""
        return f"it waits for {', '.join(map(short, unmet[:5]))}{more}"


def _time(seconds: float) -> str:
    return timestamp(seconds)[:19] + "Z"
