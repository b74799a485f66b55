"""What a name is owed, and which session holds it. Nothing here touches the room or a file.

Every message up to `position` has been sorted: it is an entry, a number in `passed`, or done with.

    WAITING --a hook prints it-----------------------------> OFFERED --the turn ends well--> gone
    WAITING --a tool returns it--> LENT --a hook sees that--> OFFERED
    LENT, OFFERED --the turn breaks off, or another session takes the name--> WAITING, as a repeat

A tool's result may go to a subagent, or nowhere, so it only lends. The proof that the session's
own model got it is the page's token in the event that follows the tool.
"""

from __future__ import annotations

import os
import time

from .. import ids
from .mirror import Mirror
from .record import Record
from .session import Session

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Container, Iterable
    from typing import Any, ClassVar

    from ..message import Message

# An entry's kind.
CALL = "call"
DIRECT = "direct"  # an fyi that names the speaker
NOTE = "note"  # an fyi to everyone
ASIDE = "aside"  # addressed only to others
CONTEXT = "context"  # said before the name began
REMINDER = "reminder"  # a call that was delivered, and is unanswered

# What a call is about, if it is a task's message. See duties.py.
READY = "ready"
HELD = "held"

# An entry's stage.
WAITING = "waiting"
LENT = "lent"
OFFERED = "offered"
MISSING = "missing"  # its file is not there: deleted, or gone with the whole room for now

# How many of each kind wait; older ones become a count. Calls never do.
_KEPT = {DIRECT: 100, NOTE: 10, ASIDE: 5}


class Entry(Record):
    file = ""
    kind = CALL
    stage = WAITING
    about = ""
    earlier = False  # said before the name began
    repeat = False
    small_talk = False  # see brake.py
    from_outside = False  # its speaker is no agent on this machine
    shown = 0  # how many characters of a long body have been offered
    token = ""  # of the page that lent it
    length = 0  # of that page
    reach = 0  # where that page cut the body, if more of it is to come

    @property
    def id(self) -> str:
        return self.file[:36]

    @property
    def owed(self) -> bool:
        """Whether the name has not been through this message yet."""
        return self.kind not in (CONTEXT, REMINDER) and not self.about

    @property
    def pending(self) -> bool:
        return self.stage in (WAITING, LENT)

    def offer(self) -> None:
        """Count its lent part as being in the session's turn."""
        self.stage = WAITING if self.reach else OFFERED
        self.shown, self.reach, self.token, self.length = self.reach, 0, "", 0

    def take_back(self) -> None:
        self.stage, self.reach, self.token, self.length = WAITING, 0, "", 0


class Reply(Record):
    """A runner's reply, kept until the room is known to have it."""

    body = ""
    after = ""  # if it was said, then after this id
    addressed = False  # whether its command chose whom it is for
    to: list[str]
    answers: list[str]

    LISTS: ClassVar[dict[str, Any]] = {"to": str, "answers": str}


class Hold(Record):
    """A task that the name holds."""

    task = ""
    id = ""  # of the message that took it
    lease = 0.0
    renew_at = 0.0
    reminded = False


