"""The routes under /page: which room this is, its roster, its board, and what waits for a name."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Generic, TypeVar

from ...errors import AgenvoError
from ...files import digest
from ...hub import Hub
from ...inbox.registry import Registry
from ...room import Room
from ...status.agents import by_name
from ...tasks.survey import Task
from ...views.unanswered import Unanswered
from .requests import Request, told_to

T = TypeVar("T")
_MOST_SPEAKERS = 200
_MOST_UNFINISHED, _MOST_FINISHED = 100, 30  # in a column
_MOST_WAITING = 30
_MOST_NEEDS = 5


class _Shared(Generic[T]):
    """What all pages ask for is worked out once, and again after news or so many seconds."""

    def __init__(self, work: Callable[[], T], hub: Hub, seconds: float) -> None:
        self._work, self._hub, self._seconds = work, hub, seconds
        self._lock = threading.Lock()
        self._known: tuple[tuple[int, int], float, T] | None = None

    def __call__(self) -> T:
        with self._lock:
            news = self._hub.seen, self._hub.upsets
            if not self._known or self._known[0] != news or time.monotonic() > self._known[1]:
                found = self._work()
                self._known = news, time.monotonic() + self._seconds, found
            return self._known[2]

    def forget(self) -> None:
        with self._lock:
            self._known = None


class Overview:
    def __init__(self, room: Room, hub: Hub) -> None:
        self._room = room
        seconds = 2 if os.path.isabs(room.name) else 20  # elsewhere each look costs requests
        self._who = _Shared(room.who, hub, seconds)
        self._columns = _Shared(self._arrange, hub, seconds)
        self._unanswered = _Shared(lambda: room.view(Unanswered), hub, seconds)
        self._agents = _Shared(lambda: by_name(room), hub, seconds)
        self.questions: dict[str, Callable[[Request], object]] = {
            "/page/room": self._which,
            "/page/roster": self._roster,
            "/page/board": lambda _: self._columns(),
            "/page/waiting": self._waiting,
        }

    def prepare(self) -> None:
        """Read a directory through before a page asks. In a bucket that would cost money."""
        if os.path.isabs(self._room.name):
            with suppress(AgenvoError):
                for view in (self._who, self._columns, self._unanswered):
                    view()

    def _which(self, request: Request) -> object:
        wanted = request.parameters({"has": ("id", str)})
        has = not wanted or any(self._room.hear(None, all=True, id=wanted["id"]))
        if not has:
            for view in (self._who, self._columns, self._unanswered, self._agents):
                view.forget()
        room = told_to(request.grant, self._room, self._room.name)
        if request.grant.speaker is not None:  # the page still has to tell two rooms apart
            room = f"{digest(self._room.name)}/{room}"
        room = room.encode(errors="replace").decode()
        return {"room": room, "grant": request.grant._asdict(), "has": has}

    def _roster(self, request: Request) -> object:
        spoken = self._who()
        rows: dict[str, dict[str, Any]] = {
            each["speaker"]: {**each, "last_at": each["last_at"][:40]}
            for each in spoken[:_MOST_SPEAKERS]
        }
        for name in Registry(self._room.identity).names():
            rows.setdefault(name, {"speaker": name})
        for name, agent in self._agents().items():
            row = rows.setdefault(name, {"speaker": name})
            row.update(state=agent.state, unheard=agent.unheard, problem=None)
            if agent.problems and request.grant.speaker is None:  # it may name the host's paths
                row["problem"] = agent.fields()["problems"][0]["problem"][:300]
        return {"speakers": list(rows.values()), "left_out": len(spoken[_MOST_SPEAKERS:])}

    def _waiting(self, request: Request) -> object:
        files = self._unanswered().files(request.parameters({"as": ("as", str)}).get("as", ""))
        latest = [
            {
                "id": m.id,
                "speaker": m.speaker[:200],
                "created_at": m.created_at,
                "body": m.body[:200],
            }
            for m in self._room.fetch(files[-_MOST_WAITING:])
        ]
        deleted = len(files[-_MOST_WAITING:]) - len(latest)
        return {"total": len(files) - deleted, "latest": latest[::-1]}

    def _arrange(self) -> object:
        tasks = {task.id: task for task in self._room.tasks.list(all=True)}
        columns: dict[str, list[Task]] = {"ready": [], "held": [], "blocked": [], "done": []}
        for task in tasks.values():
            columns.get(task.state, columns["done"]).append(task)

        def card(task: Task) -> dict[str, Any]:
            needs = (tasks[each] for each in task.needs if task.reason and each in tasks)
            unmet = [each for each in needs if each.state != "done"][:_MOST_NEEDS]
            waits_for = [{"id": n.id, "title": n.title, "state": n.state} for n in unmet]
            return {**task.fields, "needs": None, "waits_for": waits_for}

        def some(state: str, found: list[Task]) -> list[Task]:
            return found[::-1][:_MOST_FINISHED] if state == "done" else found[:_MOST_UNFINISHED]

        return {
            state: {"total": len(found), "tasks": list(map(card, some(state, found)))}
            for state, found in columns.items()
        }
