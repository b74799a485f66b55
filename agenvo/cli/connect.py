"""agenvo connect."""

from __future__ import annotations

import argparse
import os

from ..clients import NAMES, dialect
from ..clients.launcher import LONGEST_WAIT
from ..clients.settings import lay_out
from ..connections import Connection
from ..doors.connect import Change, alone, keepable, usual_room
from ..errors import StoreError, harmless, report, shown
from ..files import current_directory, read_file, state_folder
from ..inbox import Inbox
from ..inbox.brake import MAX_TURNS
from ..message import load
from ..status.setup import rivals
from ..tokens import issuer
from .output import write
from .parser import Parser, open_room

_EXAMPLES = """\
  agenvo connect claude --as author
  agenvo connect codex ~/rooms/review --as reviewer --wait 300
  agenvo connect codex --remove
"""


def run(arguments: list[str]) -> int:
    args = _parse(arguments)
    inbox, closing = None, []
    with alone():
        change = Change(current_directory(), args.client)
        if args.prune:
            change.prune()
        elif args.remove:
            change.take_old(from_above=True)
            change.disconnect()
        else:
            change.take_old(from_above=False)
            inbox = _connect(change, args)
            closing = [
                f"\n{args.client} in {change.checkout.root} {'would be' if args.dry_run else 'is'} "
                f"{shown(args.speaker)} in the room {inbox.room.name}",
                dialect(args.client).TRUST,
                "If it stays silent, agenvo status tells why.",
            ]
            if inbox.room.served:
                closing.insert(1, "The token is not saved: start the client with AGENVO_TOKEN set.")
        lines = _describe(change, args.dry_run)
        if not args.dry_run:
            change.make()
    if inbox and change.after and not args.dry_run:
        _open(inbox)
        for problem, remedy in rivals(change.after):
            change.remarks.append(f"Note: {problem}; {remedy}.")
    write(harmless("\n".join([*lines, *change.remarks, *closing, ""]), keep="\n\t").encode())
    return 0


def _connect(change: Change, args: argparse.Namespace) -> Inbox:
    location = usual_room(change.checkout) if args.room is None else args.room
    room = open_room(location)
    room.check_speaker(args.speaker)
    inbox = Inbox(room, args.speaker, args.cursor, from_start=args.from_start)
    connection = Connection(
        room=keepable(location, room),
        identity="" if os.path.isabs(room.identity) else room.identity,
        issuer=issuer(room.access[1]),
        speaker=args.speaker,
        cursor=inbox.cursor.path if args.cursor else "",
        from_start=args.from_start,
        audit=keepable(args.audit, open_room(args.audit)) if args.audit else "",
        wait=args.wait,
        wake=not args.no_wake,
        max_turns=args.max_turns,
    )
    change.connect(connection)
    return inbox


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = Parser(
        "connect",
        "CLIENT [ROOM] --as SPEAKER [options]",
        "Give an agent client a room and a name, whenever it is started in this checkout.",
        _EXAMPLES,
    )
    parser.value("client", choices=NAMES, metavar="CLIENT", help=", ".join(NAMES))
    where = "a directory or a URI; by default, one for all of this repository's worktrees"
    parser.value("room", kind=str, nargs="?", metavar="ROOM", help=where)
    parser.speaker(required=False)
    parser.value("--cursor", kind=str, metavar="FILE", help="keep the name's inbox in this file")
    parser.flag("--from-start", help="give a new name the room's whole history")
    parser.count("--max-turns", MAX_TURNS, "turns that the agent may take unattended", least=1)
    parser.seconds("--wait", 0, "how long the agent waits for a message when it stops")
    parser.value("--audit", kind=str, metavar="ROOM", help="record the agent's doings there")
    parser.flag("--no-wake", help="leave an idle agent asleep")
    parser.flag("--dry-run", help="show the changes without making them")
    parser.flag("--remove", help="take out what connect put in")
    parser.flag("--prune", help="forget the client's checkouts that have gone")
    args = parser.parse(arguments)
    if args.remove and args.prune:
        parser.error("give --remove and --prune one at a time")
    if args.speaker is None and not (args.remove or args.prune):
        parser.error("--as is required, unless --remove or --prune is given")
    if args.wait > LONGEST_WAIT:
        parser.error(f"--wait is at most {LONGEST_WAIT} seconds, a week")
    return args


def _describe(change: Change, dry_run: bool) -> list[str]:
    """Return a line for each file that changes, other than our own records."""
    would = "would " if dry_run else ""
    lines = [f"{would}write {each.file}" for each in change.exclusions if each.file]
    for path, data in change.files.changes.items():
        ours = path.startswith(state_folder()) or os.path.basename(path) == ".gitignore"
        if not ours and os.path.dirname(path) not in change.checkout.mark_folders():
            lines.append(f"{would}{'remove' if data is None else 'write'} {path}")
            if dry_run and data and path.endswith((".json", ".toml")):
                lines += _difference(path, data)
    if not (lines or change.files.changes or change.saves()):
        return ["nothing to change"]
    if change.before and change.files.read(change.before.path) is None:
        lines.append(f"{would}disconnect {change.before.client} in {change.before.directory}")
    return lines


def _open(inbox: Inbox) -> None:
    """From now on the name is known to senders, and all that is said is kept for it."""
    try:
        with inbox as state:
            state.hosted, state.room_inode = True, inbox.room_inode()
        inbox.open()
    except StoreError as error:
        report(f"{error} (the agent will start from when it first reaches the room)")


def _difference(path: str, data: bytes) -> list[str]:
    """Return the lines that would be new. The others may hold the user's secrets."""

    def lines(text: bytes) -> list[str]:
        return [line.rstrip(",") for line in text.decode(errors="replace").splitlines()]

    old = read_file(path) if os.path.exists(path) else b""
    known = set(lines(old))
    if path.endswith(".json") and old.strip():  # a line may be new only by its layout
        known.update(lines(lay_out(load(old), old)))
    return [f"  + {line}" for line in lines(data) if line not in known]
