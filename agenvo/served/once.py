"""A request that the server is to carry out once, even if that takes its speaker two commands."""

from __future__ import annotations

import time
from binascii import crc32

from .. import ids
from ..errors import Outage, Refused, StoreError
from ..store.unsure import Unsure
from .client import Unsettled, encode

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from . import ServedRoom

_DOUBT_LASTS_SECONDS = 3600  # after that, the same words are meant anew


class Once:
    """Inside `with`, each `send` has the same key until one is answered.

    If the block ends in doubt, the key is kept on this machine for the next that is alike.
    """

    def __init__(self, room: ServedRoom, route: str, fields: dict[str, Any]) -> None:
        self._room, self._route, self._fields = room, route, fields
        self._unsure = Unsure(room.name, repr(fields["speaker"]))
        self._key = room.key or ids.mint()
        self._in_doubt = self._inherited = False

    def __enter__(self) -> Once:
        for name in () if self._room.key else self._unsure.names():
            if time.time() - ids.seconds(name) > _DOUBT_LASTS_SECONDS:
                self._unsure.take(name)
            elif name[36:] == self._record()[36:] and self._unsure.take(name):
                self._key, self._in_doubt, self._inherited = name[:36], True, True
                break
        return self

    def send(self) -> Any:
        first = not (self._in_doubt or self._room.key)
        try:
            answer = self._room.client.act(self._route, self._fields, self._key, first)
        except Unsettled:
            self._in_doubt = True
            raise
        except Refused:
            self._key = self._room.key or ids.mint()
            self._in_doubt = self._inherited = False
            raise
        self._in_doubt = False
        if self._inherited:
            self._room.warn("this repeats what was in doubt, and the two count as one")
        return answer

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if not self._in_doubt or self._room.key:  # one who passes a request on keeps nothing
            return
        kept = self._unsure.add(self._record())
        if isinstance(error, StoreError):
            advice = "it is safe to repeat it on this machine" if kept else "look before repeating"
            kind = Unsettled if isinstance(error, Outage) else StoreError
            raise kind(f"{error} (it may have been stored; {advice})") from None

    def _record(self) -> str:
        return f"{self._key}.{crc32(self._route.encode() + encode(self._fields)):08x}.json"
