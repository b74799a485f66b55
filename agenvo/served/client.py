"""Requests to `agenvo serve`: its token, its errors, and trying again."""

from __future__ import annotations

import _socket
import json
import os
import time

from ..errors import Expired, InputError, Outage, Refused, StoreError
from ..message import MAX_BYTES, compact
from ..net.address import Address
from ..net.connection import Connection, reach
from ..net.wire import CutShort, Malformed

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

PROTOCOL = "1"  # of the routes under /room
RESTART_SECONDS = 2.0  # for which a server that is down is tried
DOUBT_SECONDS = 60.0  # for which a request that may have been carried out is repeated
ANSWER_SECONDS = 10.0
_HURRIED_SECONDS = 3.0
_LONG_SECONDS = 3600.0
_SLOWEST_UPLOAD = 100_000  # bytes a second
_MOST_IDLE = 8
_LONGEST_LINE = 8 * MAX_BYTES  # a file in UTF-16 grows when it is sent


class Lost(Outage):
    """The request went out, and its answer did not come back."""


class Slow(Lost):
    """Not in time, at least."""


class Busy(Outage):
    """The server did nothing, and asks for another try."""


class Unsettled(Outage):
    """A request that stores something may have been carried out."""


class Retries:
    """Whether to try again. `seconds` is how long the next try waits for each step."""

    def __init__(self, hurried: bool, stores: bool = False) -> None:
        self._hurried, self._stores = hurried, stores
        self.seconds = _HURRIED_SECONDS if hurried else ANSWER_SECONDS
        self.lost = False
        self.begin()

    def begin(self) -> None:
        """There has been progress."""
        self._since, self._count = time.monotonic(), 0

    def pause_or_raise(self, error: Outage) -> None:
        self.lost = self.lost or isinstance(error, Lost)
        self._count += 1
        if self._hurried:
            patience = RESTART_SECONDS / 4 if self.lost else 0
        elif isinstance(error, (Slow, Busy)) or (self.lost and self._stores):
            patience = DOUBT_SECONDS
        else:
            patience = RESTART_SECONDS
        # A connection that had been idle, or a reader that was slow, gets its second try at once.
        second_try = self._count == 1 and type(error) is Lost
        if not second_try and time.monotonic() - self._since >= patience:
            raise error
        if isinstance(error, Slow):
            self.seconds *= 2
        if not second_try:
            time.sleep(min(0.01 * 2**self._count, 0.5) * (0.5 + os.urandom(1)[0] / 512))


