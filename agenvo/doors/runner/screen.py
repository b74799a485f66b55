"""What a person would have read on a terminal: no colours, titles, spinners or progress bars."""

from __future__ import annotations

import re

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_PIECE = re.compile(
    r"(?P<text>[^\x00-\x08\x0a-\x1f\x7f-\x9f]+)"
    r"|(?:\x1b\[|\x9b)(?P<numbers>[0-?]*)[ -/]*(?P<action>[@-~]?)"
    r"|\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)?"  # a title, a link's address, and the like
    r"|\x1b[ -/]*[0-~]?"
    r"|.",
    re.DOTALL,
)
_FURTHEST = 200  # that a cursor moves at once
_MOST_BLANKS = 1 << 20  # that moving it can add in all


class _Screen:
    """A terminal with no limit to its width or height."""

    def __init__(self) -> None:
        self._lines: list[list[str]] = [[]]
        self._row = self._column = 0
        self._blanks_left = _MOST_BLANKS

    def text(self) -> str:
        return "\n".join(map("".join, self._lines))

    def write(self, text: str) -> None:
        line = self._lines[self._row]
        gap = min(max(0, self._column - len(line)), self._blanks_left)
        self._blanks_left -= gap
        line.extend(" " * gap)
        start = min(self._column, len(line))
        self._column = start + len(text)
        line[start : self._column] = text

    def control(self, character: str) -> None:
        if character == "\n":
            self._row, self._column = self._row + 1, 0
            if self._row == len(self._lines):
                self._lines.append([])
        elif character == "\r":
            self._column = 0
        elif character == "\b":
            self._column = max(0, self._column - 1)

    def act(self, action: str, number: int) -> None:
        steps, line = min(number or 1, _FURTHEST), self._lines[self._row]
        if action in ("A", "F"):
            self._row = max(0, self._row - steps)
        elif action in ("B", "E"):
            self._row = min(len(self._lines) - 1, self._row + steps)
        elif action == "C":
            self._column = self._column + steps
        elif action == "D":
            self._column = max(0, self._column - steps)
        elif action == "K" and number == 1:
            start = max(0, self._column - _FURTHEST)
            line[start : self._column + 1] = " " * len(line[start : self._column + 1])
        elif action == "J" and number > 1:
            self._lines, self._row, self._column = [[]], 0, 0
        elif action in ("K", "J") and number != 1:
            del line[0 if number else self._column :]
            if action == "J":
                del self._lines[self._row + 1 :]
        if action in ("E", "F", "G"):
            self._column = steps - 1 if action == "G" else 0


def visible(output: str) -> str:
    output = output.replace("\r\n", "\n")
    if not _CONTROL.search(output):
        return output
    screen = _Screen()
    for piece in _PIECE.finditer(output):
        if piece["text"]:
            screen.write(piece["text"])
        elif piece["action"]:
            numbers = piece["numbers"][:9]
            screen.act(piece["action"], int(numbers) if numbers.isdecimal() else 0)
        else:
            screen.control(piece[0])
    return screen.text()
