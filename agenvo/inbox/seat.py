"""A name as a tool or a shell command uses it, from inside a session or with none."""

from __future__ import annotations

import os

from ..errors import InputError
from . import brake, processes, turns
from .page import Page
from .session import RUNNER, Session
from .state import CALL, WAITING

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from . import Inbox
    from .page import Style
    from .state import Entry, State

NOTHING = "No new messages."
HELD = (
    "Another session holds this name, so its messages go there and this one gets none. "
    "If your user wants that changed, call join."
)


ENDED = "This session no longer has this name, so it gets none of its messages."


class Seat:
    """`conversation` is the client's id for the caller's session, if the caller knows it."""

    def __init__(self, inbox: Inbox, lineage: list[str], conversation: str = "") -> None:
        self._home, self._lineage, self._conversation = inbox, lineage, conversation
        session = self._session(inbox.cursor.look())
        self._had_session = session is not None
        self.inbox = inbox.of(session.alias) if session and session.alias else inbox

    def is_second(self, state: State) -> bool:
        session, holder = self._session(state), _holder(state)
        return session is not None and holder is not None and session is not holder

    def hear(
        self,
        send: Callable[[str, list[Entry]], bool],
        style: Style,
        seconds: float,
        for_me: bool,
        stop: Callable[[], bool],
    ) -> None:
        """Send the next page, with its entries, or else why there is none.

        `send` returns false if the text is no longer wanted.
        """

        def due(state: State, calls_only: bool = for_me) -> bool:
            if self._obstacle(state):
                return True
            if state.served and not _holder(state):
                state.withdraw()  # the last session has gone
                state.served = ""
            kinds = [entry.kind for entry in state.entries if entry.stage == WAITING]
            return CALL in kinds if calls_only else bool(kinds)

        def act(state: State) -> bool:
            if obstacle := self._obstacle(state):
                brake.trip(self.inbox, state)
                send(obstacle, [])
                return True
            # Our own session may die at any moment, and must not then count as none.
            in_session = self._had_session or _holder(state) is not None
            page = Page(self.inbox, state, style)
            text = page.text(with_token=in_session)
            if page and send(text, page.entries):
                page.lend(len(text))
                if not in_session:  # so nothing will ever tell us more
                    turns.accept(state, page.token)
                    state.confirm()
            page.note_missing()
            return bool(page)

        idle = bool(seconds) or not self._had_session
        served = self.inbox.serve(due, act, seconds, stop, idle=idle)
        if for_me and not served and not stop():
            served = self.inbox.serve(lambda state: due(state, calls_only=False), act)
        if not served:
            send(NOTHING, [])

    def who_asked(self, reply_to: str | None, fyi: bool) -> tuple[list[str], str | None]:
        """Return whom a message with no addressee is for, and what it replies to."""
        speaker, state = self.inbox.speaker, self.inbox.cursor.look()
        if reply_to is not None:
            for asked in self.inbox.room.hear(None, all=True, id=reply_to):
                return list(asked.to) if asked.speaker == speaker else [asked.speaker], reply_to
        if fyi or self.is_second(state):
            return [], reply_to
        return state.askers, reply_to or (state.asked[0] if len(state.asked) == 1 else None)

    def replied(self) -> None:
        """With no session, no stop will show that the agent is done with its calls; this does."""
        state = self.inbox.cursor.look()
        if state.askers and not state.handled and not _holder(state):
            with self.inbox as state:
                state.handled = True

    def join(self, name: str | None, take_over: bool) -> Inbox:
        """Give the caller's session this name, or the connection's own. Return its inbox."""
        home, old = self._home, self.inbox
        session = self._session(old.cursor.look())
        if session is None or session.client == RUNNER:
            raise InputError(
                "only a session whose agenvo hooks run can change its name, and this is none"
            )
        new = home.of(name or home.speaker)
        new.open()
        with new as state:
            holder = state.holder()
            if holder and holder.key != session.key and not take_over:
                raise InputError(
                    f"another session holds the name {new.speaker!r}; choose another, or if "
                    "your user wants this one to replace it, repeat the call with take_over"
                )
            if holder and holder.key == session.key and new.speaker == old.speaker:
                return new
            session = Session.load(session.dump())
            session.alias, session.told_second = "", False
            state.admit(session)
            state.sessions.sort(key=lambda each: each is not session)
            state.hand_over()
        if new is not home:
            with home as state:
                if at_home := state.session(session.key):
                    at_home.alias = new.speaker
        if old.speaker not in (home.speaker, new.speaker):
            with old as state:
                if before := state.session(session.key):
                    turns.end(state, before)
        self.inbox = new
        return new

    def _obstacle(self, state: State) -> str:
        own = self._session(state)
        # A wait may outlive its session, and then nobody would read what it returns.
        if self._had_session and (own is None or not _in_line(own)):
            return ENDED
        if self.is_second(state):
            return HELD
        reason = brake.holds(state) if _holder(state) else ""
        return reason and f"End your turn. This name has stopped answering: {reason}."

    def _session(self, state: State) -> Session | None:
        """Return the session of the nearest process above us that has one."""
        for process in self._lineage:
            if found := [each for each in state.sessions if each.process == process]:
                alone = len(found) == 1 and not (found[0].shared and self._conversation)
                return found[0] if alone else self._named(found)
        return self._named([each for each in state.sessions if not each.process or _hidden(each)])

    def _named(self, sessions: list[Session]) -> Session | None:
        return next((each for each in sessions if each.id == self._conversation), None)


def lineage() -> list[str]:
    return [process.name for process in processes.ancestors()]


def conversation_of_shell() -> str:
    names = ("CODEX_SESSION_ID", "CLAUDE_CODE_SESSION_ID", "OPENCODE_SESSION_ID")
    return next(filter(None, map(os.environ.get, names)), "")


def _hidden(session: Session) -> bool:
    return processes.out_of_sight(session.process)


def _in_line(session: Session) -> bool:
    """Unlike a hook, a command in a sandbox must not conclude that nobody is outside it."""
    stepped_out = session.alias or session.left
    return not stepped_out and (session.present() or _hidden(session))


def _holder(state: State) -> Session | None:
    return next(filter(_in_line, state.sessions), None)
