"""Hearing through a mount that lists from a cache, as sshfs does.

A second pass from the cache would repeat the first one's gaps, so we make the mount forget its
listing. That takes a change to the room, which is made only when there is something to hear.
"""

from __future__ import annotations

import errno
import os

from .. import select, without_gaps
from . import access, token
from .mounts import UnfitMount

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .folder import Folder


def names_past_cache(room: Folder, start: str, stop: str, newest: int) -> list[str]:
    passes = iter((_head(room) > start, True))

    def look(bound: str) -> tuple[list[str], bool]:
        if next(passes):
            _refresh(room)
        return select(room.names(fresh=False), start, bound, newest), False

    return without_gaps(look, stop)


def _refresh(room: Folder) -> None:
    try:
        room.refresh()
    except FileNotFoundError:
        raise
    except OSError as error:
        raise UnfitMount(
            errno.ENOTSUP,
            "sshfs lists from a cache, which can hide messages, and only a write clears it "
            f"({error.strerror}); get write access through the mount, or use agenvo serve",
        ) from None


def _head(room: Folder) -> str:
    """Return the newest id that the token shows, so as not to wait for the cache to expire."""
    try:
        with access.open_order(room) as order:
            try:
                os.utime(order.handle)  # unlike a new file, this can't upset an `rm -r`
            except PermissionError:
                order.refresh()
            return max((each.head for each in token.among(order.names(fresh=False))), default="")
    except OSError:
        return ""
