"""A listener that wants the newest messages reads backwards to choose them, then forwards."""

from __future__ import annotations

import time

from .bucket import Bucket

_KEPT_BYTES, _KEPT_SECONDS = 40 << 20, 30


class Rereads:
    """Keeps what is read for one more read, for a moment, if a second one is `expected`."""

    def __init__(self, expected: bool = False) -> None:
        self._kept: dict[str, bytes] = {}
        self._room = _KEPT_BYTES if expected else 0
        self._until = time.monotonic() + _KEPT_SECONDS

    def read(self, bucket: Bucket, name: str) -> bytes | None:
        fresh = time.monotonic() < self._until
        if (data := self._kept.pop(name, None)) and fresh:
            return data
        data = bucket.read(name)
        if data and fresh and len(data) <= self._room:
            self._room -= len(data)
            self._kept[name] = data
        return data
