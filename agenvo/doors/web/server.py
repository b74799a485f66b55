"""Accepting connections: a thread for each, up to a limit, and a 503 for the rest."""

from __future__ import annotations

import os
import socket
import socketserver
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from .budget import Budget
from .exchange import Exchange, busy, whole_response
from .metrics import Metrics

MAX_CONNECTIONS = 512
_LINGER_SECONDS = 1.0
_MOST_LINGERING = 256


class Server(socketserver.TCPServer):
    allow_reuse_address = os.name != "nt"  # on Windows it would let others take the port
    request_queue_size = 2 * MAX_CONNECTIONS

    def __init__(
        self, host: str, port: int, answer: Callable[[Exchange], None], metrics: Metrics
    ) -> None:
        self._answer, self.metrics, self._budget = answer, metrics, Budget()
        self._places = threading.BoundedSemaphore(MAX_CONNECTIONS)
        self._turned_away: deque[tuple[float, socket.socket]] = deque()
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), socketserver.BaseRequestHandler)

    def get_request(self) -> tuple[socket.socket, Any]:
        try:
            return self.socket.accept()
        except OSError:
            time.sleep(0.01)  # with no descriptor left, the same connection is offered at once
            raise

    def process_request(self, request: Any, client_address: Any) -> None:
        if self._places.acquire(blocking=False):
            try:
                threading.Thread(target=self._serve, args=[request], daemon=True).start()
                return
            except (RuntimeError, MemoryError):  # no thread can start
                self._places.release()
        self.metrics.request("other", 503, 0)
        with suppress(OSError):
            request.setblocking(False)
            request.send(whole_response(busy("too many connections")))
            request.shutdown(socket.SHUT_WR)
        # Closing before its request has come would reset the connection, and lose our answer.
        self._turned_away.append((time.monotonic() + _LINGER_SECONDS, request))

    def service_actions(self) -> None:
        away = self._turned_away
        while away and (len(away) > _MOST_LINGERING or away[0][0] < time.monotonic()):
            with suppress(OSError), away.popleft()[1] as connection:
                connection.recv(1 << 16)

    def server_close(self) -> None:
        while self._turned_away:
            self._turned_away.pop()[1].close()
        super().server_close()

    def _serve(self, connection: socket.socket) -> None:
        try:
            with suppress(MemoryError), connection:
                Exchange(connection, self.metrics, self._budget).serve(self._answer)
        finally:
            self._places.release()
