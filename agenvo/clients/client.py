"""A hook's event, and what the clients' dialects have in common."""

from __future__ import annotations

import os
import re
import sys

from ..errors import InputError
from ..inbox import processes
from ..inbox.session import BUSY, Session
from ..message import load

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any, ClassVar

    from ..inbox.state import State
    from .launcher import Launcher
    from .settings import Settings

# What an event means.
START = "start"  # of a conversation: a new one, a resumed one, or after /clear
COMPACTED = "compacted"
PROMPT = "prompt"
EDIT = "edit"  # a tool is about to change files
TOOL = "tool"  # one has returned
STOP = "stop"  # the model has answered
FAILURE = "failure"
INTERRUPT = "interrupt"
END = "end"
PROBE = "probe"  # it asks something that depends only on whether its checkout is connected
OTHER = "other"

NUDGE = "[agenvo] A message in the room calls on you. If it is not shown here, call hear."
_TAIL_BYTES = 1 << 18
_PATCHED = r"(?m)^[ \t]*\*\*\* (?:Add File|Update File|Delete File|Move to):(.*)"


class Event:
    """`abandoned` tells whether the client that sent it has ended."""

    def __init__(self, fields: object, abandoned: Callable[[], bool] = lambda: False) -> None:
        self.abandoned = abandoned
        self.fields: dict[str, Any] = fields if isinstance(fields, dict) else {}
        # Copilot CLI has some events only in its own spelling, and one with no name.
        self.name = self.text("hook_event_name") or self.text("hookName")
        if "transformedPrompt" in self.fields:
            self.name = "userPromptTransformed"
        if not self.name:
            raise InputError("the event on stdin has no hook_event_name; run this from a hook")
        self.session = (self.text("session_id") or self.text("sessionId"))[:200]

    def text(self, key: str) -> str:
        value = self.fields.get(key)
        return value.encode(errors="replace").decode() if isinstance(value, str) else ""