class State(Record):
    new = False  # the position is yet to be set to the present
    skipped_history = False
    room_inode = 0  # of the directory that `connect` or a bridge saw, which may have been empty
    position = ""
    heard_at = 0.0  # when it was reached, if its id's time was still to come
    forks: list[str]  # see Reader._rejoin
    entries: list[Entry]
    passed = 0
    passed_after = ""  # the cursor from which to hear those
    lent_at = 0.0
    outage_at = 0.0  # when a hook last found the room out of reach

    hosted = False  # whether the name is used through sessions
    sessions: list[Session]  # in the order of their right to the name
    served = ""  # the key of the session that the offers were made to
    unseen: list[Entry]  # confirmed by turns that may have run off screen

    askers: list[str]  # whose calls the agent is handling
    asked: list[str]  # those calls' ids
    handled = False  # the next call starts those lists anew
    replies: list[Reply]
    mirrors: list[Mirror]  # one, if the name is a bridge's

    task_seen = ""  # the latest task message; for this and the next, see duties.py
    tasks_at = 0.0  # when to review the board, if ever
    held: list[Hold]
    work_waits = False  # there is something to offer once the agent is idle
    told = ""  # the ready tasks that name it
    told_idle = ""  # the ready tasks for which it has been called since it `finished` one
    finished = ""

    chatter = 0  # see brake.py
    relaying = False
    turns = 0
    max_turns = 0
    braked = ""

    LISTS: ClassVar[dict[str, Any]] = {
        **dict.fromkeys(("entries", "unseen"), Entry),
        **dict.fromkeys(("askers", "asked", "forks"), str),
        "sessions": Session,
        "replies": Reply,
        "mirrors": Mirror,
        "held": Hold,
    }

    # Messages

    @property
    def after(self) -> str:
        """The id up to which nothing is owed."""
        bounds = [self.passed_after] if self.passed else []
        if first := min((entry.id for entry in self.entries if entry.owed), default=""):
            bounds.append(ids.just_below(first))
        return min([self.position, *bounds])

    def start_as(self, other: State) -> None:
        """Take over another state's place in the room, and what it is owed."""
        self.new, self.skipped_history = False, other.skipped_history and not other.lent_at
        self.position, self.heard_at, self.entries = other.position, other.heard_at, other.entries
        self.passed, self.passed_after = other.passed, other.passed_after
        self.replies, self.mirrors = other.replies or self.replies, other.mirrors or self.mirrors
        if other.task_seen:
            self.see_task(other.task_seen)

    def see_task(self, message_id: str) -> None:
        self.task_seen, self.tasks_at = message_id, 1.0

    def calls(self) -> list[Entry]:
        """Return the calls that the session's model is not known to have been given."""
        return [entry for entry in self.entries if entry.kind == CALL and entry.pending]

    def add(self, entries: Iterable[Entry]) -> None:
        """Take these in, in place of any reminders of the same messages."""
        known = {entry.id: entry for entry in self.entries}
        for entry in entries:
            if entry.id not in known or (entry.owed and not known[entry.id].owed):
                known[entry.id] = entry
        self.entries = [known[each] for each in sorted(known)]
        for kind, kept in _KEPT.items():
            alike = [each for each in self.entries if each.kind == kind and each.stage == WAITING]
            self.pass_over(alike[:-kept])

    def drop(self, entries: Iterable[Entry]) -> None:
        dropped = {entry.id for entry in entries}
        self.entries = [entry for entry in self.entries if entry.id not in dropped]

    def pass_over(self, entries: list[Entry]) -> None:
        """Turn these into a count."""
        if owed := [entry.id for entry in entries if entry.owed]:
            after = ids.just_below(min(owed))
            self.passed_after = min(after, self.passed_after) if self.passed else after
            self.passed += len(owed)
        self.drop(entries)

    def note_askers(self, calls: list[Message]) -> None:
        if self.handled:
            self.forget_askers()
        self.askers = list(dict.fromkeys([*self.askers, *(call.speaker for call in calls)]))
        self.asked = list(dict.fromkeys([*self.asked, *(call.id for call in calls)]))[-1000:]

    def forget_askers(self) -> None:
        self.askers, self.asked, self.handled = [], [], False

    def lent(self, token: str) -> list[Entry]:
        return [entry for entry in self.entries if entry.token == token]

    def confirm(self) -> list[Entry]:
        """The turn has ended well. Return the entries that are done with."""
        confirmed = [entry for entry in self.entries if entry.stage == OFFERED]
        self.drop(confirmed)
        return confirmed

    def withdraw(self, kept: Container[str] = ()) -> None:
        """The turn broke off, so what it was given may never have been read."""
        for entry in self.entries:
            if (entry.stage in (LENT, OFFERED) or entry.shown) and entry.file not in kept:
                entry.take_back()
                entry.repeat, entry.shown = True, 0

    def restore(self, entries: list[Entry]) -> None:
        """Offer again what was confirmed by mistake."""
        self.drop(entries)
        self.add(
            Entry(
                file=each.file, kind=each.kind, about=each.about, earlier=each.earlier, repeat=True
            )
            for each in entries
        )

    # A plain listener, which takes messages in order

    def owes(self, message: Message, speaker: str) -> bool:
        if message.id > self.position:
            return True
        for entry in self.entries:
            if entry.id == message.id:
                return entry.owed and entry.stage != OFFERED
        passed = bool(self.passed) and message.id > self.passed_after
        return passed and not message.calls_on(speaker)

    def settle(self, through: str, heard_at: float) -> None:
        """A plain listener has had all that was owed up to this id, as of that time."""
        self.drop(e for e in self.entries if e.owed and e.id <= through and e.stage != OFFERED)
        if through >= self.position:
            self.position, self.heard_at, self.passed = through, heard_at, 0
            self.new = self.skipped_history = False
        self.passed_after = max(self.passed_after, through) if self.passed else ""

    # Sessions

    def session(self, key: str) -> Session | None:
        return next((session for session in self.sessions if session.key == key), None)

    def holder(self) -> Session | None:
        return next((each for each in self.sessions if not each.alias and each.present()), None)

    def admit(self, session: Session) -> Session:
        """Put a session in line for the name."""
        session.key = session.key or os.urandom(6).hex()
        self.sessions = [each for each in self.sessions if each.key != session.key]
        # Where no process can be watched, a killed session must not keep the name for ever.
        watched = [each for each in self.sessions if each.process and session.process]
        self.sessions = [*watched, session, *(s for s in self.sessions if s not in watched)]
        del self.sessions[100:]
        self.hosted = True
        return session

    def hand_over(self) -> Session | None:
        """Return the holder, after making good any change of holder."""
        holder = self.holder()
        if holder and holder.key != self.served:
            self.withdraw()
            self.forget_askers()
            self.served, self.unseen, holder.forgot = holder.key, [], True
            if self.task_seen:  # the new one has been told of no task
                self.told, self.told_idle, self.tasks_at = "", "", 1.0
        return holder

    def holds(self, key: str) -> bool:
        holder = self.hand_over()
        return holder is not None and holder.key == key

    def fresh_loans(self) -> bool:
        """Whether the event that proves a tool's page may still be on its way."""
        return time.time() - self.lent_at < 3
