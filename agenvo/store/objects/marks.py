"""The objects under `~agenvo/` by which writers take turns, and what a listing of them shows.

Each mark belongs to an id. Its key has that id's digits counted down, so a listing gives the
newest marks first, and the folder's name sorts after every message's.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from ... import ids
from ...message import MAX_BYTES, is_name
from .bucket import Bucket, fills

FOLDER = "~agenvo/"
FENCE = FOLDER + "000000000000"  # see `fence`; the marks sort right after it
PAGE = 100
ORIGIN = ids.from_number(0)

STAGED = "staged"  # holds the message with this id, which wants to be published now
EARLY = "early"  # the same, but the id's time has not come
DUE = "due"  # it has come
CLAIM = "claim"  # lists the messages that come next after this id
DONE = "done"  # a claim's messages are published, and this id is the last of them

_PREFIX = FENCE + "_"
_COUNT_DOWN = str.maketrans("0123456789abcdef", "fedcba9876543210")
_parts = re.compile(
    rf"{_PREFIX}([0-9a-f]{{8}}(?:-[0-9a-f]{{4}}){{3}}-[0-9a-f]{{12}})\.([a-z]+)(?:\.(.+))?"
).fullmatch


class Mark(NamedTuple):
    id: str
    kind: str
    name: str = ""  # of the message that it holds
    size: int = 0

    @property
    def path(self) -> str:
        key = f"{_PREFIX}{self.id.translate(_COUNT_DOWN)}.{self.kind}"
        return f"{key}.{self.name}" if self.name else key

    @property
    def holds_text(self) -> bool:
        return bool(self.name) and 0 < self.size <= MAX_BYTES

    @property
    def is_boundary(self) -> bool:
        """Whether it proves that all is settled up to its id."""
        return self.kind in (CLAIM, DONE)


def parse(path: str, size: int) -> Mark | None:
    """Return the mark that this object is, if it is one."""
    if found := _parts(path):
        mark = Mark(found[1].translate(_COUNT_DOWN), found[2], found[3] or "", size)
        if mark.kind in (STAGED, EARLY):
            return mark if is_name(mark.name) and mark.name.startswith(mark.id) else None
        if mark.kind in (DUE, CLAIM, DONE) and not mark.name:
            return mark
    return None


class Marks:
    """The newest marks, as one listing showed them. It may have missed some, or be out of date."""

    def __init__(self, listing: dict[str, int]) -> None:
        self.all = sorted(filter(None, map(parse, listing, listing.values())))
        self.fenced = FENCE in listing
        # No message at or below the floor will be published any more.
        self.floor = max((mark.id for mark in self.all if mark.is_boundary), default=ORIGIN)
        self.due = max([self.floor, *(m.id for m in self.all if m.kind in (STAGED, DUE))])
        self.waiting = [mark for mark in self.all if mark.holds_text and mark.id > self.floor]
        self.leftovers = [mark for mark in self.all if mark.holds_text and mark.id <= self.floor]

    def claim_below(self, message_id: str) -> Mark | None:
        below = (mark for mark in self.all if mark.kind == CLAIM and mark.id < message_id)
        return max(below, default=None)


def look(bucket: Bucket, below: str = "~", page: int = PAGE, pages: int = 1) -> Marks:
    """List some pages of marks, and more if that is needed to reach a boundary below an id."""
    boundary = end = FENCE + "~"

    def enough(path: str, count: int) -> bool:
        nonlocal boundary
        if path < boundary and (mark := parse(path, 0)) and mark.is_boundary and mark.id < below:
            boundary = path
        return path > end or (path >= boundary and fills(page * pages, count))

    return Marks(bucket.list(FOLDER, enough=enough, page=page)[0])
