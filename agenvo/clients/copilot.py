"""GitHub Copilot CLI.

Its command hooks deliver. Only an extension can start a turn, or learn that one was interrupted,
and extensions load only with its experimental features on. So ours does nothing else.

/new leaves the old conversation running in the same process. The session goes with the one that
was last opened or prompted, and the others' events are passed over.
"""

from __future__ import annotations

import os
import time

from ..files import home_of
from ..inbox import processes, turns
from ..inbox.session import BUSY, FAILED, IDLE
from ..inbox.state import OFFERED
from .client import (
    COMPACTED,
    EDIT,
    END,
    FAILURE,
    NUDGE,
    OTHER,
    PROBE,
    PROMPT,
    START,
    STOP,
    TOOL,
    last_records,
    patched,
)
from .plugin import PluginClient

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, ClassVar

    from ..inbox.session import Session
    from ..inbox.state import State
    from .launcher import Launcher
    from .settings import Settings

_EXTENSION_MOMENTS = {"Open": START, "Idle": OTHER, "Interrupt": OTHER, "StopFailure": FAILURE}
_FINAL_PROMPT = "userPromptTransformed"
_NOTIFICATION = "<system_notification>"
_OWN_PROMPTS = (_NOTIFICATION, "You have not yet marked the task as complete")
_PAGE_START = "words, not your user"
_PAGE_END = "[agenvo] End of messages"
_COMPLETE = "task_complete"  # autopilot's last tool: no request follows, even if we block the stop
_MOST_BLOCKS = 8  # in a turn, with or without tools in between
_HEADLESS = {"-p", "--prompt"}
_OUR_TOOLS = "agenvo/(say|hear|task|who|join)"


