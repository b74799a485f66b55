"""Somebody else's JSON API."""

from __future__ import annotations

import _socket
import json
from typing import Any, NamedTuple

from ..errors import Outage, StoreError
from ..message import MAX_BYTES, load
from .address import Address
from .connection import Connection, reach
from .wire import Malformed

_CONNECT_SECONDS = 10


class Answer(NamedTuple):
    status: int
    headers: dict[str, str]
    data: bytes

    def value(self) -> Any:
        """Return the JSON, or None if it is none."""
        try:
            return load(self.data)
        except ValueError:
            return None

    def seconds(self, header: str) -> float | None:
        try:
            seconds = float(self.headers[header])
        except (KeyError, ValueError):
            return None
        return seconds if 0 <= seconds < 1e6 else None


class Service:
    """One request at a time. `remedy` is what to do if it can't be reached."""

    def __init__(self, address: Address, remedy: str) -> None:
        self.address, self._remedy = address, remedy
        self._connection: Connection | None = None

    def request(
        self, method: str, route: str, headers: dict[str, str], value: object, seconds: float
    ) -> Answer:
        """Raise Outage if no answer comes, or StoreError if none ever will."""
        kept = self._connection
        if not (kept and kept.reusable() and not kept.stirs(0)):
            kept = reach(self.address, min(seconds, _CONNECT_SECONDS), self._remedy)
        connection = self._connection = kept
        body = b"" if value is None else json.dumps(value, separators=(",", ":")).encode()
        headers = {**headers, **({"Content-Type": "application/json"} if body else {})}
        lines = "".join(f"{name}: {each}\r\n" for name, each in headers.items())
        try:
            connection.request(method, route, lines, body, seconds)
            data = bytearray()
            for piece in connection.pieces():
                data += piece
                if len(data) > MAX_BYTES:
                    raise StoreError(f"{self.address.name} sends over 32 MiB; check the address")
            return Answer(connection.status, connection.headers, bytes(data))
        except (OSError, Malformed) as error:
            connection.close()
            slow = isinstance(error, _socket.timeout)
            problem = f"gave no answer in {seconds:.0f} s" if slow else "broke off"
            raise Outage(f"{self.address.name} {problem}; {self._remedy}") from None

    def abandon(self) -> None:
        """From another thread, end the request that is under way."""
        connection, self._connection = self._connection, None
        if connection:
            connection.interrupt()
