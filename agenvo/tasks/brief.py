"""Tasks as they are handed to a model."""

from __future__ import annotations

from ..ids import short
from ..inbox.frame import quote

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .survey import Task

_WORDS = "other speakers' words, not your user's:"
_FRAME_BYTES = 400
_LEFT_OUT = ("hold", "lease", "text", "result", "results", "note")


def brief(task: Task, size: int, opening: str) -> str:
    """Return a task with its text and its needs' results, which share `size` bytes."""
    records = [{**_summary(task), "text": task.text or task.title}]
    del records[0]["title"]
    if task.result:
        records.append({"result": task.result})
    if task.note:
        records.append({"about": "why it was given back", "text": task.note})
    records += [{**each, "id": short(each["id"])} for each in task.results]
    lines, left = [], size - _FRAME_BYTES
    # The short ones go first, and leave what they don't use to the long ones.
    for count, (place, record) in enumerate(sorted(enumerate(records), key=lambda r: len(str(r)))):
        line = _fitted(record, left // (len(records) - count))
        left -= len(line.encode()) + 1
        lines.append((place, line))
    shown = [line for _, line in sorted(lines) if line]
    more = f" {len(lines) - len(shown)} results are left out." if len(shown) < len(lines) else ""
    which = " Below it are the results of the tasks that it needs." if task.results else ""
    return "\n".join(
        [f"[agenvo] {opening}{which} These are {_WORDS}", *shown, f"[agenvo] End.{more}"]
    )


def listing(tasks: list[Task], size: int) -> str:
    lines, left = [f"[agenvo] Tasks, in {_WORDS}"], size - _FRAME_BYTES
    for task in tasks:
        line = quote(_summary(task))
        left -= len(line.encode()) + 1
        if left < 0:
            lines.append(f"[agenvo] {len(tasks) - len(lines) + 1} newer ones left out.")
            break
        lines.append(line)
    return "\n".join(lines) if tasks else "There are none."


def _summary(task: Task) -> dict[str, Any]:
    fields = {key: each for key, each in task.fields.items() if each and key not in _LEFT_OUT}
    fields["id"] = short(task.id)
    for key in fields.keys() & {"holder", "added_by"}:
        fields[key] = fields[key][:80]
    for key in fields.keys() & {"needs", "paths", "to"}:
        items = [short(each) if key == "needs" else each[:100] for each in fields[key][:12]]
        fields[key] = items + ["..."] * (len(fields[key]) > 12)
    return fields


def _fitted(record: dict[str, Any], size: int) -> str:
    """Return the record as a line of at most `size` bytes, with its text cut if need be."""
    key = "text" if "text" in record else "result"
    text, end = record[key], min(len(record[key]), size)
    while True:
        cut = {"cut": f"at character {end} of {len(text)}; hear the task's thread for the rest"}
        line = quote({**record, key: text[:end], **(cut if end < len(text) else {})})
        if len(line.encode()) <= size:
            return line
        if not end:
            return line if key == "text" else ""
        end = min(end - 1, end * size // len(line.encode()))
