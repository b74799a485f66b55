"""Which room and name each checkout has for each client.

A client's own settings only say "ask agenvo". The answer is a file in our state directory, with
the same name as the connection's mark in the checkout.
"""

from __future__ import annotations

import os

from ..errors import InputError, StoreError
from ..files import connections_folder, digest, read_file, replace_file, state_folder
from ..inbox.brake import MAX_TURNS
from ..inbox.record import Record
from ..message import load
from ..room import is_served
from .checkout import MARKS, Checkout, around, is_within

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any, ClassVar

    from ..inbox.session import Session


class Written(Record):
    """A file of the client's, and how many of our commands were put in it."""

    path = ""
    commands = 0


class Connection(Record):
    key = ""  # the name of its file and of its mark
    client = ""
    directory = ""  # the checkout's root
    inode = 0  # of that, which a move keeps and a copy does not
    repository = ""  # of a linked worktree, which outlives it
    former_directory = ""  # where a session that began before a move thinks it is

    room = ""
    identity = ""  # of a bucket, which its variables may have decided
    issuer = ""  # of a served room's token; see `tokens.issuer`
    speaker = ""
    cursor = ""
    from_start = False
    audit = ""
    wait = 0.0
    wake = True
    max_turns = MAX_TURNS

    # For `status` to check.
    settings: list[Written]
    server: list[str]

    LISTS: ClassVar[dict[str, Any]] = {"settings": Written, "server": str}

    @property
    def path(self) -> str:
        return os.path.join(folder(), f"{self.key}.json")

    @property
    def stamp(self) -> str:
        """A file that is there once a hook has run for this connection."""
        return os.path.join(folder(), f"{self.key}.fired")

    def mark(self) -> str:
        """Return the path of its mark, or '' if its checkout is no longer in its directory."""
        marks = Checkout(self.directory).marks(self.client)
        return next((mark for mark in marks if os.path.basename(mark) == self.key), "")

    def withheld(self) -> str:
        """Return why a command that did not name this room must not send it AGENVO_TOKEN, or ''."""
        if not is_served(self.room):
            return ""
        from ..tokens import issuer

        if self.issuer and self.issuer == issuer(os.environ.get("AGENVO_TOKEN", "").strip()):
            return ""
        return (
            f"{self.room} is not asked, since AGENVO_TOKEN here is unset or another server's; set "
            "it as it is for the agent, or if the server's token has changed, connect again"
        )

    def covers(self, session: Session) -> bool:
        """Whether the session is of this client, in this checkout and not in one inside it."""
        if session.client != self.client or session.directory == self.directory:
            return session.client == self.client
        return bool(session.directory) and any(
            checkout.root == self.directory for checkout in around(session.directory)
        )

    def was_removed(self) -> bool:
        """Whether it was of a worktree that git no longer has."""
        worktrees = os.path.join(self.repository, "worktrees")
        if not self.repository or not os.path.isdir(self.repository) or self.mark():
            return False
        names = os.listdir(worktrees) if os.path.isdir(worktrees) else []
        return not any(os.path.exists(os.path.join(worktrees, n, MARKS, self.key)) for n in names)

    def save(self) -> None:
        import json

        try:
            os.makedirs(state_folder(), 0o700, exist_ok=True)
            os.makedirs(folder(), exist_ok=True)
            replace_file(self.path, json.dumps({"version": 1, **self.dump()}).encode(), 0o600)
        except OSError as error:
            raise StoreError(f"can't write {self.path}: {error.strerror}; allow that") from None

    def note_hook(self) -> None:
        try:
            if not os.path.exists(self.stamp):
                os.close(os.open(self.stamp, os.O_WRONLY | os.O_CREAT, 0o600))
        except OSError:
            pass  # it serves only `status`


class Lost(InputError):
    """The directory was connected, but its connection can't be used. The text has the remedy."""


def new_key(client: str) -> str:
    return _own_prefix(client) + os.urandom(8).hex()


def own_marks(checkout: Checkout, client: str) -> list[str]:
    """Other users of a checkout, and containers, have state directories and marks of their own."""
    prefix = _own_prefix(client)
    return [mark for mark in checkout.marks(client) if os.path.basename(mark).startswith(prefix)]


def find(directory: str, client: str) -> Connection | None:
    """Return the connection for a client that was started in this directory."""
    if not os.path.isdir(directory):
        return _refuse_if_known(directory, client, "it has moved or gone; start the client anew")
    for checkout in around(directory):
        if connection := of_checkout(checkout, client):
            return connection
        if checkout.broken:
            advice = f"its repository has moved; {checkout.repair()}"
            return _refuse_if_known(checkout.root, client, advice)
    return None


def of_checkout(checkout: Checkout, client: str) -> Connection | None:
    """Return a checkout's own connection, and if the checkout has moved, follow it."""
    keys = [os.path.basename(mark) for mark in checkout.marks(client)]
    known = [connection for connection in map(_read, keys) if connection]
    for connection in known:
        if connection.directory != checkout.root:
            continue
        if connection.repository and not os.path.isdir(connection.repository):
            old, new = connection.repository, checkout.repository()
            suffix = os.sep + ".git"
            return _follow(connection, old.removesuffix(suffix), new.removesuffix(suffix))
        return connection
    for connection in known:
        if not connection.mark():
            if connection.inode == os.stat(checkout.root).st_ino:
                return _follow(connection, connection.directory, checkout.root)
            raise Lost(
                f"{checkout.root} is a copy of {connection.directory}, which has moved or gone; "
                f"run agenvo connect {client} there again, or with --remove"
            )
        if os.path.samefile(connection.directory, checkout.root):  # as through a bind mount
            return connection
    # A checkout whose mark is also where it was made is a copy, and so is not connected.
    if not known and own_marks(checkout, client):
        raise Lost(
            f"the connection of {checkout.root} is missing from {folder()}, or damaged; "
            f"run agenvo connect {client} there again, or with --remove"
        )
    return None


def everyone() -> Iterator[Connection]:
    """Yield the connections on this machine, with those whose checkout has gone."""
    readable = os.access(connections_folder(), os.R_OK | os.X_OK)
    names = sorted(os.listdir(folder())) if readable else []
    for name in names:
        connection = name.endswith(".json") and _read(name.removesuffix(".json"))
        if connection and not connection.was_removed():
            yield connection


def _follow(connection: Connection, old: str, new: str) -> Connection | None:
    from .moves import follow

    follow(old, new)
    return _read(connection.key)


def _refuse_if_known(directory: str, client: str, advice: str) -> Connection | None:
    for each in everyone():
        places = filter(None, (each.directory, each.former_directory))
        if each.client == client and any(is_within(directory, place) for place in places):
            raise Lost(f"{directory} was connected, but {advice}")
    return None


def _read(key: str) -> Connection | None:
    try:
        return Connection.load(load(read_file(Connection(key=key).path, 1 << 20)))
    except (OSError, ValueError, TypeError):
        return None


def folder() -> str:
    if not state_folder():
        raise InputError("there is no home directory to keep connections in; set XDG_STATE_HOME")
    return connections_folder()


def _own_prefix(client: str) -> str:
    return f"{client}.{digest(state_folder())[-8:]}."
