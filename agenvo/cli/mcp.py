"""agenvo mcp."""

from __future__ import annotations

from ..doors.mcp import Server
from ..doors.mcp.tools import Tools
from .output import write
from .parser import Parser, open_room
from .seat import add_seat, take_seat


def run(arguments: list[str]) -> int:
    parser = Parser(
        "mcp",
        "ROOM --as SPEAKER [options]",
        "Serve the tools say, hear, who and join to an MCP client, on stdin and stdout.",
    )
    add_seat(parser)
    args = parser.parse(arguments)
    tools = Tools(take_seat(args, open_room(args.room)))
    with open(0, "rb", closefd=False) as source:
        Server(tools, write).serve(source)
    return 0
