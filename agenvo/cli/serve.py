"""agenvo serve."""

from __future__ import annotations

import os
import re
import secrets

from ..errors import InputError, harmless
from .output import write
from .parser import Parser, open_room


def own_token() -> str:
    """Return AGENVO_TOKEN, without the line end that a file may have given it."""
    given = os.environ.get("AGENVO_TOKEN", "").strip()
    if not re.fullmatch(r"[!-~]*", given):
        raise InputError("AGENVO_TOKEN must be ASCII with no spaces; choose another")
    return given


def run(arguments: list[str]) -> int:
    parser = Parser(
        "serve",
        "ROOM [--host HOST] [--port PORT]",
        "Serve a live page and an HTTP API for a room. Both need a bearer token:\n"
        "AGENVO_TOKEN, or a random one in the link that is printed.",
    )
    parser.room()
    parser.value("--host", default="127.0.0.1", help="the address to listen on (127.0.0.1)")
    parser.value("--port", kind=int, default=9876, help="the port, or 0 for a free one (9876)")
    args = parser.parse(arguments)
    if not 0 <= args.port <= 65535 or not args.host:
        parser.error("--port needs a number from 0 to 65535, and --host an address")
    given = own_token()
    from ..doors.web import open_server
    from ..doors.web.budget import return_freed_memory

    return_freed_memory()
    token = given or secrets.token_urlsafe(24)
    room = open_room(args.room)
    with open_server(room, args.host, args.port, token) as server:
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(args.host, args.host)
        link = f"http://{f'[{host}]' if ':' in host else host}:{server.server_address[1]}/"
        # After the #, the token is never sent to a server or a proxy as part of an address.
        link += " (the token is AGENVO_TOKEN)" if given else f"#token={token}"
        write(f"Serving {harmless(room.name)} at {link}\n".encode())
        server.serve_forever()
    return 0
