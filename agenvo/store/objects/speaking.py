"""One say in an object store: choose an id, stage the message, and see it through a claim.

A message holds its id, so the id is chosen before the upload, and a claim may pass it meanwhile.
The writer then starts again with an id that leads by more than its last try took. It waits until
that time has come before it calls the message due, which keeps ids close to the clock.
"""

from __future__ import annotations

import time

from ... import ids
from ...errors import Outage, StoreError
from ...message import Draft, Message
from .. import select
from . import fence, staging
from .bucket import SLOWEST_UPLOAD, Bucket, fills
from .claims import Claims
from .marks import DUE, EARLY, ORIGIN, PAGE, STAGED, Mark, Marks, look

LIMIT_SECONDS = 60.0
_UPLOADS = 4  # the limit has time for so many, on top


def say(bucket: Bucket, draft: Draft) -> Message:
    """`draft.above` stays empty: which message comes just before this one is not known."""
    size = len(draft.with_id(ORIGIN)[1].line)
    bucket = bucket.limited(LIMIT_SECONDS + _UPLOADS * size // SLOWEST_UPLOAD)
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
                    bucket.pause(chosen + lead - uploaded)
                    bucket.create(Mark(message.id, DUE).path, b"")
                    marks = look(bucket, message.id)
                if claims.settle(staged, marks):
                    return message
            except StoreError as error:
                if uploaded is None and not isinstance(error, Outage):
                    raise
                raise type(error)(
                    f"{error} (message {message.id} may still appear; look before repeating it)"
                ) from None
            overtaken.append(staged)
            lead = max(2 * lead, 1.5 * (uploaded - began))
    finally:
        for mark in overtaken:
            staging.erase(bucket, mark)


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
