"""Messages, rosters and tasks as text for a person. Nothing in them can steer the terminal."""

from __future__ import annotations

import os
from binascii import crc32

from ..errors import harmless
from ..ids import short

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..message import Message
    from ..tasks.survey import Task
    from ..views.roster import Activity

_COLOURS = (31, 32, 33, 34, 35, 36)


class Transcript:
    def __init__(self) -> None:
        plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
        self._colour = os.isatty(1) and not plain

    def message(self, message: Message) -> bytes:
        head = f"{self._paint('2', _time(message.created_at))}  {self._speaker(message.speaker)}"
        if to := message.to:
            head += " -> " + ", ".join(map(self._speaker, to))
        notes = short(message.id)
        if message.reply_to:
            notes += f", reply to {harmless(short(message.reply_to))}"
        fyi = " (fyi)" if message.fyi else ""
        return f"{head}{fyi}  {self._paint('2', f'[{notes}]')}\n{_indented(message.body)}".encode()

    def activity(self, entry: Activity) -> bytes:
        time = self._paint("2", _time(entry["last_at"]))
        return f"{time}  {entry['count']:>7}  {self._speaker(entry['speaker'])}\n".encode()

    def _speaker(self, name: str) -> str:
        colour = _COLOURS[crc32(name.encode()) % len(_COLOURS)]
        return self._paint(f"1;{colour}", harmless(name))

    def _paint(self, style: str, text: str) -> str:
        return f"\x1b[{style}m{text}\x1b[0m" if self._colour else text


def task_table(tasks: list[Task]) -> bytes:
    """Return a row for each task, and below it what it waits for, its paths and its texts."""
    holders = [harmless(task.holder or "-") for task in tasks]
    width = min(max(map(len, ["HOLDER", *holders])), 30)
    lines = [f"{'ID':8}  {'STATE':7}  {'HOLDER':{width}}  TITLE\n"]
    for task, holder in zip(tasks, holders):
        lines.append(
            f"{short(task.id)}  {task.state:7}  {holder:{width}}  {harmless(task.title)}\n"
        )
        if remarks := _remarks(task):
            lines.append(f"{'':{21 + width}}({harmless('; '.join(remarks))})\n")
        texts = [task.text] if task.text and task.text.strip() != task.title else []
        texts += [f"Result of {short(each['id'])}: {each['result']}" for each in task.results]
        texts += [f"Given back: {task.note}"] if task.note else []
        texts += [f"Result: {task.result}"] if task.result else []
        lines += map(_indented, texts)
    return "".join(lines).encode()


def _remarks(task: Task) -> list[str]:
    remarks = [task.reason.removeprefix("it ")] if task.reason else []
    if task.lapsed:
        remarks.append("its lease has run out")
    if task.failures:
        remarks.append(f"failed tries: {task.failures}")
    if task.to and not task.holder:
        remarks.append(f"for {', '.join(task.to)}")
    if task.paths:
        remarks.append(f"paths: {', '.join(task.paths)}")
    return remarks


def _indented(text: str) -> str:
    """Every line is indented, so that a text can't pass for another record."""
    lines = harmless(text.replace("\r\n", "\n"), keep="\n\t").rstrip("\n")
    return "    " + lines.replace("\n", "\n    ") + "\n"


def _time(created_at: str) -> str:
    if created_at.endswith("Z"):
        created_at = created_at[:19].replace("T", " ").rstrip("Z") + "Z"
    return harmless(created_at)
