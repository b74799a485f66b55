"""The names that have an inbox on this machine, and where each one's cursor is."""

from __future__ import annotations

import os

from ..errors import AgenvoError, InputError
from ..files import digest, read_file, replace_file, state_folder
from ..message import compact, load
from .cursor import Cursor, owner_of
from .session import RUNNER

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from .state import State


class Registry:
    """For one room. Each name's card holds the name and its cursor's path."""

    def __init__(self, room: str) -> None:
        self._room = room
        self._home = state_folder()
        self._cards = os.path.join(self._home, f"{digest(room)}.names")

    def usual_path(self, speaker: str | None) -> str:
        if not self._home:
            raise InputError("there is no home directory to keep the cursor in; give --cursor FILE")
        try:
            os.makedirs(self._home, 0o700, exist_ok=True)
        except OSError:
            pass  # writing the cursor will say why
        return self._usual(speaker)

    def enrol(self, speaker: str, path: str) -> None:
        if not self._home or self._card(digest(speaker)) == (speaker, path):
            return
        try:
            os.makedirs(self._home, 0o700, exist_ok=True)
            os.makedirs(self._cards, exist_ok=True)
            card = compact([speaker, os.fsencode(path).hex()])
            replace_file(os.path.join(self._cards, digest(speaker)), card, 0o600)
        except OSError:
            pass  # the name is then known only once it has spoken

    def names(self) -> list[str]:
        files = _listing(self._cards) if self._home else []
        return [name for name, path in map(self._card, files) if os.path.exists(path)]

    def path_of(self, speaker: str) -> str | None:
        """Return where the name's cursor is, if it has one."""
        paths = [self._card(digest(speaker))[1], self._usual(speaker)] if self._home else []
        return next(filter(os.path.exists, paths), None)

    def state_of(self, speaker: str) -> State | None:
        path = self.path_of(speaker)
        return Cursor(self._room, speaker, path).look() if path else None

    def agent(self, speaker: str) -> State | None:
        """Return a speaker's state, if it is an agent at work on this machine."""
        try:
            state = self.state_of(speaker)
        except AgenvoError:
            return None  # its own doors report that
        # A runner may be started anew for each turn.
        by_runner = state and any(session.client == RUNNER for session in state.sessions)
        return state if state and (by_runner or state.holder()) else None

    def left_behind(self) -> Iterator[tuple[str, State]]:
        """Yield the names and states that are for directories which are no longer there."""
        for file in _listing(self._home):
            path = os.path.join(self._home, file)
            room, name = (file.endswith(".json") and owner_of(path)) or ("", None)
            if isinstance(name, str) and os.path.isabs(room) and not os.path.exists(room):
                try:
                    yield name, Cursor(room, name, path).look()
                except AgenvoError:
                    continue

    def _usual(self, speaker: str | None) -> str:
        return os.path.join(self._home, f"{digest(self._room, speaker)}.json")

    def _card(self, name: str) -> tuple[str, str]:
        return _read_card(os.path.join(self._cards, name))


def enrolled(room: str | None) -> Iterator[tuple[str, str, str]]:
    """Yield the room, the name and the cursor's path of each inbox, of one room or of all."""
    names = [f"{digest(room)}.names"] if room else _listing(state_folder())
    for folder in [os.path.join(state_folder(), n) for n in names if n.endswith(".names")]:
        for card in _listing(folder):
            speaker, path = _read_card(os.path.join(folder, card))
            if owner := owner_of(path):
                yield owner[0], speaker, path


def _read_card(path: str) -> tuple[str, str]:
    try:
        speaker, cursor = load(read_file(path))
        return str(speaker), os.fsdecode(bytes.fromhex(cursor))
    except (OSError, ValueError, TypeError):
        return "", ""


def _listing(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []
