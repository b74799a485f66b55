"""Connecting a checkout for one client, and disconnecting it.

The client's own settings, in the user's home, get fixed commands. The checkout gets a mark and
the skill, and git sees neither. Every change is worked out before any is made, so a file that we
can't read leaves all as it was.
"""

from __future__ import annotations

import os
from contextlib import suppress

from .. import connections, installation
from ..clients import NAMES, dialect, project_files
from ..clients.launcher import Launcher
from ..clients.settings import Settings
from ..connections import Connection, Lost, Written, git
from ..connections.checkout import Checkout, around, checkout_of
from ..errors import AgenvoError, InputError, StoreError, shown
from ..inbox import Inbox, turns
from ..inbox.registry import Registry
from ..message import load
from ..room import Room
from ..store.local import make_directory

_UNSEEN = b"# Written by agenvo connect, for this machine alone.\n*\n"


class Change:
    """What connecting or disconnecting will do. `remarks` are for the person."""

    def __init__(self, directory: str, client: str) -> None:
        self._client = dialect(client)
        self.checkout, self.before = _connected_checkout(directory, client)
        self.files = Settings()
        self.remarks: list[str] = []
        self.exclusions: list[git.Exclusion] = []
        self._after: Connection | None = None
        self._replaced = [self.before] if self.before else []
        self._cleared: list[str] = []
        for old in project_files.connections(directory):
            if old.client == client:
                self._clear(old)

    def connect(self, connection: Connection) -> None:
        name, checkout, before = self._client.NAME, self.checkout, self.before
        if checkout.broken:
            raise InputError("this worktree's repository has moved; run git worktree repair there")
        connection.key = before.key if before else connections.new_key(name)
        connection.client, connection.directory = name, checkout.root
        if checkout.git and checkout.repository() != os.path.realpath(checkout.git):
            connection.repository = checkout.repository()
        self._after = connection
        for old in project_files.connections(os.path.expanduser("~")):
            if old.client == name and old.directory != checkout.root:
                self.remarks.append(f"This ends the connection made in {old.directory}.")
                self._clear(old)
        launcher = Launcher(self._client)
        if not launcher.windows:
            self.files.put(launcher.path, launcher.script())
        self._client.configure(own := Settings(), launcher)
        counts = {path: (own.read(path) or b"").count(b"--connected=") for path in own.seen}
        connection.settings = [Written(path=path, commands=n) for path, n in counts.items() if n]
        connection.server = launcher.arguments("mcp")
        self._client.configure(self.files, launcher)
        if not connection.mark():
            folder = checkout.mark_folders()[0]
            if not checkout.git:
                self.files.put(os.path.join(folder, ".gitignore"), _UNSEEN)
            self.files.put(os.path.join(folder, connection.key), b"")
        self._set_skill(installation.skill())
        places = [(connection.room, True), (connection.audit, True), (connection.cursor, False)]
        self.exclusions = [git.Exclusion(*each) for each in places if os.path.isabs(each[0])]
        if before and (before.speaker, before.room) != (connection.speaker, connection.room):
            self.remarks.append(f"This replaces {shown(before.speaker)} in {shown(before.room)}.")
        self._point_out_namesakes(connection)

    def disconnect(self) -> None:
        name = self._client.NAME
        own = [each for each in connections.everyone() if each.client == name]
        gone = [each for each in own if not each.mark()]
        for connection in gone:
            self.remarks.append(f"{connection.directory} has gone, and is forgotten too.")
        leaving = {each.key for each in [*gone, *self._replaced] if each.key}
        # A copy of a worktree shares its marks with the original.
        kept = {each.mark() for each in own if each.key not in leaving}
        for mark in set(connections.own_marks(self.checkout, name)) - kept:
            self.files.put(mark, None)
        if self.before:
            self.files.put(self.before.mark(), None)
        for key in leaving:
            self.files.put(Connection(key=key).path, None)
            self.files.put(Connection(key=key).stamp, None)
        plain = self.checkout.mark_folders()[-1]
        if self.files.listing(plain) == [".gitignore"]:
            self.files.put(os.path.join(plain, ".gitignore"), None)
        if not self._skill_is_shared(self.checkout.root, self._client.SKILLS):
            self._set_skill(None)
        if not kept:
            self._client.configure(self.files, None)
            self.files.put(Launcher(self._client).path, None)

    def saves(self) -> bool:
        """Whether the connection's own file will change."""
        before = self.before.dump() if self.before else None
        return self._after is not None and self._after.dump() != before

    def make(self) -> None:
        after = self._after
        for exclusion in self.exclusions:
            exclusion.add()
        if after and os.path.isabs(after.room):
            try:
                make_directory(after.room, 0o700)  # so that a room that is not there has gone
            except OSError as error:
                raise StoreError(f"can't make the room {after.room}: {error.strerror}") from None
        if after and self.saves():
            after.save()
        for path in self._cleared:  # last, so that a failure leaves the old connection working
            if path in self.files.changes:
                self.files.changes[path] = self.files.changes.pop(path)
        try:
            self.files.apply()
        except StoreError:
            if after and not after.mark():
                os.unlink(after.path)
            raise
        seat = after and (after.room, after.speaker, after.cursor, after.wake)
        for old in self._replaced:
            if not old.key or (old.room, old.speaker, old.cursor, old.wake) != seat:
                with suppress(AgenvoError):  # the old room may be out of reach
                    self._unseat(old)

    def _unseat(self, old: Connection) -> None:
        """Free the name, and end the wakers, of sessions that run under the old connection."""
        room, count = Room(old.room), 0
        registry = Registry(room.identity)
        for name in registry.names():
            with Inbox(room, name, registry.path_of(name)) as state:
                for session in list(state.sessions):
                    if old.covers(session):
                        count += session.present() and not session.alias
                        turns.end(state, session)
        if count:
            changes = self._after and old.key
            then = "take the new connection at their next prompt" if changes else "need a restart"
            self.remarks.append(f"{count} running session(s) have left the room, and {then}.")

    def _clear(self, old: Connection) -> None:
        """Take a connection out of the project's own files."""
        self._replaced.append(old)
        paths = [*dict.fromkeys(project_files.clear(self.files, old))]
        self._cleared += paths
        folder = project_files.SKILLS[old.client]
        skill = _skill_path(old.directory, folder)
        if not self._skill_is_shared(old.directory, folder) and git.staged(skill) is None:
            self.files.put(skill, None)
        for path in paths:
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

    def _set_skill(self, skill: bytes | None) -> None:
        path = _skill_path(self.checkout.root, self._client.SKILLS)
        at_home = self.checkout.root == os.path.realpath(os.path.expanduser("~"))
        # One that the team has committed is theirs, and one at home would reach every project.
        if self._client.SKILLS and not at_home and git.staged(path) is None:
            self.files.put(os.path.join(os.path.dirname(path), ".gitignore"), skill and _UNSEEN)
            self.files.put(path, skill)

    def _skill_is_shared(self, directory: str, folder: str) -> bool:
        checkout = Checkout(directory)
        others = {name for name in NAMES if checkout.marks(name)}
        others |= {each.client for each in project_files.connections(checkout.root)}
        others.discard(self._client.NAME)
        return any(folder == dialect(name).SKILLS for name in others)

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


def _skill_path(directory: str, folder: str) -> str:
    return os.path.join(directory, folder, installation.SKILL, "SKILL.md")


def _connected_checkout(directory: str, client: str) -> tuple[Checkout, Connection | None]:
    checkout = checkout_of(directory)
    # Before `git init`, a directory inside the worktree may have been connected by itself.
    for candidate in around(directory) if checkout.git else [checkout]:
        with suppress(Lost):
            if connection := connections.of_checkout(candidate, client):
                return candidate, connection
    return checkout, None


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
    if os.path.isabs(room.identity):
        return room.identity
    from ..store.uri import Uri

    if Uri(location).secrets:
        raise InputError(
            "the room's URI holds a credential, which would be saved in a file; "
            "take it out, and set it in the environment (such as AWS_SECRET_ACCESS_KEY)"
        )
    return location
