"""Messages and rosters as text for a person. Nothing in them can steer the terminal."""

from __future__ import annotations

import os
from binascii import crc32

from ..errors import harmless

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..message import Message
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
        notes = message.id
        if message.reply_to:
            notes += f", reply to {harmless(message.reply_to)}"
        # Every body line is indented, so that a body can't pass for another message.
        body = harmless(message.body.replace("\r\n", "\n"), keep="\n\t").rstrip("\n")
        body = body.replace("\n", "\n    ")
        fyi = " (fyi)" if message.fyi else ""
        return f"{head}{fyi}  {self._paint('2', f'[{notes}]')}\n    {body}\n".encode()

    def activity(self, entry: Activity) -> bytes:
        time = self._paint("2", _time(entry["last_at"]))
        return f"{time}  {entry['count']:>7}  {self._speaker(entry['speaker'])}\n".encode()

    def _speaker(self, name: str) -> str:
        colour = _COLOURS[crc32(name.encode()) % len(_COLOURS)]
        return self._paint(f"1;{colour}", harmless(name))

    def _paint(self, style: str, text: str) -> str:
        return f"\x1b[{style}m{text}\x1b[0m" if self._colour else text


def _time(created_at: str) -> str:
    if created_at.endswith("Z"):
        created_at = created_at[:19].replace("T", " ").rstrip("Z") + "Z"
    return harmless(created_at)
