"""Waiting on a directory: polling, which is always enough, sped up by inotify on Linux.

Events don't cross every mount, so an event alone never proves that nothing came before it. A
writer's claim does: it names the message that its own follows. When that one is behind the
listener already, the new name can be handed over without listing the room.
"""

from __future__ import annotations

import os
import select
import struct
import sys
import time

from ...message import is_name
from . import access
from .folder import Folder
from .order import ORDER, parse_token

POLL_SECONDS = 0.1
_CLOSE_WRITE, _MOVED_TO, _CREATE, _OVERFLOW, _ONLY_DIR = 0x8, 0x80, 0x100, 0x4000, 0x1000000


class DirectoryWatch:
    def __init__(self, path: str) -> None:
        self._path = path
        self._room: Folder | None = None  # held open, so that no new room gets its inode
        self._remade = False
        self._claims: dict[str, str] = {}
        self._events = _Inotify.start()
        self._poll_at = 0.0
        self._attach()

    def wait(self, position: str, deadline: float) -> list[str] | None:
        pause = max(0, min(self._poll_at, deadline) - time.monotonic())
        names: list[str] | None = None
        if not self._events:
            time.sleep(pause)
        elif pause and (events := self._events.read(pause)):
            names = self._chain(events, position)
        if names is None:
            self._attach()
        return names

    def remade(self) -> bool:
        remade, self._remade = self._remade, False
        return remade

    def close(self) -> None:
        if self._room:
            self._room.close()
        if self._events:
            self._events.close()

    def _chain(self, events: list[tuple[int, str]], position: str) -> list[str] | None:
        names = []
        for mask, name in events:
            if mask & _OVERFLOW:
                return None
            if name.startswith("claim,") and (token := parse_token(name)):
                if len(self._claims) > 100:
                    self._claims.clear()
                self._claims[token[2]] = token[1]
            elif mask & _MOVED_TO and name in self._claims:
                follows = self._claims.pop(name)
                if name > position:
                    if follows > position:
                        return None
                    names.append(position := name)
            elif name.startswith(access.FIRST) or (name > position and is_name(name)):
                return None
        return names

    def _attach(self) -> None:
        """Watch whatever is at the room's path now."""
        self._poll_at = time.monotonic() + POLL_SECONDS
        try:
            if self._room and not os.path.samestat(self._room.stat(), os.stat(self._path)):
                self._room.close()
                self._room, self._remade = None, True
            self._room = self._room or Folder(self._path)
            if self._events:
                self._events.add(self._path, _CLOSE_WRITE | _MOVED_TO | _CREATE)
                hidden = access.current(self._room)
                self._events.add(os.path.join(self._path, hidden, ORDER), _MOVED_TO)
        except OSError:
            pass  # the listing that follows reports what matters


class _Inotify:
    def __init__(self) -> None:
        import ctypes

        self._libc = ctypes.CDLL(None)
        self._fd: int = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        if self._fd < 0:
            raise OSError("no inotify instance is left")
        self._poll = select.poll()
        self._poll.register(self._fd, select.POLLIN)

    @staticmethod
    def start() -> _Inotify | None:
        try:
            return _Inotify() if sys.platform == "linux" else None
        except (ImportError, AttributeError, OSError):
            return None

    def add(self, path: str, mask: int) -> None:
        self._libc.inotify_add_watch(self._fd, os.fsencode(path), mask | _ONLY_DIR)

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
