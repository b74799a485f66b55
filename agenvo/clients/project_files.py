"""Connections in a project's own files, as release 1.0.0 wrote them: finding and clearing them."""

from __future__ import annotations

import json
import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress

from ..connections import Connection
from ..connections.checkout import around, checkout_of
from ..files import read_file
from . import NAME_VARIABLE
from .claude import ALLOWED
from .settings import Settings

# For each client, the file with its hooks and the one with its server.
FILES = {
    "claude": (".claude/settings.json", ".mcp.json"),
    "codex": (".codex/hooks.json", ".codex/config.toml"),
    "gemini": (".gemini/settings.json", ".gemini/settings.json"),
}
SKILLS = {"claude": ".claude/skills", "codex": ".agents/skills", "gemini": ".agents/skills"}
_SIGN = f"--as-env={NAME_VARIABLE}"


def connections(directory: str) -> Iterator[Connection]:
    """Yield those that a client would find from this directory, the nearest first."""
    for folder in _folders(directory):
        for client, files in FILES.items():
            commands = (_command(os.path.join(folder, name)) for name in files)
            if words := next(filter(None, commands), None):
                options = dict(word.split("=", 1) for word in words[4:] if "=" in word)
                found = Connection(client=client, directory=folder, server=words[:2], room=words[3])
                found.speaker, found.cursor = options.get("--as", ""), options.get("--cursor", "")
                found.audit = options.get("--audit", "")
                with suppress(ValueError):
                    found.wait = float(options.get("--wait", 0))
                yield found


def paths(connection: Connection) -> list[str]:
    """Return the files that hold a connection, if it is one of these."""
    names = () if connection.key else dict.fromkeys(FILES[connection.client])
    return [os.path.join(connection.directory, name) for name in names]


def clear(settings: Settings, connection: Connection) -> None:
    hooks, server = paths(connection)[0], paths(connection)[-1]
    if _command(hooks):
        settings.set_hooks(hooks, {})
    if connection.client == "claude":
        settings.set_member(hooks, "permissions", "allow", ALLOWED, False)
    if connection.client == "codex":
        settings.set_toml_server(server, None)
    elif _command(server):
        settings.set_server(server, None)


def _folders(directory: str) -> list[str]:
    if not checkout_of(directory).git:
        return [os.path.realpath(directory)]
    return [checkout.root for checkout in around(directory)]


def _command(path: str) -> list[str]:
    """Return the first of our commands in a settings file, in JSON or TOML. Each begins:

    PYTHON AGENVO hook|mcp ROOM --as=NAME --as-env=AGENVO_AS
    """
    if not os.path.isfile(path):
        return []
    with suppress(OSError, ValueError):
        whole = read_file(path).decode(errors="replace")
        texts = [json.loads(each) for each in re.findall(r'"(?:[^"\\\n]|\\.)*"', whole)]
        texts = [text for text in texts if text != "args"]
        for number, text in enumerate(texts):
            words = texts[number : number + 7]
            if _SIGN in text:
                words = shlex.split(text, posix=os.name != "nt")
            if words[5:6] == [_SIGN] and words[2] in ("hook", "mcp"):
                return words
    return []
