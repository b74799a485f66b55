"""A listener's messages on stdout, in batches, and a cursor that moves past what was written."""

from __future__ import annotations

from .output import ended, write_some

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from ..inbox import Inbox
    from ..listener import Listener
    from ..message import Message
    from ..query import Query

_BATCH_BYTES = 1 << 16


class Printer:
    """Under an inbox, it leaves out what another listener has delivered."""

    def __init__(
        self,
        listener: Listener,
        render: Callable[[Message], bytes],
        inbox: Inbox | None,
        query: Query,
    ) -> None:
        self._listener, self._render, self._inbox, self._query = listener, render, inbox, query
        self._batch: list[tuple[Message, bytes]] = []
        self.count = 0
        self.last = ""
        if inbox:
            inbox.go_back_with(listener)

    def print_new(self) -> bool:
        """Print what the listener has now, up to the limit. Return whether more waits."""
        # The cursor may be another listener's too.
        if self._inbox:
            state = self._inbox.cursor.look()
            self._listener.forks = state.forks
            if state.after > self._listener.position:
                self._listener.seek(state.after, state.heard_at)
        began, size, limit = self._listener.position, 0, self._query.limit
        render = self._render
        try:
            for message in self._listener.poll():
                if limit and self.count + len(self._batch) == limit:
                    self._flush()
                    if self.count == limit:
                        return True
                self._batch.append((message, data := render(message)))
                size += len(data)
                if size >= _BATCH_BYTES:
                    self._flush()
                    size = 0
        finally:
            self._flush()
        # So that the next listener need not read the speaker's own messages again.
        if self._inbox and not self._query.picks and self._listener.position > began:
            with self._inbox as state:
                if state.after >= began:
                    state.settle(self._listener.position, self._listener.heard_at)
        return False

    def _flush(self) -> None:
        batch, self._batch = self._batch, []
        if batch and self._inbox:
            with self._inbox as state:
                owed = [each for each in batch if state.owes(each[0], self._inbox.speaker)]
                before = self.count
                try:
                    self._write(owed)
                finally:
                    if self.count > before:
                        state.settle(self.last, self._listener.heard_at)
                        self._inbox.cursor.save()
        else:
            self._write(batch)

    def _write(self, batch: list[tuple[Message, bytes]]) -> None:
        """Write the batch, and count the messages whose whole line went out."""
        written = 0
        try:
            for piece in ended(b"\n".join([data for _, data in batch])) if batch else ():
                rest = memoryview(piece)
                while rest:
                    count = write_some(rest)
                    written, rest = written + count, rest[count:]
        except BaseException:
            batch = [each for each in batch if (written := written - len(each[1]) - 1) >= 0]
            raise
        finally:
            if batch:
                self.count, self.last = self.count + len(batch), batch[-1][0].id
