"""agenvo run."""

from __future__ import annotations

import shutil

from ..doors.runner import Runner
from ..doors.runner.worker import Worker
from ..errors import InputError
from ..inbox import Inbox
from ..inbox.brake import MAX_TURNS
from ..tasks import LEASE_SECONDS
from .parser import Parser, open_room
from .say import read_text
from .seat import add_seat, own_speaker

_EXAMPLES = """\
  agenvo run ./room --as reviewer --prompt reviewer.md -- claude -p
  agenvo run ./room --as tester --once -- codex exec --skip-git-repo-check -
  agenvo run ./room --as worker --tasks -- claude -p
"""


def run(arguments: list[str]) -> int:
    if arguments and arguments[0].startswith("--keep="):  # the runner starts us so for each turn
        from ..doors.runner.keeper import keep

        return keep(int(arguments[0].partition("=")[2]), arguments[1:])
    parser = Parser(
        "run",
        "ROOM --as SPEAKER [options] -- COMMAND...",
        "Wait for a message that calls on the speaker, pipe the new messages to COMMAND,\n"
        "and say what it prints as one reply to those who asked. No output means no reply.\n"
        "With --tasks, take tasks instead, and finish each with what COMMAND prints.",
        _EXAMPLES,
    )
    add_seat(parser)
    parser.value("command", kind=str, nargs="+", metavar="COMMAND", help="run with no shell")
    parser.flag("--tasks", help="be a worker: take tasks, and finish each with COMMAND's output")
    parser.seconds("--lease", None, f"with --tasks: see task take ({LEASE_SECONDS})")
    parser.flag("--once", help="take at most one turn, without waiting")
    parser.value("--prompt", kind=str, metavar="FILE", help="a role, put before the messages")
    parser.count("--context", 0, "earlier messages to add")
    parser.count("--max-turns", MAX_TURNS, "turns to take before ending", least=1)
    parser.count("--retries", 2, "further tries when the command fails")
    parser.seconds("--timeout", 1800, "how long one try may take")
    args = parser.parse(arguments)
    if parser.literal < len(args.command):
        parser.error("put -- before the command")
    if args.tasks and (args.context or args.from_start or args.cursor is not None):
        parser.error(
            "a worker hears no messages, so leave out --context, --cursor and --from-start"
        )
    if args.lease is not None and not args.tasks:
        parser.error("--lease goes with --tasks")
    program = shutil.which(args.command[0])
    if not program:
        raise InputError(f"there is no program {args.command[0]!r}; check its name and PATH")
    role = "" if args.prompt is None else read_text(args.prompt).strip()
    inbox = Inbox(open_room(args.room), own_speaker(args), args.cursor, from_start=args.from_start)
    inbox.room.check_speaker(inbox.speaker)
    command = [program, *args.command[1:]]
    runner: Runner | Worker
    if args.tasks:
        lease = LEASE_SECONDS if args.lease is None else args.lease
        runner = Worker(inbox, command, role, args.timeout, args.retries, lease)
    else:
        runner = Runner(inbox, command, role, args.context, args.timeout, args.retries)
    runner.run(args.max_turns, args.once)
    return 0
