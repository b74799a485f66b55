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
from ..errors import InputError, StoreError
from ..files import replace_file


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
