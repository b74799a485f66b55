"""Finding an event's session, and bringing the inbox up to date with the event."""

from __future__ import annotations

from ...clients.client import COMPACTED, END, FAILURE, INTERRUPT, PROMPT, START, STOP, TOOL
from ...inbox import brake, processes, turns
from ...inbox.session import BUSY, FAILED, IDLE, INTERRUPTED
from ...inbox.state import CALL

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from ...clients.client import Client
    from ...inbox import Inbox
    from ...inbox.session import Session
    from ...inbox.state import Entry, State


def attend(
    inbox: Inbox, client: Client, then: Callable[[State, Session], None]
) -> tuple[Inbox, Session | None]:
    """Call `then` under the lock of the session's own inbox, and return that with the session.

    A session that chose another name is on the list of both: the first only points the way.
    """
    key = ""
    for last in (False, True):
        with inbox as state:
            state.sessions = [each for each in state.sessions if each.runs()]
            session = state.session(key) or client.find(state)
            if session is None:
                if client.moment == END or client.in_subagent():
                    return inbox, None
                session = client.new_session()
                dying = not session.process and processes.starter_has_ended()
                if dying or client.event.abandoned():
                    return inbox, None  # it would hold the name for a process that is not its own
                session.key = key
                state.admit(session)
            if not client.in_subagent():
                client.place(state, session)
            if last or not session.alias:
                then(state, session)
                break
            if client.moment == END:
                state.sessions.remove(session)
            key, session.id = session.key, client.event.session
        inbox = inbox.of(session.alias)
    return inbox, session


def follow(state: State, session: Session, client: Client) -> None:
    """Apply the event."""
    moment = client.moment
    if not client.in_subagent():
        if moment == START or session.id != client.event.session:
            _start(state, session, client)
        session.transcript = client.event.text("transcript_path")[:4096]
        client.observe(state, session)
    if client.in_subagent(session):
        if moment == TOOL:
            note_tool(state, client, state.holds(session.key), by_parent=False)
        return
    if moment in (PROMPT, TOOL, STOP):
        _in_turn(state, session, client)
    elif moment == COMPACTED:
        turns.forget(state, session)
    elif moment in (FAILURE, INTERRUPT):
        turns.break_off(state, session, FAILED if moment == FAILURE else INTERRUPTED)
    elif moment == END:
        turns.end(state, session)


def note_tool(state: State, client: Client, holder: bool, by_parent: bool) -> None:
    """Note whether a tool was work, and where the pages that it returned went."""
    if holder and client.worked():
        state.chatter = 0
    _note_pages(state, client, holder and by_parent)


def _start(state: State, session: Session, client: Client) -> None:
    session.id, session.forgot = client.event.session, True
    turns.break_off(state, session, IDLE)
    session.tries, session.streak, session.context, session.not_before = 0, 0, 0, 0.0
    if state.holds(session.key):
        brake.release(state)


def _in_turn(state: State, session: Session, client: Client) -> None:
    by_person = client.moment == PROMPT and client.by_person()
    # A prompt that joins a running turn has that turn's id.
    if session.phase != BUSY or client.turn != session.turn or (by_person and not client.turn):
        turns.begin(state, session, client.turn, by_person)
    holder = state.holds(session.key)
    if client.moment == PROMPT:
        if by_person and holder:
            brake.release(state)
        _note_pages(state, client, holder)  # a long call of hear may end as a notification
    elif client.moment == TOOL:
        session.streak = 0
        note_tool(state, client, holder, by_parent=client.takes_context())
    else:
        if client.event.fields.get("stop_hook_active") is not True:
            session.streak = 0
        turns.confirm(state, session)


def _note_pages(state: State, client: Client, arrived: bool) -> None:
    tokens = {entry.token for entry in state.entries if entry.token}
    shown = client.shown() if tokens else ""
    for token in tokens:
        if arrived and _is_whole(state.lent(token), token, shown):
            turns.accept(state, token)
        elif f"({token} " in shown:
            for entry in state.lent(token):
                entry.take_back()


def _is_whole(entries: list[Entry], token: str, shown: str) -> bool:
    """Whether a page came through with nothing taken out, as by head, grep or cut."""
    start, end = shown.find(f"({token} begins)"), shown.rfind(f"({token} ends)")
    calls_there = all(entry.id in shown for entry in entries if entry.kind == CALL)
    return 0 <= start < end and calls_there and len(shown) >= entries[0].length
