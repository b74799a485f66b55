"""Taking turns in a local room, with nothing but rename.

The hidden `order` folder holds one empty file, the token. Its name is the whole state, and
renaming it is a compare-and-swap: of several writers who saw the same name, one succeeds.

    free,STAMP,ID      ID is the newest message's; if the room still has STAMP, none is newer
    busy,NONCE,ID      a writer is choosing an id and writing its file, beside the token
    claim,ID,NAME      the staged file NAME is complete, and is the next message after ID

A writer goes free, busy, claim, renames NAME into the room, and frees the token. Anyone may take
a token that has not changed for a second. If it was busy, its writer's claim will fail, and that
writer starts again. If it was a claim, the taker publishes the staged file first. Either way a
stopped writer can never publish behind a newer message.

A missing token is made again only by replacing the emptied folder, which also takes every staged
file from its writer, so there are never two tokens in use.
"""

from __future__ import annotations

import errno
import os
import time

from ...files import write_all
from ...message import MAX_BYTES, Damaged, decode, is_name
from .. import select
from . import access
from .folder import Folder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ...message import Draft, Message

ORDER = "order"
LEASE_SECONDS = 1.0
# A room with no more entries than this is listed every time; no stamp is trusted.
SMALL = 256
_UNHURRIED_SECONDS = 0.01


def parse_token(name: str) -> tuple[str, str, str] | None:
    """Return a token's three parts, or None for any other name."""
    parts = name.split(",")
    if len(parts) != 3:
        return None
    kind, note, head = parts
    if kind == "claim":
        valid = bool(is_name(head))
    else:
        valid = kind in ("free", "busy") and (not head or bool(is_name(head + "._.json")))
    return (kind, note, head) if valid else None


class _Lost(Exception):
    """The turn went to another writer, or the hidden state changed under us."""