class Client:
    """One event, as its client means it. A dialect overrides what differs."""

    NAME = ""
    MOMENTS: ClassVar[dict[str, str]] = {}
    TURN = ""  # the field that names the turn
    ONE_CONVERSATION = True  # at a time in each process, so that a new id there means /clear
    MARKS_SUBAGENTS = True
    TELLS_AT = PROMPT  # when its person is told of a problem; STOP if it shows no other notices

    EDITS: ClassVar[dict[str, str]] = {}  # tools that change a file, and the argument that names it
    PATCHES: ClassVar[dict[str, str]] = {}  # tools that apply a patch, and the argument that has it

    SKILLS = ".agents/skills"  # in the checkout
    SHARED_SERVERS: tuple[str, ...] = ()  # files in the checkout whose servers outrank the user's
    DIRECTORY_VARIABLE = ""  # tells a hook where the client was started, if it may run elsewhere
    WINDOWS_SHELL = "powershell"  # or "bash"
    TRUST = ""  # what its person has to approve
    TO_WAKE = ""  # what its person can do, where it can't be woken

    def __init__(self, event: Event) -> None:
        self.event = event
        self.turn = event.text(self.TURN)[:200]
        self.moment = self._moment()

    @staticmethod
    def recognises(event: Event) -> bool:
        """Whether the event is sure to be this client's, for a hook that was not told."""
        return False

    @staticmethod
    def configure(settings: Settings, launcher: Launcher | None) -> None:
        """Put our commands in the user's settings, or take them out."""
        raise NotImplementedError

    @classmethod
    def edit_matcher(cls) -> str:
        """Return a regular expression for the names of the tools that edit, and for no others."""
        return f"^({'|'.join([*cls.EDITS, *cls.PATCHES])})$"

    # Events

    def _moment(self) -> str:
        moment = self.MOMENTS.get(self.event.name, OTHER)
        if moment == START and self.event.text("source") == "compact":
            return COMPACTED
        if moment == END and self.event.text("reason") in ("clear", "resume"):
            return OTHER  # a start follows, in the same process
        if moment == EDIT and self.event.text("tool_name") not in (*self.EDITS, *self.PATCHES):
            return OTHER
        return moment

    def imitated(self) -> bool:
        """Whether the event is from another client, which has borrowed this one's settings."""
        return False

    def process(self) -> processes.Process | None:
        return processes.starter()

    def find(self, state: State) -> Session | None:
        """Return the session that this event belongs to."""
        process = self.process()
        name = process.name if process else ""
        here = [each for each in state.sessions if (each.client, each.process) == (self.NAME, name)]
        same = [each for each in here if each.id == self.event.session]
        if not same and name and self.ONE_CONVERSATION and self.event.text("source") != "startup":
            same = here
        return same[0] if same else None

    def new_session(self) -> Session:
        process = self.process()
        session = Session(client=self.NAME, id=self.event.session, headless=self.headless())
        session.process = process.name if process else ""
        started_in = os.fsencode(os.environ.get(self.DIRECTORY_VARIABLE, ""))
        session.directory = (started_in.decode(errors="replace") or self.event.text("cwd"))[:4096]
        return session

    def headless(self) -> bool:
        return False

    def place(self, state: State, session: Session) -> None:
        """Correct the session's place in line, where it may have replaced another."""

    def observe(self, state: State, session: Session) -> None:
        """Note what only this client's events tell."""

    def in_subagent(self, session: Session | None = None) -> bool:
        return bool(self.event.fields.get("agent_id"))

    def by_person(self) -> bool:
        """Whether this prompt is a person's own."""
        return not self.event.text("prompt").startswith("[agenvo]")

    def only_nudge(self) -> bool:
        """Whether this prompt is our nudge, and nothing else."""
        return self.event.text("prompt").strip() == NUDGE

    def worked(self) -> bool:
        """Whether this tool did something other than take part in the room."""
        given = self.event.fields.get("tool_input")
        command = given.get("command") if isinstance(given, dict) else None
        if isinstance(command, str) and "agenvo" in command:
            return not re.search(r"agenvo\S{0,20} +(say|hear|who)\b", command)
        return "agenvo" not in self.event.text("tool_name")

    def edited(self) -> list[str]:
        """Return the files that this tool is about to change, as the model has spelled them."""
        tool = self.event.text("tool_name")
        if tool in self.PATCHES:
            return patched(self._argument(self.PATCHES[tool]))
        path = self._argument(self.EDITS[tool])
        return [path] if path else []

    def _argument(self, name: str) -> str:
        given = self.event.fields.get("tool_input")
        value = given.get(name) if isinstance(given, dict) else None
        return value if isinstance(value, str) else ""

    def shown(self) -> str:
        """Return text that has all of what the model gets with this event."""
        return str(self.event.fields.get("tool_response" if self.moment == TOOL else "prompt"))

    # Answers

    def takes_context(self) -> bool:
        return True

    def prolongs_turn(self) -> bool:
        """Whether context given now costs the model a further step, which only a call is worth."""
        return False

    def cancelled(self) -> bool:
        """Whether the client has stopped waiting for this hook, without ending it."""
        return False

    def stop_cap(self) -> int | None:
        """Return how many stops in a row the client lets hooks block."""
        return None

    def answer(self, text: str) -> dict[str, object]:
        """Return the output that gets this text to the model."""
        if self.moment == STOP:
            return self.refusal(text)
        return {"hookSpecificOutput": {"hookEventName": self.event.name, "additionalContext": text}}

    def assent(self) -> dict[str, object]:
        """Return the answer to a probe from a connected checkout."""
        return {"connected": True}

    def refusal(self, reason: str) -> dict[str, object]:
        """Return the output that blocks a stop, or drops a prompt."""
        return {"decision": "block", "reason": reason}

    def denial(self, reason: str) -> dict[str, object]:
        """Return the output that refuses an edit, and tells the model why."""
        decision = {"permissionDecision": "deny", "permissionDecisionReason": reason}
        return {"hookSpecificOutput": {"hookEventName": self.event.name, **decision}}

    @staticmethod
    def notice(text: str) -> dict[str, object]:
        """Return the output that shows this text to the person alone."""
        return {"systemMessage": text}

    def with_notice(self, output: dict[str, object], text: str) -> list[dict[str, object]]:
        """Return the lines of an output that also shows this text to the person."""
        return [{**output, **self.notice(text)}]

    # Waking

    WAKER_IN_BACKGROUND = False  # the client runs it as a hook, and it ends with its nudge
    WAKER_LEFT_BEHIND = False  # a hook starts it, and it stays
    WOKEN_WITHOUT_EVENT = False  # no hook hears that a nudge has begun a turn

    def needs_waker(self, session: Session) -> bool:
        """Whether this hook should leave one behind."""
        # Its time runs from the last stop. One from the prompt on sees a turn fail.
        due = self.moment == STOP or (self.moment == PROMPT and not session.wakeable())
        return due and not session.headless

    @staticmethod
    def real_phase(session: Session, waited: float) -> str:
        """Return the phase of a session that seems busy, while a call has waited so long."""
        return BUSY

    @staticmethod
    def at_a_dialog(session: Session) -> bool:
        """Whether it is known to wait for its person's choice."""
        return False

    @staticmethod
    def pace(session: Session) -> bool:
        """Whether the client would take a nudge now. If so, one follows."""
        return True

    @staticmethod
    def nudge(session: Session) -> bool:
        """Start a turn in an idle session. Return false if that failed.

        A waker in the background only prints it: whoever runs the waker starts the turn.
        """
        print(NUDGE, file=sys.stderr, flush=True)
        return True


def patched(patch: str) -> list[str]:
    """Return the files of a patch in the format of OpenAI's models, with both ends of a move."""
    return [path.strip() for path in re.findall(_PATCHED, patch) if path.strip()]


def last_records(path: str) -> Iterator[dict[str, Any]]:
    """Yield the last lines of a transcript in JSON Lines, the newest first."""
    try:
        if not os.path.isfile(path):
            return
        with open(path, "rb") as file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - _TAIL_BYTES))
            lines = file.read(_TAIL_BYTES).split(b"\n")
    except (OSError, ValueError):
        return
    for line in reversed(lines):
        try:
            record = load(line)
        except ValueError:
            continue
        if isinstance(record, dict):
            yield record
