"""agenvo hook. Clients obey its status, so whatever goes wrong, that is 0."""

from __future__ import annotations

import _thread
import argparse
import os
import time

from ..clients import NAME_VARIABLE, NAMES, NUDGED, WAKE_SECONDS, client_of, dialect
from ..clients.client import EDIT, PROBE, STOP, Client, Event
from ..doors.hook import Hook, answer_under_runner
from ..errors import AgenvoError, InputError, explained, report
from ..files import current_directory
from ..inbox.brake import MAX_TURNS
from ..message import compact, load
from .output import reader_gone, write
from .parser import Parser, open_room
from .seat import add_seat, as_connected, check_seat, own_speaker, runner_above, take_seat

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..connections import Connection

_LARGEST_EVENT = 64 << 20
_LOCK_SECONDS = 2
_GUARD_SECONDS = 3


def run(arguments: list[str]) -> int:
    try:
        return _run(arguments)
    except (Exception, KeyboardInterrupt) as error:
        report(explained(error) or f"the hook failed: {error!r}")
        return 0


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = Parser(
        "hook",
        "ROOM --as SPEAKER [options]",
        "Answer one hook event of an agent client, read from stdin.\nagenvo connect sets this up.",
    )
    add_seat(parser, connectable=True)
    parser.value("--client", choices=NAMES, metavar="CLIENT", help="whose events these are")
    parser.seconds("--wait", 0, "at a stop, wait this long for a message")
    parser.seconds("--wake", 0, "wake the agent if one comes within this time")
    parser.flag("--waker", help="do nothing but that, as Claude Code's asyncRewake handler")
    parser.count("--max-turns", MAX_TURNS, "turns that the agent may take unattended", least=1)
    parser.count("--max-blocks", None, "stops to block in one turn")
    parser.value("--audit", kind=str, metavar="ROOM", help="record the agent's doings there")
    parser.value("--stay", help=argparse.SUPPRESS)
    parser.value("--renew", help=argparse.SUPPRESS)
    return check_seat(parser, parser.parse(arguments))


def _run(arguments: list[str]) -> int:
    args = _parse(arguments)
    if args.stay or args.renew:
        return _stay(args)
    event = _read_event()
    try:
        client = client_of(event, args.connected or args.client)
    except InputError:
        _audit(args, event)
        raise
    if client.moment == EDIT:
        _give_up_after(_GUARD_SECONDS, bool(args.connected))
    if client.imitated() or _is_superseded(arguments, client):
        return 0
    if client.moment == EDIT:
        _guard(args, client)
        return 0
    if args.connected:
        try:
            connection = _connection(type(client))
        except AgenvoError as error:
            if not args.waker:
                _tell(client, error)
            return 0
        if connection is None or (args.waker and not connection.wake):
            return 0
        connection.note_hook()
        if not args.waker:
            _end_after(60 + (connection.wait if client.moment == STOP else 0))
        args = as_connected(args, connection)
        if connection.wake and (args.waker or client.WAKER_LEFT_BEHIND):
            args.wake = WAKE_SECONDS
    if client.moment == PROBE:
        write(compact(client.assent()) + b"\n")
        return 0
    return _serve(args, client, arguments)


def _serve(args: argparse.Namespace, client: Client, arguments: list[str]) -> int:
    wakes = args.waker or (args.wake and client.moment == STOP)
    if not args.waker:
        _audit(args, client.event)
    if runner_above():
        answer_under_runner(take_seat(args, open_room(args.room), _LOCK_SECONDS), client)
    elif wakes and client.WAKER_IN_BACKGROUND:
        from ..doors.hook.wake import wake_in_background

        room = open_room(args.room, warn=lambda _: None)  # a waker's stderr goes to the model
        if wake_in_background(take_seat(args, room), client, args.wake):
            return NUDGED if args.connected else 2
    else:
        _answer(args, client, arguments)
    return 0


def _guard(args: argparse.Namespace, client: Client) -> None:
    """Print a denial, or nothing: any other answer might stand in for the person's permission."""
    from ..doors.hook.guard import objection

    try:
        directory = os.environ.get(client.DIRECTORY_VARIABLE) or client.event.text("cwd")
        if args.connected:
            if not (connection := _connection(type(client))):
                return
            args, directory = as_connected(args, connection), connection.directory
        room = open_room(args.room, warn=lambda _: None, hurried=True, traceless=True)
        reason = objection(take_seat(args, room), client, directory or current_directory())
    except AgenvoError:
        return  # the other events tell the person of it
    if reason:
        write(compact(client.denial(reason)) + b"\n")


