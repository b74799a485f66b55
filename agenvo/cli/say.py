"""agenvo say: gathers the body from its sources."""

from __future__ import annotations

import _thread
import json
import os
import sys

from ..errors import InputError, StoreError, report, shown
from ..files import connections_folder, hung, patience_for
from ..message import MAX_BYTES, TOO_LARGE, Draft
from .output import write_json
from .parser import Parser, not_text, open_room, text

TYPE_CHECKING = False
if TYPE_CHECKING:
    import argparse

_EXAMPLES = """\
  agenvo say ./room --as author Draft is ready.
  git diff | agenvo say ./room --as author --to reviewer "Please review:" --stdin
  agenvo say ./room --as author -- --force is not needed
  cut -c2- <<'EOF' | agenvo say ./room --as author --stdin
  |Behind a bar, any line is safe: `code`, $variables, "quotes", even
  |EOF
  EOF
"""


def run(arguments: list[str]) -> int:
    parser = Parser(
        "say",
        "ROOM --as SPEAKER [WORD...] [options]",
        "Add a message to a room, making the room if need be, and print the message.\n"
        "Words, bodies, files and stdin are joined by newlines, in that order.",
        _EXAMPLES,
    )
    parser.room()
    parser.speaker()
    add_sources(parser)
    parser.value("--to", repeat=True, metavar="SPEAKER", help="address it; others still hear it")
    parser.value("--reply-to", metavar="ID", help="the message that this one answers")
    parser.flag("--fyi", help="mark it as needing no answer")
    parser.flag("-q", "--quiet", help="print only the id")
    args = parser.parse(arguments, speech=True)

    room = open_room(args.room)
    body = gather(parser, args)
    with Watchdog(room.name, patience_for(len(body))):
        reply_to = room.resolve(args.reply_to, "reply-to")
        draft = Draft(args.speaker, body, args.to, reply_to, args.fyi)
        made = os.path.isabs(room.name) and not room.exists()
        message = room.publish(draft)
    try:
        write_json(message.id.encode() if args.quiet else message.line)
    except (StoreError, BrokenPipeError):
        raise StoreError(f"stored {message.id} but could not print it; don't resend") from None
    if made or args.to:
        line = "the message is stored, but a disk no longer answers"
        with Watchdog(room.name, patience_for(0), line, status=0):
            if made:
                _note_if_connected(room.identity)
            if args.to:
                from ..notes import notes_for_sender

                for line in notes_for_sender(room, message):
                    report(line)
    return 0


class Watchdog:
    """Ends the process if a directory's mount stops answering, which no exception could."""

    def __init__(self, room: str, seconds: int, line: str = "", status: int = 1) -> None:
        self._room, self._seconds, self._line, self._status = room, seconds, line, status
        self._working = _thread.allocate_lock()

    def __enter__(self) -> None:
        self._working.acquire()
        try:
            if os.path.isabs(self._room):  # an object store has its own time-outs
                _thread.start_new_thread(self._watch, ())
        except RuntimeError:
            pass  # no thread is left, and the say matters more

    def __exit__(self, *_: object) -> None:
        self._working.release()

    def _watch(self) -> None:
        # Second by second, so that the time for which we are suspended does not count.
        if not any(self._working.acquire(timeout=1) for _ in range(self._seconds)):
            report(self._line or hung(self._room, self._seconds))
            os._exit(self._status)


def _note_if_connected(room: str) -> None:
    if not os.path.isdir(connections_folder()):
        return  # without loading what reads them
    from ..connections import everyone

    if names := [each.speaker for each in everyone() if each.room == room]:
        report(
            f"the room of {shown(names[0])} had gone, and is now made anew; "
            "if it had only moved, connect its agents with the new path"
        )


def _body(value: str) -> tuple[str, str]:
    if value in ("-", "@-"):
        return "file", "-"
    return ("mention", value[1:]) if value.startswith("@") else ("text", text(value))


def add_sources(parser: Parser) -> None:
    parser.value("words", nargs="*", default=[], metavar="WORD", help="text; - alone is stdin")
    parser.value(
        "-b", "--body", kind=_body, repeat=True, metavar="TEXT", help="text, @FILE, or - for stdin"
    )
    parser.value("-f", "--file", kind=str, repeat=True, help="a file's text, or - for stdin")
    parser.flag("--stdin", help="read text from stdin")


def gather(parser: Parser, args: argparse.Namespace, needed: bool = True) -> str:
    """Return the text of the arguments that `add_sources` has added."""
    sources: list[tuple[str, str]] = []
    if args.words == ["-"] and not parser.literal:
        sources.append(("file", "-"))
    elif args.words:
        sources.append(("text", " ".join(args.words)))
    sources += args.body
    sources += [("file", path) for path in args.file + ["-"] * args.stdin]
    if needed and not sources:
        raise InputError("there is nothing to say; give words, --body, --file or --stdin")
    if sources.count(("file", "-")) > 1:
        raise InputError("stdin can be read only once; ask for it once")
    chunks, size = [], 0
    for kind, value in sources:
        hint = "to send the text itself, give it as a word, not with --body"
        chunks.append(value if kind == "text" else read_text(value, hint * (kind == "mention")))
        size += len(chunks[-1])
        if size > MAX_BYTES:
            raise InputError(f"{TOO_LARGE}; send the path of a file instead")
    return "\n".join(chunks) if size else ""


def read_text(path: str, hint: str = "") -> str:
    """Return the text of a file, or of stdin for '-', without its byte order mark."""
    source = "stdin" if path == "-" else f"the file {shown(path)}"
    # UTF-16 can be twice the size of what is stored.
    most = 2 * MAX_BYTES + 4
    try:
        if path == "-" and sys.stdin is None:
            raise InputError("stdin is closed; give the text another way")
        with open(
            0 if path == "-" else os.path.expanduser(path), "rb", closefd=path != "-"
        ) as file:
            if path == "-" and os.name != "nt":
                os.set_blocking(0, True)  # or a slow pipe would look as if it had ended
            # Python refuses so large a read from a Windows console.
            data = file.read() if file.isatty() else file.read(most + 1)
    except OSError as error:
        raise InputError(
            f"can't read {source}: {error.strerror}; {hint or 'check the path'}"
        ) from None
    if len(data) > most:
        raise InputError(f"{source} is too large: {TOO_LARGE}; send its path instead")
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise InputError(not_text(source, error)) from None
