"""Taking turns in a local room, with no file lock. `token.py` has the token's states.

A writer stages its file, makes the token busy, puts the file beside it under an id above all in
the room, makes the token a claim, renames the file into the room, and frees the token.

Anyone may take a token that has outlasted its lease. If it was busy, its writer's claim will fail,
and that writer starts again with a longer lease. If it was a claim, the taker publishes the file
first. Either way a stopped writer can never publish behind a newer message.

A missing token is made again only by replacing the emptied folder, which also takes every file
there from its writer, so there are never two tokens in use.
"""

from __future__ import annotations

import errno
import os
import time

from ...message import MAX_BYTES, Damaged, decode
from .. import select
from . import access, token, trail
from .folder import Folder
from .hints import Voucher
from .staged import Staged
from .token import FREE, ORDER

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ...message import Draft, Message
    from .token import Token

LEASE_SECONDS = 1.0
LONGEST_LEASE = 16.0
PATIENCE_SECONDS = 60.0
_MOST_TRIES = 40


class _Lost(Exception):
    """The turn went to another writer, or the hidden state changed under us."""


class Writer:
    """Publishes one message, in as many tries as that takes."""

    def __init__(self, room: Folder) -> None:
        self._room = room
        self._head = ""  # the highest id that any token has shown
        self._held: Token | None = None
        self._lease = LEASE_SECONDS
        self._claimed: Message | None = None  # by an earlier try, which may have succeeded
        self._patience, self._clock = PATIENCE_SECONDS, time.monotonic()

    def publish(self, draft: Draft) -> Message:
        message = self._keep_trying(draft)
        assert message
        return message

    def finish(self) -> None:
        """Only publish what a stopped writer has claimed."""
        self._keep_trying(None)

    def _keep_trying(self, draft: Draft | None) -> Message | None:
        unfit, refusals = "", 0
        for tries in range(_MOST_TRIES):
            self._pause(0.01 * tries)
            self._home, self._hidden = access.open_state(self._room, unfit)
            try:
                with self._hidden, self._open_order() as self._order:
                    return self._try(draft)
            except _Lost:
                pass
            except PermissionError:
                refusals += 1
                if refusals > 2 or not self._room.writable():
                    raise
                # On Windows the cause is a program that has a file open, and not the folder.
                unfit = self._home if refusals == 1 and os.name != "nt" else ""
            except OSError as error:
                if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ESTALE):
                    raise
        raise self._gave_up(f"its turn was lost {_MOST_TRIES} times")

    def _try(self, draft: Draft | None) -> Message | None:
        staged = Staged(self._hidden, draft) if draft else None
        voucher = Voucher(self._room, self._order)
        try:
            if staged:
                began = time.monotonic()
                staged.write()
                # On a slow disk the turn will be slow too.
                self._lease = max(self._lease, min(3 * (time.monotonic() - began), 4))
            self._take(voucher, staged.rivals if staged else 0)
            if self._claimed and self._room.holds(self._claimed.file):
                return self._claimed
            return self._put_in_room(staged, voucher) if staged else None
        finally:
            self._free(voucher.stamp)
            if staged:
                staged.discard()

    def _put_in_room(self, staged: Staged, voucher: Voucher) -> Message:
        floor, vouched = self._head, voucher.holds()
        if not vouched:
            listing = voucher.list_room()
            floor = max(floor, "".join(select(listing, floor, newest=1))[:36])
            access.clear_unfinished(self._room, listing)
        staged.raise_above(floor)
        self._claimed = message = staged.message
        try:
            staged.move_into(self._order)
            if not self._swap(token.claim(floor, message.file)):
                raise _Lost
            self._head = message.id
            self._order.sync_file(message.file)
            if self._room.has(access.following(self._home)):
                raise _Lost  # others take their turns there now
            with voucher:
                # By path, so that it fails if the hidden folder has been moved away.
                self._room.rename(os.path.join(self._home, ORDER, message.file), message.file)
            if vouched and voucher.stamp:
                trail.extend(self._hidden, floor, message.file)
        except BaseException as error:
            self._order.discard(message.file)
            # A successor may have published it.
            if not (isinstance(error, (_Lost, OSError)) and self._room.holds(message.file)):
                self._lease = min(2 * self._lease, LONGEST_LEASE)
                raise
        return message

    # The token

    def _take(self, voucher: Voucher, rivals: int) -> None:
        """Wait for the token, and make it busy."""
        began = since = time.monotonic()
        seen: list[str] | None = None
        while True:
            entries = self._order.names()
            tokens, now = token.among(entries), time.monotonic()
            state = [each.name for each in tokens]
            state += [each.gate for each in tokens if each.gate in entries]
            if state != seen:
                seen, since = state, now
            elif len(tokens) != 1:
                # A listing can straddle a rename, so this is believed only the second time.
                self._mend(entries)
            if len(tokens) == 1:
                found, gated = tokens[0], len(state) > 1
                self._head = max(self._head, found.head)
                overdue = now - since >= min(max(found.lease, self._lease), LONGEST_LEASE)
                if overdue and found.file:
                    self._publish_for_another(found.file)
                if overdue and gated:
                    # Its rename may still be under way, and only deleting the file stops that.
                    self._order.discard(found.name)
                elif not gated and (overdue or found.kind == FREE):
                    self._held = found
                    if self._swap(token.busy(self._head, self._lease)):
                        leftovers = [name for name in entries if name != found.name]
                        for name in leftovers:
                            self._order.discard(name)
                        voucher.take_over(found, leftovers)
                        return
            # Whoever has waited longest looks most often, so that nobody starves. In a crowd all
            # look less often, or their looking would take the processor from the token's holder.
            self._pause(max(0.008, 0.005 * rivals) / (1 + min(now - began, 0.5) * 16))

    def _swap(self, new: Token) -> bool:
        old, self._held = self._held, None
        if old and token.swap(self._order, old, new):
            self._held = new
        return bool(self._held)

    def _free(self, stamp: str) -> None:
        try:
            self._swap(token.free(self._head, stamp))
        except OSError:
            pass  # it will be another's when the lease ends
        self._held = None

    def _publish_for_another(self, name: str) -> None:
        try:
            # A power cut can leave a claimed file short, and a rename must not replace a message.
            decode(name, self._order.read(name, MAX_BYTES)[1] or b"")
            if self._room.has(name):
                raise Damaged
            self._order.sync_file(name)
            self._order.rename(name, name, self._room)
        except Damaged:
            self._order.discard(name)
        except FileNotFoundError:
            pass

    def _open_order(self) -> Folder:
        for _ in range(10):
            try:
                return Folder(ORDER, self._hidden)
            except OSError as error:
                if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
                    raise
            self._make_order()
        raise PermissionError(errno.EACCES, f"can't clear {self._hidden.path}")

    def _mend(self, entries: list[str]) -> None:
        """Replace the order folder, which has these entries, and not just one token."""
        for name in entries:
            self._order.discard(name)
        if any(map(self._order.has, entries)):
            raise PermissionError(errno.EACCES, f"can't clear {self._order.path}")
        self._make_order()
        raise FileNotFoundError(errno.ENOENT, "the order folder is a new one")

    def _make_order(self) -> None:
        self._hidden.discard(ORDER, depth=0)
        access.make_shared(self._room, self._hidden, ORDER, token.free(self._head).name)
        access.clear_unfinished(self._hidden, self._hidden.names())

    # Patience

    def _pause(self, most: float) -> None:
        """Sleep for a random time, or give up. A long stop of our own uses up little patience."""
        now = time.monotonic()
        self._patience -= min(now - self._clock, 5)
        self._clock = now
        if self._patience < 0:
            raise self._gave_up(f"it got no turn in {PATIENCE_SECONDS:.0f} s")
        if most:
            time.sleep(most * os.urandom(1)[0] / 256)

    def _gave_up(self, cause: str) -> TimeoutError:
        return TimeoutError(errno.ETIMEDOUT, f"{cause}, and nothing was stored")
