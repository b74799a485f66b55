"""One say in an object store: choose an id, stage the message, and see it through a claim.

A message holds its id, so the id is chosen before the upload, and a claim may pass it meanwhile.
The writer then starts again with an id that leads by more than its last try took. It waits until
that time has come before it calls the message due, which keeps ids close to the clock.
"""

from __future__ import annotations

import time
from contextlib import suppress

from ... import ids
from ...errors import Outage, StoreError
from ...message import Damaged, Draft, Message, decode
from .. import select
from ..unsure import Unsure
from . import fence, staging
from .bucket import SLOWEST_UPLOAD, Bucket, fills
from .claims import Claims
from .marks import DUE, EARLY, ORIGIN, PAGE, STAGED, Mark, Marks, look

LIMIT_SECONDS = 60.0
_UPLOADS = 4  # the limit has time for so many, on top
_LONGEST_WAIT = 2  # seconds, for an id's time; after that, ids run ahead of the clock for a while


def say(bucket: Bucket, draft: Draft, unsure: Unsure) -> Message:
    size = len(draft.with_id(ORIGIN)[1].line)
    bucket = bucket.limited(LIMIT_SECONDS + _UPLOADS * size // SLOWEST_UPLOAD)
    if earlier := _settle_unsure(bucket, draft, unsure):
        return earlier
    overtaken: list[Mark] = []
    lead = 0.0
    try:
        while True:
            began = time.monotonic()
            marks, above = _survey(bucket)
            chosen = time.monotonic()
            name, message = draft.with_id(ids.mint(above, lead))
            staged = Mark(message.id, EARLY if lead else STAGED, name, size)
            claims = Claims(bucket, chosen - began)
            claims.at_hand[name] = message.line
            uploaded = None
            try:
                bucket.create(staged.path, message.line)
                uploaded = time.monotonic()
                if lead:
                    bucket.pause(min(chosen + lead - uploaded, _LONGEST_WAIT))
                    bucket.create(Mark(message.id, DUE).path, b"")
                    marks = look(bucket, message.id)
                if claims.settle(staged, marks):
                    return message
            except StoreError as error:
                if uploaded is None and not isinstance(error, Outage):
                    raise
                advice = "unless it has, it is safe to repeat it on this machine"
                if not unsure.add(name):
                    advice = "say something else, and look, before repeating it"
                raise type(error)(
                    f"{error} (message {message.id} may still appear; {advice})"
                ) from None
            overtaken.append(staged)
            # A try that took longer than any upload should was paused, and the next won't be.
            lead = max(2 * lead, 1.5 * min(uploaded - began, 1 + size / SLOWEST_UPLOAD))
    finally:
        for mark in overtaken:
            staging.erase(bucket, mark)


def _settle_unsure(bucket: Bucket, draft: Draft, unsure: Unsure) -> Message | None:
    """Publish or rule out what failed says have left. Return it if the draft repeats it."""
    names = unsure.names()
    if unseen := [name for name in names if bucket.read(name) is None]:
        finish(bucket)
    for name in names:
        data = bucket.read(name) if name in unseen else None
        with suppress(Damaged):
            if unsure.take(name) and data and draft.repeats(message := decode(name, data)):
                return message
    return None


def finish(bucket: Bucket) -> None:
    """Publish or rule out every message that is staged now."""
    bucket = bucket.limited(LIMIT_SECONDS)
    began = time.monotonic()
    marks = _survey(bucket)[0]
    if marks.waiting:
        Claims(bucket, time.monotonic() - began).settle(marks.waiting[-1], marks)


def _survey(bucket: Bucket) -> tuple[Marks, str]:
    """Return the newest marks, and an id that no message is above, published or due."""
    marks, above = _list_from_now(bucket)
    if marks.floor == ORIGIN or not marks.fenced:
        above = max(above, fence.put_up(bucket))
    return marks, above


def _list_from_now(bucket: Bucket) -> tuple[Marks, str]:
    now = ids.mint()
    if bucket.skips_ahead:
        # One listing shows both any message from a faster clock and the marks.
        listing, whole = bucket.list("/", now, lambda _, n: fills(PAGE, n), PAGE, recursive=True)
        marks = Marks(listing)
        if whole or marks.floor != ORIGIN:
            return marks, max(now, marks.due, *select(listing, now))[:36]
    marks = look(bucket)
    above = max(now, marks.due)
    return marks, max([above, *select(bucket.list("/", above)[0], above)])[:36]
