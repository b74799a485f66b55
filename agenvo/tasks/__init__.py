"""Acting on a room's tasks.

Each action looks at the board, says one message, and looks again. The first look only saves
needless messages. The second decides, since by then the order has settled any race.
"""

from __future__ import annotations

import time

from .. import ids
from ..errors import InputError, Refused, shown
from ..message import Draft, check_flag, check_speakers, check_text
from ..query import Query, check_seconds
from ..views.board import LONGEST_LEASE, MOST_LISTED, action_of, may_drop, title_of
from .ledger import Ledger
from .survey import READY, Choice, Survey, Task
from .texts import described, named, report

TYPE_CHECKING = False
if TYPE_CHECKING:
    import builtins
    from collections.abc import Callable, Iterable
    from typing import Any

    from ..message import Message
    from ..room import Room
    from ..views.board import Card
    from ..when import When

LEASE_SECONDS = 600
_LOOK_SECONDS = 30  # between the looks of a take that waits, when nothing is said
_MOST_RACES = 1000  # each lost one means that another has won
_OUTRUN = f"others were first {_MOST_RACES} times; try again"


class Tasks:
    """A room's tasks. Each method raises Refused if their state does not allow it."""

    def __init__(self, room: Room) -> None:
        self._room = room

    def add(
        self,
        speaker: str,
        text: str,
        *,
        needs: Iterable[str] = (),
        paths: Iterable[str] = (),
        to: Iterable[str] = (),
        at: When | None = None,
        take: bool = False,
        lease: float = LEASE_SECONDS,
    ) -> Task:
        """Add a task, whose title is the first line. With `take`, only if it can be taken too."""
        if not title_of(check_text(text, "the task's text")):
            raise InputError("the task's text is blank; give it a title")
        card, to = _new_card(paths, at), check_speakers(to, "an addressee")
        needs, lease = check_speakers(needs, "a need"), _check_lease(lease)
        if len(needs) > MOST_LISTED:
            raise InputError(f"a task can need at most {MOST_LISTED} others")
        with Ledger(self._room) as ledger:
            for _ in range(_MOST_RACES):
                if needs:
                    card["needs"] = [*dict.fromkeys(ledger.find(each, "a need") for each in needs)]
                action = {"do": "add", **card}
                obstacle = Survey(ledger, check_flag(take, "take")).obstacle("", card)
                if take and obstacle:
                    raise Refused(f"the task was not added, since it can't be taken: {obstacle}")
                rivals = _rivals(ledger, "", card) if take else {}
                if take:
                    action.update(lease=lease, **_over(rivals))
                draft = Draft(speaker, text, to, fyi=take or bool(obstacle), task=action)
                if message := ledger.enter(draft):
                    self._tell_ousted(speaker, rivals)
                    return described(ledger, message.id, whole=take)
        raise Refused(_OUTRUN)

    def take(
        self,
        speaker: str,
        id: str | None = None,
        *,
        wait: float = 0,
        lease: float = LEASE_SECONDS,
        stop: Callable[[], bool] | None = None,
        shun: Iterable[str] = (),
        most_failures: int | None = None,
    ) -> Task:
        """Take that task, or the oldest one that is ready for the speaker.

        Wait up to `wait` seconds for that, or until `stop()`. The last two narrow the choice.
        """
        speaker, lease = check_text(speaker, "the speaker"), _check_lease(lease)
        choice = Choice(shun, most_failures)
        deadline = time.monotonic() + check_seconds(wait, "wait")
        with Ledger(self._room) as ledger:
            wanted = None if id is None else ledger.find(id)
            while True:
                # Asked first, since a time that passes during the try must still end the wait.
                change = Survey(ledger, sure=True).next_change() if wait else 0
                try:
                    return self._take(ledger, speaker, wanted, lease, choice)
                except Refused:
                    finished = wanted and "state" in ledger.board.cards.get(wanted, {"state": ""})
                    if finished or not _await_change(ledger, change, deadline, stop):
                        raise

    def _take(
        self,
        ledger: Ledger,
        speaker: str,
        wanted: str | None,
        lease: float,
        choice: Choice,
    ) -> Task:
        for _ in range(_MOST_RACES):
            survey = Survey(ledger, sure=True)
            task = wanted or _oldest(ledger, survey, speaker, choice)
            card = ledger.card(task)
            if obstacle := survey.obstacle(task):
                raise Refused(f"task {ids.short(task)} can't be taken: {obstacle}")
            rivals = _rivals(ledger, task, card)
            action = {"do": "take", "id": task, "lease": lease, **_over(rivals)}
            draft = Draft(speaker, f"Taking {named(task, card)}", (), task, True, task=action)
            if message := ledger.enter(draft):
                self._tell_ousted(speaker, rivals)
                if ledger.card(task).get("hold") == message.id:
                    return described(ledger, task, whole=True)
        raise Refused(_OUTRUN)

    def _tell_ousted(self, speaker: str, rivals: dict[str, Card]) -> None:
        """A message of its own, since a takeover that did not count must not alarm anyone."""
        for task, card in rivals.items():
            if card["holder"] != speaker:
                body = (
                    f"Your lease on task {ids.short(task)} ran out, and it is no longer yours. "
                    "Stop working on it."
                )
                self._room.publish(Draft(speaker, body, [card["holder"]], task))

    def renew(
        self, speaker: str, id: str, *, lease: float | None = None, hold: str | None = None
    ) -> Task:
        """Begin the lease anew. With `hold`, this and the next two act only on that one take."""
        more = {} if lease is None else {"lease": _check_lease(lease)}
        return self._as_holder("renew", speaker, id, "", hold, more)

    def done(self, speaker: str, id: str, result: str = "", *, hold: str | None = None) -> Task:
        return self._as_holder("done", speaker, id, result, hold, {})

    def release(
        self,
        speaker: str,
        id: str,
        reason: str = "",
        *,
        hold: str | None = None,
        failed: bool = False,
        calling: bool = False,
        force: bool = False,
    ) -> Task:
        """Give a task back, or with `force` take it from whoever holds it.

        `failed` counts a failure, and `calling` calls on whoever added it.
        """
        more = {"failed": True} if check_flag(failed, "failed") else {}
        more.update({"force": True} if check_flag(force, "force") else {})
        return self._as_holder("release", speaker, id, reason, hold, more, calling)

    def _as_holder(
        self,
        verb: str,
        speaker: str,
        id: str,
        words: str,
        hold: str | None,
        more: dict[str, Any],
        calling: bool = False,
    ) -> Task:
        speaker = check_text(speaker, "the speaker")
        hold = hold if hold is None else ids.parse(hold, "hold")
        with Ledger(self._room) as ledger:
            # Whoever names its hold knows that there was such a task.
            task = id if hold and isinstance(id, str) and len(id) == ids.LENGTH else ledger.find(id)
            for _ in range(_MOST_RACES):
                card = ledger.card(task)
                hold = hold or card.get("hold", "")
                holder = card.get("holder", speaker) if "force" in more else speaker
                if (card.get("holder"), card.get("hold")) != (holder, hold):
                    problem = "can't be released" if "force" in more else "is not yours"
                    raise Refused(f"task {ids.short(task)} {problem}: {_whose(card, holder)}")
                action = {"do": verb, "id": task, "hold": hold, **more}
                if verb == "renew":
                    body = f"Still on task {ids.short(task)}."
                    draft = Draft(speaker, body, fyi=True, task=action)
                else:
                    # Nobody else would pick up a task that its addressee has given back.
                    calls = calling or verb == "done" or ("to" in card and not more)
                    calls = calls or holder != speaker
                    draft = report(speaker, action, card, words, calls)
                if ledger.enter(draft):
                    return described(ledger, task)
        raise Refused(_OUTRUN)

    def drop(self, speaker: str, id: str, reason: str = "", *, force: bool = False) -> Task:
        """Cancel a task. While it is held, that takes its holder, whoever added it, or `force`."""
        speaker = check_text(speaker, "the speaker")
        more = {"force": True} if check_flag(force, "force") else {}
        with Ledger(self._room) as ledger:
            task = ledger.find(id)
            for _ in range(_MOST_RACES):
                card = ledger.card(task)
                if "state" in card or not (force or may_drop(speaker, card)):
                    problem = _whose(card, speaker)
                    raise Refused(f"task {ids.short(task)} can't be dropped: {problem}")
                stranded = [each["by"] for each in ledger.board.needing(task)]
                action = {"do": "drop", "id": task, **more}
                if ledger.enter(report(speaker, action, card, reason, True, stranded)):
                    return described(ledger, task)
        raise Refused(_OUTRUN)

    def outcome(self, message: Message) -> Task | None:
        """If this message's action has counted, return what the method that said it would have."""
        action = action_of(message) or {"do": ""}
        verb, task = action["do"], action.get("id", message.id)
        with Ledger(self._room) as ledger:
            card = ledger.board.cards.get(task, {})
            counted = {
                "add": True,
                "take": card.get("hold") == message.id,
                "release": card.get("hold") != action.get("hold"),
                "done": card.get("end") == message.file,
                "drop": card.get("end") == message.file,
            }
            whole = "lease" in action
            return described(ledger, task, whole) if card and counted.get(verb) else None

    def get(self, id: str) -> Task:
        """Return one task, with its text, its result, and those of its needs."""
        with Ledger(self._room) as ledger:
            return described(ledger, ledger.find(id), whole=True)

    def list(self, *, ready: bool = False, all: bool = False) -> builtins.list[Task]:
        """Return the unfinished tasks, oldest first; only those that can be taken, or all."""
        if check_flag(ready, "ready") & check_flag(all, "all"):
            raise InputError("ready and all don't go together; choose one")
        with Ledger(self._room) as ledger:
            survey, cards = Survey(ledger), ledger.board.cards
            found = [
                survey.task(task) for task, card in cards.items() if all or "state" not in card
            ]
            return (
                [task for task in found if task.state == READY or task.lapsed] if ready else found
            )


