"""The routes under /tasks."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ...errors import InputError
from ...room import Room
from ...tasks.survey import Task

# Each action's required fields, and its optional ones. They are the library's arguments.
FIELDS = {
    "add": (("speaker", "text"), ("needs", "paths", "to", "at", "take", "lease")),
    "take": (("speaker",), ("id", "wait", "lease")),
    "renew": (("speaker", "id"), ("lease", "hold")),
    "done": (("speaker", "id"), ("result", "hold")),
    "release": (("speaker", "id"), ("reason", "hold", "failed")),
    "drop": (("speaker", "id"), ("reason",)),
}


def act(room: Room, action: str, given: dict[str, Any], gone: Callable[[], bool]) -> Task:
    if action == "take":
        given["stop"] = gone
    task: Task = getattr(room.tasks, action)(**given)
    return task


def listed(room: Room, given: dict[str, Any]) -> list[Task]:
    if "id" not in given:
        return room.tasks.list(**given)
    if len(given) > 1:
        raise InputError("id goes with no other parameter")
    return [room.tasks.get(given["id"])]
