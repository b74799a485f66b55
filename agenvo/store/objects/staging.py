"""A message's staged copy: publishing it, and getting rid of it afterwards.

A large one is copied within the server, so that no slow upload stands in other writers' way.
That copy is unconditional, and a paused writer may make it at any time. So a large staged
message must never be emptied, only deleted.
"""

from __future__ import annotations

from .bucket import Bucket
from .marks import Mark
from .threads import ahead

LARGE = 1 << 16


def publish(bucket: Bucket, batch: list[Mark], at_hand: dict[str, bytes]) -> None:
    """Create the messages one after another. One whose copy is gone is published already."""

    def text_of(mark: Mark) -> bytes | None:
        return at_hand.get(mark.name) or bucket.read(mark.path)

    small = ahead(text_of, [mark for mark in batch if mark.size <= LARGE], lambda mark: mark.size)
    for mark in batch:
        if mark.size > LARGE and bucket.copy(mark.path, mark.name):
            continue
        text = text_of(mark) if mark.size > LARGE else next(small)
        if text:
            bucket.create(mark.name, text)


def erase(bucket: Bucket, mark: Mark) -> bool:
    """Remove the text of a message that is published or overtaken, if the store lets us."""
    return bucket.erase(mark.path, or_empty=mark.size <= LARGE)


def sweep(bucket: Bucket, leftovers: list[Mark]) -> None:
    """Erase these, oldest first, until a refusal shows that the rest would be refused too."""
    for mark in leftovers:
        if not erase(bucket, mark) and mark.size <= LARGE:
            return
