"""What `connect` was asked for, as the commands that go into a client's settings."""

from __future__ import annotations

import os
import re
import shlex
import subprocess
from dataclasses import dataclass
from typing import Any

from .. import installation
from ..inbox.brake import MAX_TURNS
from . import NAME_VARIABLE

OUR_HOOK = re.compile(rf" hook .*--as-env={NAME_VARIABLE}\b", re.DOTALL)
WAKE_SECONDS = 365 * 24 * 3600

Handlers = dict[str, dict[str, Any]]  # for each event, our group of hooks


@dataclass
class Connection:
    client: str
    room: str
    speaker: str
    cursor: str | None
    from_start: bool
    audit: str | None
    wait: float
    wake: bool
    max_turns: int

    def server(self) -> dict[str, Any]:
        program, *arguments = self._command("mcp")
        return {"command": program, "args": arguments}

    def handler(self, per_second: int = 1, wake: bool = False) -> dict[str, Any]:
        """Return the hook that delivers. Its time-out is in the client's own unit."""
        words = self._hook()
        words += [f"--audit={self.audit}"] if self.audit else []
        words += [f"--wait={self.wait:g}"] if self.wait else []
        words += [f"--wake={WAKE_SECONDS}"] if wake else []
        # Were agenvo moved away, Python's status 2 would block every prompt.
        command = f"{_join(words)} || exit 0"
        timeout = (60 + int(self.wait)) * per_second
        return {"type": "command", "command": command, "timeout": timeout}

    def waker(self) -> dict[str, Any]:
        """Return the hook that sleeps in the background, and whose status 2 is meant."""
        words = [*self._hook(), "--waker", f"--wake={WAKE_SECONDS}"]
        command = f"{_join(['test', '-e', words[1]])} && exec {_join(words)}"
        return {"type": "command", "command": command, "timeout": WAKE_SECONDS + 60}

    def handlers(self, handler: dict[str, Any], events: str, for_audit: str = "") -> Handlers:
        wanted = events.split() + (for_audit.split() if self.audit else [])
        return {event: {"hooks": [dict(handler)]} for event in wanted}

    def _hook(self) -> list[str]:
        ceiling = [] if self.max_turns == MAX_TURNS else [f"--max-turns={self.max_turns}"]
        return [*self._command("hook"), f"--client={self.client}", *ceiling]

    def _command(self, door: str) -> list[str]:
        words = [door, self.room, f"--as={self.speaker}", f"--as-env={NAME_VARIABLE}"]
        words += [f"--cursor={self.cursor}"] if self.cursor else []
        words += ["--from-start"] if self.from_start else []
        return [*installation.command(), *words]


def _join(words: list[str]) -> str:
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
