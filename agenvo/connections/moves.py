"""Following a checkout that has moved, with the rooms and worktrees inside it."""

from __future__ import annotations

import os
from contextlib import suppress

from ..errors import AgenvoError
from ..inbox import Inbox
from ..inbox.cursor import Cursor
from ..inbox.registry import Registry
from ..inbox.state import State
from ..room import Room
from . import Connection, everyone
from .checkout import is_within


def follow(old: str, new: str) -> None:
    """Bring every connection up to date. Several processes may do so at once."""

    def moved(path: str) -> str:
        return new + path[len(old) :] if path and is_within(path, old) else path

    for before in list(everyone()):
        after = Connection.load(before.dump())
        # Another checkout may have been made, and connected, where this one was.
        went_along = moved(before.directory) != before.directory and not before.mark()
        if went_along:
            after.former_directory, after.directory = before.directory, moved(before.directory)
        for field in ("repository", "room", "audit", "cursor"):
            path = getattr(before, field)
            if went_along or not os.path.exists(path):
                setattr(after, field, moved(path))
        if after.room != before.room:
            _carry_inboxes(before, after)
        if after.dump() != before.dump():
            after.save()


def _carry_inboxes(before: Connection, after: Connection) -> None:
    """What is wrong with one of them is for its own doors to report."""
    old, new, registry = Room(before.room), Room(after.room), Registry(before.room)
    if after.cursor:
        with suppress(AgenvoError):
            Cursor(before.room, after.speaker, after.cursor).rehome(after.room)
            Inbox(new, after.speaker, after.cursor).open()
    for name in registry.names():
        if registry.path_of(name) == os.path.realpath(registry.usual_path(name)):
            with suppress(AgenvoError):
                _carry(Inbox(old, name), Inbox(new, name))


def _carry(old: Inbox, new: Inbox) -> None:
    """Give a name its place in the room's new directory."""
    former = old.cursor.look()
    # A name that has heard nothing is owed all. Any other may be of a room made since the move.
    fits = not former.position or new.continues(former)
    with new as state:
        state.hosted, state.room_inode = state.hosted or former.hosted, new.room_inode()
        if state.new and fits and not former.new:
            former.withdraw()
            state.start_as(former)
    new.open()
    if not old.room.exists():
        with old as state:
            state.start_as(State())
            state.new = True  # for the room may move back
            state.sessions = []  # which ends their wakers
