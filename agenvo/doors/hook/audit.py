"""An agent's doings, as fyi messages in a room."""

from __future__ import annotations

import json
import re

from ...clients.client import Event
from ...room import Room

_TOOLS = ("PostToolUse", "PostToolUseFailure", "AfterTool")
_SUMMARY = 300
_HANDOVER = 20_000
_TELLING = ("command", "cmd", "file_path", "path", "pattern", "url", "query", "description")


def record(room: Room, speaker: str, event: Event) -> None:
    if body := _describe(event):
        room.say(speaker, body, fyi=True)


def _describe(event: Event) -> str:
    subagent = " ".join(["subagent", event.text("agent_type"), event.text("agent_id")])
    subagent = _shorten(subagent)
    if event.name == "SessionStart":
        return _shorten(f"start: session {event.session} {event.text('source')}")
    if event.name == "SessionEnd":
        return _shorten(f"end: session {event.session} {event.text('reason')}")
    if event.name == "SubagentStop":
        return f"handover from {subagent}: {event.text('last_assistant_message')[:_HANDOVER]}"
    if event.name not in _TOOLS:
        return ""
    given = event.fields.get("tool_input")
    if isinstance(given, dict):
        given = next((given[key] for key in _TELLING if key in given), given)
    summary = given if isinstance(given, str) else json.dumps(given, ensure_ascii=False)
    # What is said in the room stays out, so that deleting it there leaves no copy here.
    if "agenvo" in event.text("tool_name"):
        summary = ""
    elif speaks := re.search(r"agenvo\S{0,20} +(say|task)\b", summary):
        summary = speaks[0]
    failed = " failed" if event.name == "PostToolUseFailure" else ""
    where = f" in {subagent}" if event.fields.get("agent_id") else ""
    return _shorten(f"tool {event.text('tool_name')}{failed}{where}: {summary}")


def _shorten(text: str) -> str:
    line = " ".join(text[: 4 * _SUMMARY].encode(errors="replace").decode().split())
    return line if len(line) <= _SUMMARY else line[:_SUMMARY] + "..."
