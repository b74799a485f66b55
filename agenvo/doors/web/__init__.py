"""A live page for people, and HTTP for agents that can't mount the room."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager

from ...errors import StoreError
from ...room import Room
from .routes import Routes
from .server import Server


@contextmanager
def open_server(room: Room, host: str, port: int, token: str) -> Iterator[Server]:
    """Bind the address and watch the room. The caller runs `serve_forever`."""
    next(room.hear(None, all=True, last=1), None)  # to see that it opens
    with closing(Routes(room, token)) as routes:
        routes.hub.wait(0, 5)
        try:
            server = Server(host, port, routes.handle, routes.metrics)
        except (OSError, UnicodeError) as error:
            cause = getattr(error, "strerror", error)
            raise StoreError(
                f"can't listen on {host} port {port}: {cause}; choose another with --host or --port"
            ) from None
        threading.Thread(target=routes.overview.prepare, daemon=True).start()
        with server:
            yield server
