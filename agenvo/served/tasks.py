"""A served room's tasks. The server acts, so that a token's name and its clock decide."""

from __future__ import annotations

import time

from ..listener import patiently
from ..message import check_speakers, timestamp
from ..query import check_seconds
from ..tasks import LEASE_SECONDS, Tasks
from ..tasks.survey import Choice, Task
from .once import Once

TYPE_CHECKING = False
if TYPE_CHECKING:
    import builtins
    from collections.abc import Callable, Iterable
    from typing import Any

    from ..tasks.ledger import Ledger
    from ..when import When
    from . import ServedRoom


class ServedTasks(Tasks):
    _room: ServedRoom

    def add(
        self,
        speaker: str,
        text: str,
        *,
        needs: Iterable[str] = (),
        paths: Iterable[str] = (),
        to: Iterable[str] = (),
        at: When | None = None,
        take: bool = False,
        lease: float = LEASE_SECONDS,
    ) -> Task:
        fields = {"speaker": speaker, "text": text, "take": take, "lease": lease}
        fields.update(needs=check_speakers(needs, "a need"), to=check_speakers(to, "an addressee"))
        fields["paths"] = check_speakers(paths, "a path")
        if at is not None:
            from ..when import FUTURE, is_span, moment

            # A time of day is in our zone, but a span counts by the server's clock.
            fields["at"] = at if is_span(at, FUTURE) else timestamp(moment(at, FUTURE, "at"))
        return Task(self._room.act("/tasks", fields))

    def take(
        self,
        speaker: str,
        id: str | None = None,
        *,
        wait: float = 0,
        lease: float = LEASE_SECONDS,
        stop: Callable[[], bool] | None = None,
        shun: Iterable[str] = (),
        most_failures: int | None = None,
    ) -> Task:
        choice = Choice(shun, most_failures)
        fields = {"speaker": speaker, "id": id, "lease": lease, **vars(choice)}
        if not check_seconds(wait, "wait"):
            return Task(self._room.act("/tasks/take", fields))
        # We wait here. A server could not tell in time that `stop` has ended the wait.
        request, deadline = Once(self._room, "/tasks/take", fields), time.monotonic() + wait
        waiting = _Waiting(self._room, request)

        def take() -> Task:
            left = max(0, deadline - time.monotonic())
            return waiting.take(speaker, id, wait=left, lease=lease, stop=stop)

        with request:
            return patiently(take, wait, self._room.warn, stop)

    def _as_holder(
        self,
        verb: str,
        speaker: str,
        id: str,
        words: str,
        hold: str | None,
        more: dict[str, Any],
        calling: bool = False,
    ) -> Task:
        fields = {"speaker": speaker, "id": id, "hold": hold, **more}
        if verb == "done":
            fields["result"] = words
        elif verb == "release":
            fields.update(reason=words, calling=calling)
        return Task(self._room.act(f"/tasks/{verb}", fields))

    def drop(self, speaker: str, id: str, reason: str = "", *, force: bool = False) -> Task:
        fields = {"speaker": speaker, "id": id, "reason": reason, "force": force}
        return Task(self._room.act("/tasks/drop", fields))

    def get(self, id: str) -> Task:
        return Task(self._room.client.ask("/room/task", {"id": id}))

    def list(self, *, ready: bool = False, all: bool = False) -> builtins.list[Task]:
        found = self._room.client.ask("/room/tasks", {"ready": ready, "all": all})
        return [Task(fields) for fields in found]


class _Waiting(Tasks):
    """One take that waits. All its tries are one request, and so take one task."""

    def __init__(self, room: ServedRoom, request: Once) -> None:
        super().__init__(room)
        self._request = request

    def _take(
        self, ledger: Ledger, speaker: str, wanted: str | None, lease: float, choice: Choice
    ) -> Task:
        return Task(self._request.send())
