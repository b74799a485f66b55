"""A checkout: a git worktree, or else a plain directory. Finding one runs no git.

Each connection leaves an empty file in it, its *mark*, which git does not see. The mark moves
with the checkout and is deleted with it. It names no room, so one that comes with a stranger's
archive connects nothing.
"""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

MARKS = "agenvo-connections"  # in the git directory; in a plain directory, with a dot before it


class Checkout:
    def __init__(self, root: str) -> None:
        self.root = root
        self.git = _git_directory(root)  # '' for a plain directory

    @property
    def broken(self) -> bool:
        """Whether it is a worktree whose repository is no longer where it was."""
        return bool(self.git) and not os.path.isdir(self.git)

    def repair(self) -> str:
        """Return the remedy for a worktree that is broken."""
        import shlex

        return f"in the main checkout, run git worktree repair {shlex.quote(self.root)}"

    def repository(self) -> str:
        """Return the git directory that all worktrees share."""
        common = _first_line(os.path.join(self.git, "commondir"))
        return os.path.realpath(os.path.join(self.git, common))

    def marks(self, client: str) -> list[str]:
        """Return the paths of this client's marks, whoever made them."""
        found = []
        for folder in self.mark_folders():
            try:
                names = sorted(os.listdir(folder))
            except OSError:
                continue
            found += [os.path.join(folder, n) for n in names if n.startswith(f"{client}.")]
        return found

    def mark_folders(self) -> list[str]:
        """Return where marks go, and where they are if it was connected before `git init`."""
        plain = os.path.join(self.root, f".{MARKS}")
        return [os.path.join(self.git, MARKS), plain] if self.git else [plain]


def around(directory: str) -> Iterator[Checkout]:
    """Yield the directory and those above it, up to the first that git knows.

    A home directory, and what is above that, counts only for itself. Otherwise one `connect`
    there would reach every project.
    """
    directory, home = os.path.realpath(directory), os.path.realpath(os.path.expanduser("~"))
    while True:
        yield (checkout := Checkout(directory))
        directory = os.path.dirname(directory)
        if checkout.git or is_within(home, directory) or directory == os.path.dirname(directory):
            return


def checkout_of(directory: str) -> Checkout:
    """Return the worktree that holds this directory, or else the directory itself."""
    candidates = list(around(directory))
    return candidates[-1] if candidates[-1].git else candidates[0]


def is_within(path: str, directory: str) -> bool:
    return os.path.join(path, "").startswith(os.path.join(directory, ""))


def _git_directory(root: str) -> str:
    path = os.path.join(root, ".git")
    if os.path.isfile(os.path.join(path, "HEAD")):
        return path
    label, _, target = _first_line(path).partition(": ")
    return os.path.normpath(os.path.join(root, target)) if label == "gitdir" else ""


def _first_line(path: str) -> str:
    if not os.path.isfile(path):
        return ""
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.readline(8192)).rstrip("\r\n\0")
    except OSError:
        return ""