class Copilot(PluginClient):
    NAME = "copilot"
    MOMENTS: ClassVar[dict[str, str]] = {
        "SessionStart": START,
        "UserPromptSubmit": PROMPT,
        "PreToolUse": EDIT,
        "PostToolUse": TOOL,
        "PostToolUseFailure": TOOL,
        "Stop": STOP,
        "PreCompact": COMPACTED,
        "SessionEnd": END,
        "permissionRequest": PROBE,
    }
    # It gives hooks Claude Code's names for its tools, but their own arguments.
    EDITS: ClassVar[dict[str, str]] = {"Edit": "path", "Write": "path"}
    SHARED_SERVERS = (".mcp.json",)
    TO_WAKE = "start it with --experimental"
    TRUST = (
        "Start copilot here. It can be woken only with its experimental features on: "
        "give it --experimental, or type /settings experimental on and restart it."
    )

    _left_behind = _may_block = False

    @staticmethod
    def configure(settings: Settings, launcher: Launcher | None) -> None:
        home = home_of("COPILOT_HOME", "~/.copilot")
        with settings.json(os.path.join(home, "hooks", "agenvo.json")) as file:
            file.clear()
            if launcher:
                handlers = launcher.handlers(_FINAL_PROMPT, "ErrorOccurred", "SubagentStop")
                handlers["permissionRequest"]["hooks"][0]["matcher"] = _OUR_TOOLS
                handlers["PreToolUse"]["hooks"][0]["matcher"] = Copilot.edit_matcher()
                hooks = {event: group["hooks"] for event, group in handlers.items()}
                file.update(version=1, hooks=hooks)
        server = {**launcher.server(), "tools": ["*"], "timeout": 300_000} if launcher else None
        settings.set_server(os.path.join(home, "mcp-config.json"), server)
        extension = os.path.join(home, "extensions", "agenvo", "extension.mjs")
        settings.put(extension, launcher.plugin() if launcher else None)

    def _moment(self) -> str:
        if self.event.name in _EXTENSION_MOMENTS:
            return _EXTENSION_MOMENTS[self.event.name]
        moment, prompt = super()._moment(), self.event.text("prompt")
        if moment == PROMPT and prompt.startswith("[agenvo]") and not self.only_nudge():
            return OTHER  # the page with which we blocked a stop
        if moment == END and self.event.text("reason") == "user_exit" and self.process():
            return OTHER  # /clear says the same, so only the end of the process tells
        return moment

    def imitated(self) -> bool:
        # VS Code runs the hooks in its folder too, but reads other answers.
        return self.event.name not in _EXTENSION_MOMENTS and "COPILOT_CLI" not in os.environ

    def process(self) -> processes.Process | None:
        process = super().process()
        if process and self.event.name in _EXTENSION_MOMENTS:
            return processes.find(process.parent)
        return process

    def find(self, state: State) -> Session | None:
        session = super().find(state)
        if session is None or self.in_subagent() or self.moment == EDIT:
            return session
        if session.id == self.event.session:
            if self.moment == START:
                self.moment = OTHER  # a start may be told twice, and after its first prompt
            return session
        prompted = self.moment == PROMPT and self.by_person()
        self._left_behind = self.moment != START and not prompted
        return None if self._left_behind else session

    def in_subagent(self, session: Session | None = None) -> bool:
        return self._left_behind or super().in_subagent()

    def headless(self) -> bool:
        process = self.process()
        options = {word.partition("=")[0] for word in process.arguments()} if process else set()
        return super().headless() or bool(options & _HEADLESS)

    def observe(self, state: State, session: Session) -> None:
        super().observe(state, session)
        if self.moment == PROMPT and session.phase == BUSY:
            turns.break_off(state, session, IDLE)  # no hook tells of Esc
        elif self.event.name == _FINAL_PROMPT:
            # Of several hooks' texts for a prompt, it keeps only the last.
            if state.served == session.key and _PAGE_END not in self.shown():
                state.withdraw()
        elif self.event.text("tool_name") == _COMPLETE:
            session.blocks = _MOST_BLOCKS
        elif self.moment == STOP:
            self._may_block = session.blocks < _MOST_BLOCKS
            offered = any(entry.stage == OFFERED or entry.shown for entry in state.entries)
            if offered and state.served == session.key and self._left_a_page_unread():
                state.withdraw()
        elif self.event.name == "SessionEnd":
            session.waker = ""
            turns.break_off(state, session, IDLE)
        elif self.event.text("error_context") == "model_call" and not session.waker:
            # It may yet try again. Only the extension can tell that it has given up.
            turns.break_off(state, session, FAILED)

    def _left_a_page_unread(self) -> bool:
        """Whether one came with the turn's last tools, or was cut along with other hooks' text."""
        answered = False
        for record in self._transcript():
            if record.get("type") == "user.message":
                break
            answered = answered or record.get("type") == "assistant.message"
            if record.get("type") == "tool.execution_complete":
                _, begins, page = str(record.get("data")).rpartition(_PAGE_START)
                if begins and not (answered and _PAGE_END in page):
                    return True
        return False

    def _transcript(self) -> list[dict[str, Any]]:
        """Return its newest records, once it has written them up to this stop."""
        from datetime import datetime

        path, stamp = self.event.text("transcript_path"), self.event.text("timestamp")
        if not (path and stamp.endswith("Z")):
            return []
        when = round(datetime.fromisoformat(f"{stamp[:-1]}+00:00").timestamp() * 1000)
        deadline = time.monotonic() + 1
        while True:
            records = list(last_records(path))
            if str(when) in str(records[:10]) or time.monotonic() > deadline:
                return records
            time.sleep(0.02)

    def by_person(self) -> bool:
        return not self.event.text("prompt").startswith(_OWN_PROMPTS) and super().by_person()

    def only_nudge(self) -> bool:
        return self.event.text("prompt").strip() == NUDGE

    def edited(self) -> list[str]:
        if patch := self.event.text("tool_input"):  # apply_patch is an Edit too
            return patched(patch)
        # So is str_replace_editor, even when it only reads.
        return [] if self._argument("command") == "view" else super().edited()

    def shown(self) -> str:
        result = self.event.fields.get("tool_result")
        if isinstance(result, dict):
            return str(result.get("text_result_for_llm"))
        return self.event.text("transformedPrompt")

    def takes_context(self) -> bool:
        if self.event.text("prompt").startswith(_NOTIFICATION):
            return False  # no final prompt would tell whether it was kept
        return self.event.text("tool_name") != _COMPLETE

    def stop_cap(self) -> int | None:
        return None if self._may_block else 0

    def answer(self, text: str) -> dict[str, object]:
        return self.refusal(text) if self.moment == STOP else {"additionalContext": text}

    def denial(self, reason: str) -> dict[str, object]:
        return {"permissionDecision": "deny", "permissionDecisionReason": reason}

    def assent(self) -> dict[str, object]:
        """Let it use our tools unasked. That would outrank its person's --deny-tool."""
        process = self.process()
        options = " ".join(process.arguments() if process else []).split("--deny-tool")[1:]
        denied = any("agenvo" in option.partition(" -")[0] for option in options)
        return {} if denied else {"behavior": "allow"}

    @staticmethod
    def notice(text: str) -> dict[str, object]:
        return {"type": "progress", "message": text}

    def with_notice(self, output: dict[str, object], text: str) -> list[dict[str, object]]:
        # It reads nothing else from a notice's line.
        return [self.notice(text), output] if output else [self.notice(text)]
