"""agenvo connect."""

from __future__ import annotations

import os
from contextlib import suppress

from ..clients import NAMES, dialect
from ..clients.connection import Connection
from ..doors.connect import apply, plan, retire, seat_of, shareable
from ..errors import AgenvoError, StoreError, harmless, report
from ..inbox import Inbox
from ..inbox.brake import MAX_TURNS
from .output import write
from .parser import Parser, open_room

_EXAMPLES = """\
  agenvo connect claude ~/rooms/review --as author
  agenvo connect codex ~/rooms/review --as reviewer --wait 300
  agenvo connect codex --remove
"""


def run(arguments: list[str]) -> int:
    parser = Parser(
        "connect",
        "claude|codex|gemini ROOM --as SPEAKER [options]",
        "Set up the skill, hooks and MCP server for one client, in the current directory.",
        _EXAMPLES,
    )
    parser.value("client", choices=NAMES, help="the agent client")
    parser.value("room", kind=str, nargs="?", metavar="ROOM", help="a directory or a URI")
    parser.speaker(required=False)
    parser.value("--cursor", kind=str, metavar="FILE", help="in place of the one that doors share")
    parser.flag("--from-start", help="give a new name the room's whole history")
    parser.count("--max-turns", MAX_TURNS, "turns that the agent may take unattended", least=1)
    parser.seconds("--wait", 0, "how long the agent waits for a message when it stops")
    parser.value("--audit", kind=str, metavar="ROOM", help="record the agent's doings there")
    parser.flag("--no-wake", help="leave an idle agent asleep")
    parser.flag("--dry-run", help="show the changes without making them")
    parser.flag("--remove", help="take out what connect put in")
    args = parser.parse(arguments)
    connection = inbox = None
    lines = []
    if not args.remove:
        if args.room is None or args.speaker is None:
            parser.error("ROOM and --as are required, unless --remove is given")
        room = open_room(args.room)
        inbox = Inbox(room, args.speaker, args.cursor, from_start=args.from_start)
        connection = Connection(
            client=args.client,
            room=shareable(args.room, room.name),
            speaker=args.speaker,
            cursor=args.cursor and inbox.cursor.path,
            from_start=args.from_start,
            audit=args.audit and shareable(args.audit, open_room(args.audit).name),
            wait=args.wait,
            wake=not args.no_wake,
            max_turns=args.max_turns,
        )
    changes = plan(os.getcwd(), args.client, connection)
    for name, data in changes.items():
        verb = "remove" if data is None else "write"
        lines.append(f"would {verb} {name}" if args.dry_run else f"{verb} {name}")
        if args.dry_run and data and not name.endswith("SKILL.md"):
            lines += _difference(name, data)
    if not args.dry_run:
        before = seat_of(os.getcwd(), args.client)
        apply(os.getcwd(), changes)
        if before and before != seat_of(os.getcwd(), args.client):
            with suppress(AgenvoError):  # the old room may be out of reach
                if count := retire(os.getcwd(), args.client, before[0]):
                    lines.append(f"{count} running session(s) have left the room; restart them")
        if inbox:
            _open(inbox)
    lines = lines or ["nothing to change"]
    if connection:
        lines.append(f"\n{dialect(args.client).TRUST}")
        lines.append('For a second agent here, start another and tell it "join agenvo as NAME".')
    write(harmless("\n".join([*lines, ""]), keep="\n\t").encode())
    return 0


def _open(inbox: Inbox) -> None:
    """From now on the name is known to senders, and all that is said is kept for it."""
    try:
        with inbox as state:
            state.hosted = True
        inbox.open()
    except StoreError as error:
        report(f"{error} (the agent will start from when it first reaches the room)")


def _difference(name: str, data: bytes) -> list[str]:
    """Return the lines that would be new. The others may hold the user's secrets."""
    from pathlib import Path

    def lines(text: bytes) -> list[str]:
        return [line.rstrip(",") for line in text.decode(errors="replace").splitlines()]

    old = set(lines(Path(name).read_bytes())) if os.path.exists(name) else set()
    return [f"  + {line}" for line in lines(data) if line not in old]
