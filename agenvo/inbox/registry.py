"""The names that have an inbox on this machine, and where each one's cursor is."""

from __future__ import annotations

import os

from ..errors import InputError
from ..files import digest, own_folder, replace_file
from ..message import compact, load
from .cursor import Cursor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .state import State


class Registry:
    """For one room. Each name's card holds the name and its cursor's path."""

    def __init__(self, room: str) -> None:
        self._room = room
        self._home = own_folder("XDG_STATE_HOME", "~/.local/state")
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
        try:
            files = os.listdir(self._cards) if self._home else []
        except OSError:
            return []
        return [name for name, path in map(self._card, files) if os.path.exists(path)]

    def path_of(self, speaker: str) -> str | None:
        """Return where the name's cursor is, if it has one."""
        paths = [self._card(digest(speaker))[1], self._usual(speaker)] if self._home else []
        return next(filter(os.path.exists, paths), None)

    def state_of(self, speaker: str) -> State | None:
        path = self.path_of(speaker)
        return Cursor(self._room, speaker, path).look() if path else None

    def _usual(self, speaker: str | None) -> str:
        return os.path.join(self._home, f"{digest(self._room, speaker)}.json")

    def _card(self, name: str) -> tuple[str, str]:
        try:
            with open(os.path.join(self._cards, name), "rb") as file:
                speaker, path = load(file.read())
            return str(speaker), os.fsdecode(bytes.fromhex(path))
        except (OSError, ValueError, TypeError):
            return "", ""
