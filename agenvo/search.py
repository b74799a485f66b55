"""Looking through every room, or every checkout, that is connected on this machine."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from .connections import everyone
from .connections.checkout import Checkout
from .errors import AgenvoError, StoreError
from .inbox.registry import enrolled
from .message import Message
from .room import Room

Trouble = Callable[[str], None]
_LONGEST_LINE = 500


class Line(NamedTuple):
    directory: str
    path: str
    line: int
    text: str


def rooms(trouble: Trouble) -> list[Room]:
    """Return each room once. Of a bucket, only a connection tells where its server is."""
    places, withheld = {}, {}
    for each in everyone():
        if line := each.withheld():
            withheld[each.identity] = line
        else:
            places[each.identity or each.room] = each.room
    for identity in sorted(withheld.keys() - places.keys()):
        trouble(withheld[identity])
    places.update({room: room for room, _, _ in enrolled(None) if os.path.isdir(room)})
    found = {}
    for identity, location in sorted(places.items()):
        try:
            room = Room(location, hurried=True, traceless=True)
            if "://" in location and room.identity != identity:
                trouble(f"{identity} is not searched: set the variables that it was connected with")
            else:
                found[room.identity] = room
        except AgenvoError as error:
            trouble(str(error))
    return list(found.values())


def messages(room: Room, text: str, last: int | None, trouble: Trouble) -> Iterator[Message]:
    try:
        yield from room.hear(None, all=True, grep=text, last=last)
        if os.path.isabs(room.name) and not room.exists():
            trouble(f"the room {room.name} has gone; see agenvo status")
    except StoreError as error:
        trouble(str(error))


def checkouts() -> list[str]:
    return sorted({each.directory for each in everyone()})


def lines(directory: str, text: str, trouble: Trouble) -> Iterator[Line]:
    """Yield the lines that hold this text, in any case, in the files that git does not ignore."""
    # A checkout's settings must start no program, and the caller's must not name another checkout.
    environment = {key: each for key, each in os.environ.items() if not key.startswith("GIT_")}
    command = ["git", "-c", "core.fsmonitor=false", "-C", directory, "grep", "-z"]
    command += ["--untracked"] if Checkout(directory).git else ["--no-index", "--exclude-standard"]
    command += ["--no-color", "--no-column", "--no-recurse-submodules", "-nIiF", "-e", text]
    try:
        git = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={**environment, "LC_ALL": "C.UTF-8"},
        )
    except OSError as error:
        raise StoreError(f"can't run git: {error.strerror}; install it") from None
    with git, ThreadPoolExecutor(1) as pool:
        assert git.stdout and git.stderr
        complaint = pool.submit(git.stderr.read)
        try:
            record = b""
            for piece in git.stdout:
                record += piece
                if record.count(b"\0") >= 2:  # a path may have a line break
                    path, number, found = record.decode(errors="replace").split("\0", 2)
                    yield Line(directory, path, int(number), _around(found.rstrip("\r\n"), text))
                    record = b""
            if git.wait() > 1:
                reason = complaint.result().decode(errors="replace").strip().partition("\n")[0]
                trouble(f"{directory} is not searched: {reason}")
        finally:
            git.kill()


def _around(line: str, text: str) -> str:
    """Return the part of a very long line that has the text."""
    if len(line) <= _LONGEST_LINE:
        return line
    start = max(0, line.lower().find(text.lower()) - _LONGEST_LINE // 4)
    return f"…{line[start : start + _LONGEST_LINE]}…"