class Client:
    """Threads may share it."""

    def __init__(
        self, url: str, token: str | None, hurried: bool, warn: Callable[[str], None]
    ) -> None:
        self._address, self._warn = Address(url, "a room's address", "AGENVO_TOKEN"), warn
        self._setting = "AGENVO_TOKEN" if token is None else "token"
        self.name, self.hurried = self._address.name, hurried
        token = os.environ.get("AGENVO_TOKEN", "") if token is None else token
        if not isinstance(token, str):
            raise InputError(f"token must be text, not {type(token).__name__}")
        self.token = token.strip()
        self.room_missing = False  # at the latest answer
        self._idle: list[Connection] = []
        self._met = False  # whether agenvo has ever answered here

    def ask(self, route: str, fields: dict[str, Any] | None = None) -> Any:
        """Return the JSON of the answer to a question."""
        return self._repeated(route, fields, Retries(self.hurried), "", False)

    def try_once(self, route: str, fields: dict[str, Any]) -> Any:
        """`ask`, for what may take long, and would have another answer if it were repeated."""
        self._idle.clear()
        return self.value(self.open(route, encode(fields), _LONG_SECONDS))

    def act(self, route: str, fields: dict[str, Any], key: str, first: bool) -> Any:
        """`ask`, for what must happen once. `first` says that the key has never been sent."""
        retries = Retries(self.hurried, stores=True)
        try:
            return self._repeated(route, fields, retries, key, first)
        except StoreError as error:
            if retries.lost:
                raise Unsettled(str(error)) from None
            raise

    def _repeated(
        self, route: str, fields: dict[str, Any] | None, retries: Retries, key: str, first: bool
    ) -> Any:
        body = None if fields is None else encode(fields)
        retries.seconds += len(body or b"") / _SLOWEST_UPLOAD
        tell_at = time.monotonic() + 2 * RESTART_SECONDS
        while True:
            headers = f"Idempotency-Key: {key}\r\n" if key else ""
            headers += "X-Agenvo-First-Try: 1\r\n" if first else ""
            try:
                return self.value(self.open(route, body, retries.seconds, headers))
            except Outage as error:
                first = False
                retries.pause_or_raise(error)
                if time.monotonic() > tell_at:
                    self._warn(f"{error} (still trying)")
                    tell_at = float("inf")

    def open(self, route: str, body: bytes | None, seconds: float, headers: str = "") -> Connection:
        """Try once. Return the connection, on which the body of a good answer comes next."""
        if not (self.token.isascii() and self.token.isprintable()):
            raise InputError(f"{self._setting} is not a token, which is ASCII; set it anew")
        headers += f"Authorization: Bearer {self.token}\r\nContent-Type: application/json\r\n"
        connection = self._connection(min(seconds, ANSWER_SECONDS))
        try:
            try:
                method = "GET" if body is None else "POST"
                connection.request(method, route, headers, body or b"", seconds)
            except (OSError, Malformed) as error:
                raise self._lost(error) from None
            self._check(connection)
        except BaseException:
            connection.close()
            raise
        return connection

    def pieces(self, connection: Connection) -> Iterator[bytes]:
        """Yield the answer's body. The connection is kept for later, if all of that is read."""
        try:
            yield from connection.pieces()
        except (OSError, Malformed) as error:
            connection.close()
            raise self._lost(error) from None
        if connection.reusable() and len(self._idle) < _MOST_IDLE:
            self._idle.append(connection)

    def value(self, connection: Connection) -> Any:
        data = bytearray()
        for piece in self.pieces(connection):
            data += piece
            self.check_size(len(data))
        try:
            return json.loads(data)
        except (ValueError, RecursionError):
            raise self._lost(CutShort()) from None  # a proxy may end a body by closing

    def check_size(self, size: int) -> None:
        if size > _LONGEST_LINE:
            raise StoreError(f"{self.name} sends an answer without end; check the address")

    def error(self, status: int, reason: str) -> Exception:
        """Return what a status and a reason from the server stand for."""
        if status == 401:
            problem = reason if self.token else "you have no token"
            remedy = f"set {self._setting} to the server's token, or to one from agenvo token"
            kind = Expired if reason.startswith("the token expired") else StoreError
            return kind(f"{self.name} does not let you in: {problem}; {remedy}")
        if status == 409:
            return Refused(reason)
        if status in (400, 403, 413):
            return InputError(reason)
        if status in (408, 503):
            return Lost(f"{self.name} says: {reason}")
        return StoreError(f"{self.name} says: {reason}")

    def _connection(self, seconds: float) -> Connection:
        while self._idle:
            try:
                connection = self._idle.pop()
            except IndexError:
                break  # another thread was first
            if connection.reusable():
                return connection
        return reach(self._address, seconds, "see that agenvo serve is running there")

    def _check(self, connection: Connection) -> None:
        status, version = connection.status, connection.headers.get("x-agenvo-protocol")
        if version is None:
            raise self._stranger(status, connection.headers.get("location", ""))
        if version != PROTOCOL:
            raise StoreError(f"{self.name} runs another release of agenvo; use the same on both")
        self._met = True
        if status >= 300:
            answer = self.value(connection)
            reason = str(answer.get("error") if isinstance(answer, dict) else status)
            if "retry-after" in connection.headers:
                raise Busy(f"{self.name} says: {reason}")
            raise self.error(status, reason)
        self.room_missing = "x-agenvo-no-room" in connection.headers

    def _stranger(self, status: int, location: str) -> Exception:
        """Of what another server sends, no text is shown, since it could echo the token."""
        if 300 <= status < 400:
            secure = location.startswith("https:") and not self._address.secure
            remedy = "give its https address" if secure else "give the room's own address"
            return StoreError(f"{self.name} redirects, and the token is not sent on; {remedy}")
        if status == 413:
            return InputError(f"a proxy before {self.name} finds this too large; raise its limit")
        if status in (401, 403, 407):
            return StoreError(f"a proxy or another server at {self.name} refuses you ({status})")
        if status == 429:
            return Busy(f"a proxy before {self.name} limits requests (429); raise its limit")
        if status == 408 or status >= 502 or self._met:
            return Lost(
                f"a proxy answers {status} for {self.name}; see that agenvo serve is running"
            )
        return StoreError(
            f"{self.name} is not an agenvo server, or one too old (it answers {status}); "
            "check the address and its path"
        )

    def _lost(self, error: Exception) -> StoreError:
        if type(error) is Malformed and not self._met:
            return StoreError(f"{self.name} is not an agenvo server: {error}; check the address")
        if isinstance(error, _socket.timeout):
            return Slow(f"{self.name} does not answer; see that agenvo serve is running")
        remedy = "see that agenvo serve is running" + (
            "" if self._met else ", and on http or https"
        )
        return Lost(f"the connection to {self.name} broke off; {remedy}")


def encode(fields: dict[str, Any]) -> bytes:
    try:
        return compact(fields)
    except (TypeError, ValueError) as error:
        raise InputError(f"an argument can't be sent as JSON: {error}") from None
