"""A room behind `agenvo serve`. Filters, waits and views run on the server."""

from __future__ import annotations

import os
import time

from .. import ids
from ..errors import InputError, report
from ..room import Room
from .client import Client
from .once import Once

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

    def act(self, route: str, fields: dict[str, Any]) -> Any:
        with Once(self, route, fields) as request:
            return request.send()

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
