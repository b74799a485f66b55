"""Claude Code.

An `asyncRewake` hook sleeps in the background, and its status 2 starts a turn. Esc fires no
event, so a waker is armed at every prompt too, and has to judge whether the turn still runs.
"""

from __future__ import annotations

import os
import sys
import time

from ..inbox import processes
from ..inbox.session import BUSY, IDLE
from .client import END, FAILURE, NUDGE, PROMPT, START, STOP, TOOL, Client, last_records

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import ClassVar

    from ..inbox.session import Session
    from .client import Event
    from .connection import Connection, Handlers
    from .settings import Project

_ALLOW = "mcp__agenvo"
_NOTIFICATION = "<task-notification>"
_PAUSE_SECONDS = 2.5  # after which it counts wakes from nought again
# How long a call waits for a turn's own hooks, by the status that the client publishes.
_PATIENCE = {"idle": 0.3, "busy": 60, "waiting": 60}
_BLIND_PATIENCE = 2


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
        "PostToolUse": TOOL,
        "PostToolUseFailure": TOOL,
        "Stop": STOP,
        "StopFailure": FAILURE,
        "SessionEnd": END,
    }
    TURN = "prompt_id"
    WAKER_IN_BACKGROUND = True

    HOOKS = ".claude/settings.json"
    SKILLS = ".claude/skills"
    TRUST = (
        "Start claude here, trust the folder, and approve the agenvo MCP server when asked. "
        f"Until then, claude -p needs --allowedTools {_ALLOW}."
    )

    @staticmethod
    def recognises(event: Event) -> bool:
        # Clients that imitate its events add a time to them.
        own = event.session == os.environ.get("CLAUDE_CODE_SESSION_ID")
        return own or ("prompt_id" in event.fields and "timestamp" not in event.fields)

    @staticmethod
    def configure(project: Project, connection: Connection | None) -> None:
        handlers: Handlers = {}
        if connection:
            events = " ".join(Claude.MOMENTS)
            handlers = connection.handlers(connection.handler(), events, "SubagentStop")
            if connection.wake and os.name != "nt":
                for event in ("SessionStart", "UserPromptSubmit", "Stop", "StopFailure"):
                    handlers[event]["hooks"].append({**connection.waker(), "asyncRewake": True})
        project.set_hooks(Claude.HOOKS, handlers)
        project.set_member(Claude.HOOKS, "permissions", "allow", _ALLOW, bool(connection))
        project.set_server(
            ".mcp.json", {**connection.server(), "alwaysLoad": True} if connection else None
        )

    def process(self) -> processes.Process | None:
        pid = os.environ.get("CLAUDE_PID", "")
        own = self.event.session == os.environ.get("CLAUDE_CODE_SESSION_ID") and pid.isdecimal()
        return processes.find(int(pid)) if own else super().process()

    def new_session(self) -> Session:
        session = super().new_session()
        home = os.environ.get("CLAUDE_CONFIG_DIR") or os.path.expanduser("~/.claude")
        pid = session.process.partition("@")[0]
        session.status_file = os.path.join(home, "sessions", f"{pid}.json")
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

    @staticmethod
    def nudge(session: Session) -> bool:
        print(NUDGE, file=sys.stderr, flush=True)
        return True
