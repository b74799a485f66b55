"""One hook for every event of every client."""

from __future__ import annotations

import time

from ...clients.client import OTHER, PROMPT, START, STOP, TOOL
from ...errors import AgenvoError, Outage, report
from ...inbox import brake, processes, turns
from ...inbox.session import BUSY, IDLE, RUNNER
from ...inbox.state import ASIDE, LENT, REMINDER, WAITING
from ...message import compact
from .attend import attend, follow, note_tool

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from ...clients.client import Client
    from ...inbox import Inbox
    from ...inbox.session import Session
    from ...inbox.state import State

_OUTAGE_SECONDS = 30  # for which tools are not held up by another try
_FURTHER = "call hear, or they follow at your next step"
_CEILING = "agenvo: after {turns} turns unattended, further messages wait for your next prompt."
_SECOND = (
    "agenvo: another session is {name} in the room, so this one gets no messages until that one "
    'ends. To change that, tell this agent "take over in agenvo" or "join agenvo as NAME".'
)


class Hook:
    """Answers one event. `wait` and `max_blocks` bear on a stop."""

    def __init__(
        self,
        inbox: Inbox,
        client: Client,
        write: Callable[[bytes], None],
        *,
        wait: float = 0,
        max_blocks: int | None = None,
        max_turns: int = brake.MAX_TURNS,
    ) -> None:
        self.inbox, self._client, self._write = inbox, client, write
        self._wait, self._max_blocks, self._max_turns = wait, max_blocks, max_turns
        self.session: Session | None = None
        self._key = ""
        self._notices: list[str] = []
        self._holds = self._joined_turn = self._reminded = False
        self._answered = self._delivered = self._superseded = False

    def answer(self) -> None:
        client = self._client
        self.inbox, session = attend(self.inbox, client, self._follow)
        self.session = session
        if session is None or client.moment == OTHER or client.in_subagent(session):
            return
        try:
            if client.moment == client.TELLS_AT and (gone := self.inbox.missing_room()):
                self._notices.append(f"agenvo: no messages can be delivered: {gone}")
            if client.moment == START:
                self.inbox.open()
            elif client.moment == STOP:
                self._stop(session)
            elif client.moment in (PROMPT, TOOL) and client.takes_context():
                self._step(session)
        except AgenvoError as error:
            if self._answered:
                raise
            self._fail(error, session)
        if self._notices and not self._answered:
            self._send({})

    def needs_renewer(self) -> bool:
        """Whether the session holds a task, and no process of ours is there to renew it."""
        state = self.inbox.cursor.look()
        session = state.session(self._key) if state.held and self._holds else None
        if session is None or not session.process:
            return False  # nothing could tell it when to end
        return not any(processes.runs(name) for name in (session.waker, session.renewer) if name)

    def _fail(self, error: AgenvoError, session: Session) -> None:
        """Tell the person, and keep the agent from being woken for nothing again and again."""
        report(str(error))
        if self._client.moment == self._client.TELLS_AT:
            self._notices.append(f"agenvo: no messages can be delivered: {error}")
        try:
            with self.inbox as state:
                if isinstance(error, Outage):
                    state.outage_at = time.time()
                if self._client.moment != TOOL and (own := state.session(self._key)):
                    own.back_off()
        except AgenvoError:
            return  # the trouble is with the cursor, which stops the waker too
        if self._droppable(session):
            self._drop_prompt(self._notices.pop())

    def _droppable(self, session: Session) -> bool:
        # Dropping a prompt skips its stop, so some other event must arm the waker.
        return self._client.moment == PROMPT and session.rearms and self._client.only_nudge()

    def _drop_prompt(self, reason: str) -> None:
        if not self._joined_turn:
            self._rest()
        self._send(self._client.refusal(reason))

    def _follow(self, state: State, session: Session) -> None:
        client, self._key = self._client, session.key
        self._joined_turn = session.phase == BUSY and session.turn == client.turn
        follow(state, session, client)
        self._holds = state.holds(session.key)
        if self._holds:
            state.max_turns = self._max_turns
        moments = (STOP,) if client.TELLS_AT == STOP else (START, PROMPT, TOOL, STOP)
        shows = client.moment in moments and not client.in_subagent(session)
        if shows and session.present() and self._holds == session.told_second:
            session.told_second, name = not self._holds, repr(self.inbox.speaker[:80])
            freed = f"agenvo: this session is now {name} in the room, and gets its messages."
            self._notices.append(freed if self._holds else _SECOND.format(name=name))

    def _step(self, session: Session) -> None:
        """Deliver along with a prompt, or a tool's result."""
        prompt = self._client.moment == PROMPT
        if not prompt and time.time() - self.inbox.cursor.look().outage_at < _OUTAGE_SECONDS:
            return
        droppable = self._droppable(session)

        def due(state: State) -> bool:
            if droppable or self._client.prolongs_turn():
                return bool(state.calls())
            if prompt:
                return self._reminded or any(entry.pending for entry in state.entries)
            # Talk among others is not worth a page of its own.
            stages = {entry.stage for entry in state.entries if entry.kind != ASIDE}
            return WAITING in stages or (LENT in stages and not state.fresh_loans())

        if self._holds:
            self._remind(session)
            self._serve(due)
        if droppable and not self._delivered:
            self._drop_prompt("agenvo: no message waits any more, so no turn is needed.")

    def _stop(self, session: Session) -> None:
        """Keep the agent going if something calls on it."""

        def due(state: State) -> bool:
            waiting = [entry.kind for entry in state.entries if entry.stage == WAITING]
            return bool(state.calls()) or (self._reminded and REMINDER in waiting)

        limits = [(session.streak, self._client.stop_cap()), (session.blocks, self._max_blocks)]
        try:
            if self._holds and all(limit is None or count < limit for count, limit in limits):
                self._remind(session)
                # Waiting holds up what the person types, and a waker does as well without.
                if not self._serve(due) and self._wait and not session.wakeable():
                    self._wait_at_stop(due)
            elif self._holds and self.inbox.cursor.look().task_seen:
                # A stop that can't be blocked leaves the reminder to the waker.
                self.inbox.keep_up(stopping=True)
        finally:
            if not (self._delivered or self._superseded):
                self._rest()
        at_ceiling = self._holds and self.inbox.cursor.look().turns >= self._max_turns
        if at_ceiling and not (self._delivered or self._notices):
            self._notices.append(_CEILING.format(turns=self._max_turns))

    def _wait_at_stop(self, due: Callable[[State], bool]) -> None:
        """Wait for a call, for as long as the client is waiting for our answer."""
        name = processes.own_name()
        with self.inbox as state:
            if session := state.session(self._key):
                session.waiter = name

        def awaited(state: State) -> bool:
            session = state.session(self._key)
            if session is None or session.waiter != name:
                return False
            return state.holds(self._key) and not self._client.cancelled()

        def done() -> bool:
            return not awaited(self.inbox.cursor.look())

        self.inbox.serve(
            lambda s: awaited(s) and due(s), self._deliver, self._wait, done, idle=True
        )
        session = self.inbox.cursor.look().session(self._key)
        self._superseded = session is not None and session.waiter != name

    def _rest(self) -> None:
        with self.inbox as state:
            if session := state.session(self._key):
                session.phase, session.since = IDLE, time.time()
                # Whatever makes it go on from here counts, as the client counts it.
                session.streak += 1

    def _remind(self, session: Session) -> None:
        if not session.forgot:
            return
        self.inbox.open()
        reminders = self.inbox.reminders()
        with self.inbox as state:
            if own := state.session(self._key):
                state.drop(entry for entry in state.entries if entry.kind == REMINDER)
                state.add(reminders)
                own.forgot, self._reminded = False, True
                for hold in state.held:
                    hold.reminded = False

    def _serve(self, due: Callable[[State], bool]) -> bool:
        stopping = self._client.moment == STOP
        return self.inbox.serve(
            lambda state: state.holds(self._key) and due(state),
            self._deliver,
            idle=stopping,
            stopping=stopping or self._reminded,
        )

    def _deliver(self, state: State) -> bool:
        from ...inbox.page import Page, Style

        moment = self._client.moment
        if brake.holds(state):
            if notice := brake.trip(self.inbox, state):
                self._notices.append(f"agenvo: {notice}")
            return True
        reclaim = moment != TOOL or not state.fresh_loans()
        page = Page(self.inbox, state, Style(_FURTHER), reclaim)
        page.note_missing()
        greets = moment == PROMPT and self._reminded
        if not (greets or (page and (moment != STOP or page.calls or self._reminded))):
            return False
        self._send(self._client.answer(page.text(named=self._reminded or moment == PROMPT)))
        self._delivered = True
        page.lend()
        turns.accept(state, page.token)
        if moment == STOP and (session := state.session(self._key)):
            session.blocks, session.streak = session.blocks + 1, session.streak + 1
        return True

    def _send(self, output: dict[str, object]) -> None:
        notice = "\n".join(self._notices)
        lines = self._client.with_notice(output, notice) if notice else [output]
        self._answered = True
        self._write(b"".join(compact(line) + b"\n" for line in lines))


def answer_under_runner(inbox: Inbox, client: Client) -> None:
    """The runner hands the messages over itself, and only needs to know what tools did."""
    if client.moment == TOOL and inbox.cursor.look().sessions:
        with inbox as state:
            holder = state.holder()
            by_parent = client.MARKS_SUBAGENTS and not client.in_subagent()
            note_tool(state, client, holder is not None and holder.client == RUNNER, by_parent)
