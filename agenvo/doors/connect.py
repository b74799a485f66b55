"""Setting up a project so that an agent client takes part in a room.

Every change is worked out before any is made, so a file that we can't read leaves the project
as it was. Connecting is removing our old entries and adding new ones.
"""

from __future__ import annotations

import os
from contextlib import suppress

from .. import installation
from ..clients import NAMES, dialect
from ..clients.connection import Connection
from ..clients.settings import Project
from ..errors import AgenvoError, InputError, StoreError
from ..files import replace_file
from ..inbox import Inbox
from ..inbox.registry import Registry
from ..room import Room


def plan(project: str, client: str, connection: Connection | None) -> dict[str, bytes | None]:
    """Return the files that must change, with None for those to delete."""
    files = Project(project)
    dialect(client).configure(files, connection)
    folder = dialect(client).SKILLS
    others = [dialect(name) for name in NAMES if name != client]
    shared = any(folder == other.SKILLS and files.has_hooks(other.HOOKS) for other in others)
    if connection or not shared:
        skill = installation.skill() if connection else None
        files.put(f"{folder}/{installation.SKILL}/SKILL.md", skill)
    return files.changes


def apply(project: str, changes: dict[str, bytes | None]) -> None:
    for name, data in changes.items():
        path = os.path.join(project, name)
        try:
            if data is not None:
                os.makedirs(os.path.dirname(path), exist_ok=True)
                replace_file(path, data)
                continue
            os.unlink(path)
        except OSError as error:
            raise StoreError(f"can't write {path}: {error.strerror}; mend that and retry") from None
        with suppress(OSError):
            while name := os.path.dirname(name):
                os.rmdir(os.path.join(project, name))


def seat_of(project: str, client: str) -> tuple[str, str, str | None] | None:
    """Return the room, the speaker and the cursor that the project is connected with."""
    return Project(project).connected_as(dialect(client).HOOKS)


def retire(project: str, client: str, location: str) -> int:
    """Stop the project's running sessions from taking part in a room. Return how many there are.

    A client keeps the server that it started with, even where it reloads its hooks.
    """
    room, project, keys = Room(location), os.path.join(os.path.realpath(project), ""), set()
    registry = Registry(room.identity)
    for name in registry.names():
        with suppress(AgenvoError), Inbox(room, name, registry.path_of(name)) as state:
            for session in state.sessions:
                here = os.path.join(os.path.realpath(session.directory), "").startswith(project)
                if here and session.client == client and session.present():
                    session.retired = True
                    keys.add(session.key)
    return len(keys)


def shareable(location: str, name: str) -> str:
    """Return the room as a project file may hold it: absolute, and with no secret."""
    if "://" not in location:
        return name
    from ..store.uri import Uri

    uri = Uri(location)
    if uri.is_local:
        return name
    if uri.secrets:
        raise InputError(
            "the room's URI holds a credential, and project files get shared; "
            "take it out, and set it in the environment (such as AWS_SECRET_ACCESS_KEY)"
        )
    return location
