"""What `connect` asks of git, so that it leaves `git status` as it was."""

from __future__ import annotations

import os
import re
import subprocess

from ...connections.checkout import Checkout, is_within
from ...errors import InputError, StoreError
from ...message import is_name

_MESSAGE = "00000000-0000-7000-8000-000000000000.name.json"
_MESSAGES = "????????-????-7???-????-????????????*.json"


def staged(path: str) -> bytes | None:
    """Return what git has of a file, or None if it is not tracked."""
    folder, name = os.path.split(os.path.realpath(path))
    while not os.path.isdir(folder):
        folder, parent = os.path.split(folder)
        name = f"{parent}/{name}"
    return _git(folder, "cat-file", "--filters", f":./{name}")


def folders_with(root: str, names: tuple[str, ...]) -> list[str]:
    """Return the worktree's folders that have a file of such a relative path."""
    patterns = [f":(glob)**/{name}" for name in names]
    listed = _git(root, "ls-files", "-coz", "--", *patterns) if names else None
    paths = [f"{root}/{path}" for path in os.fsdecode(listed or b"").split("\0")]
    return [path.removesuffix(f"/{n}") for path in paths for n in names if path.endswith(f"/{n}")]


class Exclusion:
    """Lines of `.git/info/exclude` that hide a room or a cursor, and none of the user's files."""

    def __init__(self, path: str, is_room: bool) -> None:
        self._path = path = os.path.realpath(path)
        self.file = ""  # if it needs the lines
        root = path if is_room else os.path.dirname(path)
        while not Checkout(root).git and root != os.path.dirname(root):
            root = os.path.dirname(root)
        self._checkout = checkout = Checkout(root)
        inner = os.path.relpath(path, root).replace(os.sep, "/")
        if not checkout.git or checkout.broken or is_within(path, checkout.repository()):
            return
        if _git(root, "rev-parse", "--is-inside-work-tree") == b"false\n":  # a bare repository
            return
        if "\n" in inner or (not is_room and staged(path) is not None):
            raise InputError(f"git can't be told to ignore {path}; name another place")
        start = "" if inner == "." else "/" + re.sub(r"([][*?\\ ])", r"\\\1", inner)
        if is_room:
            self._samples = [os.path.join(path, name) for name in (_MESSAGE, ".agenvo")]
            names = os.listdir(path) if os.path.isdir(path) else []
            own = all(is_name(name) or name.startswith(".agenvo") for name in names)
            endings = ["/"] if own else [f"/{_MESSAGES}", "/.agenvo", "/.agenvo.*"]
        else:
            self._samples = [path, f"{path}.lock"]
            endings = ["", ".lock", ".run", ".????????.tmp"]
        self._lines = "".join(f"{start}{ending}\n" for ending in endings)
        if not self._ignored():
            self.file = os.path.join(checkout.repository(), "info", "exclude")

    def add(self) -> None:
        if not self.file:
            return
        try:
            os.makedirs(os.path.dirname(self.file), exist_ok=True)
            with open(self.file, "a+b", buffering=0) as file:
                file.seek(0)
                before, lines = file.read(), os.fsencode(f"\n# agenvo connect\n{self._lines}")
                if lines not in before:
                    file.write(lines)
                if _git(self._checkout.root, "rev-parse") is not None and not self._ignored():
                    file.truncate(len(before))
                    raise InputError(
                        f"a ! rule in .gitignore makes git show {self._path}; "
                        "name a place outside the checkout, or ignore it there"
                    )
        except OSError as error:
            raise StoreError(f"can't write {self.file}: {error.strerror}; allow that") from None

    def _ignored(self) -> bool:
        root = self._checkout.root
        return all(_git(root, "check-ignore", "--", each) is not None for each in self._samples)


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
