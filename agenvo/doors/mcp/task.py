"""The tool `task`."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from typing import Any

from ...errors import InputError, Refused, StoreError
from ...ids import short
from ...inbox import Inbox
from ...inbox.addressing import Directory
from ...inbox.frame import inert
from ...notes import notes_for_adder
from ...query import check_seconds
from ...tasks.brief import brief, listing
from ...tasks.paths import from_directory
from .definitions import LONGEST_WAIT

# Each action's arguments. One that is left over would be dropped in silence, so it is refused.
_ARGUMENTS = {
    "list": {"ready", "all"},
    "show": {"id"},
    "add": {"text", "needs", "paths", "to", "at", "take"},
    "take": {"id", "wait"},
    "done": {"id", "text"},
    "release": {"id", "text"},
    "drop": {"id", "text"},
}
_YOURS = "You hold this task. When it is finished, call task with do: done and the result as text."


def _paths_in(text: str) -> list[str]:
    """Take apart '["a", "b"]' and 'a, b', unless a file is really called that."""
    if os.path.lexists(text) or not re.search(r"""^\[["']|[,\n]""", text):
        return [text]
    inner = text.strip()[1:-1] if re.match(r"""\[["']""", text.strip()) else text
    return list(filter(None, (part.strip(" \"'") for part in re.split(r"[,\n]", inner))))


class TaskTool:
    """One call. `answer` returns false if the client no longer wants the result."""

    def __init__(
        self, inbox: Inbox, size: int, answer: Callable[[str], bool], cancelled: Callable[[], bool]
    ) -> None:
        self._inbox, self._size, self._answer, self._cancelled = inbox, size, answer, cancelled
        self._tasks, self._speaker = inbox.room.tasks, inbox.speaker

    def run(self, given: dict[str, Any], directory: str) -> None:
        action = given.pop("do", "").strip().lower()
        if action not in _ARGUMENTS:
            raise InputError(f"do must be one of {', '.join(_ARGUMENTS)}")
        if extra := sorted(given.keys() - _ARGUMENTS[action]):
            raise InputError(
                f"{action} takes no {extra[0]}, only {', '.join(sorted(_ARGUMENTS[action]))}"
            )
        if gone := self._inbox.missing_room():
            raise StoreError(f"{gone}. Tell your user")
        try:
            if action == "list":
                self._answer(listing(self._tasks.list(**given), self._size))
            elif action == "show":
                self._answer(brief(self._tasks.get(self._which(given)), self._size, "One task."))
            elif action == "add":
                self._add(given, directory)
            elif action == "take":
                self._take(given)
            else:
                task = self._which(given) if action != "drop" else given.get("id", "")
                ended = getattr(self._tasks, action)(self._speaker, task, given.get("text", ""))
                self._answer(f"Task {short(ended.id)} is now {ended.state}.")
        except Refused as refusal:
            raise Refused(inert(str(refusal))) from None

    def _add(self, given: dict[str, Any], directory: str) -> None:
        room = self._inbox.room
        given["to"] = Directory(room).understand(given.get("to", [])) or []
        given["needs"] = " ".join(given.get("needs", [])).replace(",", " ").split()
        given["paths"] = [path for text in given.get("paths", []) for path in _paths_in(text)]
        if os.path.isdir(directory):
            given["paths"] = [from_directory(path, directory) for path in given["paths"]]
        task = self._tasks.add(self._speaker, given.pop("text", ""), **given)
        remarks = [f"Added task {short(task.id)}, which is {task.state}"]
        remarks[0] += f": {task.reason}." if task.reason else "."
        remarks += [f"Note: {line}." for line in notes_for_adder(room, self._speaker, given["to"])]
        self._answer(inert(" ".join(remarks)[:2000]))

    def _take(self, given: dict[str, Any]) -> None:
        wait = min(check_seconds(given.get("wait", 0), "wait"), LONGEST_WAIT)
        task = self._tasks.take(self._speaker, given.get("id"), wait=wait, stop=self._cancelled)
        if not self._answer(brief(task, self._size, _YOURS)):
            self._tasks.release(self._speaker, task.id, "Its taker had gone.", hold=task.hold)

    def _which(self, given: dict[str, Any]) -> str:
        """With no id, the one task that the speaker holds."""
        if "id" in given:
            return str(given["id"])
        held = [task.id for task in self._tasks.list() if task.holder == self._speaker]
        if len(held) != 1:
            raise InputError(
                f"give the task's id; you hold {', '.join(map(short, held)) or 'none'}"
            )
        return held[0]
