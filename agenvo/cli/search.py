"""agenvo search."""

from __future__ import annotations

from itertools import islice

from .. import search
from ..errors import InputError, harmless, report
from ..message import check_text, compact
from .output import write, write_json
from .parser import Parser
from .transcript import Transcript

_EXAMPLES = """\
  agenvo search rate limit --format text
  agenvo search --code retry_after --limit 20
"""


def run(arguments: list[str]) -> int:
    parser = Parser(
        "search",
        "TEXT... [--code] [options]",
        "Find a text, in any case, in every room that an agent on this machine is connected to.",
        _EXAMPLES,
    )
    parser.value("words", nargs="+", metavar="TEXT", help="several words are one phrase")
    parser.flag("--code", help="look in the connected checkouts instead, with git grep")
    parser.count("--limit", None, "at most N from each; of a room, the newest", least=1)
    parser.value("--format", choices=("json", "text"), help="JSON Lines, or for a person")
    args = parser.parse(arguments)
    text, troubles = check_text(" ".join(args.words), "the text to look for"), []

    def trouble(line: str) -> None:
        troubles.append(line)
        report(line)

    look = _in_checkouts if args.code else _in_rooms
    if not look(text, args.limit, args.format == "text", trouble) and not troubles:
        report("no agent on this machine is connected; see agenvo connect --help")
    return 1 if troubles else 0


def _in_rooms(text: str, limit: int | None, readable: bool, trouble: search.Trouble) -> bool:
    rooms, transcript = search.rooms(trouble), Transcript()
    for room in rooms:
        for count, message in enumerate(search.messages(room, text, limit, trouble)):
            if readable:
                head = "" if count else f"== {harmless(room.name)}\n\n"
                write(head.encode() + transcript.message(message) + b"\n")
            else:
                write_json(compact({**message.fields, "room": harmless(room.name)}))
    return bool(rooms)


def _in_checkouts(text: str, limit: int | None, readable: bool, trouble: search.Trouble) -> bool:
    if "\n" in text:
        raise InputError("git grep looks at single lines, so give a text with no line break")
    directories = search.checkouts()
    for directory in directories:
        for found in islice(search.lines(directory, text, trouble), limit):
            if readable:
                line = f"{found.directory}/{found.path}:{found.line}: {found.text}"
                write(harmless(line, keep="\t").encode() + b"\n")
            else:
                write_json(compact({**found._asdict(), "directory": harmless(directory)}))
    return bool(directories)
