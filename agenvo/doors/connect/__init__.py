"""Connecting a checkout for one client, and disconnecting it.

The client's own settings, in the user's home, get fixed commands. The checkout gets a mark and
the skill, and git sees neither. Every change is worked out before any is made, so a file that we
can't read leaves all as it was.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ... import connections, installation
from ...clients import dialect, project_files
from ...clients.launcher import Launcher
from ...clients.settings import Settings
from ...connections import Connection, Lost, Written
from ...connections.checkout import Checkout, around, checkout_of
from ...errors import AgenvoError, InputError, StoreError, shown
from ...files import lock_file, state_folder
from ...inbox import Inbox, turns
from ...inbox.registry import Registry
from ...inbox.session import Session
from ...inbox.state import State
from ...message import load
from ...room import Room
from ...store.local import make_room
from . import git, skill


@contextmanager
def alone() -> Iterator[None]:
    """Keep other runs of `connect` out: one might take away the settings that another needs."""
    path = os.path.join(connections.folder(), "lock")
    try:
        os.makedirs(state_folder(), 0o700, exist_ok=True)
        lock = lock_file(path, 60)
    except OSError as error:
        raise StoreError(f"can't write {path}: {error.strerror}; allow that") from None
    if lock is None:
        raise StoreError("another agenvo connect has run for a minute; end it, and try again")
    try:
        yield
    finally:
        os.close(lock)


class Change:
    """What one run of `connect` will do. `remarks` are for the person."""

    def __init__(self, directory: str, client: str) -> None:
        self._client, self._directory = client, directory
        self._launcher = Launcher(dialect(client))
        self.checkout = checkout_of(directory)
        self.before: Connection | None = None
        self.files = Settings()
        self.remarks: list[str] = []
        self.exclusions: list[git.Exclusion] = []
        self.after: Connection | None = None
        self._replaced: list[Connection] = []

    def take_old(self, from_above: bool) -> None:
        """Find what the checkout has now. Below a plain directory, that may be `from_above`."""
        # Before `git init`, a directory inside the worktree may have been connected by itself.
        upwards = from_above or self.checkout.git
        for checkout in around(self._directory) if upwards else [self.checkout]:
            with suppress(Lost):
                if connection := connections.of_checkout(checkout, self._client):
                    self.checkout, self.before = checkout, connection
                    self._replaced.append(connection)
                    break
        names = project_files.FILES.get(self._client, ())
        holders = git.folders_with(self.checkout.root, names) if self.checkout.git else []
        older = [
            old for each in [self._directory, *holders] for old in project_files.connections(each)
        ]
        for old in {old.directory: old for old in older if old.client == self._client}.values():
            self._clear(old)

    def connect(self, connection: Connection) -> None:
        checkout, before = self.checkout, self.before
        _check(checkout, connection)
        connection.key = before.key if before else connections.new_key(self._client)
        connection.client, connection.directory = self._client, checkout.root
        connection.inode = os.stat(checkout.root).st_ino
        if checkout.git and checkout.repository() != os.path.realpath(checkout.git):
            connection.repository = checkout.repository()
        self.after = connection
        self._install(connection)
        if not connection.mark():
            folder = checkout.mark_folders()[0]
            if not checkout.git:
                self.files.put(_unlinked(os.path.join(folder, ".gitignore")), skill.UNSEEN)
            self.files.put(os.path.join(folder, connection.key), b"")
        skill.install(self.files, checkout.root, self._client)
        places = [(connection.room, True), (connection.audit, True), (connection.cursor, False)]
        self.exclusions = [git.Exclusion(*each) for each in places if os.path.isabs(each[0])]
        for old in self._replaced:
            if (old.speaker, old.room) != (connection.speaker, connection.room):
                self.remarks.append(f"This replaces {shown(old.speaker)} in {shown(old.room)}.")
        self._point_out_namesakes(connection)

    def disconnect(self) -> None:
        kept = self._forget([self.before] if self.before else [])
        # A copy of a worktree shares its marks with the original.
        marks = set(connections.own_marks(self.checkout, self._client))
        marks |= {self.before.mark()} if self.before else set()
        for mark in marks - {each.mark() for each in kept}:
            self.files.put(mark, None)
        plain = self.checkout.mark_folders()[-1]
        if marks and self.files.listing(plain) == [".gitignore"]:
            self.files.put(os.path.join(plain, ".gitignore"), None)
        skill.remove(self.files, self.checkout.root, self._client)
        if kept and not any(each.mark() for each in kept):
            self.remarks.append(
                f"Its settings stay for {len(kept)} checkout(s) that have moved or gone. "
                f"To forget those: agenvo connect {self._client} --prune"
            )

    def prune(self) -> None:
        gone = [c for c in connections.everyone() if c.client == self._client and not c.mark()]
        self.remarks += [f"Forgetting {shown(c.speaker)} in {c.directory}." for c in gone]
        self._forget(gone)

    def saves(self) -> bool:
        """Whether the connection's own file will change."""
        before = self.before.dump() if self.before else None
        return self.after is not None and self.after.dump() != before

    def make(self) -> None:
        after = self.after
        for exclusion in self.exclusions:
            exclusion.add()
        if after and os.path.isabs(after.room):
            try:
                make_room(after.room)  # so that a room that is not there has gone
            except OSError as error:
                raise StoreError(f"can't make the room {after.room}: {error.strerror}") from None
        # The old connection goes last, so that a failure leaves it working.
        self.files.apply(last=[path for old in self._replaced for path in project_files.paths(old)])
        if after and self.saves():
            after.save()
        for old in self._replaced:
            if not (after and old.key and _seat(old) == _seat(after)):
                self._unseat(old)
            elif old.wake and not after.wake:
                for _, session in _sessions(old):
                    session.waker, session.rearms = "", False

    def _install(self, connection: Connection) -> None:
        """Give the client its commands, and note them in the connection."""
        launcher, client = self._launcher, dialect(self._client)
        for old in project_files.connections(os.path.expanduser("~")):
            if old.client == self._client and old.directory != self.checkout.root:
                self.remarks.append(f"This ends the connection made in {old.directory}.")
                self._clear(old)
        if not launcher.windows:
            script, program = self.files.read(launcher.path), installation.lasting_command()[-1]
            if script and os.fsencode(program) not in script:
                self.remarks.append(f"All of {self._client}'s checkouts now run {program}.")
            self.files.put(launcher.path, launcher.script())
        client.configure(self.files, launcher)
        connection.server, connection.settings = launcher.arguments("mcp"), []
        for path, stored in self.files.seen.items():
            if count := (self.files.read(path) or b"").count(b"--connected="):
                self._refuse_another_script(path, stored or b"")
                connection.settings.append(Written(path=path, commands=count))

    def _refuse_another_script(self, path: str, stored: bytes) -> None:
        """The settings can name one state directory, and another's checkouts would fall silent."""
        for found in re.findall(rf"[~/][^\s\"']*/agenvo/{self._client}\.sh", os.fsdecode(stored)):
            other, own = os.path.expanduser(found), self._launcher.path
            if os.path.exists(other) and os.path.realpath(other) != os.path.realpath(own):
                state = os.path.dirname(os.path.dirname(other))
                raise InputError(
                    f"{path} serves connections that are kept elsewhere; "
                    f"set XDG_STATE_HOME={state} and retry: nothing was changed"
                )

    def _forget(self, leaving: list[Connection]) -> list[Connection]:
        """Delete these, with the client's settings if they were the last. Return those left."""
        for connection in leaving:
            self.files.put(connection.path, None)
            self.files.put(connection.stamp, None)
        keys = {each.key for each in leaving}
        kept = [c for c in connections.everyone() if c.client == self._client and c.key not in keys]
        if kept:
            return kept
        dialect(self._client).configure(self.files, None)
        written = {each.path for connection in leaving for each in connection.settings}
        if left := sorted(written - set(self.files.seen)):
            self.remarks.append(
                f"Our commands stay in {left[0]}. To clear them, repeat this with the client's "
                "variables as they were when you connected."
            )
        else:
            self.files.put(self._launcher.path, None)
        return []

    def _unseat(self, old: Connection) -> None:
        """Free the name, and end the wakers, of sessions that run under the old connection."""
        count = 0
        for state, session in _sessions(old):
            count += session.present() and not session.alias
            turns.end(state, session)
        if count:
            then = "."
            if self.after and old.key:
                then = ", and take the new connection at their next prompt."
            elif not old.key:
                then = "; restart them."
            self.remarks.append(f"{count} running session(s) have left the room{then}")

    def _clear(self, old: Connection) -> None:
        """Take a connection out of the project's own files."""
        self._replaced.append(old)
        project_files.clear(self.files, old)
        skill.remove_older(self.files, old.directory, old.client)
        for path in project_files.paths(old):
            if path in self.files.changes:
                self._restore(path)

    def _restore(self, path: str) -> None:
        """Give a tracked file its own layout back, if our entries were all that had changed."""
        staged, now = git.staged(path), self.files.read(path)
        if staged is None or staged == now:
            return
        with suppress(ValueError):
            if load(staged) == load(now or b"{}"):
                self.files.put(path, staged)
                return
        if b"--as-env" in staged:
            self.remarks.append(f"An earlier connection was committed in {path}; commit this too.")

    def _point_out_namesakes(self, connection: Connection) -> None:
        for other in connections.everyone():
            same_room = (other.identity or other.room) == (connection.identity or connection.room)
            same_seat = same_room and other.speaker == connection.speaker
            if same_seat and other.key != connection.key and other.mark():
                self.remarks.append(
                    f"Note: {other.client} in {other.directory} is {shown(other.speaker)} in this "
                    "room too. Only the first to start gets that name's messages; for two agents, "
                    "connect again with another name."
                )


