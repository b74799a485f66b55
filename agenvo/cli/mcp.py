"""agenvo mcp."""

from __future__ import annotations

import argparse

from .. import connections
from ..clients import NAME_VARIABLE, NAMES, client_called
from ..clients.variables import drop_unset
from ..doors.mcp import Server
from ..doors.mcp.tools import Tools
from ..files import current_directory
from ..inbox import Inbox
from ..inbox.seat import lineage
from .output import write
from .parser import Parser, open_room
from .seat import add_seat, as_connected, check_seat, take_seat


def run(arguments: list[str]) -> int:
    parser = Parser(
        "mcp",
        "ROOM --as SPEAKER [options]",
        "Serve the tools say, hear, task, who and join to an MCP client, on stdin and stdout.",
    )
    add_seat(parser, connectable=True)
    args = check_seat(parser, parser.parse(arguments))
    drop_unset()
    finder = _Finder(args)
    if not finder.owner:
        finder.inbox("")  # bad arguments are refused at once
    with open(0, "rb", closefd=False) as source:
        Server(Tools(finder.inbox, lineage()), write).serve(source)
    return 0


class _Finder:
    """Finds the inbox anew for each call, since a checkout may move or be connected again."""

    def __init__(self, args: argparse.Namespace) -> None:
        self._args = args
        self.owner: str = args.connected or _written_for(args)  # whose settings started us
        self._known: dict[str, Inbox] = {}

    def inbox(self, caller: str) -> Inbox | None:
        args = self._args
        if self.owner:
            # A client that borrows another's settings gets its own connection, or none.
            client = client_called(caller) or self.owner
            if client in NAMES and (connection := connections.find(current_directory(), client)):
                args = as_connected(args, connection)
            elif args.connected or client != self.owner:
                return None
        if (key := repr(args)) not in self._known:
            self._known[key] = take_seat(args, open_room(args.room))
        return self._known[key]


def _written_for(args: argparse.Namespace) -> str:
    """Return the client into whose project files release 1.0.0 put this server, or ''."""
    if args.as_env != NAME_VARIABLE:
        return ""
    from ..clients.project_files import connections as in_project

    for each in in_project(current_directory()):
        if (each.room, each.speaker) == (args.room, args.speaker):
            return each.client
    return ""
