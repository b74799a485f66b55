"""One watcher of the room, shared by every open stream.

The hub numbers the messages that it sees and keeps the latest in a ring. A listener notes the
current number, catches up from the room itself, and then takes from the ring whatever is above
what it has. One who falls off the ring catches up from the room again.
"""

from __future__ import annotations

import copy
import threading
import time
from collections import deque
from collections.abc import Iterator
from itertools import islice

from ...errors import AgenvoError, StoreError, report
from ...listener import FOR_EVER
from ...message import Message
from ...query import Query, past
from ...room import Room

RING_MESSAGES = 2048
RING_BYTES = 16 << 20
_BATCH_BYTES = 1 << 16


class Hub:
    def __init__(self, room: Room) -> None:
        self._room = room
        self._changed = threading.Condition()
        self._ring: deque[Message] = deque()
        self._bytes = 0
        self._trouble = ""
        self._newest = ""
        self._went_back = -1, ""  # the number and id of a message that was below the one before
        self.seen = 0
        # More than one, so as not to start beyond a file that is still being written.
        for message in room.hear(None, all=True, last=20):
            self._newest = message.id
        self._closed = threading.Event()
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()

    def close(self) -> None:
        self._closed.set()
        self._watcher.join(1)

    def _watch(self) -> None:
        with self._room.listen(Query(None, self._newest, all=True), FOR_EVER) as listener:
            while not self._closed.is_set():
                try:
                    for message in listener.poll():
                        self._add(message)
                    self._trouble = ""
                    listener.wait()
                except AgenvoError as error:
                    if str(error) != self._trouble:
                        report(str(error))
                    self._trouble = str(error)
                    self._closed.wait(0.5)

    def _add(self, message: Message) -> None:
        with self._changed:
            if message.id < self._newest:
                self._went_back = self.seen, message.id
            self._ring.append(message)
            self._bytes += len(message.line)
            while len(self._ring) > 1 and (
                len(self._ring) > RING_MESSAGES or self._bytes > RING_BYTES
            ):
                self._bytes -= len(self._ring.popleft().line)
            self._newest, self._trouble = message.id, ""
            self.seen += 1
            self._changed.notify_all()

    def listen(self, query: Query, deadline: float, ahead: bool = False) -> Iterator[list[Message]]:
        """Yield batches of messages. An empty one means that all so far have been given, and
        comes at least once a second. Nothing more is looked for after the deadline.

        If the query starts `ahead` of the room, all that comes from now on is given.
        """
        while True:
            with self._changed:
                number, position = self.seen, max(query.start, past(self._newest))
                if ahead:
                    query, ahead = copy.copy(query), False
                    query.start = position = past(self._newest)
            given: deque[str] = deque(maxlen=RING_MESSAGES)
            for batch in self._stored(query):
                given.extend(message.id for message in batch)
                position = max(position, past(batch[-1].id))
                yield batch
            stored = set(given)  # the ring may bring them again, if it goes back
            while True:
                yield []
                left = deadline - time.monotonic()
                if left <= 0:
                    return
                with self._changed:
                    if number == self.seen:
                        self._changed.wait(min(left, 1))
                    if number <= self._went_back[0]:
                        position = min(position, self._went_back[1])
                    if self.seen - number > len(self._ring):
                        break
                    fresh = list(islice(reversed(self._ring), self.seen - number))[::-1]
                    number = self.seen
                batch = [
                    message
                    for message in fresh
                    if position <= message.id < (query.stop or "~")
                    and message.id not in stored
                    and query.passes(message)
                ]
                if fresh:
                    position = max(position, past(fresh[-1].id))
                elif self._trouble:
                    raise StoreError(self._trouble)
                if batch:
                    yield batch
            query = copy.copy(query)
            query.start, query.last = position, None

    def _stored(self, query: Query) -> Iterator[list[Message]]:
        batch: list[Message] = []
        size = 0
        try:
            for message in self._room.listen(query).poll():
                batch.append(message)
                size += len(message.line)
                if size >= _BATCH_BYTES:
                    yield batch
                    batch, size = [], 0
        except StoreError:
            if batch:
                yield batch
            raise
        if batch:
            yield batch