def _sessions(connection: Connection) -> Iterator[tuple[State, Session]]:
    """Yield the connection's sessions under any name, each while its inbox is locked."""
    with suppress(AgenvoError):  # the room may be out of reach
        room = Room(connection.room)
        registry = Registry(room.identity)
        for name in registry.names():
            with Inbox(room, name, registry.path_of(name)) as state:
                for session in list(filter(connection.covers, state.sessions)):
                    yield state, session


def _seat(connection: Connection) -> tuple[object, ...]:
    return connection.room, connection.speaker, connection.cursor


def _check(checkout: Checkout, connection: Connection) -> None:
    if checkout.broken:
        raise InputError(f"this worktree's repository has moved; {checkout.repair()}")
    for room in (connection.room, connection.audit):
        if os.path.isabs(room) and os.path.lexists(room) and not os.path.isdir(room):
            raise InputError(f"{room} is not a directory; name another room")
    for path in (checkout.root, connection.room):
        if path.encode(errors="replace").decode() != path:
            raise InputError(f"the path {path} is not UTF-8; rename it")


def _unlinked(path: str) -> str:
    if os.path.realpath(path) != path:
        raise InputError(f"{path} leads elsewhere by a link; remove that and retry")
    return path


def usual_room(checkout: Checkout) -> str:
    """Return the room that a repository's worktrees share."""
    if not checkout.git:
        raise InputError(
            f"{checkout.root} is not in a git repository, so name a room: "
            "agenvo connect CLIENT ROOM --as SPEAKER"
        )
    return os.path.join(checkout.repository(), "agenvo")


def keepable(location: str, room: Room) -> str:
    """Return the room as a connection holds it: absolute, and with no secret."""
    if os.path.isabs(room.identity) or room.served:
        return room.identity
    from ...store.uri import Uri

    if Uri(location).secrets:
        raise InputError(
            "the room's URI holds a credential, which would be saved in a file; "
            "take it out, and set it in the environment (such as AWS_SECRET_ACCESS_KEY)"
        )
    return location
