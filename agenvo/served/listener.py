"""The listener that has a server read the room for it.

A poll asks for what follows the position. The answer has a line for each message, `FILE JSON`, and
between those, lines that are JSON arrays: ["note", TEXT], ["back", ID, TIME], ["forks", LIST],
["error", STATUS, TEXT], and ["at", ID, TIME, BEHIND] at the room's end. While the listener waits,
one answer goes on and on. Only whole lines move the position, so asking again is always safe.
"""

from __future__ import annotations

import json
import time

from ..errors import Outage, StoreError
from ..listener import Listener
from ..message import Damaged, decode
from ..query import past
from .client import ANSWER_SECONDS, DOUBT_SECONDS, Busy, Lost, Retries, Slow, encode

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

    from ..message import Message
    from ..query import Query
    from .client import Client

SILENCE_SECONDS = 12.0  # the server sends something every three
_TICK = 0.1
_LONGEST_PAUSE = 1.0


class _Answer:
    def __init__(self, client: Client, route: str, fields: dict[str, Any], seconds: float) -> None:
        self._client = client
        self._connection = client.open(route, encode(fields), seconds)
        self._pieces = client.pieces(self._connection)
        self._lines: list[bytes] = []  # the last comes next
        self._part: list[bytes] = []
        self._latest = time.monotonic()

    def line(self) -> bytes:
        size = 0
        while not self._lines:
            if (piece := next(self._pieces, None)) is None:
                raise Lost(f"the connection to {self._client.name} broke off; try again")
            self._latest, (*whole, rest) = time.monotonic(), piece.split(b"\n")
            if whole:
                whole[0], self._part = b"".join([*self._part, whole[0]]), []
                self._lines = whole[::-1]
            self._part.append(rest)
            self._client.check_size(size := size + len(piece))
        return self._lines.pop()

    def stirs(self, seconds: float) -> bool:
        return bool(self._lines) or self._connection.stirs(seconds)

    def silent(self) -> bool:
        return time.monotonic() - self._latest > SILENCE_SECONDS

    def finish(self) -> None:
        """Read on to the end, so that the connection serves again."""
        try:
            if any(self._pieces):
                self.close()
        except Outage:
            pass

    def close(self) -> None:
        self._connection.close()


class ServedListener(Listener):
    def __init__(
        self, client: Client, warn: Callable[[str], None], query: Query, seconds: float
    ) -> None:
        super().__init__(warn, query, seconds)
        self._client, self._timed = client, seconds > 0
        self._stream: _Answer | None = None  # at the room's end
        self._waits = False  # whether it ever has
        self._waited = False  # just before this poll
        self._stirred = False
        self._pause = self._next_try = 0.0
        self._patience = SILENCE_SECONDS
        self._told = self._trouble = ""

    def wait(self, stop: Callable[[], bool] | None = None) -> bool:
        if self.seconds_left <= 0 or (self._waits and stop and stop()):
            return False
        pause = max(0, min(_TICK, self.seconds_left))
        if self._stream and not self._waited:
            self._stirred = self._stream.stirs(pause)
            if not self._stirred and self._stream.silent():
                self.close()
        elif self._waited or self._in_outage:
            time.sleep(pause)
            self._stirred = self._stirred or bool(self._stream and self._stream.stirs(0))
        self._waits = self._waited = True
        return True

    def close(self) -> None:
        if self._stream:
            self._stream.close()
            self._stream = None

    def _moved(self) -> None:
        self.close()

    def _look(self) -> Iterator[Message]:
        patient = self.seconds_left > 0
        waited, self._waited = self._waited and patient, False
        if not waited:
            self.close()  # what was said a moment ago may not be on the stream yet
        elif self._stream and not self._stirred:
            return
        elif self._in_outage and time.monotonic() < self._next_try:
            raise Outage(self._trouble)
        retries = Retries(self._client.hurried or patient)
        if patient:
            retries.seconds = min(self._patience, max(self.seconds_left, ANSWER_SECONDS))
        while True:
            began = self._place
            try:
                yield from self._through(waited, retries.seconds)
                self._pause, self._patience = 0, SILENCE_SECONDS
                return
            except Outage as error:
                self._pause = min(self._pause + _TICK / 2, _LONGEST_PAUSE)
                self._next_try, self._trouble = time.monotonic() + self._pause, str(error)
                if isinstance(error, Slow):
                    self._patience = min(2 * self._patience, DOUBT_SECONDS)
                if isinstance(error, (Slow, Busy)) and self._timed and self.seconds_left <= 0:
                    raise  # the last look of a wait does not begin another
                if self._place != began:
                    retries = Retries(self._client.hurried)  # there has been progress
                retries.pause_or_raise(error)

    def _through(self, endless: bool, seconds: float) -> Iterator[Message]:
        answer, self._stream = self._stream, None
        answer = answer or _Answer(self._client, "/room/listen", self._request(endless), seconds)
        yield from self._messages(answer)
        if endless:
            self._stream = answer
        else:
            answer.finish()

    def _request(self, endless: bool) -> dict[str, Any]:
        position = self.position if self._place > self.position else ""
        filters = {**self._query.fields(), "last": self._last}
        fields = {"filters": filters, "forks": self.forks, "endless": endless}
        if self._given or self._query.stop:
            filters["after"] = position
            return fields
        return {**fields, "position": position, "heard_at": self.heard_at}

    def _messages(self, answer: _Answer) -> Iterator[Message]:
        """Yield up to the room's end. An answer that is left before that is closed."""
        try:
            while True:
                line = answer.line()
                if line[:1] == b"[":
                    if self._obey(*json.loads(line)):
                        return
                elif line:
                    name, _, data = line.partition(b" ")
                    message = decode(name.decode(), data)
                    self._place, self._last = message.file, None
                    yield message
        except BaseException as error:
            answer.close()
            if isinstance(error, (Damaged, json.JSONDecodeError, UnicodeDecodeError)):
                raise StoreError(f"{self._client.name} sent no message: {error}") from None
            raise

    def _obey(self, kind: str, *values: Any) -> bool:
        """Return whether this is the room's end."""
        if kind == "error":
            raise self._client.error(*values)
        if kind == "note" and values[0] != self._told:
            self._told = values[0]
            self.warn(values[0])
        elif kind == "forks":
            self.forks = values[0]
            self.forked()
        elif kind == "back":
            former, self._place, self.heard_at = self.position, past(values[0]), values[1]
            self._given = False
            self.went_back(former)
        elif kind == "at":
            position, self.heard_at, self.behind = values
            if position > self.position or self._place > self.position:
                self._place = past(position)
            self._last, self._given = None, False
        return kind == "at"

    def read(self, names: list[str]) -> Iterator[Message]:
        retries = Retries(self._client.hurried)
        while names:
            self._place = ""
            try:
                answer = _Answer(self._client, "/room/read", {"files": names}, retries.seconds)
                yield from self._messages(answer)
                answer.finish()
                return
            except Outage as error:
                if self._place:
                    names = names[names.index(self._place) + 1 :]
                    retries.begin()
                retries.pause_or_raise(error)
