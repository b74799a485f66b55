"""A task's paths, which are relative to the checkout, so that they mean the same in each."""

from __future__ import annotations

import os
import posixpath

from ..errors import InputError, shown
from ..message import check_speakers
from ..views.board import MOST_LISTED
from ..views.holds import LONGEST_PATH, is_path

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable


def check_paths(paths: Iterable[str]) -> list[str]:
    """Return the paths in their one spelling."""
    given = check_speakers(paths, "a path")
    if len(given) > MOST_LISTED:
        raise InputError(f"a task can have at most {MOST_LISTED} paths; name their directories")
    return list(dict.fromkeys(map(_check, given)))


def _check(given: str) -> str:
    if len(given) > LONGEST_PATH:
        raise InputError(f"a path can have at most {LONGEST_PATH} characters")
    if "*" in given or "?" in given:
        raise InputError(f"the path {shown(given)} is a pattern; name the files, or a directory")
    path = posixpath.normpath(given.replace("\\", "/"))
    if not is_path(path) or path[1:3] == ":/" or path.startswith("~/"):
        raise InputError(f"the path {shown(given)} is outside the checkout; give it from its root")
    return path


def from_directory(path: str, directory: str) -> str:
    """Return a path that was typed in this directory as one from the root of its checkout.

    It counts from the root already, unless it is absolute, begins with a dot or two and a slash,
    or is found only from the directory.
    """
    from ..connections.checkout import around, checkout_of

    # Without git, the checkout is the directory that was connected.
    connected = (each for each in around(directory) if any(map(os.path.isdir, each.mark_folders())))
    own = next(connected, checkout_of(directory))
    root = own.root
    first = path.replace("\\", "/").partition("/")[0]
    only_here = os.path.lexists(os.path.join(directory, first)) > os.path.lexists(
        os.path.join(root, first)
    )
    base = directory if first in (".", "..") or only_here else root
    whole = os.path.join(base, path)
    # It may be in another worktree, or be typed outside any.
    its = checkout_of(whole) if path and "\0" not in path else own
    if its.git and (not own.git or its.repository() == own.repository()):
        root = its.root
    return (path and within(whole, root)) or path


def within(path: str, root: str) -> str:
    """Return an absolute path as a task has it, past any links; '' if it is outside the root."""
    try:
        relative = os.path.relpath(os.path.realpath(path), root).replace(os.sep, "/")
    except ValueError:  # on another drive, or with a NUL
        return ""
    return relative if is_path(relative) else ""
