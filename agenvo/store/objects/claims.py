"""Taking turns in an object store, with nothing but create-if-absent.

Turn N is won by creating the claim object N with the new message in it. Before trying, a writer
reads claim N-1 and publishes the message in it, if it still holds one. So messages appear in
the order of their claims, and nobody waits for a writer who has stopped. A published claim is
cut down to the message's name. It is never deleted: a paused writer could win it again.

Claim names count down and sort after every id, so one listing that starts at the present
moment shows both any message from a faster clock and the latest claim.
"""

from __future__ import annotations

import re
from contextlib import suppress

from ... import ids
from ...errors import Outage, StoreError
from ...message import MAX_BYTES, Draft, Message, is_name
from .. import select
from .bucket import Bucket

FOLDER = "~agenvo/"
_TOP = 10**12 - 1
_PAGE = 100
_LARGEST = MAX_BYTES + 200
_is_claim = re.compile(re.escape(FOLDER) + "[0-9]{12}").fullmatch


def _path(turn: int) -> str:
    return f"{FOLDER}{_TOP - turn:012}"


class Claims:
    def __init__(self, bucket: Bucket) -> None:
        self._bucket = bucket

    def append(self, draft: Draft) -> Message:
        turn, floor = self.survey()
        while True:
            turn += 1
            name, message = draft.seal(floor)
            claim = name.encode() + b"\n" + message.line
            won = False
            try:
                won = self._bucket.create(_path(turn), claim)
                # Some servers accept the condition and ignore it. A room's first say finds out.
                if won and turn == 0 and self._bucket.create(_path(turn), claim):
                    break
                # If we lost, the winner may still be our own first try, whose reply was lost.
                winner = self._publish(turn, name, message.line) if won else self._finish(turn)
            except StoreError as error:
                if not won and not isinstance(error, Outage):
                    raise
                raise type(error)(
                    f"{error} (message {message.id} may still appear; look before repeating it)"
                ) from None
            if winner == name:
                return message
            floor = max(floor, winner[:36])
        with suppress(StoreError):
            self._bucket.delete(_path(turn))
        raise self._bucket.unordered()

    def survey(self) -> tuple[int, str]:
        """Finish the latest claim. Return its turn, and an id that no message is above."""
        now = ids.mint()
        if self._bucket.skips_ahead:
            seen = 0

            def enough(path: str) -> bool:
                nonlocal seen
                seen += 1
                return path > FOLDER or seen > _PAGE - 20

            listing, whole = self._bucket.list("/", now, enough, _PAGE, recursive=True)
            turn, newest = self._finish_latest(listing)
            if whole or turn >= 0:
                return turn, max(now, newest, *select(listing, now))[:36]
        # Much lies ahead of our clock, or the service can't skip: go to the claims directly.
        listing = self._bucket.list(FOLDER, enough=lambda _: True, page=_PAGE)[0]
        turn, newest = self._finish_latest(listing)
        floor = max(now, newest)
        return turn, max([floor, *select(self._bucket.list("/", floor)[0], floor)])[:36]

    def _finish_latest(self, listing: dict[str, int]) -> tuple[int, str]:
        path = min(filter(_is_claim, listing), default="")
        turn = _TOP - int(path[len(FOLDER) :]) if path else -1
        return turn, self._finish(turn) if path and listing[path] <= _LARGEST else ""

    def _finish(self, turn: int) -> str:
        """See to it that a claim's message is published, and return its name."""
        claim = self._bucket.read(_path(turn))
        head, _, data = (claim or b"").partition(b"\n")
        name = head[:200].decode("ascii", "replace")
        if not is_name(name):
            return ""
        return self._publish(turn, name, data) if data else name

    def _publish(self, turn: int, name: str, data: bytes) -> str:
        self._bucket.create(name, data)
        self._bucket.overwrite(_path(turn), name.encode())
        return name