class Turn:
    """One writer's attempt to publish one message."""

    def __init__(self, room: Folder) -> None:
        self._room = room
        self._listed: str | None = None  # the newest id that listing the room showed
        self._token = ""
        self._mends = 0

    def run(self, draft: Draft | None) -> Message | None:
        """Publish the draft. Without one, only finish a predecessor's claim."""
        unfit = ""
        refusals = 0
        while True:
            self._home, hidden = access.open_state(self._room, unfit)
            try:
                with hidden, self._open_order(hidden) as self._order:
                    head, stamp = self._take(hidden)
                    try:
                        return self._publish(draft, head, stamp) if draft else None
                    finally:
                        if self._token:
                            self._free(head, "")
            except (_Lost, FileNotFoundError):
                self._token = ""
            except PermissionError:
                refusals += 1
                if refusals > 2 or not self._room.writable():
                    raise
                unfit, self._mends = self._home, 0

    def _open_order(self, hidden: Folder) -> Folder:
        try:
            return Folder(ORDER, hidden)
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
                raise
        self._mend(hidden)
        raise _Lost

    def _mend(self, hidden: Folder) -> None:
        self._mends += 1
        if self._mends > 50:
            raise PermissionError(errno.EACCES, f"can't clear {hidden.path}")
        hidden.discard(ORDER, depth=0)
        access.make_shared(self._room, hidden, ORDER, "free,,")
        access.clear_unfinished(hidden, hidden.names())

    def _take(self, hidden: Folder) -> tuple[str, str]:
        """Wait for the token and make it busy. Return the newest id and the stamp it held."""
        began = since = time.monotonic()
        seen: list[str] | None = None
        while True:
            entries = self._order.names()
            tokens = [name for name in entries if parse_token(name)]
            now = time.monotonic()
            if len(tokens) != 1:
                # A listing can straddle a rename, so believe only the same one twice.
                if tokens != seen:
                    seen = tokens
                    continue
                for name in entries:
                    self._order.discard(name)
                self._mend(hidden)
                raise _Lost
            if tokens != seen:
                seen, since = tokens, now
            kind, note, head = tokens[0].split(",")
            if kind == "free" or now - since >= LEASE_SECONDS:
                if kind == "claim":
                    self._publish_for_another(head)
                self._token = tokens[0]
                try:
                    self._swap(f"busy,{os.urandom(8).hex()},{head[:36]}")
                except _Lost:
                    continue
                for name in entries:
                    if name != tokens[0]:
                        self._order.discard(name)
                return head[:36], note if kind == "free" else ""
            # Whoever has waited longest looks most often, so that nobody starves.
            pause = 0.008 / (1 + min(now - began, 0.5) * 16)
            time.sleep(pause * os.urandom(1)[0] / 256)

    def _swap(self, token: str) -> None:
        try:
            self._order.rename(self._token, token)
        except FileNotFoundError:
            self._token = ""
            raise _Lost from None
        self._token = token

    def _free(self, head: str, stamp: str) -> None:
        if self._token.startswith("claim"):
            head = self._token.split(",")[2][:36]
        try:
            self._swap(f"free,{stamp},{head}")
        except (_Lost, OSError):
            pass  # it is another's by now, or will be when the lease ends
        self._token = ""

    def _publish_for_another(self, name: str) -> None:
        try:
            # A power cut can leave a claimed file short, and a rename must not replace a message.
            decode(name, self._order.read(name, MAX_BYTES)[1] or b"")
            if self._room.has(name):
                raise Damaged
            if self._order.fd is not None:
                with open(self._order.open(name), "rb") as file:
                    os.fsync(file.fileno())
            self._order.rename(name, name, self._room)
        except Damaged:
            self._order.discard(name)
        except FileNotFoundError:
            pass

    def _publish(self, draft: Draft, head: str, stamp: str) -> Message:
        if not stamp or stamp != self._room.stamp():
            # After a lost turn the token covers what came since our listing, unless it is new.
            stamp = self._list(head) if self._listed is None or not head else ""
        floor = max(head, self._listed or "")
        name, message = draft.seal(floor)
        try:
            fd = self._order.create(name)
            try:
                write_all(fd, message.line)
                self._swap(f"claim,{floor},{name}")
                os.fsync(fd)
            finally:
                os.close(fd)
            stamp = self._move_into_room(name, stamp)
        except BaseException:
            self._order.discard(name)
            raise
        self._free(head, stamp)
        return message

    def _list(self, head: str) -> str:
        """Find what others have put in the room. Return a stamp that vouches for it, or ''."""
        stamp = self._mark()
        listing = self._room.names()
        self._listed = "".join(select(listing, head, newest=1))[:36]
        access.clear_unfinished(self._room, listing)
        return stamp if len(listing) > SMALL else ""

    def _move_into_room(self, name: str, stamp: str) -> str:
        """Publish our claimed file. Return a stamp if ours was the room's only change."""
        replaced = self._room.has(access.following(self._home))
        began = time.monotonic()
        alone = bool(stamp) and stamp == self._room.stamp()
        try:
            if replaced:
                self._order.discard(name)
            # By path, so that it fails if the hidden folder has been moved away.
            self._room.rename(os.path.join(self._home, ORDER, name), name)
        except (FileNotFoundError, NotADirectoryError):
            if self._room.has(name):
                return ""  # a successor published it for us
            raise _Lost from None
        # A file system that does not stamp its directories gives no evidence.
        stamp = self._mark() if alone and stamp != self._room.stamp() else ""
        return stamp if time.monotonic() - began < _UNHURRIED_SECONDS else ""

    def _mark(self) -> str:
        """Return a stamp that any later change alters, even within one tick of a coarse clock.

        An mtime that the clock has passed does it, but only the room's owner may set one. Others
        depend on the clock being fine enough to have moved already.
        """
        now = self._room.stat()
        try:
            os.utime(self._room.handle, ns=(now.st_atime_ns, now.st_mtime_ns - 1))
        except (OSError, OverflowError):
            return self._room.settled_stamp(self._order)
        return self._room.stamp() if self._room.stat().st_mtime_ns < now.st_mtime_ns else ""


def doubt_stamp(hidden: Folder, newest: str) -> None:
    """Make the next writer list the room, if the token does not know of the name `newest`.

    A file that another program adds in the instant of our rename changes no stamp but ours.
    """
    try:
        with Folder(ORDER, hidden) as order:
            for name in order.names():
                token = parse_token(name)
                if token and token[0] == "free" and token[1] and token[2] < newest[:36]:
                    order.rename(name, f"free,,{token[2]}")
    except OSError:
        pass
