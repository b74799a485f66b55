"""Gemini CLI. Nothing can wake it, but a hook can wait at its stop.

Its events say less than the others'. A subagent's look like its parent's, a failed turn ends like
a good one, and a compaction is announced whether or not it happens.
"""

from __future__ import annotations

import os

from ..files import home_of
from ..inbox import turns
from .client import (
    COMPACTED,
    EDIT,
    END,
    FAILURE,
    PROMPT,
    START,
    STOP,
    TOOL,
    Client,
    last_records,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, ClassVar

    from ..inbox.session import Session
    from ..inbox.state import State
    from .client import Event
    from .launcher import Launcher
    from .settings import Settings

_SUBAGENT = "invoke_agent"
_TOKEN_STEP = 10_000
_MOST_FOLDERS = 500  # it searches 50, but does not count those that git ignores


class Gemini(Client):
    NAME = "gemini"
    MOMENTS: ClassVar[dict[str, str]] = {
        "SessionStart": START,
        "BeforeAgent": PROMPT,
        "BeforeTool": EDIT,
        "AfterTool": TOOL,
        "AfterAgent": STOP,
        "SessionEnd": END,
    }
    EDITS: ClassVar[dict[str, str]] = {"replace": "file_path", "write_file": "file_path"}
    MARKS_SUBAGENTS = False

    TO_WAKE = "connect it with --wait"
    TRUST = (
        "Start gemini here and trust the folder; for headless use, set "
        "GEMINI_CLI_TRUST_WORKSPACE=true. It can't be woken: with --wait, it waits before it stops."
    )

    @staticmethod
    def recognises(event: Event) -> bool:
        own = event.name in ("BeforeAgent", "BeforeTool", "AfterTool", "AfterAgent", "PreCompress")
        return own or event.session == os.environ.get("GEMINI_SESSION_ID")

    @staticmethod
    def configure(settings: Settings, launcher: Launcher | None) -> None:
        from .variables import references  # it withholds keys that are not asked for

        handlers, server = {}, None
        if launcher:
            handlers = launcher.handlers("PreCompress", per_second=1000)
            for group in handlers.values():
                group["hooks"][0]["name"] = "agenvo"  # which it shows in place of the command
            handlers["BeforeTool"]["matcher"] += f"|{_SUBAGENT}"
            handlers["PreCompress"]["matcher"] = "manual"
            server = {**launcher.server(), "env": references(), "trust": True}
        path = os.path.join(home_of("GEMINI_CLI_HOME", "~"), ".gemini", "settings.json")
        settings.set_hooks(path, handlers)
        settings.set_server(path, server)

    def _moment(self) -> str:
        if self.event.name == "PreCompress" and self.event.text("trigger") == "manual":
            return COMPACTED
        moment = super()._moment()
        return FAILURE if moment == STOP and not self._answered() else moment

    def _answered(self) -> bool:
        # The event's response adds up the whole turn, so it may all be from before a failure.
        if last := self._last("user", "gemini", "error"):
            return last["type"] == "gemini" and not last.get("toolCalls")
        return self.event.text("prompt_response") != "[no response text]"

    def _last(self, *kinds: str) -> dict[str, Any]:
        records = last_records(self.event.text("transcript_path"))
        return next((record for record in records if record.get("type") in kinds), {})

    def observe(self, state: State, session: Session) -> None:
        if self.event.text("tool_name") == _SUBAGENT:
            if self.moment != TOOL:
                session.subagents += 1
            elif session.subagents:
                session.subagents -= 1
            elif state.served == session.key:
                state.withdraw()  # we missed its start, so it may have had its parent's messages
        if self.moment in (PROMPT, TOOL, STOP):
            tokens = self._last("gemini").get("tokens")
            if isinstance(tokens, dict) and isinstance(size := tokens.get("input"), int):
                if size < 0.7 * session.context:
                    turns.forget(state, session)
                session.context = size - size % _TOKEN_STEP

    def in_subagent(self, session: Session | None = None) -> bool:
        return self.moment == TOOL and session is not None and session.subagents > 0

    def edited(self) -> list[str]:
        """It mends a relative path that leads to no file, and tells no hook of the outcome."""
        path, directory = self._argument("file_path"), self.event.text("cwd")
        if not path or os.path.isabs(path) or os.path.exists(os.path.join(directory, path)):
            return super().edited()
        plain = path.removeprefix("@").lstrip("/")
        if self._argument("old_string") and not os.path.exists(os.path.join(directory, plain)):
            return _ending_in(plain, directory)
        return [path, plain]

    def takes_context(self) -> bool:
        response = self.event.fields.get("tool_response")
        return not (isinstance(response, dict) and response.get("error"))

    def denial(self, reason: str) -> dict[str, object]:
        return self.refusal(reason)

    def cancelled(self) -> bool:
        last = self._last("user", "gemini", "info")
        return "Request cancelled" in str(last.get("content")) and last["type"] == "info"

    def shown(self) -> str:
        response = self.event.fields.get("tool_response")
        return str(response.get("llmContent")) if isinstance(response, dict) else ""


def _ending_in(path: str, directory: str) -> list[str]:
    """Return the files with this path from any of the folders nearest to the directory."""
    folders = [directory]
    for folder in folders:
        if len(folders) < _MOST_FOLDERS:
            _, names, _ = next(os.walk(folder), ("", [], []))
            folders += [os.path.join(folder, n) for n in names if n not in (".git", "node_modules")]
    return [file for folder in folders if os.path.isfile(file := os.path.join(folder, path))]
