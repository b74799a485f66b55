"""Which names are known in a room, and what a model or a typing error meant."""

from __future__ import annotations

import re

from ..errors import InputError, shown
from ..message import safe_name
from ..views import Cache
from ..views.names import Names
from . import brake
from .registry import Registry

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..room import Room

BLANKS = ("", "null", "none", "undefined")  # what models write for nothing
_EVERYONE = ("everyone", "everybody", "all", "*")
_LONGEST_GUESS = 200


class Directory:
    """The names that are known in a room: its speakers, and the agents connected here."""

    def __init__(self, room: Room) -> None:
        self._room = room
        self._identity = room.identity
        self.registry = Registry(self._identity)
        self._speakers: list[str] | None = None

    def knows(self, name: str) -> bool:
        if self.registry.path_of(name):
            return True
        # One message is proof, however far behind the cache is.
        file = Cache(self._identity, Names).state.get(name)
        if file and any(self._room.fetch([file])):
            return True
        speakers = self.speakers()
        if name not in speakers and safe_name(name) in map(safe_name, speakers):
            speakers = self._speakers = [entry["speaker"] for entry in self._room.who()]
        return name in speakers

    def understand(self, texts: list[str]) -> list[str] | None:
        """Return the names that a model meant: none for everyone, and None if it gave none."""
        names: list[str] = []
        for text in texts:
            for name in self._names_in(text):
                if name.lower() in _EVERYONE and not self.knows(name):
                    return []
                if name and (name.lower() not in (*BLANKS, "true", "false") or self.knows(name)):
                    names.append(name)
        return names or None

    def _names_in(self, text: str) -> list[str]:
        """Take apart '["a"]', 'a, b' and '@a @b', unless someone is really called that."""
        if not text or re.fullmatch(r"[\w.-]{1,80}", text) or self.knows(text):
            return [text]
        if len(text) > _LONGEST_GUESS or re.search(r"[{}\n]", text):
            raise InputError(f'{shown(text)} is no name; give a list such as ["reviewer"]')
        parts = re.split(r"[,;]| and | (?=@)", text.strip().strip("[]()"))
        names = [part.strip(" \"'`\\").removeprefix("@") for part in parts]
        words = names[0].split()
        return words if len(names) == 1 and all(map(self.knows, words)) else names

    def speakers(self) -> list[str]:
        if self._speakers is None:
            self._speakers = list(self._room.view(Names).state)
        return self._speakers

    def advice(self, name: str, sender: str) -> str:
        """Return what may have been meant by an unknown name."""
        from difflib import SequenceMatcher

        def likeness(other: str) -> float:
            return SequenceMatcher(None, name[:80].casefold(), other[:80].casefold()).ratio()

        if name.lower() in _EVERYONE:
            return "; to call on everyone, give no addressee"
        known = sorted({*self.registry.names(), *self.speakers()} - {sender, brake.ANNOUNCER})
        known.sort(key=likeness, reverse=True)
        if known and likeness(known[0]) > 0.5:
            return f"; the nearest is {shown(known[0])}"
        return f"; none is like it among {', '.join(map(shown, known[:5]))}" if known else ""
