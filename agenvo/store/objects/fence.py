"""The fence that ends release 1.0.0's claims, whose writers would not take turns with ours.

Those claims are numbered, counting down, and hold a message's name and perhaps its text. Their
writers choose an id above the name in the latest. A claim that names the highest id there is
makes them fail with an error.
"""

from __future__ import annotations

import re
from contextlib import suppress

from ...errors import StoreError
from ...message import MAX_BYTES, is_name
from .bucket import Bucket
from .marks import FENCE, FOLDER, PAGE

_STOP = "ffffffff-ffff-7fff-bfff-ffffffffffff.upgrade-agenvo.json"
_FIRST = 10**12 - 1
_LARGEST = MAX_BYTES + 200
_is_claim = re.compile(re.escape(FOLDER) + "[0-9]{12}").fullmatch


def put_up(bucket: Bucket) -> str:
    """End the numbered claims, and publish the last. Return its message's id, or ''."""
    stop = _STOP.encode()
    # Some servers accept the condition and ignore it.
    if bucket.create(FENCE, stop) and bucket.create(FENCE, stop):
        raise bucket.unordered()
    # A writer in mid-say has not seen that one, so the next number has to be taken too.
    while True:
        listing = bucket.list(FOLDER, FENCE + "~", lambda *_: True, PAGE)[0]
        claims = sorted(filter(_is_claim, listing))
        name = _finish(bucket, claims[0], listing) if claims else ""
        if name == _STOP:
            name = _read(bucket, claims[1], listing)[0] if claims[1:] else ""
            return "" if name == _STOP else name[:36]
        number = int(claims[0][len(FOLDER) :]) - 1 if claims else _FIRST
        if not number or bucket.create(f"{FOLDER}{number:012}", stop):
            return name[:36]


def _finish(bucket: Bucket, path: str, listing: dict[str, int]) -> str:
    name, text = _read(bucket, path, listing)
    if text:
        bucket.create(name, text)
        with suppress(StoreError):
            bucket.overwrite(path, name.encode())
    return name


def _read(bucket: Bucket, path: str, listing: dict[str, int]) -> tuple[str, bytes]:
    claim = bucket.read(path) if listing[path] <= _LARGEST else None
    head, _, text = (claim or b"").partition(b"\n")
    name = head[:200].decode("ascii", "replace")
    return (name, text) if is_name(name) else ("", b"")
