"""What can be wrong with a connection before any message is sent."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from ..clients import dialect, project_files
from ..connections import Connection
from ..connections.checkout import Checkout
from ..errors import AgenvoError, StoreError, without_secrets
from ..files import read_file
from ..inbox import ROOM_GONE
from ..message import load
from ..room import Room

_PROJECT_FILES = ("settings.json", "settings.local.json", "config.toml")
_HOOKS_OFF = re.compile(rb'"disableAllHooks"\s*:\s*true|(?m:^hooks\s*=\s*false)')
_SERVER = re.compile(rb'"agenvo"\s*:\s*\{|mcp_servers\.agenvo\b')


class Problem(NamedTuple):
    problem: str
    remedy: str


def from_error(error: AgenvoError) -> Problem:
    """Our errors give the remedy after a semicolon."""
    problem, _, remedy = without_secrets(str(error)).partition("; ")
    return Problem(problem, remedy or "mend that")


def problems(connection: Connection, thorough: bool) -> Iterator[Problem]:
    client, directory = connection.client, connection.directory
    again = f"in {directory}, run: {_command(connection)}"
    if not connection.key:
        if lost := [path for path in connection.server if not os.path.exists(path)]:
            yield Problem(f"its hooks name {lost[0]}, which has gone", again)
        else:
            yield Problem("its room and name are in the project's own files", again)
        return
    if (checkout := Checkout(directory)).broken:
        yield Problem("its repository has moved", checkout.repair())
        return
    if not connection.mark():
        remedy = f"if it moved, run agenvo status there; if not, agenvo connect {client} --prune"
        yield Problem(f"its checkout is no longer at {directory}", remedy)
        return
    for written in connection.settings:
        if _read(written.path).count(b"--connected=") < written.commands:
            yield Problem(f"{written.path} no longer has all of agenvo's commands", again)
    yield from rivals(connection)
    if any(old.client == client for old in project_files.connections(directory)):
        yield Problem("the project's own files have another connection, which is ignored", again)
    if thorough and (failure := _failure(tuple(connection.server))):
        yield Problem(f"its agenvo does not run: {failure}", f"install it; then, {again}")
    elif not os.path.exists(connection.stamp):
        yield Problem("its hooks have never run", f"in {directory}: {dialect(client).TRUST}")


def rivals(connection: Connection) -> Iterator[Problem]:
    """Yield the settings that outrank ours."""
    client, directory = connection.client, connection.directory
    own = [written.path for written in connection.settings]
    local = [os.path.join(directory, f".{client}", name) for name in _PROJECT_FILES]
    local += [os.path.join(directory, name) for name in dialect(client).SHARED_SERVERS]
    for path in dict.fromkeys([*own, *local]):
        data = _read(path)
        if found := _HOOKS_OFF.search(data):
            yield Problem(f"{path} turns all hooks off", f"take {found[0].decode()} out of it")
        older = b"--as-env=" in data  # which gives way to the connection
        in_project = path not in own and _SERVER.search(data) and not older
        if in_project or _has_local_server(data, connection):
            problem = f"{path} gives this project another agenvo server, which gets its replies"
            yield Problem(problem, "take that server out, or rename it")


def _has_local_server(settings: bytes, connection: Connection) -> bool:
    """Claude Code keeps those in the user's file, for the main checkout and all its worktrees."""
    roots = (connection.directory, os.path.dirname(connection.repository))
    try:
        projects = load(settings)["projects"]
        return any("agenvo" in projects.get(root, {}).get("mcpServers", {}) for root in roots)
    except (ValueError, KeyError, TypeError, AttributeError):
        return False


def reach(connections: list[Connection], expected: str) -> Room:
    """Open the room that these connections share."""
    if all(each.withheld() for each in connections):
        raise StoreError(connections[0].withheld())
    room = Room(connections[0].room, hurried=True, traceless=True)
    if room.identity != expected:
        raise StoreError(
            f"it was connected to {expected}, but this shell's variables lead elsewhere; "
            "set them as they are for the agent"
        )
    return room


def check_room(room: Room) -> None:
    if room.is_away():
        raise StoreError(ROOM_GONE.format(room.name))
    if os.path.isabs(room.name) and not os.access(room.name, os.R_OK | os.W_OK | os.X_OK):
        raise StoreError(f"the room {room.name} is closed to you; allow reading and writing")


def identity(location: str) -> str:
    try:
        return Room(location).identity
    except AgenvoError:
        return without_secrets(location)


def _command(connection: Connection) -> str:
    """Return the command that made the connection. A URI's options are not for showing."""
    room = "ROOM" if "?" in connection.room else connection.room
    words = ["agenvo", "connect", connection.client, room, f"--as={connection.speaker}"]
    usual = Connection()
    for field in ("cursor", "audit", "wait", "max_turns"):
        if (value := getattr(connection, field)) != getattr(usual, field):
            words.append(f"--{field.replace('_', '-')}={'ROOM' if '?' in str(value) else value}")
    flags = {"--from-start": connection.from_start, "--no-wake": not connection.wake}
    return shlex.join(words + [flag for flag, given in flags.items() if given])


def _read(path: str) -> bytes:
    try:
        return read_file(path) if os.path.isfile(path) else b""
    except OSError:
        return b""


@cache
def _failure(server: tuple[str, ...]) -> str:
    """Return why a configured server does not start, or ''."""
    import subprocess

    try:
        done = subprocess.run(
            [*server, "--help"], stdin=subprocess.DEVNULL, capture_output=True, timeout=20
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    if b"--connected" in done.stdout:
        return ""
    last = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    return last[:300] or "it is another program, or an older release"
