"""A message's file before it is in the room.

It is written in the hidden folder before its writer's turn, so that nobody waits for a slow body.
"""

from __future__ import annotations

import os

from ...files import sync, write_all

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ...message import Draft
    from .folder import Folder

_PREFIX = "staged."
_ID_ENDS_BEFORE = 64  # bytes
_LARGE = 1 << 16
_WAITING_SECONDS = 5
_ABANDONED_SECONDS = 600


class Staged:
    def __init__(self, hidden: Folder, draft: Draft) -> None:
        self._hidden, self._draft = hidden, draft
        self._name = _PREFIX + os.urandom(8).hex()
        self.message = draft.seal("")[1]
        self.rivals = 0  # about how many other writers are waiting

    def write(self) -> None:
        fd = self._hidden.create(self._name)
        try:
            write_all(fd, self.message.line)
            if len(self.message.line) > _LARGE:
                sync(fd)  # which leaves little for the sync during the turn
        finally:
            os.close(fd)
        self._clear_abandoned()

    def raise_above(self, floor: str) -> None:
        """Give it another id, unless its own is higher than `floor`."""
        if self.message.id <= floor:
            self.message = self._draft.seal(floor)[1]
            fd = self._hidden.reopen(self._name)
            try:
                write_all(fd, self.message.line[:_ID_ENDS_BEFORE])
            finally:
                os.close(fd)

    def move_into(self, order: Folder) -> None:
        self._hidden.rename(self._name, self.message.file, order)

    def discard(self) -> None:
        self._hidden.discard(self._name)

    def _clear_abandoned(self) -> None:
        """Remove what killed writers left. One that was only paused will write its file again."""
        now = 0.0  # by the file system's clock
        for name in self._hidden.names(fresh=False):
            if name.startswith(_PREFIX) and name != self._name:
                try:
                    now = now or self._hidden.stat(self._name).st_mtime
                    age = now - self._hidden.stat(name).st_mtime
                except OSError:
                    continue  # it has had its turn
                self.rivals += age < _WAITING_SECONDS
                if age > _ABANDONED_SECONDS:
                    self._hidden.discard(name)
