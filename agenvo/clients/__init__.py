"""Agent clients. Each one's file has its events, its answers, its settings and its waking."""

from __future__ import annotations

from ..errors import InputError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .client import Client, Event

NAMES = ("claude", "codex", "gemini", "opencode", "copilot", "pi", "qwen")
NAME_VARIABLE = "AGENVO_AS"
# Set by `agenvo run` for its command: the room, the name and the cursor, as JSON.
RUNNER_VARIABLE = "AGENVO_RUN"
WAKE_SECONDS = 365 * 24 * 3600
NUDGED = 3  # a connected waker's status, which no failure to start agenvo can give
# Other agents, which may start a server that was set up for one of ours.
_OTHERS = ("cursor", "vscode", "visual", "grok", "zed", "devin", "windsurf", "cline", "kimi")


def dialect(name: str) -> type[Client]:
    kind: type[Client] = getattr(__import__(name, globals(), level=1), name.title())
    return kind


def client_of(event: Event, name: str | None) -> Client:
    """Return the client that we were told of, or else the one that the event is sure to be from."""
    kinds = [dialect(name)] if name else [k for k in map(dialect, NAMES) if k.recognises(event)]
    if len(kinds) != 1:
        raise InputError(
            "can't tell which client sent this event, so nothing is delivered; "
            f"give --client {'|'.join(NAMES)}"
        )
    return kinds[0](event)


def client_called(title: str) -> str:
    """Return the client that gives an MCP server this name, or '' if we know none."""
    words = "".join(c if c.isalpha() else " " for c in title[:200].lower()).split()
    return next((word for word in words if word in NAMES + _OTHERS), "")
