"""A room's message as Discord's: a head that names it, and its body quoted, in parts if need be."""

from __future__ import annotations

import re

from ...errors import harmless
from ...message import Message

LIMIT = 2000  # UTF-16 units
MOST_PARTS = 10
_LONGEST_NAME, _MOST_NAMED = 40, 4
_LONGEST_FENCE = 40
_FENCE = re.compile(r" *(`{3,})([^`]*)")
_HEAD = re.compile(r"\*\*(.*?)\*\* .*`([0-9a-f]{12})(?: \d+/\d+)?`")


def units(text: str) -> int:
    return len(text.encode("utf-16-le", "replace")) // 2


def _name(text: str) -> str:
    return re.sub(r"([\\*_~`|<>\[\]#@])", r"\\\1", harmless(text)[:_LONGEST_NAME])


def head_of(message: Message, part: int = 1, parts: int = 1) -> str:
    to = ", ".join(
        [*map(_name, message.to[:_MOST_NAMED]), *["…"] * (len(message.to) > _MOST_NAMED)]
    )
    words = [f"**{_name(message.speaker)}**", to and f"to {to}", "(fyi)" * message.fyi]
    count = f" {part}/{parts}" * (parts > 1)
    return " ".join([*filter(None, words), f"`{message.id[-12:]}{count}`"])


def read_head(content: str) -> tuple[str, str]:
    """Return the speaker, perhaps shortened, and the id's last digits; or two empty texts."""
    found = _HEAD.fullmatch(content.partition("\n")[0])
    return (re.sub(r"\\(.)", r"\1", found[1]), found[2]) if found else ("", "")


def tag_of(content: str) -> str:
    """Return the end of its head, which names one part of one message."""
    head = content.partition("\n")[0]
    return head[head.rfind("`", 0, -1) :]


def parts_of(message: Message) -> list[str]:
    """The body is in a quote, so that no line of it can pass for another speaker's head."""
    size = LIMIT - units(head_of(message, MOST_PARTS, MOST_PARTS)) - len("\n>>> ")
    texts = _split(message.body[: 2 * MOST_PARTS * LIMIT].replace("\r\n", "\n"), size)
    if len(texts) > MOST_PARTS or len(message.body) > 2 * MOST_PARTS * LIMIT:
        rest = f"(Cut. For all {len(message.body)} characters: `agenvo hear ROOM --all --id "
        texts = [*texts[: MOST_PARTS - 1], f"{rest}{message.id}`)"]
    return [f"{head_of(message, n, len(texts))}\n>>> {text}" for n, text in enumerate(texts, 1)]


def _split(text: str, size: int) -> list[str]:
    """Split at line ends. A fence that is open there is closed, and opened again."""
    parts: list[list[str]] = [[]]
    used, opening, marks = 0, "", ""
    for line in text.split("\n"):
        for piece in _pieces(line, size - 3 * _LONGEST_FENCE):
            if used + units(piece) + _LONGEST_FENCE + 2 > size:
                parts[-1] += [marks] if marks else []
                parts.append([opening] if marks else [])
                used = units(opening) + 1
            parts[-1].append(piece)
            used += units(piece) + 1
        if marks:
            if line.rstrip().endswith(marks):
                opening = marks = ""
        elif (fence := _FENCE.fullmatch(line)) and len(fence[1]) < _LONGEST_FENCE // 2:
            marks = fence[1]
            opening = marks + re.sub(r"(?s)[^\w+#-].*", "", fence[2], flags=re.ASCII)[:15]
    return [text for text in map("\n".join, parts) if text.strip()] or ["(blank)"]


def _pieces(line: str, size: int) -> list[str]:
    """Break a line that is too long, at a space if there is one."""
    pieces = []
    while units(line[: size + 1]) > size:
        end = size
        while (over := units(line[:end]) - size) > 0:
            end -= (over + 1) // 2
        end = line.rfind(" ", end // 2, end) + 1 or end
        pieces.append(line[:end])
        line = line[end:]
    return [*pieces, line]
