"""What happens to an inbox as a session's turns begin and end."""

from __future__ import annotations

import time

from . import brake
from .session import BUSY, FAILED, IDLE
from .state import CALL, Entry

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .session import Session
    from .state import State

# Codex's daemon ends a conversation this long after it was last shown or at work.
_UNSEEN_SECONDS = 60
_SLACK_SECONDS = 1.5


def begin(state: State, session: Session, turn: str = "", by_person: bool = False) -> None:
    if session.phase == BUSY:
        break_off(state, session, IDLE)  # the last one never ended
    if by_person:
        session.tries = session.streak = 0
    if state.holds(session.key):
        if by_person:
            state.forget_askers()
        if by_person or time.time() - session.since > _UNSEEN_SECONDS + _SLACK_SECONDS:
            state.unseen = []  # someone has been looking
    session.phase, session.turn, session.by_person = BUSY, turn, by_person
    session.blocks, session.subagents, session.waiter = 0, 0, ""
    session.not_before = min(session.not_before, time.time() + 1)  # for its waker to start


def accept(state: State, token: str) -> list[Entry]:
    """The page with this token is in the holder's turn. Return its entries."""
    entries = state.lent(token)
    # A further part of a long body is no new call.
    if calls := [entry for entry in entries if entry.kind == CALL and not entry.shown]:
        brake.count(state, calls)
    for entry in entries:
        entry.offer()
    return entries


def confirm(state: State, session: Session) -> None:
    """The model has answered all that it was given."""
    session.since, session.not_before = time.time(), 0.0
    if state.holds(session.key):
        calls = [entry for entry in state.confirm() if entry.kind == CALL]
        if calls:
            session.tries = 0
        state.handled = True
        if session.shared and not session.by_person:
            state.unseen += [Entry(file=call.file) for call in calls if call.owed]


def break_off(state: State, session: Session, phase: str) -> None:
    session.phase, session.since, session.waiter = phase, time.time(), ""
    if phase == FAILED:
        session.back_off()
    if state.served == session.key:
        state.withdraw()


def abandon(state: State, session: Session, since: float = 0) -> None:
    """Nobody has seen the session since that time, so offer again what it got afterwards."""
    if state.served == session.key:
        if session.since > since:
            state.restore(state.unseen)
        state.unseen = []
    break_off(state, session, IDLE)
    session.left = True


def show(state: State, session: Session, screens: list[str], since: float = 0) -> None:
    """A person is typing in this session, on one of these screens. Find what it has replaced."""
    if not session.present():
        state.admit(session)
    others = [each for each in state.sessions if each is not session and each.present()]
    taken = [each.screens[0] for each in others if len(each.screens) == 1]
    session.left = False
    session.screens = [screen for screen in screens if screen not in taken] or screens
    for other in others:
        if len(screens) == 1 and screens[0] in other.screens:  # it shows only one at a time
            abandon(state, other, since)
            session.alias = other.alias
            state.sessions.remove(session)
            state.sessions.insert(state.sessions.index(other), session)


def end(state: State, session: Session) -> None:
    # If the daemon ended it as early as it could, its last turn had no screen.
    abandon(state, session, time.time() - _UNSEEN_SECONDS - _SLACK_SECONDS)
    state.sessions.remove(session)


def forget(state: State, session: Session) -> None:
    """Its context was cleared or compacted, with whatever its turn had been given."""
    session.forgot = True
    if state.served == session.key:
        state.withdraw()
