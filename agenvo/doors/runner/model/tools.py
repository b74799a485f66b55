"""The tools that a model is offered. Whatever goes wrong in one goes back to it as text."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import Protocol

from ....errors import AgenvoError, report, shown
from ....message import Message, load
from .completions import Json, ToolCall
from .conversation import cut
from .waiting import TimedOut, Turn

LONGEST_RESULT = 20_000
_LONGEST_NAME = 64


class Source(Protocol):
    """The room, or an MCP server. `tools` are as MCP lists them."""

    name: str
    tools: list[Json]

    def call(self, tool: str, arguments: Json, cancelled: threading.Event) -> str:
        """Return the result, or raise AgenvoError."""


class RoomSource(Source, Protocol):
    said: list[Message]

    def settle(self, read: bool, worked: bool) -> None:
        """Note whether the model has read what `hear` returned, and has used another's tool."""


def allowed_tools(front_matter: str) -> list[str] | None:
    """Return a skill's `allowed-tools`, in any of YAML's ways to write them, or None."""
    found = re.search(
        r"""(?m)^["']?allowed[-_]tools["']? *:(.*(?:\n(?:[ \t#-].*|\r?$))*)""", front_matter
    )
    if not found:
        return None
    text = re.sub(r"(?m)(^|\s)#.*", "", found[1])
    return re.findall(r"[\w*][\w*./-]*(?:\([^)]*\))?", text)


def _names_of(server: str, tool: str) -> list[str]:
    return [tool, server, f"{server}__{tool}", f"mcp__{server}", f"mcp__{server}__{tool}"]


class Toolbox:
    def __init__(
        self,
        room: RoomSource,
        servers: list[Source],
        allowed: list[str] | None,
        hide: Callable[[str], str],
    ) -> None:
        self._room, self._hide, self._worked = room, hide, False
        self.said = room.said
        self._offered: dict[str, tuple[Source, Json]] = {}
        unused = list(allowed or ())
        for source in (room, *servers):
            for tool in source.tools:
                names = _names_of(source.name, tool["name"])
                rules = [rule for rule in allowed or () if any(fnmatchcase(n, rule) for n in names)]
                unused = [rule for rule in unused if rule not in rules]
                if allowed is None or rules:
                    self._offer(names[0] if source is room else names[2], source, tool)
        if unused:
            report(f"the skill allows {', '.join(unused)}, but there is no such tool")

    def _offer(self, wanted: str, source: Source, tool: Json) -> None:
        """Providers take only short names of a few kinds of character."""
        name = re.sub(r"^(?=[^A-Za-z_])|[^\w-]", "_", wanted, flags=re.ASCII)[:_LONGEST_NAME]
        if name in self._offered:
            name = f"{name[: _LONGEST_NAME - 6]}_{len(self._offered)}"
        self._offered[name] = source, tool

    def offers(self, name: str) -> bool:
        return name in self._offered

    def definitions(self) -> list[Json]:
        def function(name: str, tool: Json) -> Json:
            schema = {"type": "object", "properties": {}, **(tool.get("inputSchema") or {})}
            schema.pop("$schema", None)
            return {
                "name": name,
                "description": tool.get("description") or "",
                "parameters": schema,
            }

        return [
            {"type": "function", "function": function(name, tool)}
            for name, (_, tool) in self._offered.items()
        ]

    def call(self, call: ToolCall, turn: Turn) -> str:
        if call.name not in self._offered:
            return f"Error: there is no tool {shown(call.name)}; use {', '.join(self._offered)}"
        source, tool = self._offered[call.name]
        given = call.arguments or {}
        try:
            arguments = load(given.encode(errors="replace")) if isinstance(given, str) else given
        except ValueError as error:
            return f"Error: the arguments are not valid JSON: {error}"
        if not isinstance(arguments, dict):
            return "Error: the arguments must be a JSON object"
        cancelled = threading.Event()
        self._worked = self._worked or source is not self._room
        try:
            result = turn.run(lambda: _result(source, tool, arguments, cancelled), cancelled.set)
        except TimedOut as error:
            return f"Error: the tool {error}, and was cancelled"
        return cut(self._hide(result), LONGEST_RESULT) or "(no output)"

    def settle(self, read: bool) -> None:
        worked, self._worked = self._worked, False
        self._room.settle(read, worked)


def _result(source: Source, tool: Json, arguments: Json, cancelled: threading.Event) -> str:
    try:
        return source.call(tool["name"], arguments, cancelled)
    except AgenvoError as error:
        return f"Error: {error}"
