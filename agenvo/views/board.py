"""The tasks, and who holds each. Every reader folds the same messages to the same board.

A task message has a field `task`, whose `do` is one of the methods of `Board` below. It counts
only if the rules allow it at its place in the order, and no clock has a say in that.

Deleting a task's messages could change what the rules made of others. So `prune` first says a
`keep` message, which has the standing of every task that stays. From there on, all readers agree,
whichever earlier messages they have seen.
"""

from __future__ import annotations

from ..message import is_id, is_name
from . import View
from .holds import Holds, is_path

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from ..message import Message

    Card = dict[str, Any]

DONE, DROPPED = "done", "dropped"
LONGEST_LEASE = 365 * 86_400
MOST_LISTED = 1000  # needs, or paths, of one task
_LONGEST_TITLE = 200


def _is_file(value: object) -> bool:
    return isinstance(value, str) and bool(is_name(value))


def _is_text(value: object) -> bool:
    return isinstance(value, str)


def _is_lease(value: Any) -> bool:
    return type(value) in (int, float) and 0 < value <= LONGEST_LEASE


def _are_ids(value: object) -> bool:
    return isinstance(value, list) and len(value) <= MOST_LISTED + 1 and all(map(is_id, value))


def _are_paths(value: object) -> bool:
    return isinstance(value, list) and len(value) <= MOST_LISTED and all(map(is_path, value))


# What can change of a task. A card also has its `file`, `by`, `title`, `to`, `paths` and `at`.
_STANDING: dict[str, Callable[[Any], bool]] = {
    "needs": _are_ids,
    "holder": _is_text,  # it stays when the task is done
    "hold": is_id,  # of the message that took it
    "sign": _is_file,  # the holder's last sign of life
    "lease": _is_lease,
    "state": lambda value: value in (DONE, DROPPED),
    "end": _is_file,  # the message that finished it
    "freed": _is_file,  # the message that last gave it back, or ousted its holder
    "freed_by": _is_text,  # who gave it back
    "failures": lambda value: type(value) is int and value >= 0,
}
_HELD = ("holder", "hold", "sign", "lease")


def _is_standing(value: object) -> bool:
    if not isinstance(value, dict) or not value.keys() <= _STANDING.keys():
        return False
    whole = "hold" not in value or ("state" not in value and all(key in value for key in _HELD))
    return whole and all(_STANDING[key](each) for key, each in value.items())


_FIELDS: dict[str, Callable[[Any], bool]] = {
    "id": is_id,
    "hold": is_id,
    "needs": _are_ids,
    "over": _are_ids,
    "paths": _are_paths,
    "lease": _is_lease,
    "at": lambda value: type(value) is int and 0 <= value < 2.6e11,
    "failed": lambda value: type(value) is bool,
    "force": lambda value: type(value) is bool,
    "upto": is_id,
    "tasks": lambda value: isinstance(value, dict) and all(map(_is_standing, value.values())),
}
_REQUIRED = {
    "add": (),
    "take": ("id", "lease"),
    "renew": ("id", "hold"),
    "done": ("id", "hold"),
    "release": ("id", "hold"),
    "drop": ("id",),
    "keep": ("upto", "tasks"),
}


def action_of(message: Message) -> dict[str, Any] | None:
    """Return the message's field `task`, if that is well formed."""
    action = message.fields.get("task")
    if not isinstance(action, dict) or not isinstance(action.get("do"), str):
        return None
    known = action["do"] in _REQUIRED and all(key in action for key in _REQUIRED[action["do"]])
    sound = known and all(_FIELDS[key](each) for key, each in action.items() if key in _FIELDS)
    return action if sound else None


def title_of(text: str) -> str:
    line = "".join(text.lstrip()[: _LONGEST_TITLE + 1].splitlines()[:1]).rstrip()
    return line if len(line) <= _LONGEST_TITLE else line[: _LONGEST_TITLE - 1] + "…"


