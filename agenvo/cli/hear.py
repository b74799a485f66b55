"""agenvo hear."""

from __future__ import annotations

import os

from ..errors import report
from ..listener import FOR_EVER, patiently
from .output import for_terminal, reader_gone, write
from .parser import Parser, open_room
from .printer import Printer

TYPE_CHECKING = False
if TYPE_CHECKING:
    import argparse
    from collections.abc import Callable

    from ..message import Message
    from ..query import Query
    from ..room import Room

_EXAMPLES = """\
  agenvo hear ./room --as reviewer --after "$cursor"
  agenvo hear ./room --as reviewer --cursor reviewer.cursor --wait 60
  agenvo hear ./room --as reviewer --inbox --wait 60
  agenvo hear ./room --all --last 20 --follow --format text
"""
_LOOK_UPS = (
    "after",
    "last",
    "before",
    "id",
    "senders",
    "grep",
    "all",
    "thread",
    "since",
    "to",
    "unanswered",
)
_FILTERS = (*_LOOK_UPS, "limit", "for_me")
_NOT_WITH_INBOX = (*_LOOK_UPS, "follow", "format")


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = Parser(
        "hear",
        "ROOM --as SPEAKER [options]",
        "Print other speakers' messages as JSON Lines, in id order.",
        _EXAMPLES,
    )
    parser.room()
    parser.speaker(required=False)
    parser.value("--after", metavar="ID", help="only messages after this id, your cursor")
    parser.value("--cursor", kind=str, metavar="FILE", help="keep the cursor in this file")
    parser.flag("--inbox", help="for an agent: the next page of the inbox that its hooks use")
    parser.seconds("--wait", None, "wait this long for a message")
    parser.flag("--follow", help="print messages as they come, until interrupted")
    parser.value("--limit", kind=int, metavar="N", help="only the oldest N")
    parser.value("--last", kind=int, metavar="N", help="only the newest N")
    parser.value("--before", metavar="ID", help="only messages before this id")
    parser.value("--id", help="only this message")
    parser.value("--from", dest="senders", repeat=True, metavar="SPEAKER", help="only from these")
    parser.value("--grep", metavar="TEXT", help="only bodies that hold this text, in any case")
    parser.value("--to", repeat=True, metavar="SPEAKER", help="only messages addressed to these")
    parser.value("--thread", metavar="ID", help="only this message's thread, from its start")
    parser.value("--since", metavar="WHEN", help="only from a date on, or in a span such as 2h")
    parser.flag("--unanswered", help="only calls that wait for your answer; with --all, anyone's")
    parser.flag("--for-me", help="only messages that call on you")
    parser.flag("--all", help="your own messages too; --as is then optional")
    parser.value("--format", choices=("json", "text"), help="JSON Lines, or a transcript")
    args = parser.parse(arguments)
    if args.speaker is None and (args.for_me or not args.all):
        parser.error("--as is required" + ("" if args.for_me else ", unless --all is given"))
    if args.follow and args.wait is not None:
        parser.error("--follow waits for ever, so leave out --wait")
    for other in ("after", "last", "id"):
        if args.cursor is not None and getattr(args, other) is not None:
            parser.error(f"--{other} would take --cursor past unheard messages; use one of them")
    if args.inbox and any(
        getattr(args, each) != parser.get_default(each) for each in _NOT_WITH_INBOX
    ):
        parser.error("--inbox goes only with --wait, --for-me, --limit and --cursor")
    return args


def run(arguments: list[str]) -> int:
    args = _parse(arguments)
    room = open_room(args.room)
    filters = {key: getattr(args, key) for key in _FILTERS}
    seconds = FOR_EVER if args.follow else args.wait or 0
    query = patiently(lambda: room.query(args.speaker, **filters), seconds, report, reader_gone)
    heard = _page(room, args) if args.inbox else _stream(room, query, args)
    if not heard and not room.exists():
        report(f"there is no room at {room.name} yet")
    return 0


def _stream(room: Room, query: Query, args: argparse.Namespace) -> bool:
    """Print messages in order. Return whether there were any."""
    inbox = None
    if args.cursor is not None:
        from ..inbox import Inbox

        inbox = Inbox(room, args.speaker, args.cursor)
    with room.listen(query, FOR_EVER if args.follow else args.wait or 0) as listener:
        printer = Printer(listener, _renderer(args.format), inbox, query)
        try:
            while True:
                more = printer.print_new()
                if more and not args.follow:
                    report(f"more messages wait; hear again after {printer.last}")
                if printer.count == query.limit or (printer.count and not args.follow):
                    break
                if not listener.wait(reader_gone):
                    break
        except BrokenPipeError:
            if not args.follow:
                raise
            return True
    return bool(printer.count)


def _page(room: Room, args: argparse.Namespace) -> bool:
    """Print what a hook would give the model. Return whether there was anything."""
    from ..inbox.page import Style
    from ..inbox.registry import Registry
    from ..inbox.seat import NOTHING, Seat, conversation_of_shell, lineage
    from .seat import inbox_for

    printed = []

    def send(text: str, _: object) -> bool:
        if text != NOTHING:
            write(text.encode() + b"\n")
            printed.append(text)
        return True

    path = args.cursor if args.cursor is not None else Registry(room.identity).path_of(args.speaker)
    inbox = inbox_for(room, args.speaker, path, from_start=False)
    style = Style("run this command again", limit=args.limit)
    seat = Seat(inbox, lineage(), conversation_of_shell())
    seat.hear(send, style, args.wait or 0, args.for_me, reader_gone)
    return bool(printed)


def _renderer(form: str | None) -> Callable[[Message], bytes]:
    if form == "text":
        from .transcript import Transcript

        return Transcript().message
    if os.isatty(1):
        return lambda message: for_terminal(message.line)
    return lambda message: message.line
