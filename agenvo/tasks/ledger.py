"""The board during one command: folded on from one cache, which is saved at the end."""

from __future__ import annotations

import time

from .. import ids
from ..errors import InputError, Refused, StoreError
from ..listener import GRACE_SECONDS
from ..views import Cache
from ..views.board import Board

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..message import Draft, Message
    from ..room import Room
    from ..views.board import Card


class Ledger:
    def __init__(self, room: Room) -> None:
        self.room = room
        self._cache = Cache(room.identity, Board)
        self._signs: dict[str, float] = {}
        self._skew: tuple[float, float] | None = None  # when it was measured, and the seconds
        self.board = room.view(Board, self._cache)

    def __enter__(self) -> Ledger:
        return self

    def __exit__(self, *_: object) -> None:
        self.save()

    def save(self) -> None:
        self._cache.save()

    @property
    def position(self) -> str:
        """The id of the last message that the board has been through."""
        return str(self._cache.last[:36])

    def refresh(self) -> None:
        self.board = self.room.view(Board, self._cache)

    def find(self, text: str, what: str = "the task") -> str:
        """Return the id of the task that this id or its last digits name."""
        if not self.board.cards and not self.room.exists():
            raise InputError(f"there is no room at {self.room.name}; check the path")
        task = ids.resolve(text, what, lambda: self.board.cards, "task")
        if task not in self.board.cards:
            raise InputError(f"there is no task {task} in {self.room.name}; see agenvo task list")
        return task

    def card(self, task: str) -> Card:
        """Return the card of a task that has been on the board."""
        if task not in self.board.cards:
            raise Refused(f"task {ids.short(task)} has been deleted")
        return self.board.cards[task]

    def enter(self, draft: Draft) -> Message | None:
        """Say a task message. Return it if it counts, at the place that it got in the order."""
        message = self.room.publish(draft)
        # Another program's file may be half written, which holds up all that follows it.
        deadline = time.monotonic() + 2 * GRACE_SECONDS
        while True:
            self.refresh()
            if self.position >= message.id:
                return message if message.id in self.board.counted else None
            if time.monotonic() > deadline:
                raise StoreError(
                    f"message {message.id} was stored, but can't be heard; see agenvo task list"
                )
            time.sleep(0.05)

    def lease_left(self, card: Card, sure: bool = False) -> float:
        """Return the seconds until a held task may be taken over.

        A sign of life is dated by the store, so its holder's clock plays no part. If we have to
        be `sure`, and the answer may hang on our own clock, the store is asked for the time too.
        """
        if (sign := card["sign"]) not in self._signs:
            written = self.room.written_at(sign)
            self._signs[sign] = min(ids.seconds(sign), time.time()) if written is None else written
        age: float = time.time() - self._signs[sign]
        if sure and not -2 < age < card["lease"]:
            age += self._behind_store()
        return float(card["lease"] - age)

    def _behind_store(self) -> float:
        if not self._skew or time.monotonic() - self._skew[0] > 600:
            self._skew = time.monotonic(), self.room.clock() - time.time()
        return self._skew[1]
