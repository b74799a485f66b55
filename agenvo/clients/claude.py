"""Claude Code.

An `asyncRewake` hook sleeps in the background, and its status 2 starts a turn. Esc fires no
event, so a waker is armed at every prompt too, and has to judge whether the turn still runs.
"""

from __future__ import annotations

import os
import time

from ..files import home_of
from ..inbox import processes
from ..inbox.session import BUSY, IDLE
from .client import EDIT, END, FAILURE, NUDGE, PROMPT, START, STOP, TOOL, Client, last_records

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import ClassVar

    from ..inbox.session import Session
    from .client import Event
    from .launcher import Launcher
    from .settings import Settings

ALLOWED = "mcp__agenvo"
# Copilot CLI, Qwen Code, VS Code and Cursor send its events too, with one of these added.
_OTHERS_FIELDS = ("timestamp", "cursor_version", "conversation_id")
_NOTIFICATION = "<task-notification>"
_PAUSE_SECONDS = 2.5  # after which it counts wakes from nought again
# How long a call waits for a turn's own hooks, by the status that the client publishes.
_PATIENCE = {"idle": 0.3, "busy": 60, "waiting": 60}
_BLIND_PATIENCE = 2


def _home() -> str:
    return home_of("CLAUDE_CONFIG_DIR", "~/.claude")


def _is_own(event: Event) -> bool:
    return event.session == os.environ.get("CLAUDE_CODE_SESSION_ID")


def _cap() -> int:
    cap = os.environ.get("CLAUDE_CODE_STOP_HOOK_BLOCK_CAP", "")
    return (int(cap) if cap.isdecimal() else 0) or 8


def _status(session: Session) -> str:
    """Return what the client says it is doing. That is no promised interface, so only a hint."""
    return str(next(last_records(session.status_file), {}).get("status"))


class Claude(Client):
    NAME = "claude"
    MOMENTS: ClassVar[dict[str, str]] = {
        "SessionStart": START,
        "UserPromptSubmit": PROMPT,
        "PreToolUse": EDIT,
        "PostToolUse": TOOL,
        "PostToolUseFailure": TOOL,
        "Stop": STOP,
        "StopFailure": FAILURE,
        "SessionEnd": END,
    }
    EDITS: ClassVar[dict[str, str]] = {
        "Edit": "file_path",
        "Write": "file_path",
        "NotebookEdit": "notebook_path",
    }
    TURN = "prompt_id"
    WAKER_IN_BACKGROUND = True

    SKILLS = ""  # it would show the main checkout's in unconnected worktrees too
    DIRECTORY_VARIABLE = "CLAUDE_PROJECT_DIR"
    WINDOWS_SHELL = "bash"
    SHARED_SERVERS = (".mcp.json",)
    TRUST = "Start claude here, and trust the folder if it asks."

    @staticmethod
    def recognises(event: Event) -> bool:
        return ("prompt_id" in event.fields or _is_own(event)) and not Claude(event).imitated()

    @staticmethod
    def configure(settings: Settings, launcher: Launcher | None) -> None:
        handlers = launcher.handlers("SubagentStop") if launcher else {}
        if launcher and not launcher.windows:
            for event in ("SessionStart", "UserPromptSubmit", "Stop", "StopFailure"):
                handlers[event]["hooks"].append({**launcher.waker(), "asyncRewake": True})
        path = os.path.join(_home(), "settings.json")
        settings.set_hooks(path, handlers)
        settings.set_member(path, "permissions", "allow", ALLOWED, bool(launcher))
        servers = os.path.join(home_of("CLAUDE_CONFIG_DIR", "~"), ".claude.json")
        server = {**launcher.server(), "alwaysLoad": True} if launcher else None
        settings.set_server(servers, server)

    def imitated(self) -> bool:
        return not _is_own(self.event) and any(key in self.event.fields for key in _OTHERS_FIELDS)

    def process(self) -> processes.Process | None:
        pid = os.environ.get("CLAUDE_PID", "")
        own = _is_own(self.event) and pid.isdecimal()
        return processes.find(int(pid)) if own else super().process()

    def new_session(self) -> Session:
        session = super().new_session()
        pid = session.process.partition("@")[0]
        session.status_file = os.path.join(_home(), "sessions", f"{pid}.json")
        return session

    def headless(self) -> bool:
        return os.environ.get("CLAUDE_CODE_ENTRYPOINT", "").startswith("sdk")

    def by_person(self) -> bool:
        return not self.event.text("prompt").startswith(_NOTIFICATION) and super().by_person()

    def only_nudge(self) -> bool:
        prompt = self.event.text("prompt")
        return not self.by_person() and prompt.count(_NOTIFICATION) == 1 and NUDGE in prompt

    def stop_cap(self) -> int:
        return _cap()  # past it, the hook runs but its reason is dropped

    @staticmethod
    def real_phase(session: Session, waited: float) -> str:
        return IDLE if waited > _PATIENCE.get(_status(session), _BLIND_PATIENCE) else BUSY

    @staticmethod
    def at_a_dialog(session: Session) -> bool:
        return _status(session) == "waiting"

    @staticmethod
    def pace(session: Session) -> bool:
        # Quick wakes count towards the cap, and one past it is held until a person types.
        paused = time.time() - session.since > _PAUSE_SECONDS
        if paused and session.phase != BUSY:
            session.streak = 1
        return paused or session.streak < max(_cap() - 1, 2)
