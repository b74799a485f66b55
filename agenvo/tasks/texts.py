"""The text of tasks' messages: writing it, and reading a task's own back."""

from __future__ import annotations

from .. import ids
from ..message import Draft, check_text
from ..views.board import DONE
from .survey import Survey

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

    from ..message import Message
    from ..views.board import Card
    from .ledger import Ledger
    from .survey import Task


def named(task: str, card: Card) -> str:
    return f"task {ids.short(task)}: {card['title']}"


def report(
    speaker: str,
    action: dict[str, Any],
    card: Card,
    words: str,
    calls: bool,
    others: Iterable[str] = (),
) -> Draft:
    """Return the message that ends or releases a task. Any words follow its first line."""
    verb = {"done": "Finished", "release": "Released", "drop": "Dropped"}[action["do"]]
    body = f"{verb} {named(action['id'], card)}"
    if action.get("force") and card.get("holder", speaker) != speaker:
        words = words or f"It is no longer yours, {card['holder'][:80]}. Stop working on it."
    if words != "":
        body += "\n" + check_text(words, "the text")
    to = [name for name in (card["by"], card.get("holder", speaker), *others) if name != speaker]
    return Draft(speaker, body, to, action["id"], not (calls and to), task=action)


def _words_of(message: Message) -> str:
    return message.body.partition("\n")[2]


def described(ledger: Ledger, task: str, whole: bool = False) -> Task:
    """Return a task with its result, and if `whole`, with what is needed to work on it."""
    card, cards = ledger.card(task), ledger.board.cards
    found = Survey(ledger).task(task)
    needs = [each for each in found.needs if whole and cards.get(each, {}).get("state") == DONE]
    files = [
        card["file"] * whole,
        card.get("end"),
        card.get("freed", "") * whole,
        *(cards[each].get("end") for each in needs),
    ]
    read = {message.file: message for message in ledger.room.fetch(list(filter(None, files)))}

    def result_of(card: Card) -> str:
        return _words_of(read[card["end"]]) if card.get("end") in read else "(It was deleted.)"

    if card["file"] in read:
        found.text = read[card["file"]].body
    if card.get("freed") in read and (note := _words_of(read[card["freed"]])):
        found.note = note
    if "state" in card:
        found.result = result_of(card)
    if needs:
        found.results = [
            {"id": each, "title": cards[each]["title"], "result": result_of(cards[each])}
            for each in needs
        ]
    return found
