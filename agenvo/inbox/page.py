"""The next page of an inbox: calls first, then whatever else fits."""

from __future__ import annotations

import os
import time

from .frame import SMALL_PAGE, Frame, by_command, how_many
from .state import CALL, CONTEXT, DIRECT, HELD, LENT, MISSING, READY, REMINDER, WAITING

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..message import Message
    from . import Inbox
    from .frame import Rest
    from .state import Entry, State

# A call that is longer than a page comes in parts, up to this many characters.
LONGEST_IN_PARTS = 100_000
_CONTEXT_CHARACTERS = 600
_RANK = {CALL: 0, REMINDER: 1, DIRECT: 2}
_MEANINGS = {
    "repeat": "A repeat was offered before, in a turn that may not have finished.",
    "earlier": "Earlier ones are from before you joined.",
    "unanswered": "Unanswered ones reached you before, and you have not replied.",
}


_TASK_MEANINGS = {
    READY: "A ready one is a task. To work on it, first take it with the task tool or agenvo task; "
    "list shows any others.",
    HELD: "You hold the held task. Unless you are waiting for something, use the task tool or "
    "agenvo task to finish it (done) or give it back (release); show has all of it.",
}


class Style:
    """What differs between doors. `further` says how the next page comes."""

    def __init__(
        self,
        further: str,
        size: int = SMALL_PAGE,
        *,
        rest: Rest | None = None,
        limit: int | None = None,
        in_parts: bool = True,
        dated: bool = False,
    ) -> None:
        self.further, self.size, self.rest = further, size, rest
        self.limit, self.in_parts, self.dated = limit, in_parts, dated


def _in_next_page(_: Message, shown: int) -> str:
    return f"see the next page, which goes on from offset {shown}"


class Page:
    """Making one changes nothing. Once its text is written, `lend` records that.

    With `reclaim`, it also takes what a tool has returned with no proof of its arrival.
    """

    def __init__(self, inbox: Inbox, state: State, style: Style, reclaim: bool = False) -> None:
        self.token = os.urandom(3).hex()
        self.entries: list[Entry] = []
        self.calls: list[Message] = []
        self._speaker, self._state, self._style = inbox.speaker, state, style
        abouts = {entry.about for entry in state.entries}
        explained = sum(len(text) + 1 for about, text in _TASK_MEANINGS.items() if about in abouts)
        self._frame = Frame(inbox.speaker, style.size - explained)
        self._rest = style.rest or by_command(inbox.room.name)
        self._marks: set[str] = set()
        self._reach: dict[str, int] = {}  # by file; 0 if no more of it is to come
        stages = (WAITING, LENT) if reclaim else (WAITING,)
        due = [entry for entry in state.entries if entry.stage in stages]
        due.sort(key=lambda entry: _RANK.get(entry.kind, len(_RANK)))
        left = {entry.file: entry for entry in due}
        self._gone: list[Entry] = []
        for message in inbox.room.fetch(list(left)):
            if len(self._reach) == style.limit or not self._add(left[message.file], message):
                break
            self.entries.append(left.pop(message.file))
        else:
            self._gone, left = list(left.values()), {}
        self._more = len(left) + sum(map(bool, self._reach.values()))

    def __bool__(self) -> bool:
        return bool(self._reach)

    @property
    def first(self) -> str:
        """The lowest id on it."""
        return min(self._reach)[:36]

    def text(self, with_token: bool = False, named: bool = True) -> str:
        """Unless `named`, it gives the agent's name only where the agent may have lost track."""
        state, meanings = self._state, {**_MEANINGS, **_TASK_MEANINGS}
        remarks = [meanings[mark] for mark in sorted(self._marks)]
        if state.passed:
            how = f"hear with after {state.passed_after}"
            remarks.append(f"{state.passed} that don't call on you left out: {how}.")
        if self._more:
            remarks.append(f"{how_many(self._more)} waiting: {self._style.further}.")
        return self._frame.text(
            remarks, self.token if with_token else "", named or bool(self._marks)
        )

    def note_missing(self) -> None:
        for entry in self._gone:
            entry.stage = MISSING

    def lend(self, length: int = 0) -> None:
        state = self._state
        for entry in self.entries:
            entry.stage, entry.token, entry.reach = LENT, self.token, self._reach[entry.file]
            entry.length = length
        state.passed, state.passed_after, state.lent_at = 0, "", time.time()
        if self.calls:
            state.note_askers(self.calls)

    def _add(self, entry: Entry, message: Message) -> bool:
        parties = (message.speaker, *message.to)
        if message.to and self._speaker not in parties and not entry.about:
            if fitted := self._frame.add_glimpse(message):
                self._reach[entry.file] = 0
            return fitted
        truths = entry.repeat or entry.stage == LENT, entry.earlier, entry.kind == REMINDER
        marks = [mark for mark, true in zip(_MEANINGS, truths) if true]
        marks += [entry.about] if entry.about in _TASK_MEANINGS else []
        in_parts = entry.kind == CALL and self._style.in_parts and not entry.about
        in_parts = in_parts and len(message.body) <= LONGEST_IN_PARTS
        end = self._frame.add(
            message,
            _in_next_page if in_parts else self._rest,
            [*marks, "created_at"] if self._style.dated else marks,
            entry.shown if in_parts else 0,
            _CONTEXT_CHARACTERS if entry.kind == CONTEXT or entry.about else None,
        )
        if end is None:
            return False
        self._marks.update(marks)
        self._reach[entry.file] = end if in_parts and entry.shown < end < len(message.body) else 0
        if entry.kind == CALL:
            self.calls.append(message)
        return True
