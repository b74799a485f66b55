"""The newest names of a large local room, remembered so that a quiet look costs one stat.

A tail is made only from a real listing, and answers only while the room has the stamp that it
had then. That is proof of no change only if the file system's clock had already left the
stamp's tick when the listing began. We learn that from the file system itself, by creating a
file, or, if we can't write, by seeing the same stamp for longer than a tick.

Each user keeps a copy in the hidden folder and trusts no other user's.
"""

from __future__ import annotations

import os
import time

from ...files import write_all
from ...message import is_name
from .. import select, without_gaps
from . import access
from .folder import Folder
from .order import SMALL, doubt_stamp

KEPT = 1000
_FILE = f"tail.{access.user()}"


class Tail:
    """Every name above `floor`, for as long as the room has `stamp`."""

    def __init__(self, stamp: str, floor: str, names: list[str], lasts: float = 1e9) -> None:
        self.stamp, self.floor, self.names = stamp, floor, names
        self.expires = time.monotonic() + lasts

    def answer(self, stamp: str, start: str, stop: str, newest: int) -> list[str] | None:
        if stamp != self.stamp or time.monotonic() > self.expires:
            return None
        if not self.names or start >= self.names[-1]:
            return [] if start >= self.floor else None
        names = [name for name in self.names if start < name < (stop or "~")][-newest:]
        return names if start >= self.floor or 0 < newest == len(names) else None


class Lister:
    """Answers `Store.names` for one directory. Threads may share it: tails never change."""

    def __init__(self, traceless: bool = False) -> None:
        self._writes = not traceless
        self._tail: Tail | None = None
        self._large = False
        self._seen = "", 0.0

    def names(self, room: Folder, start: str, stop: str, newest: int) -> list[str]:
        stamp = room.stamp()
        tail = self._tail
        if not tail or tail.stamp != stamp:
            tail = self._tail = _load(room) or tail
        if tail and (names := tail.answer(stamp, start, stop, newest)) is not None:
            return names
        expected = self._large = self._large or bool(tail)
        found = without_gaps(lambda bound: self._look(room, start, bound, newest), stop)
        if self._large and not (expected or found) and self._writes and room.writable():
            self._look(room, "~", "", 0)  # now that we know it is large, leave a tail
        return found

    def _look(self, room: Folder, start: str, stop: str, newest: int) -> tuple[list[str], bool]:
        hidden, settled = _probe(room) if self._large and self._writes else (None, "")
        try:
            stamp, began = room.stamp(), time.monotonic()
            seen = self._seen
            if stamp != seen[0]:
                seen = self._seen = stamp, began
            tick = room.tick()
            listing = room.names()
            # A mistyped path may be any crowded directory, and must be left as it is.
            self._large = len(listing) > SMALL and any(map(is_name, listing))
            proven = stamp == settled
            still = self._large and (proven or began - seen[1] > tick) and stamp == room.stamp()
            names, top = None, []
            if still:
                # Unproven stamps expire, in case this file system never changes them.
                lasts = 1e9 if proven else 1 + 1000 * (time.monotonic() - began)
                tail = self._tail = self._make_tail(listing, stamp, lasts)
                names, top = tail.answer(stamp, start, stop, newest), tail.names[-1:]
                if hidden and proven:
                    _save(hidden, tail)
            if names is None:
                names = select(listing, start, stop, newest)
            if hidden:
                doubt_stamp(hidden, "".join(top or names[-1:]))
            return names, still
        finally:
            if hidden:
                hidden.close()

    def _make_tail(self, listing: list[str], stamp: str, lasts: float) -> Tail:
        earlier = self._tail
        names = select(listing, earlier.floor[:36] if earlier else "", newest=KEPT + 1)
        if len(names) <= KEPT:
            names = select(listing, "", newest=KEPT + 1)
        return Tail(stamp, names.pop(0) if len(names) > KEPT else "", names, lasts)


def _probe(room: Folder) -> tuple[Folder | None, str]:
    """Open the hidden folder, and return the room's stamp if the clock is seen to be past it."""
    try:
        if not room.writable():
            return None, ""
        hidden = access.open_state(room)[1]
    except OSError:
        return None, ""
    return hidden, room.settled_stamp(hidden)


def _checksum(data: bytes) -> bytes:
    from binascii import crc32

    return b"%08x" % crc32(data)


def _load(room: Folder) -> Tail | None:
    try:
        with Folder(access.current(room), room) as hidden:
            status, data = hidden.read(_FILE, 300 * KEPT)
        if not data or status.st_uid != access.user() or data[:8] != _checksum(data[8:]):
            return None
        stamp, floor, *names = data[8:].decode().split("\n")
    except (OSError, ValueError):
        return None
    # A name must not lead out of the room, whoever wrote the file.
    return None if b"/" in data or b"\\" in data or b"\0" in data else Tail(stamp, floor, names)


def _save(hidden: Folder, tail: Tail) -> None:
    data = "\n".join([tail.stamp, tail.floor, *tail.names]).encode()
    try:
        # The checksum catches two of us writing at once.
        hidden.discard(_FILE)
        fd = hidden.create(_FILE)
        try:
            write_all(fd, _checksum(data) + data)
        finally:
            os.close(fd)
    except OSError:
        pass
