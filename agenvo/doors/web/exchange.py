"""One connection, and the request on it that is being answered. It knows nothing of rooms."""

from __future__ import annotations

import io
import json
import os
import re
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from email.utils import formatdate
from http import HTTPStatus
from typing import Any

from ...errors import report
from ...net import wire
from ...served.client import PROTOCOL
from .budget import FREE_BYTES, Budget
from .metrics import Metrics

PATIENCE_SECONDS = 15.0
_SLICE = 1 << 18  # the least that a client must move within PATIENCE_SECONDS
_SLOWEST_UPLOAD = 100_000  # bytes a second
_REQUEST = re.compile(rb"([A-Z]+) (?:(?i:https?)://[^/?\s]*)?([^ \r]*) HTTP/1\.([01])")
_ALWAYS = (
    "Cache-Control: no-store\r\n"
    "Content-Security-Policy: default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'\r\n"
    "Cross-Origin-Opener-Policy: same-origin\r\n"
    "Cross-Origin-Resource-Policy: same-origin\r\n"
    "Referrer-Policy: no-referrer\r\n"
    f"X-Agenvo-Protocol: {PROTOCOL}\r\n"
    "X-Content-Type-Options: nosniff\r\n"
)


class Refusal(Exception):
    """Ends a request with this status and a JSON reason."""

    def __init__(self, status: int, reason: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(reason)
        self.status, self.headers = status, headers or {}


def busy(reason: str) -> Refusal:
    return Refusal(503, f"{reason}; try again", {"Retry-After": "1"})


def whole_response(refusal: Refusal) -> bytes:
    """Return the answer to a connection that gets no `Exchange`."""
    request_id = os.urandom(8).hex()
    body = _reason(str(refusal), request_id)
    headers = {"Content-Type": "application/json", "Content-Length": str(len(body))}
    headers.update(refusal.headers, Connection="close")
    return _head(refusal.status, request_id, headers) + body


def _head(status: int, request_id: str, headers: dict[str, str]) -> bytes:
    headers = {"Date": formatdate(usegmt=True), "X-Request-Id": request_id, **headers}
    fields = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\n{_ALWAYS}{fields}\r\n".encode()


def _reason(text: str, request_id: str) -> bytes:
    return json.dumps({"error": text, "request_id": request_id}).encode() + b"\n"


class _Input(io.RawIOBase):
    """A socket that gives only so many bytes, and only until a deadline."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self.allow_head()

    def allow_head(self) -> None:
        too_large = Refusal(431, "the request's head is over 64 KiB")
        self.allow(wire.HEAD_BYTES, PATIENCE_SECONDS, too_large)
        self.began = False

    def allow(self, size: int, seconds: float, beyond: Refusal) -> None:
        self._left, self._deadline, self._beyond = size, time.monotonic() + seconds, beyond
        self.began = True

    def extend(self, seconds: float) -> None:
        self._deadline += seconds

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self._left <= 0:
            raise self._beyond
        try:
            self._connection.settimeout(max(self._deadline - time.monotonic(), 1e-6))
            count = self._connection.recv_into(buffer)
        except socket.timeout:
            if not self.began:
                return 0
            raise Refusal(408, "the request came too slowly") from None
        self._left -= count
        self.began = True
        return count


class Exchange:
    """`headers` has the request's fields, by their names in lower case."""

    def __init__(self, connection: socket.socket, metrics: Metrics, budget: Budget) -> None:
        self._connection, self._metrics, self._budget = connection, metrics, budget
        self._input = _Input(connection)
        self._source = io.BufferedReader(self._input)
        self._last = False  # request on this connection

    def serve(self, answer: Callable[[Exchange], None]) -> None:
        with suppress(OSError, Refusal):
            self._connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while not self._last:
                self._serve_one(answer)
            # Closing with unread input would reset the connection before the client saw our answer.
            self._connection.shutdown(socket.SHUT_WR)
            self._input.allow(1 << 27, 1, Refusal(413, ""))
            while self._source.read1(1 << 16):
                pass

    def _serve_one(self, answer: Callable[[Exchange], None]) -> None:
        self.route, self.method, self.path, self.headers = "other", "", "", dict[str, str]()
        self._last, self.responded, self._unread, self._modern = True, False, True, True
        self._id, self._began, self.size = os.urandom(8).hex(), time.monotonic(), 0
        self._input.allow_head()
        try:
            with ExitStack() as self._held:
                if self._source.peek(1):
                    self._read_head()
                    answer(self)
        except Refusal as refusal:
            self._refuse(refusal)
        except wire.Malformed as error:
            self._last = True
            self._refuse(Refusal(400, f"this is not a well-formed HTTP/1.1 request: {error}"))
        except OSError:
            raise
        except MemoryError:
            self._refuse(busy("the server is short of memory"))
        except Exception as error:
            report(f"request {self._id} failed: {type(error).__name__}")
            self._refuse(Refusal(500, "the server failed; its log has this request's id"))

    def _read_head(self) -> None:
        self._began = time.monotonic()
        line = wire.read_line(self._source) or wire.read_line(self._source)
        if not (found := _REQUEST.fullmatch(line)):
            raise wire.Malformed("its first line must be like GET /health HTTP/1.1")
        self.method, self.path = found[1].decode(), found[2].decode("latin-1")
        self.path = self.path if self.path.startswith("/") else "/" + self.path
        self._modern, self.headers = found[3] == b"1", wire.read_fields(self._source)
        self._chunked_input, self._length = wire.is_chunked(self.headers), wire.length(self.headers)
        self._unread = self._chunked_input or bool(self._length)
        self._last = not self._modern or "close" in self.headers.get("connection", "").lower()

    def _refuse(self, refusal: Refusal) -> None:
        if refusal.status >= 500:
            report(f"request {self._id} for {self.route}: {refusal}")
        if self.responded:
            self._last = True  # a body that breaks off is how a stream says so
        else:
            reason = _reason(str(refusal), self._id)
            self.respond(refusal.status, "application/json", reason, refusal.headers)

    def read_body(self, limit: int) -> bytearray:
        """A large one has its share of the budget until the request ends."""
        too_large = Refusal(413, f"a request's body can be at most {limit >> 20} MiB")
        if self._length is None and not self._chunked_input:
            raise Refusal(411, "send the body with a Content-Length, or chunked")
        if (self._length or 0) > limit:
            raise too_large
        self._reserve(self._length or 0)
        if self.headers.get("expect", "").lower() == "100-continue" and self._modern:
            self._write(b"HTTP/1.1 100 Continue\r\n\r\n")
        self._input.allow(2 * limit, PATIENCE_SECONDS, too_large)
        body = bytearray()
        for piece in self._pieces():
            if self._chunked_input and len(body) <= FREE_BYTES < len(body) + len(piece):
                began = time.monotonic()
                self._reserve(limit)
                self._input.extend(time.monotonic() - began)
            body += piece
            if len(body) > limit:
                raise too_large
            self._input.extend(len(piece) / _SLOWEST_UPLOAD)
        self._unread, self.size = False, len(body)
        return body

    def _pieces(self) -> Iterator[bytes]:
        if self._chunked_input:
            return wire.chunks(self._source)
        return wire.exactly(self._source, self._length or 0)

    def _reserve(self, size: int) -> None:
        if not self._budget.take(size):
            raise busy("too many large requests are in progress")
        self._held.callback(self._budget.give_back, size)

    def respond(
        self,
        status: int,
        kind: str,
        body: bytes | list[bytes] | None,
        headers: dict[str, str] | None = None,
    ) -> None:
        """Send a whole response, or with no body the head of one that `send` continues."""
        headers = {"Content-Type": kind, **(headers or {})}
        pieces = [body] if isinstance(body, bytes) else body
        self._chunked = pieces is None and self._modern
        if pieces is not None:
            headers["Content-Length"] = str(sum(map(len, pieces)))
        elif self._chunked:
            headers["Transfer-Encoding"] = "chunked"
        if self._last or self._unread:
            self._last, headers["Connection"] = True, "close"
        self.responded = True
        self._metrics.request(self.route, status, time.monotonic() - self._began)
        head = _head(status, self._id, headers)
        self._write(head, *(pieces if pieces and self.method != "HEAD" else ()))

    def send(self, *pieces: bytes) -> None:
        """Send more of the body. No data ends it."""
        if self._chunked:
            self._write(b"%x\r\n" % sum(map(len, pieces)), *pieces, b"\r\n")
        else:
            self._write(*pieces)

    def gone(self) -> bool:
        """Whether the client has closed the connection."""
        self._connection.settimeout(0)
        try:
            return not self._connection.recv(1, socket.MSG_PEEK)
        except BlockingIOError:
            return False

    def _write(self, *pieces: bytes) -> None:
        """Large pieces are not copied, since many streams may be sending the same one."""
        if self._connection.gettimeout() != PATIENCE_SECONDS:
            self._connection.settimeout(PATIENCE_SECONDS)
        for data in [b"".join(pieces)] if sum(map(len, pieces)) <= _SLICE else pieces:
            for start in range(0, len(data), _SLICE):
                self._connection.sendall(memoryview(data)[start : start + _SLICE])
