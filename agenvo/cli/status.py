"""agenvo status."""

from __future__ import annotations

from typing import Any

from ..errors import harmless, report
from ..message import compact
from ..status.agents import look_here, survey
from .output import write, write_json
from .parser import Parser, open_room

_COLUMNS = ("speaker", "client", "state", "unheard", "wakeable", "directory", "room")


def run(arguments: list[str]) -> int:
    parser = Parser(
        "status",
        "[ROOM] [--format text]",
        "Tell why an agent is silent: the state of each one on this machine, and its problems.",
    )
    parser.room(required=False)
    parser.value("--format", choices=("json", "text"), help="JSON Lines, or a table")
    args = parser.parse(arguments)
    room = None if args.room is None else open_room(args.room, hurried=True, traceless=True)
    for trouble in look_here():
        report(trouble)
    agents = [agent.fields() for agent in survey(room)]
    if not agents:
        where = f" to {room.name}" if room else ""
        report(f"no agent on this machine is connected{where}; see agenvo connect --help")
    elif args.format == "text":
        write("".join(_table(agents)).encode())
    else:
        for agent in agents:
            write_json(compact(agent))
    return 0


def _table(agents: list[dict[str, Any]]) -> list[str]:
    rows = [[_cell(agent[column]) for column in _COLUMNS] for agent in agents]
    head = [column.upper() for column in _COLUMNS]
    widths = [min(60, max(map(len, column))) for column in zip(head, *rows)]

    def line(cells: list[str]) -> str:
        return "  ".join(map(str.ljust, cells, widths)).rstrip() + "\n"

    lines = [line(head)]
    for agent, row in zip(agents, rows):
        lines.append(line(row))
        for each in agent["problems"]:
            lines.append(f"  problem: {each['problem']}\n")
            lines.append(f"  remedy:  {each['remedy']}\n")
    return lines


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "-" if value is None else harmless(str(value))
