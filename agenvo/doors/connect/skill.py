"""The skill in a checkout. A `.gitignore` beside it hides both, and shows that they are ours."""

from __future__ import annotations

import os

from ... import installation
from ...clients import NAMES, dialect, project_files
from ...clients.settings import Settings
from ...connections.checkout import Checkout
from . import git

UNSEEN = b"# Written by agenvo connect, for this machine alone.\n*\n"


def install(files: Settings, root: str, client: str) -> None:
    skill, ignore = _paths(root, dialect(client).SKILLS)
    at_home = root == os.path.realpath(os.path.expanduser("~"))  # it would reach every project
    if dialect(client).SKILLS and not at_home and _may_touch(skill, ignore):
        found = files.read(skill), files.read(ignore)
        if found == (None, None) or found[1] == UNSEEN:
            files.put(ignore, UNSEEN)
            files.put(skill, installation.skill())


def remove(files: Settings, root: str, client: str) -> None:
    folder = dialect(client).SKILLS
    skill, ignore = _paths(root, folder)
    ours = bool(folder) and _may_touch(skill, ignore) and files.read(ignore) == UNSEEN
    if ours and not _is_shared(root, folder, client):
        files.put(ignore, None)
        files.put(skill, None)


def remove_older(files: Settings, root: str, client: str) -> None:
    """Release 1.0.0 left it for git to see."""
    folder = project_files.SKILLS[client]
    skill, _ = _paths(root, folder)
    if _may_touch(skill) and not _is_shared(root, folder, client):
        files.put(skill, None)


def _paths(root: str, folder: str) -> tuple[str, str]:
    home = os.path.normpath(os.path.join(root, folder, installation.SKILL))
    return os.path.join(home, "SKILL.md"), os.path.join(home, ".gitignore")


def _may_touch(*paths: str) -> bool:
    """What the team has committed is theirs, and a link that it has may lead anywhere."""
    return all(os.path.realpath(path) == path and git.staged(path) is None for path in paths)


def _is_shared(root: str, folder: str, client: str) -> bool:
    others = {name for name in NAMES if Checkout(root).marks(name)}
    others |= {each.client for each in project_files.connections(root)}
    return any(folder == dialect(name).SKILLS for name in others - {client})
