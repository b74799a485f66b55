"""What keeps a large local room cheap. Without it, every say and hear would list the room.

Each hint holds only while the room keeps its stamp: its inode, size, mtime and ctime. That is proof
of no change only if the file system's clock had left the stamp's tick when the hint was made.

A writer's hint, the `Voucher`, is a stamp in the free token: no message is above the token's id.
A listener's, the `Tail`, is the newest names of a real listing. Each user keeps a copy of that in
the hidden folder, and trusts no other user's.
"""

from __future__ import annotations

import os
import time

from ...files import write_all
from ...message import is_name
from .. import select, without_gaps
from . import access, token
from .folder import Folder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .token import Token

SMALL = 256  # a room with no more entries than this gets no hints
KEPT = 1000
_FILE = f"tail.{access.user()}"
_DOUBT = "doubt"
_UNHURRIED_SECONDS = 0.01


def stamp_of(room: Folder) -> str:
    now = room.stat()
    return f"{now.st_ino:x}-{now.st_mtime_ns:x}-{now.st_ctime_ns:x}-{now.st_size:x}"


def _tick(room: Folder) -> float:
    """Return a time in seconds within which the file system's clock is sure to move."""
    return 0.05 if room.stat().st_mtime_ns % 1_000_000_000 else 2.05


def quiet_stamp(room: Folder) -> str:
    """Return the stamp if, by our own clock, the room has not changed for a tick."""
    stamp = stamp_of(room)
    quiet = time.time() - room.stat().st_mtime_ns / 1e9 > _tick(room)
    return stamp if quiet and not room.cached else ""


def _settled_stamp(room: Folder, scratch: Folder) -> str:
    """Return the stamp if the file system's clock is past it, so that any change alters it.

    A file made in `scratch` shows that clock, and that folders get stamped at all.
    """
    try:
        stamp, changed, before = stamp_of(room), room.stat(), scratch.stat().st_mtime_ns
        scratch.discard("probe")
        scratch.touch("probe")
        now = scratch.stat().st_mtime_ns
        scratch.discard("probe")
    except OSError:
        return ""
    passed = now > max(before, changed.st_mtime_ns, changed.st_ctime_ns)
    return stamp if passed and stamp == stamp_of(room) else ""


class Voucher:
    """The stamp during one turn. `with` goes around the writer's own change to the room."""

    def __init__(self, room: Folder, order: Folder) -> None:
        self._room, self._order = room, order
        self._before = ""
        self.stamp = ""  # to pass on in the free token

    def take_over(self, taken: Token, beside: list[str]) -> None:
        self._before = "" if _DOUBT in beside else taken.stamp

    def holds(self) -> bool:
        """Whether no message can be above the id in the token that was taken."""
        return bool(self._before) and self._before == stamp_of(self._room)

    def list_room(self) -> list[str]:
        stamp = "" if self._room.cached else self._mark()
        listing = self._room.names()
        self._before = stamp if len(listing) > SMALL else ""
        return listing

    def __enter__(self) -> None:
        self._began = time.monotonic()
        self._alone = self.holds()

    def __exit__(self, failure: object, *_: object) -> None:
        # A file system that does not stamp its directories gives no evidence.
        if self._alone and not failure and not self.holds():
            stamp = self._mark()
            self.stamp = stamp if time.monotonic() - self._began < _UNHURRIED_SECONDS else ""

    def _mark(self) -> str:
        """Return a stamp that any later change alters, even within one tick of a coarse clock.

        An mtime that the clock has passed does it, but only the room's owner may set one. Others
        depend on the clock being fine enough to have moved already.
        """
        room, now = self._room, self._room.stat()
        try:
            os.utime(room.handle, ns=(now.st_atime_ns, now.st_mtime_ns - 1))
        except (OSError, OverflowError):
            return _settled_stamp(room, self._order)
        return stamp_of(room) if room.stat().st_mtime_ns < now.st_mtime_ns else ""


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
        self._first = True
        self._seen = "", 0.0

    def names(self, room: Folder, start: str, stop: str = "", newest: int = 0) -> list[str]:
        try:
            return self._names(room, start, stop, newest)
        finally:
            self._first = False

    def doubt(self, room: Folder, newest: str) -> None:
        """Make the next writer list the room, if the token does not know of this name.

        A file that another program adds in the instant of our rename changes no stamp but ours.
        """
        try:
            with access.open_order(room) as order:
                for found in token.among(order.names()) if self._writes else ():
                    if found.head < newest[:36] and (found.stamp or found.kind != token.FREE):
                        order.touch(_DOUBT)
        except OSError:
            pass

    def _names(self, room: Folder, start: str, stop: str, newest: int) -> list[str]:
        stamp = stamp_of(room)
        tail = self._tail
        if not tail or tail.stamp != stamp:
            tail = self._tail = _load(room) or tail
        if tail and (names := tail.answer(stamp, start, stop, newest)) is not None:
            return names
        expected = self._large = self._large or bool(tail)
        found = without_gaps(lambda bound: self._look(room, start, bound, newest), start, stop)
        once = not found or found[-1][:36] == start
        if self._large and once and not expected and self._writes and room.writable():
            self._look(room, "~", "", 0)  # now that we know it is large, leave a tail
        return found

    def _look(self, room: Folder, start: str, stop: str, newest: int) -> tuple[list[str], bool]:
        hidden = self._open_hidden(room) if self._large and self._writes else None
        try:
            settled = _settled_stamp(room, hidden) if hidden else ""
            stamp, began = stamp_of(room), time.monotonic()
            seen = self._seen
            if stamp != seen[0]:
                seen = self._seen = stamp, began
            tick = _tick(room)
            listing = room.names()
            # A mistyped path may be any crowded directory, and must be left as it is.
            self._large = len(listing) > SMALL and any(map(is_name, listing))
            # Who can't write learns that the clock has moved by seeing one stamp for over a tick.
            proven = stamp == settled
            still = self._large and (proven or began - seen[1] > tick) and stamp == stamp_of(room)
            names, top = None, []
            if still:
                # Unproven stamps expire, in case this file system never changes them.
                lasts = 1e9 if proven else 1 + 1000 * (time.monotonic() - began)
                tail = self._tail = self._make_tail(listing, stamp, lasts)
                names, top = tail.answer(stamp, start, stop, newest), tail.names[-1:]
                if hidden and proven and stamp == stamp_of(room):
                    _save(hidden, tail)
            if names is None:
                names = select(listing, start, stop, newest)
            if self._large:
                self.doubt(room, "".join(top or names[-1:]))
            return names, still
        finally:
            if hidden:
                hidden.close()

    def _open_hidden(self, room: Folder) -> Folder | None:
        """Return where to leave a hint, unless the room may be in the middle of being deleted."""
        try:
            if not room.writable():
                return None
            quiet = bool(quiet_stamp(room))
            if self._first and quiet:
                return access.open_state(room)[1]
            return Folder(access.current(room), room) if self._first or quiet else None
        except OSError:
            return None

    def _make_tail(self, listing: list[str], stamp: str, lasts: float) -> Tail:
        earlier = self._tail
        names = select(listing, earlier.floor[:36] if earlier else "", newest=KEPT + 1)
        if len(names) <= KEPT:
            names = select(listing, "", newest=KEPT + 1)
        return Tail(stamp, names.pop(0) if len(names) > KEPT else "", names, lasts)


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
