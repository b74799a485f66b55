"""Deleting messages, with the marks and staged copies that ordering no longer needs."""

from __future__ import annotations

import time

from ... import ids
from . import speaking
from .bucket import Bucket
from .marks import FOLDER, ORIGIN, Marks
from .threads import ahead

_PAUSED_SECONDS = 86_400  # for so long, a paused writer is kept from winning a claim again


def delete(bucket: Bucket, names: list[str]) -> None:
    speaking.finish(bucket)  # or an open claim could publish one of them again
    marks = Marks(bucket.list(FOLDER)[0])
    # An earlier deletion may have had to leave the marks of its newest messages.
    through = max(names, default="")[:36]
    latest = marks.claim_below(marks.floor)
    old = time.time() - _PAUSED_SECONDS
    spent = [
        mark.path
        for mark in marks.all
        if latest
        and ORIGIN < mark.id <= through
        and mark.id < latest.id
        and ids.seconds(mark.id) < old
    ]
    # Copies go first, so that a second try after an interruption still finds the message.
    for paths in ([mark.path for mark in marks.leftovers], names, spent):
        for _ in ahead(bucket.delete, paths):
            pass