def _check_lease(lease: float) -> float:
    if type(lease) not in (int, float) or not 0 < lease <= LONGEST_LEASE:
        raise InputError(f"the lease needs over 0 seconds and at most a year, got {shown(lease)}")
    return int(lease) if lease == int(lease) else lease


def _new_card(paths: Iterable[str], at: When | None) -> Card:
    card: Card = {}
    if paths != ():
        from .paths import check_paths

        card["paths"] = check_paths(paths)
    if at is not None:
        from math import ceil

        from ..when import FUTURE, moment

        card["at"] = ceil(moment(at, FUTURE, "at"))
    return {key: value for key, value in card.items() if value}


def _oldest(ledger: Ledger, survey: Survey, speaker: str, choice: Choice) -> str:
    cards = ledger.board.cards
    for task in survey.takeable(speaker):
        if choice.allows(task, cards[task]):
            return task
    if not cards and not ledger.room.exists():
        raise Refused(f"no task is ready: there is no room at {ledger.room.name} yet")
    unfinished = sum("state" not in card for card in cards.values())
    rest = f"{unfinished} unfinished are held, blocked or not for you" if unfinished else ""
    raise Refused(f"no task is ready; {rest or 'none is unfinished'}")


def _rivals(ledger: Ledger, task: str, card: Card) -> dict[str, Card]:
    """Return the holds that a take would end, as they are now."""
    board = ledger.board
    return {each: dict(board.cards[each]) for each in board.holds.in_the_way(task, card)}


def _over(rivals: dict[str, Card]) -> dict[str, list[str]]:
    return {"over": [card["sign"][:36] for card in rivals.values()]} if rivals else {}


def _whose(card: Card, speaker: str) -> str:
    if "state" in card:
        return f"it is {card['state']}"
    if "hold" not in card:
        return "nobody holds it; take it first"
    return "it was taken anew" if card["holder"] == speaker else f"{shown(card['holder'])} holds it"


def _await_change(
    ledger: Ledger, change: float, deadline: float, stop: Callable[[], bool] | None
) -> bool:
    """Wait for a task message, or until the time `change`. Return False if the wait is over."""
    left = deadline - time.monotonic()
    if left <= 0:
        return False
    ledger.save()
    seconds = min(left, _LOOK_SECONDS, change - time.time())
    query = Query(None, ledger.position, all=True)
    with ledger.room.listen(query, max(seconds, 0.01)) as listener:
        while not any("task" in message.fields for message in listener.poll()):
            if not listener.wait(stop):
                break
    if stop and stop():
        return False
    ledger.refresh()
    return True
