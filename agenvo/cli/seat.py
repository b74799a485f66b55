"""The arguments that every agent door takes: a room, a name in it, and a cursor."""

from __future__ import annotations

import argparse
import json
import os

from ..clients import NAME_VARIABLE, NAMES, RUNNER_VARIABLE
from ..inbox import Inbox
from .parser import text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..connections import Connection
    from ..room import Room
    from .parser import Parser


def add_seat(parser: Parser, connectable: bool = False) -> None:
    """Add the arguments. A connectable door's then go through `check_seat`."""
    parser.room(required=not connectable)
    parser.speaker(required=not connectable)
    if connectable:
        told = "take all these from this checkout's connection"
        parser.value("--connected", choices=NAMES, metavar="CLIENT", help=told)
    parser.value("--as-env", metavar="VARIABLE", help="take the name from this, when it is set")
    parser.value("--cursor", kind=str, metavar="FILE", help="keep the name's inbox in this file")
    parser.flag("--from-start", help="give a new name the room's whole history")


def check_seat(parser: Parser, args: argparse.Namespace) -> argparse.Namespace:
    if args.connected and (args.room is not None or args.speaker is not None):
        parser.error("--connected takes the place of ROOM and --as")
    if not args.connected and (args.room is None or args.speaker is None):
        parser.error("ROOM and --as are required")
    return args


def as_connected(args: argparse.Namespace, connection: Connection) -> argparse.Namespace:
    """Return the arguments as if they had named all that the connection has."""
    args = argparse.Namespace(**vars(args))
    args.room, args.speaker, args.as_env = connection.room, connection.speaker, NAME_VARIABLE
    args.cursor, args.from_start = connection.cursor or None, connection.from_start
    args.audit, args.wait, args.max_turns = connection.audit, connection.wait, connection.max_turns
    return args


def runner_above() -> tuple[str, str, str] | None:
    """Return the room, the name and the cursor of the runner whose command we are part of."""
    try:
        room, speaker, path = map(str, json.loads(os.environ[RUNNER_VARIABLE]))
    except (KeyError, ValueError, TypeError):
        return None
    return room, speaker, path


def own_speaker(args: argparse.Namespace) -> str:
    return text(os.environ.get(args.as_env, "") if args.as_env else "") or str(args.speaker)


def take_seat(args: argparse.Namespace, room: Room, patience: float = 10) -> Inbox:
    """Return a door's inbox. Under a runner, that is the runner's, whatever the project says."""
    if runner := runner_above():
        return inbox_for(room, runner[1], None, args.from_start, patience)
    return inbox_for(room, own_speaker(args), args.cursor, args.from_start, patience)


def inbox_for(
    room: Room, speaker: str, path: str | None, from_start: bool, patience: float = 10
) -> Inbox:
    runner = runner_above()
    if path is None and runner and runner[:2] == (room.identity, speaker):
        path = runner[2]
    return Inbox(room, speaker, path, from_start=from_start, patience=patience)
