"""A room behind `agenvo serve`. Filters, waits and views run on the server."""

from __future__ import annotations

import os
import time
from binascii import crc32

from .. import ids
from ..errors import InputError, Outage, StoreError, report
from ..room import Room
from ..store.unsure import Unsure
from .client import Client, Unsettled, encode

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeVar

    from ..listener import Listener
    from ..message import Draft, Message
    from ..query import Query
    from ..tasks import Tasks
    from ..views import Cache, View
    from ..views.roster import Activity

    V = TypeVar("V", bound=View)

_DOUBT_LASTS_SECONDS = 3600  # after that, the same words are meant anew


class ServedRoom(Room):
    served = True

    def __init__(
        self,
        location: str | os.PathLike[str],
        *,
        warn: Callable[[str], None] = report,
        token: str | None = None,
        hurried: bool = False,
        traceless: bool = False,
    ) -> None:
        self.client, self.warn = Client(os.fspath(location), token, hurried, warn), warn
        self.key = ""  # if it passes on another's request, that one's
        self._signs: dict[str, float] = {}

    @property
    def name(self) -> str:
        return self.client.name

    @property
    def identity(self) -> str:
        return self.client.name

    def exists(self) -> bool:
        return not self.client.room_missing

    @property
    def access(self) -> tuple[str, str]:
        return self.name, self.client.token

    def check_speaker(self, speaker: str) -> None:
        from ..tokens import claimed

        if objection := claimed(self.client.token).objection(speaker):
            raise InputError(objection)

    def is_away(self) -> bool:
        return bool(self.client.ask("/room/away", {}))

    def new_key(self) -> str:
        return self.key or ids.mint()

    def act(self, route: str, fields: dict[str, Any]) -> Any:
        """Have the server do something once, even if it takes the speaker another command."""
        if self.key:
            return self.client.act(route, fields, self.key, first=False)
        unsure, key, first = Unsure(self.name, repr(fields["speaker"])), ids.mint(), True

        def record() -> str:
            return f"{key}.{crc32(route.encode() + encode(fields)):08x}.json"

        for name in unsure.names():
            if time.time() - ids.seconds(name) > _DOUBT_LASTS_SECONDS:
                unsure.take(name)
            elif first and name[36:] == record()[36:] and unsure.take(name):
                key, first = name[:36], False
        try:
            answer = self.client.act(route, fields, key, first)
        except StoreError as error:
            if first and not isinstance(error, Unsettled):
                raise
            kept = unsure.add(record())
            advice = "it is safe to repeat it on this machine" if kept else "look before repeating"
            kind = Unsettled if isinstance(error, Outage) else StoreError
            raise kind(f"{error} (it may have been stored; {advice})") from None
        if not first:
            self.warn("this repeats what was in doubt, and the two count as one")
        return answer

    def publish(self, draft: Draft, unless_said_after: str | None = None) -> Message:
        stored = self.act("/room/say", {**draft.fields, "unless_said_after": unless_said_after})
        return draft.as_stored(stored)

    def resolve(self, text: str | None, what: str) -> str | None:
        def known() -> list[str]:
            return [self.client.ask("/room/resolve", {"text": text, "what": what})]

        return None if text is None else ids.resolve(text, what, known)

    def _narrow(self, query: Query, thread: str | None, unanswered: bool) -> None:
        query.elsewhere = {"thread": thread, "unanswered": unanswered}

    def listen(self, query: Query, seconds: float = 0) -> Listener:
        from .listener import ServedListener

        return ServedListener(self.client, self.warn, query, seconds)

    def ahead(self, after: str | None) -> str:
        return str(self.client.ask("/room/ahead", {"after": after})) if after else ""

    def view(self, kind: type[V], cache: Cache | None = None) -> V:
        """The cache is not saved. It only spares its holder a state that has not changed."""
        known = cache.revision if cache else ""
        found = self.client.ask("/room/view", {"name": kind.NAME, "known": known})
        if "ages" in found:
            self._signs = {file: time.time() - age for file, age in found["ages"].items()}
        if cache is None:
            return kind(found["state"])
        cache.last, cache.revision, cache.unsaved = found["last"], found["revision"], 0
        cache.state = found.get("state", cache.state)
        return kind(cache.state)

    def written_at(self, file: str) -> float | None:
        return self._signs.get(file)

    def clock(self) -> float:
        return time.time()

    @property
    def tasks(self) -> Tasks:
        from .tasks import ServedTasks

        return ServedTasks(self)

    def who(self) -> list[Activity]:
        return list(self.client.ask("/room/who", {}))
