"""Codex CLI.

It has no background hooks, so a hook leaves a waker behind, which runs `codex queue`. Its
conversations live in a shared daemon, which goes on running one for a minute after its terminal
has closed or gone on to /new, and tells no hook. So we look for the terminal's process ourselves.
"""

from __future__ import annotations

import os

from .. import ids
from ..files import home_of
from ..inbox import processes, turns
from ..inbox.session import BUSY, FAILED, IDLE, INTERRUPTED
from .client import EDIT, END, INTERRUPT, NUDGE, PROMPT, START, STOP, TOOL, Client, last_records

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import ClassVar

    from ..inbox.session import Session
    from ..inbox.state import State
    from .client import Event
    from .launcher import Launcher
    from .settings import Settings

_NO_SCREEN = {"exec", "e", "review", "queue", "app-server", "sandbox", "--no-daemon"}
_ANYWHERE = ("-C", "--cd", "--worktree", "resume", "fork", "agents")
_SHORTEST_TIMEOUT = 3  # it warns of a longer one for these events


class Codex(Client):
    NAME = "codex"
    MOMENTS: ClassVar[dict[str, str]] = {
        "SessionStart": START,
        "UserPromptSubmit": PROMPT,
        "PreToolUse": EDIT,
        "PostToolUse": TOOL,
        "Stop": STOP,
        "Interrupt": INTERRUPT,
        "SessionEnd": END,
    }
    PATCHES: ClassVar[dict[str, str]] = {"apply_patch": "command"}
    TURN = "turn_id"
    ONE_CONVERSATION = False
    WAKER_LEFT_BEHIND = True

    TRUST = (
        "Start codex here, approve the new hooks when it asks (or with /hooks), and give it a "
        "prompt. Until then Codex skips them silently, and can't be woken."
    )

    @staticmethod
    def recognises(event: Event) -> bool:
        transcript = os.path.basename(event.text("transcript_path"))
        return "turn_id" in event.fields or transcript.startswith("rollout-")

    @staticmethod
    def configure(settings: Settings, launcher: Launcher | None) -> None:
        from .variables import PASSED  # it starts a server with only those that are named

        handlers, server = {}, None
        if launcher:
            handlers = launcher.handlers("SubagentStop")
            for event in ("Interrupt", "SessionEnd"):
                handlers[event]["hooks"][0]["timeout"] = _SHORTEST_TIMEOUT
            server = {**launcher.server(), "env_vars": PASSED, "tool_timeout_sec": 300}
        home = home_of("CODEX_HOME", "~/.codex")
        settings.set_hooks(os.path.join(home, "hooks.json"), handlers)
        settings.set_toml_server(os.path.join(home, "config.toml"), server)

    def headless(self) -> bool:
        return bool({"exec", "e", "review"} & set(self._arguments()))

    def new_session(self) -> Session:
        session = super().new_session()
        session.shared = {"app-server", "--listen"} <= set(self._arguments())
        return session

    def place(self, state: State, session: Session) -> None:
        prompted = self.moment == PROMPT and self.by_person()
        if self.moment == START or (prompted and not session.present()):
            turns.show(state, session, self._screens(session), since=_began(session.id))

    def _screens(self, session: Session) -> list[str]:
        if session.shared:
            return _terminals(self.event.text("cwd"))
        # With --no-daemon it is its own terminal. An editor's server shows many at once.
        own = session.process and not session.headless and "app-server" not in self._arguments()
        return [session.process] if own else []

    def _arguments(self) -> list[str]:
        process = self.process()
        return process.arguments() if process else []

    @staticmethod
    def real_phase(session: Session, waited: float) -> str:
        # A failed turn fires no event, but the transcript has its end.
        for record in last_records(session.transcript):
            told = record.get("payload")
            if isinstance(told, dict) and told.get("turn_id") == session.turn:
                if told.get("type") == "turn_aborted":
                    return INTERRUPTED
                if told.get("type") == "task_complete":
                    return FAILED if told.get("error") else IDLE
                break
        return BUSY

    @staticmethod
    def nudge(session: Session) -> bool:
        import subprocess

        command = ["codex", "queue", f"--thread={session.id}", "--message", NUDGE]
        try:
            return not subprocess.run(command, stdin=subprocess.DEVNULL, timeout=60).returncode
        except (OSError, subprocess.TimeoutExpired):
            return False


def _terminals(directory: str) -> list[str]:
    """Return the terminals of the daemon that may be showing a conversation in this directory."""
    found = []
    for process in processes.called("codex"):
        if process.terminal and process.directory() != "":
            arguments = process.arguments()
            here = process.directory() in (os.path.realpath(directory), None)
            roams = any(word.startswith(_ANYWHERE) for word in arguments)
            if (here or roams) and not _NO_SCREEN & set(arguments):
                found.append(process.name)
    return found


def _began(conversation: str) -> float:
    """Return the time in a conversation's id, which is a UUIDv7."""
    try:
        return ids.seconds(conversation)
    except ValueError:
        return 0
