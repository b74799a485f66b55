"""Waking an idle session when a message calls on it.

A waker only nudges. The nudge starts a turn, and that turn's hooks deliver, so a waker can't use
up a message. Each session names the one waker that counts, and a newer one replaces it. A second
session's waker stays too, for when the name comes free.
"""

from __future__ import annotations

import time

from ...clients.client import STOP
from ...errors import Expired, StoreError
from ...inbox import brake, processes, turns
from ...inbox.session import BUSY, FAILED, IDLE, INTERRUPTED, WOKEN
from ...listener import FOR_EVER
from .attend import attend

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ...clients.client import Client
    from ...inbox import Inbox
    from ...inbox.session import Session
    from ...inbox.state import State

_ANSWER_SECONDS = 15  # for a nudge to start its turn, before another is tried
_RETRY_SECONDS = 2


class Waker:
    def __init__(self, inbox: Inbox, client: type[Client], key: str, seconds: float) -> None:
        self._inbox, self._client, self._key = inbox, client, key
        self._deadline = time.time() + seconds
        self._name = processes.own_name()
        self._waiting_since = 0.0
        self._real_phase = BUSY
        self._woken: Session | None = None

    def wake(self) -> bool:
        """Wait until a nudge is due, and give it. Return False if none will be needed."""
        self._woken = None
        while not self._woken:
            left = self._deadline - time.time()
            if left <= 0 or self._dismissed():
                return False
            try:
                self._inbox.serve(self._due, self._act, left, self._dismissed)
            except Expired:
                raise  # so that `status` does not count on us
            except StoreError:
                time.sleep(_RETRY_SECONDS)  # the hooks tell the person of it
        if not self._client.nudge(self._woken):
            with self._inbox as state:
                session = state.session(self._key)
                if session and (session.phase != BUSY or session.turn.startswith(WOKEN)):
                    turns.break_off(state, session, FAILED)
        return True

    def _dismissed(self) -> bool:
        session = self._inbox.cursor.look().session(self._key)
        if session is None or session.waker != self._name:
            return True
        return bool(session.alias) or not session.present()

    def _due(self, state: State) -> bool:
        session = state.session(self._key)
        if not session or session.waker != self._name or not state.holds(self._key):
            return False
        if session.phase == BUSY:
            self._waiting_since = (self._waiting_since or time.time()) if state.calls() else 0
            waited = time.time() - self._waiting_since if self._waiting_since else 0
            pending = any(entry.owed or entry.about for entry in state.entries)
            self._real_phase = self._client.real_phase(session, waited) if pending else BUSY
            if self._real_phase in (FAILED, INTERRUPTED):
                return True
            if self._real_phase == BUSY:
                return False
        if not state.calls() or session.phase == INTERRUPTED or time.time() < session.not_before:
            return False
        if reason := brake.holds(state):
            return reason != state.braked
        return self._client.pace(session)

    def _act(self, state: State) -> bool:
        session = state.session(self._key)
        assert session
        if session.phase == BUSY and self._real_phase in (FAILED, INTERRUPTED):
            turns.break_off(state, session, self._real_phase)
        elif not brake.trip(self._inbox, state):
            session.back_off(_ANSWER_SECONDS)
            session.tries, self._woken = session.tries + 1, session
            if session.phase == FAILED:
                session.phase = IDLE  # unless this nudge fails too
            if self._client.WOKEN_WITHOUT_EVENT:
                turns.begin(state, session, WOKEN + session.turn.removeprefix(WOKEN))
        return bool(self._woken)


def wake_in_background(inbox: Inbox, client: Client, seconds: float) -> bool:
    """Be the hook that the client runs in the background. Return whether it has nudged."""
    if client.headless():
        return False  # it is never idle, and would wait for us
    name = processes.own_name()

    def enlist(_: State, session: Session) -> None:
        session.waker = name
        session.rearms = session.rearms or client.moment != STOP

    inbox, session = attend(inbox, client, enlist)
    return session is not None and Waker(inbox, type(client), session.key, seconds).wake()


def leave_behind(option: str, session: Session, arguments: list[str]) -> None:
    """Start a process that runs one of the next two. `arguments` are this hook's own."""
    import subprocess

    from ... import installation

    subprocess.Popen(
        [*installation.command(), "hook", f"{option}={session.client}:{session.key}", *arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


def stay_and_renew(inbox: Inbox, key: str) -> None:
    """Renew the name's holds while its session lives, since one tool may outlast a lease."""
    if (session := inbox.cursor.look().session(key)) and session.alias:
        inbox = inbox.of(session.alias)
    name = processes.own_name()
    with inbox as state:
        if session := state.session(key):
            session.renewer = name

    def dismissed() -> bool:
        state = inbox.cursor.look()
        session = state.holder()
        return not (state.held and session and session.renewer == name)

    while not dismissed():
        try:
            inbox.keep_up(FOR_EVER, dismissed)
        except Expired:
            return
        except StoreError:
            time.sleep(_RETRY_SECONDS)


def stay_and_wake(inbox: Inbox, client: type[Client], key: str, seconds: float) -> None:
    if (session := inbox.cursor.look().session(key)) and session.alias:
        inbox = inbox.of(session.alias)
    with inbox as state:
        if session := state.session(key):
            session.waker, session.rearms = processes.own_name(), True
    waker = Waker(inbox, client, key, seconds)
    while waker.wake():
        pass
