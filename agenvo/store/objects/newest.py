"""Reaching a room's newest messages in few requests, though a bucket lists only forwards.

The search lists single pages from guessed ids. A page that is cut short shows how dense messages
are there, and one that is not shows all the rest. A bad guess costs a request, never a message.
"""

from __future__ import annotations

from math import isqrt

from ... import ids
from .. import select
from .bucket import Bucket, fills
from .marks import look

PAGE = 1000
_ABOVE_ALL = "g"
_HIGHEST = (1 << 122) - 1
_SPARE = 100  # names, in case some are deleted before the second pass


def find_newest(bucket: Bucket, start: str, stop: str, count: int) -> tuple[str, str]:
    """Return where to start a listing of the newest `count` names, and the last name or ''."""
    high = stop or _ABOVE_ALL
    below, whole = _page(bucket, start, high)
    since, found = (start, below) if whole else _search(bucket, below, start, high, count)
    if len(found) > count + _SPARE:
        since = found[-count - _SPARE - 1]
    return since, found[-1] if found else ""


def _search(
    bucket: Bucket, below: list[str], start: str, high: str, count: int
) -> tuple[str, list[str]]:
    """Return a bound, and all the names after it, of which there are `count` if the room has.

    `below` is the latest page that was cut short, and `found` all that lies above `high`.
    """
    found: list[str] = []
    since = start
    guess = _Guess(bucket, high, count)
    while len(found) < count:
        low = below[-1] if below else since
        at = guess.next(below, found, high) if len(below) > 1 else ""
        at = at if low < at < high else low
        names, whole = _page(bucket, at, high, to_the_end=not below)
        if not whole:
            since, below = at, names
        elif at == low:
            if len(below + names + found) < count:  # other objects fill the pages
                return start, _page(bucket, start, high, to_the_end=True)[0] + found
            return since, below + names + found
        else:
            high, found = at, names + found
    return high, found


def _page(
    bucket: Bucket, start: str, high: str, to_the_end: bool = False
) -> tuple[list[str], bool]:
    """Return a page of the names between two bounds, and whether it has them all."""
    listing, whole = bucket.list(
        "/", start, lambda path, n: path > high or (fills(PAGE, n) and not to_the_end), PAGE
    )
    return select(listing, start, high), whole or max(listing) > high


class _Guess:
    """Chooses where to list next. It works on ids as numbers, and only speed depends on it."""

    def __init__(self, bucket: Bucket, high: str, count: int) -> None:
        marks = look(bucket, page=PAGE, pages=2).all
        # Each turn has a message or more, so the names that are wanted begin among these.
        self._turns = sorted({m.id for m in marks if m.is_boundary and m.id < high})[-count:]
        self._end = _number(self._turns[-1] if self._turns else min(ids.mint(), high))  # probably
        self._tries = 0
        self._aim = (count + PAGE) // 2
        self._found = 0
        self._stretch = 0  # where the present density began
        self._gap = 0  # between two messages there
        self._stride = 1

    def next(self, below: list[str], found: list[str], high: str) -> str:
        """Return an id between the last of `below` and `high`, or '' to go on from the former."""
        low, top = _number(below[-1]), _number(high) if high != _ABOVE_ALL else _HIGHEST
        recent = below[-200:]
        gap = max(1, (low - _number(recent[0])) // (len(recent) - 1))
        if not self._gap or gap < self._gap // 16:
            self._stretch, self._gap, self._stride = low - gap * len(below), gap, 4
        if turns := [turn for turn in self._turns if below[-1] < turn < high]:
            return self._among(turns, below)
        if top - low < 3 * gap * PAGE:
            return ""
        if len(found) > self._found:
            # The last step back brought names, so another one may bring the rest.
            self._found = len(found)
            if len(found) > 10:
                gap = (_number(found[:100][-1]) - top) // len(found[:100])
            return _id(top - gap * (self._aim - len(found)))
        if low < self._end <= top and not found:
            return _id(self._end - gap * self._aim)
        # Look for the end of this stretch: go out in growing strides, then halve the scale.
        near, far = low - self._stretch, top - self._stretch
        self._stride *= 4
        return _id(self._stretch + min(near * self._stride, isqrt(near * far)))

    def _among(self, turns: list[str], below: list[str]) -> str:
        """Try the oldest turn, then judge by how many turns its page took, then halve."""
        self._tries += 1
        if self._tries == 1:
            return turns[0]
        if self._tries == 2:
            on_page = sum(below[0] < turn < below[-1] for turn in self._turns)
            return turns[-min(len(turns), 1 + on_page * self._aim // len(below))]
        return turns[len(turns) // 2]


def _number(name: str) -> int:
    return ids.to_number(name[:36])


def _id(number: int) -> str:
    return ids.from_number(min(max(number, 0), _HIGHEST))
