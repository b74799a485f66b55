"""Waiting on a directory: polling, which is always enough, sped up by inotify on Linux.

Events don't cross every mount, so in general one only means that it is time to list the room. On a
local disk none is missing. There the room is listed once, and the events keep that list up to date.
"""

from __future__ import annotations

import os
import select
import struct
import sys
import time

from ...message import is_name
from . import mounts
from .folder import Folder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .hints import Lister

POLL_SECONDS = 0.1
_CLOSE_WRITE, _MOVED_FROM, _MOVED_TO, _CREATE, _DELETE = 0x8, 0x40, 0x80, 0x100, 0x200
_OVERFLOW, _IGNORED, _ONLY_DIR = 0x4000, 0x8000, 0x1000000
_ARRIVED, _LEFT = _MOVED_TO | _CREATE, _MOVED_FROM | _DELETE


class DirectoryWatch:
    def __init__(self, path: str, lister: Lister) -> None:
        self._path, self._lister = path, lister
        self._room: Folder | None = None  # held open, so that no new room gets its inode
        self._identity: tuple[int, ...] = ()
        self._disturbed = False
        self._events: _Inotify | None = None
        self._complete = False
        self._start = "~"
        self._names: set[str] = set()  # if the events are complete, all above `_start`
        self._attach()

    def wait(self, position: str, deadline: float) -> list[str] | None:
        events = self._sleep(min(time.monotonic() + POLL_SECONDS, deadline))
        if self._attach() or not (self._room and self._complete):
            return None
        try:
            return self._after(self._room, position, events)
        except OSError:
            self._detach()
            return None  # the listing that follows reports what matters

    def disturbed(self) -> bool:
        disturbed, self._disturbed = self._disturbed, False
        return disturbed

    def close(self) -> None:
        self._detach()

    def _sleep(self, until: float) -> list[tuple[int, str]]:
        """Return the first events that are about messages, or about the watch itself."""
        while True:
            pause = max(0, until - time.monotonic())
            if not self._events:
                time.sleep(pause)
                return []
            events = [each for each in self._events.read(pause) if not each[1] or is_name(each[1])]
            if events or time.monotonic() >= until:
                return events

    def _after(
        self, room: Folder, position: str, events: list[tuple[int, str]]
    ) -> list[str] | None:
        arrived = [name for mask, name in events if mask & _ARRIVED]
        if any(mask & (_OVERFLOW | _IGNORED) for mask, _ in events):
            self._detach()
            return None
        if position < self._start:
            self._names = set(self._lister.names(room, position))
        for mask, name in events:
            if mask & _LEFT:
                self._names.discard(name)
            elif mask & _ARRIVED:
                self._names.add(name)
        self._start, self._names = position, {name for name in self._names if name > position}
        if arrived:
            self._lister.doubt(room, max(arrived))
            self._disturbed = self._disturbed or min(arrived) < position
        return sorted(self._names)

    def _attach(self) -> bool:
        """Watch whatever is at the room's path now. Return whether that has changed."""
        try:
            if self._room and _identity(os.stat(self._path)) == self._identity:
                return False
            self._detach()
            self._room = Folder(self._path)
            former, self._identity = self._identity, _identity(self._room.stat())
        except OSError:
            self._detach()
            self._disturbed = self._disturbed or bool(self._identity)
            return True
        self._disturbed = self._disturbed or former not in ((), self._identity)
        if self._room.fd is not None:
            self._events = _Inotify.start(self._room.fd, self._path)
            self._complete = bool(self._events) and mounts.tells_every_change(self._room.fd)
        return True

    def _detach(self) -> None:
        if self._events:
            self._events.close()
        if self._room:
            self._room.close()
        self._room, self._events, self._complete, self._start = None, None, False, "~"


def _identity(status: os.stat_result) -> tuple[int, ...]:
    """Windows can't hold a directory open, but tells when it was made."""
    made = status.st_ctime_ns if os.name == "nt" else 0
    return status.st_dev, status.st_ino, getattr(status, "st_birthtime_ns", made)


class _Inotify:
    def __init__(self, path: str) -> None:
        import ctypes

        libc = ctypes.CDLL(None)
        self._fd: int = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        if self._fd < 0:
            raise OSError("no inotify instance is left")
        mask = _ARRIVED | _LEFT | _CLOSE_WRITE | _ONLY_DIR
        if libc.inotify_add_watch(self._fd, os.fsencode(path), mask) < 0:
            os.close(self._fd)
            raise OSError("no inotify watch is left")
        self._poll = select.poll()
        self._poll.register(self._fd, select.POLLIN)

    @staticmethod
    def start(fd: int, path: str) -> _Inotify | None:
        """Watch an open directory, which the path may no longer lead to."""
        exact = f"/proc/self/fd/{fd}"
        try:
            if sys.platform == "linux":
                return _Inotify(exact if os.path.exists(exact) else path)
        except (ImportError, AttributeError, OSError):
            pass
        return None

    def read(self, seconds: float) -> list[tuple[int, str]]:
        if not self._poll.poll(seconds * 1000):
            return []
        data = os.read(self._fd, 1 << 16)
        events, offset = [], 0
        while offset < len(data):
            _, mask, _, length = struct.unpack_from("iIII", data, offset)
            offset += 16 + length
            events.append((mask, os.fsdecode(data[offset - length : offset].rstrip(b"\0"))))
        return events

    def close(self) -> None:
        # The kernel takes about 10 ms over this, and the listener has a message to act on.
        import _thread

        try:
            _thread.start_new_thread(os.close, (self._fd,))
        except RuntimeError:
            os.close(self._fd)
