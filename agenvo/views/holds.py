"""The tasks that are held, by the paths that they cover."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from .board import Card

EVERYTHING = "."
LONGEST_PATH = 1000


def is_path(value: object) -> bool:
    """Whether it is in the one spelling that a task may have: `a/b`, or `.` for all."""
    if not isinstance(value, str) or len(value) > LONGEST_PATH:
        return False
    return value == EVERYTHING or not {"", ".", ".."}.intersection(value.split("/"))


def _and_above(path: str) -> list[str]:
    found = [EVERYTHING]
    while path and path != EVERYTHING:
        found.append(path)
        path = path.rpartition("/")[0]
    return found


class Holds:
    def __init__(self, cards: dict[str, Card]) -> None:
        self.tasks: set[str] = set()
        self._at: dict[str, set[str]] = {}
        self._within: dict[str, set[str]] = {}
        for task, card in cards.items():
            if "hold" in card:
                self.add(task, card)

    def add(self, task: str, card: Card) -> None:
        self.tasks.add(task)
        for tasks in self._places(card):
            tasks.add(task)

    def remove(self, task: str, card: Card) -> None:
        self.tasks.discard(task)
        for tasks in self._places(card):
            tasks.discard(task)

    def overlapping(self, paths: Iterable[str]) -> set[str]:
        """Return the held tasks that have one of these paths, or one above or below it."""
        found: set[str] = set()
        for path in paths if self._at else ():
            found.update(self._within.get(path, ()))
            for above in _and_above(path):
                found.update(self._at.get(above, ()))
        return found

    def in_the_way(self, task: str, card: Card) -> list[str]:
        """Return the held tasks that keep this one from being taken, itself included."""
        return sorted(self.overlapping(card.get("paths", ())) | (self.tasks & {task}))

    def _places(self, card: Card) -> Iterable[set[str]]:
        for path in card.get("paths", ()):
            yield self._at.setdefault(path, set())
            for above in _and_above(path):
                yield self._within.setdefault(above, set())
