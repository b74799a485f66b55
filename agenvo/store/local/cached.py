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


class CachedLister:
    def __init__(self) -> None:
        self._head = ""  # the token's, when the room was last refreshed for it
        self._whole_to = ""  # a listing that ends with this name has no gap

    def names(self, room: Folder, start: str, stop: str, newest: int) -> list[str]:
        head = _head(room)
        if head > start and head != self._head:
            _refresh(room)
            self._head = head
        tops: list[str] = []

        def look(bound: str) -> tuple[list[str], bool]:
            if tops:
                _refresh(room)
                self._whole_to = tops[0]
            whole_to, listing = self._whole_to, room.names(fresh=False)
            tops.append("".join(select(listing, "", newest=1)))
            return select(listing, start, bound, newest), tops[0] == whole_to

        return without_gaps(look, start, stop)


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
    """Return the newest id that the token shows, so as not to wait for the cache to expire.

    Of a claim it returns the file's name, since the room changes once more when that is published.
    """
    try:
        with access.open_order(room) as order:
            try:
                os.utime(order.handle)  # unlike a new file, this can't upset an `rm -r`
            except PermissionError:
                order.refresh()
            tokens = token.among(order.names(fresh=False))
            return max((each.file or each.head for each in tokens), default="")
    except OSError:
        return ""
