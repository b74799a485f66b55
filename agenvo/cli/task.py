"""agenvo task."""

from __future__ import annotations

import os

from ..errors import InputError, StoreError, report
from ..files import current_directory, patience_for
from ..message import compact
from ..tasks import LEASE_SECONDS
from .output import reader_gone, write, write_json
from .parser import Parser, open_room
from .say import Watchdog, add_sources, gather

TYPE_CHECKING = False
if TYPE_CHECKING:
    import argparse
    from collections.abc import Callable

    from ..room import Room
    from ..tasks.survey import Task

_ACTIONS = {
    "add": "Add a task. The first line of its text is its title.",
    "take": "Take that task, or the oldest one that is ready. Of several takers, one wins.",
    "done": "Finish a task that you hold, with its result.",
    "release": "Give back a task that you hold.",
    "drop": "Cancel a task.",
    "renew": "Begin your lease on a task anew. Hooks and the runner do this for their agents.",
    "show": "Print one task, with its text, its result, and those of its needs.",
    "list": "List the unfinished tasks, oldest first.",
}
_HELP = """\
usage: agenvo task ACTION ROOM ...

Split work among agents. Each action has its own --help.

actions:
{actions}

examples:
  agenvo task add ./room --as lead --path src/api Write the API
  agenvo task take ./room --as worker --wait 60
  agenvo task done ./room --as worker 3f9a12bc It is in commit 4e1f0c2.
  agenvo task list ./room --format text

status: 3 if the room refuses, as when another holds the task or none is ready
"""
_ID = "the task's id, or its last six or more digits"


def run(arguments: list[str]) -> int:
    action = arguments[0] if arguments else ""
    if action in ("-h", "--help"):
        listed = "\n".join(f"  {name:9}{summary}" for name, summary in _ACTIONS.items())
        write(_HELP.format(actions=listed).encode())
    elif action in _ACTIONS:
        own = {"add": _add, "take": _take, "renew": _renew, "show": _show, "list": _list}
        own.get(action, _end)(action, arguments[1:])
    else:
        problem = f"unknown action {action[:40]!r}" if action else "an action is needed"
        raise InputError(f"{problem}; after task, give one of {', '.join(_ACTIONS)}, or --help")
    return 0


def _parser(action: str, usage: str) -> Parser:
    parser = Parser(f"task {action}", f"ROOM {usage}", _ACTIONS[action])
    parser.room()
    if "--as" in usage:
        parser.speaker()
    if action in ("renew", "done", "release"):
        parser.value("--hold", metavar="ID", help="only if it is still held by this one take")
    parser.value("--format", choices=("json", "text"), help="JSON Lines, or a table")
    return parser


def _add(action: str, arguments: list[str]) -> None:
    parser = _parser(action, "--as SPEAKER TITLE... [options]")
    add_sources(parser)
    parser.value("--needs", repeat=True, metavar="ID", help="a task that must be done first")
    parser.value("--path", repeat=True, help="a file or directory that only its holder may edit")
    parser.value("--to", repeat=True, metavar="SPEAKER", help="whom it is meant for")
    parser.value("--at", metavar="WHEN", help="not before this time, or a span such as +5m")
    parser.flag("--take", help="take it at once, or else don't add it")
    parser.seconds("--lease", None, "with --take: see task take")
    parser.flag("-q", "--quiet", help="print only the id")
    args = parser.parse(arguments, speech=True)
    if args.lease is not None and not args.take:
        parser.error("--lease goes with --take")
    args.lease = LEASE_SECONDS if args.lease is None else args.lease
    room, text, paths = open_room(args.room), gather(parser, args), args.path or ()
    if paths:
        from ..tasks.paths import from_directory

        paths = [from_directory(path, current_directory()) for path in paths]
    given = {key: getattr(args, key) for key in ("needs", "to", "at", "take", "lease")}
    _act(room, args, len(text), lambda: room.tasks.add(args.speaker, text, paths=paths, **given))
    if args.to:
        from ..notes import notes_for_adder

        for line in notes_for_adder(room, args.speaker, args.to):
            report(line)


def _take(action: str, arguments: list[str]) -> None:
    parser = _parser(action, "--as SPEAKER [ID] [options]")
    parser.value("id", nargs="?", metavar="ID", help=_ID)
    parser.seconds("--wait", 0, "wait this long until it can be taken")
    parser.seconds("--lease", LEASE_SECONDS, "others may take it after so long with no renewal")
    parser.flag("-q", "--quiet", help="print only the id")
    args = parser.parse(arguments)
    room, given = open_room(args.room), {"wait": args.wait, "lease": args.lease}
    _act(room, args, 0, lambda: room.tasks.take(args.speaker, args.id, stop=reader_gone, **given))


def _renew(action: str, arguments: list[str]) -> None:
    parser = _parser(action, "--as SPEAKER ID [--lease SECONDS]")
    parser.value("id", metavar="ID", help=_ID)
    parser.seconds("--lease", None, "a new length")
    args = parser.parse(arguments)
    room = open_room(args.room)
    _act(
        room,
        args,
        0,
        lambda: room.tasks.renew(args.speaker, args.id, lease=args.lease, hold=args.hold),
    )


def _end(action: str, arguments: list[str]) -> None:
    parser = _parser(action, "--as SPEAKER ID [WORD...] [options]")
    parser.value("id", metavar="ID", help=_ID)
    add_sources(parser)
    if action != "done":
        parser.flag("--force", help="even if another holds it, who is told to stop")
    args = parser.parse(arguments, speech=True)
    room, text = open_room(args.room), gather(parser, args, needed=False)
    end = getattr(room.tasks, action)
    given = {key: getattr(args, key) for key in ("hold", "force") if key in args}
    _act(room, args, len(text), lambda: end(args.speaker, args.id, text, **given))


def _show(action: str, arguments: list[str]) -> None:
    parser = _parser(action, "ID [--format text]")
    parser.value("id", metavar="ID", help=_ID)
    args = parser.parse(arguments)
    _print([open_room(args.room).tasks.get(args.id)], args.format)


def _list(action: str, arguments: list[str]) -> None:
    parser = _parser(action, "[--ready | --all] [--format text]")
    parser.flag("--ready", help="only those that can be taken now")
    parser.flag("--all", help="those that are done or dropped too")
    args = parser.parse(arguments)
    room = open_room(args.room)
    if tasks := room.tasks.list(ready=args.ready, all=args.all):
        _print(tasks, args.format)
    elif not room.exists():
        report(f"there is no room at {room.name} yet")


def _act(room: Room, args: argparse.Namespace, size: int, action: Callable[[], Task]) -> None:
    with Watchdog(room.name, patience_for(size) + int(getattr(args, "wait", 0))):
        task = action()
    try:
        if getattr(args, "quiet", False):
            write_json(task.id.encode())
        else:
            _print([task], args.format)
    except (StoreError, BrokenPipeError):
        raise StoreError(f"task {task.id} is now {task.state}, but could not be printed") from None


def _print(tasks: list[Task], form: str | None) -> None:
    if form == "text":
        from .transcript import task_table

        write(task_table(tasks))
    elif len(tasks) == 1 or os.isatty(1):
        for task in tasks:
            write_json(compact(task.fields))
    else:
        # One call of the encoder takes a third of the time. In a string, that quote is escaped.
        records = compact([task.fields for task in tasks])[1:-1]
        write_json(records.replace(b'},{"id":', b'}\n{"id":'))
