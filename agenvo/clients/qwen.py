"""Qwen Code.

Its background agents, such as the one that keeps its memory, fire tool events that look like the
main agent's. Only the main agent submits an empty prompt after each batch of tools, so that is our
tool event, and the transcript tells what the tools were.

A hook may send a message into its own session, so one leaves a waker behind. The turn that this
starts has no prompt event: its page comes with `hear`, another tool, or the stop.
"""

from __future__ import annotations

import os
import re
from itertools import takewhile

from ..files import home_of, read_file
from ..inbox import processes, turns
from ..inbox.session import BUSY, IDLE, INTERRUPTED, WOKEN
from ..message import compact
from .client import (
    COMPACTED,
    EDIT,
    END,
    FAILURE,
    NUDGE,
    PROMPT,
    START,
    STOP,
    TOOL,
    Client,
    Event,
    last_records,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any, ClassVar

    from ..inbox.session import Session
    from ..inbox.state import State
    from .launcher import Launcher
    from .settings import Settings

_SOCKET, _TOKEN = "QWEN_CODE_MESSAGING_SOCKET", "QWEN_CODE_MESSAGING_TOKEN"
_TOOL_EVENTS = ("PostToolUse", "PostToolUseFailure")


def _user_settings() -> str:
    return os.path.join(home_of("QWEN_HOME", "~/.qwen"), "settings.json")


def _configured(key: str) -> list[str]:
    """Return a key's values in the project's settings and the user's, which may have comments."""
    values = []
    for path in (os.path.join(".qwen", "settings.json"), _user_settings()):
        if os.path.isfile(path) and os.access(path, os.R_OK):
            text = read_file(path).decode(errors="replace")
            values += re.findall(rf'"{key}"\s*:\s*"?(\w+)', text)
    return values


def _parts(record: dict[str, Any], kind: str) -> list[dict[str, Any]]:
    """Return the calls, or the responses, in a record of the transcript."""
    message = record.get("message")
    parts = message.get("parts") if isinstance(message, dict) else None
    found = [p.get(kind) for p in parts if isinstance(p, dict)] if isinstance(parts, list) else []
    return [each for each in found if isinstance(each, dict)]


class Qwen(Client):
    NAME = "qwen"
    MOMENTS: ClassVar[dict[str, str]] = {
        "SessionStart": START,
        "UserPromptSubmit": PROMPT,
        "PreToolUse": EDIT,
        "Stop": STOP,
        "StopFailure": FAILURE,
        "PostCompact": COMPACTED,
        "SessionEnd": END,
    }
    EDITS: ClassVar[dict[str, str]] = {
        "edit": "file_path",
        "write_file": "file_path",
        "notebook_edit": "notebook_path",
    }
    TURN = "prompt_id"
    TELLS_AT = STOP
    WAKER_LEFT_BEHIND = True
    WOKEN_WITHOUT_EVENT = True

    SHARED_SERVERS = (".mcp.json",)
    TRUST = "Start qwen here. It has nothing to approve, unless you have turned folder trust on."

    _new_turn = False

    @staticmethod
    def configure(settings: Settings, launcher: Launcher | None) -> None:
        handlers, server = {}, None
        if launcher:
            # It reads a time-out of 1,000 or more as milliseconds.
            extra = (*_TOOL_EVENTS, "SubagentStop", "Notification")
            handlers = launcher.handlers(*extra, per_second=1000)
            for group in handlers.values():
                group["hooks"][0]["name"] = "agenvo"
                if launcher.windows:
                    group["hooks"][0]["shell"] = Qwen.WINDOWS_SHELL
            handlers["Notification"]["matcher"] = "idle_prompt"
            # After a compaction it comes late, and might take back the reminder.
            handlers["SessionStart"]["matcher"] = "startup|resume|clear|branch"
            server = {**launcher.server(), "trust": True, "alwaysLoadTools": True}
        settings.set_hooks(_user_settings(), handlers)
        settings.set_server(_user_settings(), server)

    def _moment(self) -> str:
        if self.event.name in _TOOL_EVENTS and self.in_subagent():
            return TOOL
        moment = super()._moment()
        return TOOL if moment == PROMPT and not self.event.text("prompt") else moment

    def process(self) -> processes.Process | None:
        process = super().process()
        if process and self.moment == FAILURE and "--eval" in process.arguments():
            return processes.find(process.parent)  # past the script that supervises this hook
        return process

    def headless(self) -> bool:
        return not os.environ.get(_SOCKET)  # or its person has turned messages off

    def observe(self, state: State, session: Session) -> None:
        self._new_turn = self.turn != session.turn
        session.headless = self.headless()  # its socket may open after its start
        if self.moment == STOP:
            session.streak = max(session.streak, session.blocks)  # tools don't reset its count
        elif self.event.text("notification_type") == "idle_prompt" and session.phase == BUSY:
            self._note_no_stop(state, session)

    def _note_no_stop(self, state: State, session: Session) -> None:
        """It is idle though no stop came, as after Esc. This news may also be of an older turn."""
        if session.turn.startswith(WOKEN):
            if not self.turn or session.turn != WOKEN + self.turn:
                turns.break_off(state, session, INTERRUPTED)  # or the same call would wake it again
        elif self.turn in ("", session.turn):
            session.turn = ""  # its page stays on offer, so only a new call wakes it
            if not session.wakeable():
                turns.break_off(state, session, INTERRUPTED)

    def by_person(self) -> bool:
        # The reason for a blocked stop is submitted as a prompt too, within the turn.
        return (self._new_turn or "submitted_prompt" in self.event.fields) and super().by_person()

    def _records(self) -> Iterator[dict[str, Any]]:
        records = last_records(self.event.text("transcript_path"))
        return (record for record in records if record.get("type") != "system")

    def worked(self) -> bool:
        if self.in_subagent():
            return super().worked()
        step = next((each for each in self._records() if each.get("type") == "assistant"), {})
        tools = [
            Event({**self.event.fields, "tool_name": c.get("name"), "tool_input": c.get("args")})
            for c in _parts(step, "functionCall")
        ]
        return not tools or any(Client(tool).worked() for tool in tools)

    def shown(self) -> str:
        if self.moment != TOOL or self.in_subagent():
            return super().shown()
        batch = takewhile(lambda record: record.get("type") == "tool_result", self._records())
        return str([_parts(record, "functionResponse") for record in batch])

    def stop_cap(self) -> int:
        caps = [os.environ.get("QWEN_CODE_STOP_HOOK_BLOCK_CAP", "")]
        caps += _configured("stopHookBlockingCap")
        cap = next((int(each) for each in caps if each.isdecimal()), 0) or 8
        return min(cap, 100) - 1  # the block that reaches it is dropped

    def needs_waker(self, session: Session) -> bool:
        if os.name == "nt" or self.headless():
            return False
        due = super().needs_waker(session) or (self.moment == START and not session.wakeable())
        return due and set(_configured("crossSessionInbound")) <= {"accept"}

    @staticmethod
    def real_phase(session: Session, waited: float) -> str:
        return BUSY if session.turn else IDLE

    @staticmethod
    def nudge(session: Session) -> bool:
        import socket

        message = {"role": "user", "content": NUDGE}
        frames: list[dict[str, object]] = [
            {"type": "auth", "token": os.environ.get(_TOKEN, "")},
            {"type": "user", "msgId": os.urandom(16).hex(), "message": message},
        ]
        try:
            with socket.socket(socket.AF_UNIX) as inbox:
                inbox.settimeout(10)
                inbox.connect(os.environ.get(_SOCKET, ""))
                inbox.sendall(b"".join(compact({"msgV": 1, **each}) + b"\n" for each in frames))
        except OSError:
            return False
        return True
