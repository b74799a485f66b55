"""Following a checkout that has moved, with the rooms and worktrees inside it."""

from __future__ import annotations

import os
from contextlib import suppress

from ..errors import AgenvoError
from ..inbox import Inbox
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
        if after.room != before.room and not before.cursor:
            with suppress(AgenvoError):  # its doors report what is wrong with the inbox
                _carry(Inbox(Room(before.room), before.speaker), Room(after.room))
        if after.dump() != before.dump():
            after.save()


def _carry(old: Inbox, room: Room) -> None:
    """Give the name its place in the room's new directory."""
    former = old.cursor.look()
    # Ids show that this place is of this room, and not of one made since at the old path.
    fits = not former.position or any(room.hear(None, all=True, id=former.position))
    inbox = Inbox(room, old.speaker)
    with inbox as state:
        state.hosted = state.had_room = True
        if state.new and fits and not former.new:
            former.withdraw()
            state.start_as(former)
    inbox.open()
    if not old.room.exists():
        with old as state:
            state.sessions = []  # which ends their wakers