class Board(View):
    """The state has `cards` by id, oldest first, and `void` ones, whose adding did not count.

    `last` is the latest task message, `kept` the file of the latest `keep` that counted, and
    `first` the earliest task message after that. `keeps` has the files of all that say `keep`.
    """

    NAME = "board1"
    EXACT = True
    AUDIT_SECONDS = 3600

    def __init__(self, state: dict[str, Any]) -> None:
        super().__init__(state)
        self.cards: dict[str, Card] = state.setdefault("cards", {})
        self._void: dict[str, Card] = state.setdefault("void", {})
        self.holds = Holds(self.cards)
        self.counted: set[str] = set()  # among the messages that this fold has met

    def add(self, message: Message) -> None:
        if "task" not in message.fields or not (action := action_of(message)):
            return
        self.state.setdefault("first", message.id)
        if getattr(self, "_" + action["do"])(message, action):
            self.counted.add(message.id)
        self.state["last"] = message.id

    def unmet(self, card: Card) -> list[str]:
        """Return the needs that are not done."""
        needs = card.get("needs", ())
        return [each for each in needs if self.cards.get(each, {}).get("state") != DONE]

    def needing(self, task: str) -> list[Card]:
        """Return the unfinished tasks that need this one."""
        unfinished = (card for card in self.cards.values() if "state" not in card)
        return [card for card in unfinished if task in card.get("needs", ())]

    def standings(self, kept: list[str]) -> dict[str, Card]:
        """Return the `tasks` of a message that keeps these. A need that was done may go."""
        staying = set(kept)
        found = {}
        for task in kept:
            card = self.cards[task]
            found[task] = {key: card[key] for key in _STANDING if key in card}
            if "needs" in card:
                wanted = staying.intersection(card["needs"]).union(self.unmet(card))
                found[task]["needs"] = [each for each in card["needs"] if each in wanted]
        return found

    # Each action returns whether it counts.

    def _add(self, message: Message, action: dict[str, Any]) -> bool:
        card: Card = {"file": message.file, "by": message.speaker, "title": title_of(message.body)}
        given = {
            "to": list(message.to),
            **{key: action.get(key) for key in ("needs", "paths", "at")},
        }
        card.update({key: value for key, value in given.items() if value})
        counts = all(each in self.cards for each in card.get("needs", ()))
        if counts and "lease" in action:
            counts = self._hold(message, action, message.id, card)
        (self.cards if counts else self._void)[message.id] = card
        return counts

    def _take(self, message: Message, action: dict[str, Any]) -> bool:
        card = self.cards.get(action["id"])
        return bool(
            card and "state" not in card and self._hold(message, action, action["id"], card)
        )

    def _hold(self, message: Message, action: dict[str, Any], task: str, card: Card) -> bool:
        """A hold that is in the way ends only if `over` names its last sign of life."""
        rivals, over = self.holds.in_the_way(task, card), action.get("over", ())
        if self.unmet(card) or any(self.cards[each]["sign"][:36] not in over for each in rivals):
            return False
        for rival in rivals:
            self._free(rival, message)
        card.update(holder=message.speaker, hold=message.id, sign=message.file)
        card["lease"] = action["lease"]
        self.holds.add(task, card)
        return True

    def _held_for(self, message: Message, action: dict[str, Any]) -> Card | None:
        card = self.cards.get(action["id"], {})
        own = (card.get("holder"), card.get("hold")) == (message.speaker, action["hold"])
        return card if own else None

    def _renew(self, message: Message, action: dict[str, Any]) -> bool:
        if card := self._held_for(message, action):
            card.update(sign=message.file, lease=action.get("lease", card["lease"]))
        return bool(card)

    def _release(self, message: Message, action: dict[str, Any]) -> bool:
        if action.get("force"):
            if held := self.cards.get(action["id"], {}).get("hold") == action["hold"]:
                self._free(action["id"], message)
            return bool(held)
        if card := self._held_for(message, action):
            self._free(action["id"], message)
            card["freed_by"] = message.speaker
            if action.get("failed"):
                card["failures"] = card.get("failures", 0) + 1
            else:
                card.pop("failures", None)  # so that a person can give it back to the workers
        return bool(card)

    def _done(self, message: Message, action: dict[str, Any]) -> bool:
        if card := self._held_for(message, action):
            self._end(action["id"], message, DONE)
            card["holder"] = message.speaker
        return bool(card)

    def _drop(self, message: Message, action: dict[str, Any]) -> bool:
        card = self.cards.get(action["id"])
        if card is None or "state" in card:
            return False
        if not (action.get("force") or may_drop(message.speaker, card)):
            return False
        self._end(action["id"], message, DROPPED)
        return True

    def _keep(self, message: Message, action: dict[str, Any]) -> bool:
        self.state.setdefault("keeps", []).append(message.file)
        if not self.state.get("last", "") <= action["upto"] < message.id:
            return False  # it knows nothing of what came in between
        known = {**self._void, **self.cards}
        self.cards.clear()
        self._void.clear()
        for task in sorted(action["tasks"].keys() & known.keys()):
            fixed = {key: each for key, each in known[task].items() if key not in _STANDING}
            self.cards[task] = {**fixed, **action["tasks"][task]}
        self.holds = Holds(self.cards)
        self.state["kept"] = message.file
        del self.state["first"]
        return True

    def _free(self, task: str, message: Message) -> None:
        self._let_go(task)
        self.cards[task]["freed"] = message.file

    def _end(self, task: str, message: Message, state: str) -> None:
        self._let_go(task)
        self.cards[task].update(state=state, end=message.file)

    def _let_go(self, task: str) -> None:
        self.holds.remove(task, self.cards[task])
        for key in (*_HELD, "freed", "freed_by"):
            self.cards[task].pop(key, None)


def may_drop(speaker: str, card: Card) -> bool:
    return "hold" not in card or speaker in (card["holder"], card["by"])
