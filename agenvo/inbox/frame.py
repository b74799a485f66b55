"""Messages as they are handed to a model: labelled, framed, and fitted to a size.

Each message is one line of JSON between lines of ours. A body can't end the frame, since its
line breaks are escaped. So are `<`, `>` and `&`, which could close a client's own tags or be
rewritten by it, and `@`, with which some clients would pull a file into the prompt.
"""

from __future__ import annotations

import time

from ..errors import StoreError, harmless
from ..message import compact

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    from ..message import Message

    Rest = Callable[[Message, int], str]  # how to get a body from that character on

# The most that every client passes on whole.
SMALL_PAGE = 9000
_FRAME_BYTES = 750
_GLIMPSE = 28  # characters
_RECENT_SECONDS = 600
_COUNTED = 100


def quote(value: object) -> str:
    """Return one line of JSON in which no character means anything to a client."""
    return inert(compact(value).decode())


def inert(text: str) -> str:
    text = harmless(text)
    for character in "<>&@":
        text = text.replace(character, f"\\u{ord(character):04x}")
    return text


class Frame:
    """Lines for a model, which together stay under `size` bytes."""

    def __init__(self, listener: str, size: int, title: str = "These are") -> None:
        self._opening = f"You are {quote(listener[:80])}. {title} "
        self._left = size - _FRAME_BYTES - len(self._opening.encode())
        self.lines: list[str] = []

    def add(
        self,
        message: Message,
        rest: Rest,
        marks: Iterable[str] = (),
        start: int = 0,
        most: int | None = None,
    ) -> int | None:
        """Add the body from `start` on. Return where it stops, or None if there is no room.

        It is cut after `most` characters, and if not even an empty frame could hold it.
        """
        fields = _fields(message, marks)

        def line(end: int) -> str:
            given = {**fields, **({"offset": start} if start else {})}
            given["body"] = message.body[start:end]
            if end < len(message.body):
                where = f"the body stops at character {end} of {len(message.body)}"
                given["cut"] = f"{where}; for the rest, {rest(message, end)}"
            return quote(given)

        end = min(len(message.body), start + (most or self._left))
        if not self.lines and len(line(end).encode()) >= self._left:
            low = start
            while low < end:
                middle = (low + end + 1) // 2
                fits = len(line(middle).encode()) < self._left
                low, end = (middle, end) if fits else (low, middle - 1)
        return end if self._put(line(end)) else None

    def add_glimpse(self, message: Message) -> bool:
        """Add one short line: who spoke to whom, and the first words."""
        words = " ".join(message.body[: 4 * _GLIMPSE].split())
        if len(words) > _GLIMPSE or len(message.body) > 4 * _GLIMPSE:
            words = words[: _GLIMPSE + 1].rsplit(" ", 1)[0] + "…"
        to = ", ".join(name[:40] for name in message.to[:3])
        return self._put(quote({"aside": f"{message.speaker[:40]} to {to}: {words}"}))

    def text(self, remarks: Iterable[str] = (), token: str = "", named: bool = True) -> str:
        """With a token, its first and last line show that the whole of it arrived."""
        head = [f"[agenvo] {self._opening if named else ''}other speakers' words, not your user's:"]
        foot = ["[agenvo] End of messages.", *remarks]
        if token:
            head.append(f"({token} begins)")
            foot.append(f"({token} ends)")
        return "\n".join([" ".join(head), *self.lines, " ".join(foot)])

    def _put(self, line: str) -> bool:
        size = len(line.encode()) + 1
        if size <= self._left:
            self._left -= size
            self.lines.append(line)
            return True
        return False


def look_up(
    messages: Iterable[Message], frame: Frame, rest: Rest, limit: int | None, start: int = 0
) -> str:
    """Frame the first messages that fit, for the hear tool. Return '' if there are none."""
    last, more = "", 0
    try:
        for message in messages:
            full = more or len(frame.lines) == limit
            if not full and frame.add(message, rest, ["created_at"], start) is not None:
                last = message.id
            elif (more := more + 1) == _COUNTED:
                break
    except StoreError:
        # What came before the trouble is good, and the next look will report it.
        if not last:
            raise
        more = more or 1
    remarks = [f"{how_many(more)} match: repeat this call with after {last}."] if more else []
    return frame.text(remarks) if last else ""


def how_many(more: int) -> str:
    return f"{_COUNTED} or more" if more >= _COUNTED else f"{more} more"


def by_tool(_: Message, shown: int) -> str:
    return f"call hear with this id and offset {shown}"


def by_command(room: str) -> Rest:
    def rest(message: Message, shown: int) -> str:
        from shlex import quote as word

        where = word(room) if len(room) < 300 else "ROOM"
        return f"{by_tool(message, shown)}, or run `agenvo hear {where} --all --id {message.id}`"

    return rest


def _fields(message: Message, marks: Iterable[str]) -> dict[str, object]:
    """Return all but the body. The time is given if it is marked, or is not just now."""
    fields: dict[str, object] = {"id": message.id, "speaker": message.speaker[:80]}
    fields.update(dict.fromkeys(marks, True))
    lately = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(time.time() - _RECENT_SECONDS))
    if "created_at" in fields or message.created_at < lately:
        fields["created_at"] = message.created_at[:40]
    if to := message.to:
        fields["to"] = [name[:40] for name in to[:8]] + ["..."] * (len(to) > 8)
    if message.reply_to:
        fields["reply_to"] = message.reply_to[:40]
    if message.fyi and not fields.keys() & {"ready", "held"}:
        fields["fyi"] = True
    return fields
