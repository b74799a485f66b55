"""What `connect` asks of git, so that it leaves `git status` as it was."""

from __future__ import annotations

import os
import re
import subprocess

from ..errors import InputError, StoreError
from .checkout import Checkout


def staged(path: str) -> bytes | None:
    """Return what git has of a file, or None if it is not tracked."""
    folder, name = os.path.split(os.path.realpath(path))
    while not os.path.isdir(folder):
        folder, parent = os.path.split(folder)
        name = f"{parent}/{name}"
    return _git(folder, "cat-file", "--filters", f":./{name}")


class Exclusion:
    """A line of `.git/info/exclude` that hides a room's directory, or a cursor's files."""

    def __init__(self, path: str, is_room: bool) -> None:
        self._path, self._is_room = os.path.realpath(path), is_room
        self._probe = os.path.join(self._path, "message.json") if is_room else self._path
        self.file = self._line = self._root = ""
        root = os.path.dirname(self._probe)
        while not Checkout(root).git and root != os.path.dirname(root):
            root = os.path.dirname(root)
        checkout = Checkout(root)
        inner = os.path.relpath(self._path, root).replace(os.sep, "/")
        if not checkout.git or checkout.broken or ".git" in inner.split("/"):
            return
        if inner == "." or "\n" in inner:
            raise InputError(f"git can't be told to ignore {path}; name a directory inside it")
        self._root = root
        if not self._ignored():
            self._line = "/" + re.sub(r"([][*?\\ ])", r"\\\1", inner) + ("/" if is_room else "*")
            self.file = os.path.join(checkout.repository(), "info", "exclude")

    def add(self) -> None:
        if not self.file:
            return
        try:
            os.makedirs(os.path.dirname(self.file), exist_ok=True)
            with open(self.file, "a+b") as file:
                file.seek(0)
                if os.fsencode(self._line) not in file.read().splitlines():
                    file.write(os.fsencode(f"\n# agenvo connect\n{self._line}\n"))
        except OSError as error:
            raise StoreError(f"can't write {self.file}: {error.strerror}; allow that") from None
        if _git(self._root, "rev-parse") is not None and not self._ignored():
            raise InputError(
                f"a ! rule in .gitignore makes git show {self._path}; "
                "name a place outside the checkout, or ignore it there"
            )

    def _ignored(self) -> bool:
        probes = [
            self._probe,
            os.path.join(self._path, ".agenvo") if self._is_room else self._probe,
        ]
        return all(_git(self._root, "check-ignore", "--", probe) is not None for probe in probes)


def _git(directory: str, *arguments: str) -> bytes | None:
    """Return its output, or None if it fails or there is no git."""
    # Inside one of git's own hooks, these name the checkout that git is working on.
    pointers = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    try:
        done = subprocess.run(
            ["git", "-C", directory, *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env={name: value for name, value in os.environ.items() if name not in pointers},
        )
    except OSError:
        return None
    return None if done.returncode else done.stdout