def _give_up_after(seconds: float, connected: bool) -> None:
    """End with status 0, since Copilot CLI takes any other for a denial."""

    def give_up() -> None:
        time.sleep(seconds)
        os._exit(0)

    _thread.start_new_thread(give_up, ())
    # No thread runs during a request of OpenDAL's. A connected hook's command hides the status.
    if connected:
        _end_after(seconds + 0.2)


def _end_after(seconds: float) -> None:
    """A disk may hang. Plugins set no time-out, and a stop's allows the longest `--wait`."""
    import faulthandler

    faulthandler.dump_traceback_later(seconds, exit=True, file=os.open(os.devnull, os.O_WRONLY))


def _connection(client: type[Client]) -> Connection | None:
    from ..connections import find

    return find(os.environ.get(client.DIRECTORY_VARIABLE) or current_directory(), client.NAME)


def _is_superseded(arguments: list[str], client: Client) -> bool:
    """Whether this hook is one that a project's files hold, in a checkout with a connection.

    A merge can bring such files back, and two hooks would give the agent two names.
    """
    try:
        return (
            arguments[2:3] == [f"--as-env={NAME_VARIABLE}"]
            and _connection(type(client)) is not None
        )
    except AgenvoError:
        return False


def _stay(args: argparse.Namespace) -> int:
    from ..doors.hook.wake import stay_and_renew, stay_and_wake

    name, _, key = (args.stay or args.renew).partition(":")
    if args.connected:
        if not (connection := _connection(dialect(name))):
            return 0
        args, args.wake = as_connected(args, connection), WAKE_SECONDS
    inbox = take_seat(args, open_room(args.room))
    if args.stay:
        stay_and_wake(inbox, dialect(name), key, args.wake)
    else:
        stay_and_renew(inbox, key)
    return 0


def _audit(args: argparse.Namespace, event: Event) -> None:
    if args.audit:
        from ..doors.hook.audit import record

        try:
            runner = runner_above()
            speaker = runner[1] if runner else own_speaker(args)
            record(open_room(args.audit, hurried=True), speaker, event)
        except AgenvoError as error:
            report(f"not audited: {error}")


def _tell(client: Client, error: AgenvoError) -> None:
    if client.moment == PROBE:  # so that a plugin stays, and tells at the prompt
        write(compact(client.assent()) + b"\n")
    elif client.moment == client.TELLS_AT:
        write(compact(client.notice(f"agenvo: no messages can be delivered: {error}")) + b"\n")


def _answer(args: argparse.Namespace, client: Client, arguments: list[str]) -> None:
    try:
        inbox = take_seat(args, open_room(args.room, hurried=True), _LOCK_SECONDS)
    except AgenvoError as error:
        _tell(client, error)
        raise
    hook = Hook(
        inbox, client, write, wait=args.wait, max_blocks=args.max_blocks, max_turns=args.max_turns
    )
    hook.answer()
    session = hook.session
    if args.wake and client.WAKER_LEFT_BEHIND and session and client.needs_waker(session):
        from ..doors.hook.wake import leave_behind

        leave_behind("--stay", session, arguments)
    elif session and hook.needs_renewer():
        from ..doors.hook.wake import leave_behind

        leave_behind("--renew", session, arguments)


def _read_event() -> Event:
    """Read one JSON value, without waiting for the client to close the pipe after it."""
    data = bytearray()
    with open(0, "rb", closefd=False) as source:  # os.read would garble a Windows console's text
        while True:
            data += (chunk := source.read1(1 << 20))
            if len(data) > _LARGEST_EVENT:
                raise InputError("the event is over 64 MiB; messages wait for the next one")
            if not chunk or chunk.rstrip().endswith(b"}"):
                try:
                    return Event(load(bytes(data)), reader_gone)
                except InputError:
                    raise
                except ValueError as error:
                    if not chunk:
                        problem = f"a hook reads one JSON event on stdin, but got: {error}"
                        raise InputError(problem) from None
