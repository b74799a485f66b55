"""A hint for views: which message came after which, so that a large room need not be listed.

A writer adds a line only if its voucher held throughout its turn, so that nothing but its message
changed the room. An unbroken trail up to the free token, whose stamp the room still has, therefore
shows all that has happened. Listeners don't use it: a file that another program adds in the
instant of a writer's rename leaves no trace here.
"""

from __future__ import annotations

import os
import stat

from ...message import is_name
from . import access, token
from .folder import Folder
from .hints import stamp_of

_PREFIX = "trail."
_LONGEST = 1 << 15  # bytes; then it begins anew, which costs each view one listing


def extend(hidden: Folder, above: str, name: str) -> None:
    own = f"{_PREFIX}{access.user()}"
    try:
        fd = hidden.append_to(own)
        try:
            status = os.fstat(fd)
            ours = stat.S_ISREG(status.st_mode) and status.st_nlink == 1
            if ours and status.st_size < _LONGEST:
                os.write(fd, f"{above} {name}\n".encode())
                return
        finally:
            os.close(fd)
    except OSError:
        pass
    hidden.discard(own)


def follow(room: Folder, after: str) -> list[str] | None:
    """Return the names after this id, if saying those is all that has happened since."""
    try:
        with Folder(access.current(room), room) as hidden:
            with Folder(token.ORDER, hidden) as order:
                entries = order.names()
            tokens = token.among(entries)
            if len(entries) != 1 or not tokens or tokens[0].stamp != stamp_of(room):
                return None
            steps = {} if after == tokens[0].head else _steps(hidden)
    except OSError:
        return None
    names = []
    while after < tokens[0].head and is_name(name := steps.pop(after, "")):
        names.append(name)
        after = name[:36]
    return names if after == tokens[0].head else None


def _steps(hidden: Folder) -> dict[str, str]:
    files = [name for name in hidden.names() if name.startswith(_PREFIX)]
    data = b"\n".join(hidden.read(name, 2 * _LONGEST)[1] or b"" for name in files)
    return {line[:36]: line[37:] for line in data.decode(errors="replace").split("\n")}
