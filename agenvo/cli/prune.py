"""agenvo prune."""

from __future__ import annotations

from .. import prune
from ..errors import InputError, report, shown
from ..message import compact
from ..when import PAST, moment
from .output import write_json
from .parser import Parser, open_room

_EXAMPLES = """\
  agenvo prune ./room --older-than 30d --dry-run
  agenvo prune ./room --id 3f9a12bc
"""


def run(arguments: list[str]) -> int:
    parser = Parser(
        "prune",
        "ROOM (--older-than WHEN | --id ID) [--dry-run]",
        "Delete old messages, except what ordering, unfinished tasks and agents here still need.\n"
        "Or delete one message, with the copies that agenvo has made of it on this machine.",
        _EXAMPLES,
    )
    parser.room()
    parser.value("--older-than", metavar="WHEN", help="a span such as 30d, or a date")
    parser.value("--id", help="one message's id, or its last six or more digits")
    parser.flag("--dry-run", help="only tell what would be deleted")
    args = parser.parse(arguments)
    if (args.older_than is None) == (args.id is None):
        parser.error("give either --older-than or --id")
    room = open_room(args.room)
    if args.id is None:
        plan = prune.older_than(room, moment(args.older_than, PAST, "--older-than"), args.dry_run)
    else:
        plan = prune.one(room, args.id, args.dry_run)
    if not plan.files and not room.exists():
        raise InputError(f"there is no room at {room.name}; check the path")
    summary = {
        "would_delete" if args.dry_run else "deleted": len(plan.files),
        "first": min(plan.files)[:36] if plan.files else None,
        "last": max(plan.files)[:36] if plan.files else None,
        "tasks": len(plan.tasks),
        "kept": {"order": plan.for_order, "tasks": plan.for_tasks, "unconfirmed": plan.for_agents},
    }
    write_json(compact(summary))
    for name in plan.for_agents:
        report(f"calls that {shown(name)} has not confirmed are kept; see agenvo status")
    if plan.stranded:
        report(f"tasks that need this one stay blocked ({plan.stranded}); drop them, and add anew")
    return 0
