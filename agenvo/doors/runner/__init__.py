"""The agent loop as a program: wait, hand the new messages to a command or a model, say
its output.

The runner is a session like a client's. A reply is kept in the inbox before it is said. After a
crash, the runner says it from there unless the room has it already, so the command neither runs
nor answers twice.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

from ...errors import AgenvoError, InputError, Outage, report
from ...files import replace_file
from ...ids import short
from ...inbox import Inbox, brake, processes, turns
from ...inbox.addressing import Directory
from ...inbox.frame import Frame, by_command, by_tool, quote
from ...inbox.page import Page, Style
from ...inbox.session import IDLE, RUNNER, Session
from ...inbox.state import CALL, OFFERED, Reply, State
from ...listener import FOR_EVER, Listener, patiently
from ...message import Draft, Message
from ...notes import notes_for_sender
from .command import variables_for
from .reply import INSTRUCTIONS, read_reply
from .respondent import Failed, Prompt, Respondent, TooLong, Unfit, ending_in_order

if TYPE_CHECKING:
    from ...inbox.frame import Rest

T = TypeVar("T")
PAGE_BYTES = 200_000
SMALLEST_PAGE = 1500
_ADDRESS_BYTES = 1 << 16  # kept free for the askers and their ids
_WORK_SECONDS = 30  # a turn that took this long was no small talk
# Fixed text comes first, because clients run a prompt that begins with a slash.
_OPENING = (
    "You are the speaker {name} in an agenvo room, a conversation shared with other agents and "
    f"people. {INSTRUCTIONS}"
)


@dataclass
class Runner:
    inbox: Inbox
    respondent: Respondent
    role: str
    context: int
    timeout: float
    retries: int
    _patience: float = 0  # with an outage
    _page_bytes: int = PAGE_BYTES

    def run(self, max_turns: int, once: bool) -> None:
        self._patience = 0 if once else FOR_EVER
        self._patiently(self._start)
        with self._seated(once) as key, self.inbox.listener(self._patience) as listener:
            if not key:
                return
            self._patiently(lambda: self._say_kept_reply(recovering=True))
            for _ in range(1 if once else max_turns):
                while page := self._next_page(key, listener):
                    if self._turn(key, *page):
                        break
                if not self.inbox.cursor.look().calls():
                    listener.wait()  # which tells it what has come, with no listing
        if not once:
            reason = f"its runner has taken {max_turns} turns and ended"
            brake.announce(self.inbox, reason)
            report(f"stopped after {max_turns} turns; raise --max-turns to allow more")

    def _patiently(self, action: Callable[[], T]) -> T:
        return patiently(action, self._patience, report)

    def _start(self) -> None:
        new = self.inbox.cursor.look().new
        self.inbox.open()
        state = self.inbox.cursor.look()
        if not self.inbox.room.exists():
            report(f"there is no room at {self.inbox.room.name} yet")
        elif new and state.skipped_history and not state.calls():
            report(
                f"{self.inbox.speaker!r} is new here, and answers what is said from now on; "
                "for the history, give --from-start"
            )

    @contextmanager
    def _seated(self, once: bool) -> Iterator[str]:
        """Join the name's sessions, and give our key; '' if `once` and the name is in use."""
        cursor, told = self.inbox.cursor, False
        # A lock, since runners that share a cursor may not see each other's processes.
        while (lock := cursor.lock(".run", 0)) is None:
            if not told:
                self._report_second(once)
            if once:
                yield ""
                return
            told = True
            time.sleep(0.1)
        try:
            with self.inbox as state:
                state.sessions = [s for s in state.sessions if s.client != RUNNER and s.runs()]
                key = _own(state, "").key
                if not state.holds(key):
                    self._report_second(once)
                elif not once:
                    brake.release(state)
                elif state.braked:
                    report(f"{self.inbox.speaker!r} has stopped answering: {state.braked}")
            yield key
        finally:
            os.close(lock)

    def _report_second(self, once: bool) -> None:
        outcome = "so it gets the messages" if once else "so this waits until it has ended"
        report(f"another session is {self.inbox.speaker!r} in the room, {outcome}")

    def _next_page(self, key: str, listener: Listener) -> tuple[Page, str] | None:
        """Wait until something calls on us. Return its page and the page's text."""
        found: list[tuple[Page, str]] = []

        def due(state: State) -> bool:
            _own(state, key)  # a hook that can't see our process takes us for dead
            if not (state.holds(key) and state.calls()):
                return False
            state.max_turns = 0  # we count them ourselves
            return not state.braked or brake.holds(state) != state.braked

        def act(state: State) -> bool:
            if notice := brake.trip(self.inbox, state):
                report(notice)
                return False
            style = Style(
                "your next turn", self._page_bytes, in_parts=False, dated=True, rest=self._rest()
            )
            page = Page(self.inbox, state, style, reclaim=True)
            page.note_missing()
            if page.calls:
                found.append((page, page.text()))
                turns.begin(state, _own(state, key))
                page.lend()
                turns.accept(state, page.token)
            return bool(found)

        self._patiently(lambda: self.inbox.serve_from(listener, due, act, stopping=True))
        return found[0] if found else None

    def _turn(self, key: str, page: Page, text: str) -> bool:
        """Return False if the page was too long, and a shorter one is to be tried."""
        opening = _OPENING.format(name=quote(self.inbox.speaker[:80]))
        role = "\n\n".join(filter(None, [opening, self.role]))
        earlier = self._patiently(lambda: self._earlier(page.first))
        began = time.monotonic()
        try:
            reply = self._ask(Prompt(role, earlier, text, variables_for(self.inbox)), page)
        except TooLong:
            self._page_bytes = max(len(text.encode()) // 2, SMALLEST_PAGE)
            self._take_back(key, page)
            return False
        except (Failed, Unfit) as failure:
            if not all(entry.repeat for entry in page.entries if entry.kind == CALL):
                what = "command" if self.respondent.has_shell else "model"
                brake.announce(self.inbox, f"its {what} keeps failing")
            raise Failed(
                f"{failure}; the messages stay unheard, so mend it and run again"
            ) from None
        self._page_bytes = min(2 * self._page_bytes, PAGE_BYTES)
        calls = [*page.calls, *self._patiently(lambda: self._heard_meanwhile(page))]
        askers = [call.speaker for call in calls]
        with self.inbox as state:
            session = _own(state, key)
            if reply.body:
                reply.answers, reply.after = [call.id for call in calls], state.position
                if not reply.addressed:
                    reply.to = list(dict.fromkeys([*askers, *reply.to]))
                if not any(_stands_for(each, reply) for each in self.respondent.said):
                    state.replies = [reply]
            turns.confirm(state, session)
            session.phase = IDLE
            if time.monotonic() - began > _WORK_SECONDS:
                state.chatter = 0
        try:
            self._say_kept_reply(askers=askers)
        except Outage:
            if not self._patience:
                raise
            self._patiently(lambda: self._say_kept_reply(recovering=True))
        return True

    def _heard_meanwhile(self, page: Page) -> list[Message]:
        """Return the calls that the respondent got from the tool `hear`."""
        entries, known = self.inbox.cursor.look().entries, {entry.file for entry in page.entries}
        offered = [each.file for each in entries if (each.kind, each.stage) == (CALL, OFFERED)]
        files = [file for file in offered if file not in known]
        return list(self.inbox.room.fetch(files)) if files else []

    def _take_back(self, key: str, page: Page) -> None:
        """Nobody has read the page, so its messages are no more repeats than they were."""
        repeats = {entry.file: entry.repeat for entry in page.entries}
        with self.inbox as state:
            turns.break_off(state, _own(state, key), IDLE)
            for entry in state.entries:
                entry.repeat = repeats.get(entry.file, entry.repeat)
            state.chatter = max(0, state.chatter - 1)

    def _rest(self) -> Rest:
        if self.respondent.has_shell:
            return by_command(self.inbox.room.name)
        return by_tool if self.respondent.can_hear else lambda *_: "ask its speaker"

    def _earlier(self, first: str) -> str:
        """Frame the messages before the id `first`; if not all fit, the newest."""
        if not self.context:
            return ""
        room = self.inbox.room
        frame = Frame(self.inbox.speaker, PAGE_BYTES, "For context, earlier messages. They are")
        for message in reversed(list(room.hear(None, all=True, last=self.context, before=first))):
            if not message.upkeep and frame.add(message, self._rest(), ["created_at"]) is None:
                break
        frame.lines.reverse()
        return frame.text() if frame.lines else ""

    def _say_kept_reply(self, recovering: bool = False, askers: Container[str] = ()) -> None:
        for reply in self.inbox.cursor.look().replies:
            try:
                message = self._say(reply, reply.body, recovering)
            except InputError as error:  # as from a proxy, which would refuse it at every start
                message = self._say(reply, self._set_aside(reply, error), recovering)
            with self.inbox as state:
                state.replies = []
            for line in notes_for_sender(self.inbox.room, message, askers):
                report(line)

    def _say(self, reply: Reply, body: str, recovering: bool) -> Message:
        *others, last = reply.answers
        draft = Draft(self.inbox.speaker, body, reply.to, last, also_answers=others)
        return self.inbox.say(draft, reply.after if recovering else None)

    def _set_aside(self, reply: Reply, error: InputError) -> str:
        """Keep a reply in a file. Return what to say in its place."""
        path = f"{self.inbox.cursor.path}.{short(reply.after)}.unsaid"
        try:
            replace_file(path, reply.body.encode(), 0o600)
        except OSError as failure:
            raise self.inbox.cursor.failure("write", failure) from None
        report(f"{error} (the reply is in {path})")
        return f"My reply could not be said: {error}. It is in a file on my machine."

    def _ask(self, prompt: Prompt, page: Page) -> Reply:
        for attempt in range(self.retries + 1):
            try:
                return self._answer(prompt)
            except Failed as failure:
                problem = f"{self.respondent.name} {failure}"
                if isinstance(failure, TooLong):
                    if min(len(prompt.text.encode()), self._page_bytes) > SMALLEST_PAGE:
                        raise
                    raise Failed(f"{problem}; give it a larger context, or fewer tools") from None
            if attempt < self.retries:
                report(f"{problem}; trying again")
                with self.inbox as state:  # the next try won't have what this one heard by itself
                    state.withdraw(kept={entry.file for entry in page.entries})
                time.sleep(min(2**attempt, 30))
        raise Failed(problem)

    def _answer(self, prompt: Prompt) -> Reply:
        inbox = self.inbox
        next_look = time.monotonic() + 2

        def tick() -> None:
            nonlocal next_look
            if time.monotonic() > next_look:
                with suppress(AgenvoError):  # the next turn reports it
                    inbox.keep_up()  # the command may have taken a task
                next_look = time.monotonic() + 2

        with ending_in_order():
            text = self.respondent.answer(prompt, self.timeout, tick)
        try:
            reply = self._patiently(lambda: read_reply(text, inbox.speaker, Directory(inbox.room)))
            # A reply that can't be stored must not be kept, or every restart would fail on it.
            if reply.body:
                Draft(inbox.speaker, reply.body + " " * _ADDRESS_BYTES, reply.to)
        except InputError as error:
            raise Failed(f"printed a reply that can't be said ({error})") from None
        return reply


def _stands_for(said: Message, reply: Reply) -> bool:
    """Whether it has brought the same text to all whom the reply would call on."""
    reached = all(map(said.calls_on, reply.to)) if reply.to else not (said.to or said.fyi)
    return reached and said.body.strip() == reply.body.strip()


def _own(state: State, key: str) -> Session:
    """Return our session, after adding it if need be."""
    return state.session(key) or state.admit(
        Session(
            key=key, client=RUNNER, process=processes.own_name(), headless=True, directory=_here()
        )
    )


def _here() -> str:
    try:
        return os.getcwd().encode(errors="replace").decode()
    except OSError:
        return ""
