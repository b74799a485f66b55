"""What a sender should know: an addressee that nobody is, or one that won't hear it now."""

from __future__ import annotations

import re

from ..errors import AgenvoError, InputError, shown
from ..message import safe_name
from ..views import Cache
from ..views.names import Names
from . import brake, processes
from .registry import Registry
from .session import BUSY, FAILED, INTERRUPTED
from .state import Entry

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..message import Message
    from ..room import Room
    from .state import State

BLANKS = ("", "null", "none", "undefined")  # what models write for nothing
_EVERYONE = ("everyone", "everybody", "all", "*")
_LONGEST_GUESS = 200
_MOST_CHECKED = 20


class Directory:
    """The names that are known in a room: its speakers, and the agents connected here."""

    def __init__(self, room: Room, said: tuple[str, Message] | None = None) -> None:
        self._room, self._said = room, said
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
            self._speakers = list(self._room.view(Names, self._said).state)
        return self._speakers

    def advice(self, name: str) -> str:
        """Return what may have been meant by an unknown name."""
        from difflib import SequenceMatcher

        def likeness(other: str) -> float:
            return SequenceMatcher(None, name[:80].casefold(), other[:80].casefold()).ratio()

        if name.lower() in _EVERYONE:
            return "; to call on everyone, give no addressee"
        sender = self._said and self._said[1].speaker
        known = sorted({*self.registry.names(), *self.speakers()} - {sender, brake.ANNOUNCER})
        known.sort(key=likeness, reverse=True)
        if known and likeness(known[0]) > 0.5:
            return f"; the nearest is {shown(known[0])}"
        return f"; none is like it among {', '.join(map(shown, known[:5]))}" if known else ""


def warnings(room: Room, above: str, message: Message) -> list[str]:
    """Return one line for each addressee in trouble. The message was stored above that id."""
    directory, lines = Directory(room, (above, message)), []
    try:
        for name in message.to[:_MOST_CHECKED]:
            if name == message.speaker:
                continue
            if state := directory.registry.state_of(name):
                trouble = _held(message, state, directory.registry) or out_of_reach(state)
                if trouble and not message.fyi:
                    lines.append(f"{shown(name)} {trouble}")
            elif not directory.knows(name):
                hint = directory.advice(name)
                lines.append(f"the message is stored, but no name {shown(name)} is known{hint}")
    except AgenvoError as error:
        lines.append(f"the message is stored, but may not be heard: {error}")
    return lines


def _held(call: Message, state: State, registry: Registry) -> str:
    """Return why the brake will hold this call back, or ''."""
    if not state.hosted:
        return ""
    idle = state.chatter >= brake.CHATTER_TURNS
    small_talk = idle and brake.is_small_talk(call, registry.agent(call.speaker), state)
    state.add([Entry(file=call.file, small_talk=small_talk)] if call.id > state.position else [])
    reason = brake.holds(state)
    return reason and f"has stopped answering: {reason}"


def out_of_reach(state: State) -> str:
    """Return why a call will not reach this name's model now, or ''."""
    if not state.hosted or any(processes.out_of_sight(each.process) for each in state.sessions):
        return ""
    session = state.holder()
    if session is None:
        return "has no session that can be woken; the message waits for its next one"
    if session.phase == INTERRUPTED:
        return "was interrupted and can't be woken; the message waits for its person's next prompt"
    if session.wakeable():
        return "failed in its last turn; it will be tried again" if session.phase == FAILED else ""
    if session.phase != BUSY:
        return "is idle and can't be woken; the message waits for its person's next prompt"
    if session.headless:
        return ""
    return "can't be woken; if its turn is over, the message waits for its person's next prompt"
