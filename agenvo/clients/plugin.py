"""What clients with a plugin in place of hooks have in common.

The plugin only translates: it sends events in Claude Code's shape, and applies our answer, which
may have `text` for the model, a `notice` for the person, or the `denial` of an edit.
`plugins/hook.js` is its other half.
"""

from __future__ import annotations

from ..inbox import turns
from ..inbox.session import BUSY, IDLE
from .client import EDIT, END, FAILURE, PROBE, PROMPT, START, STOP, TOOL, Client

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import ClassVar

    from ..inbox.session import Session
    from ..inbox.state import State


class PluginClient(Client):
    MOMENTS: ClassVar[dict[str, str]] = {
        "Probe": PROBE,
        "SessionStart": START,
        "UserPromptSubmit": PROMPT,
        "PreToolUse": EDIT,
        "PostToolUse": TOOL,
        "Stop": STOP,
        "StopFailure": FAILURE,
        "SessionEnd": END,
    }
    WAKER_IN_BACKGROUND = True

    def headless(self) -> bool:
        return self.event.fields.get("headless") is True

    def only_nudge(self) -> bool:
        return False  # a plugin can't drop a prompt

    def observe(self, state: State, session: Session) -> None:
        # What an interrupted turn was given waits for the next, so that Esc stops the agent.
        if self.event.name == "Interrupt":
            session.stopped = session.phase == BUSY
        elif session.stopped and self.moment in (START, PROMPT):
            session.stopped = False
            turns.break_off(state, session, IDLE)

    def answer(self, text: str) -> dict[str, object]:
        return {"text": text}

    def denial(self, reason: str) -> dict[str, object]:
        return {"denial": reason}

    @staticmethod
    def notice(text: str) -> dict[str, object]:
        return {"notice": text}

    @staticmethod
    def real_phase(session: Session, waited: float) -> str:
        return IDLE if session.stopped else BUSY
