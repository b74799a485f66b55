"""Carrying out a repeated request only once, with nothing kept outside the room.

The last twelve digits of a message's id are a hash of its request, key included. So the names of
the day's files tell whether a request has been carried out, by this server or by any before it.
"""

from __future__ import annotations

import copy
import hashlib
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from ... import ids
from ...message import Draft, Message
from ...room import Room
from ...served import ServedRoom

T = TypeVar("T")
REMEMBERED_SECONDS = 86_400
_PIECE = 1 << 20


def seed_of(key: str, action: str, given: dict[str, Any]) -> str:
    """The same key with other content is another request, so a careless key loses nothing."""
    found = hashlib.sha256(ascii([key, action]).encode())
    for name, value in sorted(given.items()):
        text = value if isinstance(value, str) else ascii(value)
        found.update(f"\0{name}\0{len(text)}\0".encode())
        for start in range(0, len(text), _PIECE):
            found.update(text[start : start + _PIECE].encode(errors="surrogatepass"))
    return found.hexdigest()


class _Try(Room):
    """The room for one try of a request. `earlier` is what the tries before it have said."""

    def __init__(self, room: Room, seed: str, files: dict[str, str]) -> None:
        vars(self).update(vars(room))
        self._seed, self._files, self._count = seed, files, 0
        earlier = []
        while file := files.get(self._ending()):
            earlier.append(file)
            self._count += 1
        self.earlier = list(self.fetch(earlier)) if earlier else []

    def _ending(self) -> str:
        """A task's action may take several messages, whose short ids must differ."""
        return hashlib.sha256(f"{self._seed} {self._count}".encode()).hexdigest()[:12]

    def publish(self, draft: Draft, unless_said_after: str | None = None) -> Message:
        draft.ending = self._ending()
        message = super().publish(draft, unless_said_after)
        self._files[draft.ending] = message.file
        self._count += 1
        return message


class Repeats:
    def __init__(self, room: Room) -> None:
        self._room = room
        self._files: dict[str, str] = {}  # by their ids' endings
        self._listed = ""  # up to this name
        self._sure = False  # whether the files include those from before we started
        self._next_sweep = 0.0
        self._listing = threading.Lock()
        self._making = threading.Lock()
        self._turns: WeakValueDictionary[str, threading.Condition] = WeakValueDictionary()

    def once(
        self,
        seed: str,
        first: bool,
        act: Callable[[Room], T],
        outcome: Callable[[list[Message]], T | None],
    ) -> T:
        """Return `act(room)`, unless the messages of earlier tries have an `outcome`.

        A `first` try can only have been overtaken by a later one, which we would know of.
        """
        if isinstance(self._room, ServedRoom):
            upstream = copy.copy(self._room)
            upstream.key = seed
            return act(upstream)
        with self._turn(seed):
            if not (first and self._sure):
                self._catch_up()
            room = _Try(self._room, seed, self._files)
            if room.earlier and (found := outcome(room.earlier)) is not None:
                return found
            self._forget_old()
            return act(room)

    @contextmanager
    def _turn(self, seed: str) -> Iterator[None]:
        with self._making:
            turn = self._turns.setdefault(seed, threading.Condition())
        with turn:
            yield

    def _catch_up(self) -> None:
        store = self._room.store
        store.finish()  # a server may have been killed with the message's place claimed
        with self._listing:
            last = self._listed[:36]
            names = store.said_since(last) if last else None
            if names is None:
                names = store.names(last) if last else []
                if not (names and names[0] == self._listed):  # the room may be another
                    names = store.names(_oldest())
            self._files.update((name[24:36], name) for name in names)
            self._listed, self._sure = names[-1] if names else self._listed, True

    def _forget_old(self) -> None:
        if time.monotonic() > self._next_sweep:
            self._next_sweep, oldest = time.monotonic() + REMEMBERED_SECONDS / 24, _oldest()
            for ending, file in self._files.copy().items():
                if file < oldest:
                    self._files.pop(ending, None)


def _oldest() -> str:
    return ids.lowest_at(time.time() - REMEMBERED_SECONDS)
