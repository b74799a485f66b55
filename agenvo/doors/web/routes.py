"""What each address does, and who may use it.

The token travels only in the Authorization header. There is no cookie and no CORS header, so
another site in the same browser can neither send it nor read an answer.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from functools import partial

from ... import installation, tokens
from ...errors import AgenvoError, InputError
from ...message import compact
from ...room import Room
from .exchange import Exchange, Refusal
from .hearing import Hearing, existence
from .large import LargeMessages
from .metrics import Metrics
from .overview import Overview
from .questions import QUESTIONS
from .requests import JSON, LINES, Parameters, Request, flag, refusal_for, told_to
from .speech import TASK_FIELDS, Speech

_KINDS = {"html": "text/html", "svg": "image/svg+xml", "css": "text/css", "js": "text/javascript"}
_TASK_FILTERS: Parameters = {"ready": ("ready", flag), "all": ("all", flag), "id": ("id", str)}


class Routes:
    def __init__(self, room: Room, token: str) -> None:
        self._room, self._token = room, token
        self.metrics = Metrics()
        self._files = _page()
        large = LargeMessages()
        speech, hearing = Speech(room, self.metrics, large), Hearing(room, self.metrics, large)
        self.hub = hearing.hub
        self.overview = Overview(room, self.hub)
        self._private: dict[str, dict[str, Callable[[Request], None]]] = {
            "/messages": {"GET": hearing.lines, "POST": speech.say},
            "/events": {"GET": hearing.events},
            "/tasks": {"GET": self._tasks, "POST": partial(speech.task, "add")},
            **{
                f"/tasks/{action}": {"POST": partial(speech.task, action)}
                for action in TASK_FIELDS
                if action != "add"
            },
            "/who": {"GET": self._who},
            "/token": {"GET": self._grant},
            "/metrics": {"GET": self._metrics},
            "/room/say": {"POST": speech.say_for_client},
            "/room/listen": {"POST": hearing.listen},
            "/room/read": {"POST": hearing.read},
            **{
                path: {"POST": partial(self._answer, partial(each, room))}
                for path, each in QUESTIONS.items()
            },
            **{
                path: {"GET": partial(self._answer, each)}
                for path, each in self.overview.questions.items()
            },
        }

    def close(self) -> None:
        self.hub.close()

    def handle(self, exchange: Exchange) -> None:
        path = exchange.path.partition("?")[0]
        if path not in self._files and path not in self._private and path != "/health":
            known = ", ".join(each for each in self._private if each.count("/") == 1)
            raise Refusal(
                404, f"no such route; use {known} or /health, and have a proxy strip its prefix"
            )
        exchange.route = path
        methods = self._private.get(path) or ("GET", "HEAD")
        if exchange.method not in methods:
            allowed = ", ".join(methods)
            raise Refusal(405, f"{path} takes only {allowed}", {"Allow": allowed})
        grant = tokens.Grant("")  # until it is admitted
        try:
            if path in self._files:
                exchange.respond(200, *self._files[path])
            elif path == "/health":
                self._health(exchange)
            else:
                grant = self._admit(exchange)
                self._private[path][exchange.method](Request(exchange, grant))
        except (AgenvoError, tokens.Rejected) as error:
            refusal = refusal_for(error)
            reason = told_to(grant, self._room, str(error))
            raise Refusal(refusal.status, reason, refusal.headers) from None

    def _admit(self, exchange: Exchange) -> tokens.Grant:
        scheme, _, token = exchange.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not token:
            raise tokens.Rejected("send a token as 'Authorization: Bearer TOKEN'")
        return tokens.verify(self._token, token.strip())

    def _health(self, exchange: Exchange) -> None:
        if self.hub.faulty or not self.hub.running():
            raise Refusal(503, "the room's watcher is failing, so streams are slow; see the log")
        exchange.respond(200, JSON, b'{"status":"ok"}\n')

    def _tasks(self, request: Request) -> None:
        given, tasks = request.parameters(_TASK_FILTERS), self._room.tasks
        if "id" in given and len(given) > 1:
            raise InputError("id goes with no other parameter")
        found = [tasks.get(given["id"])] if "id" in given else tasks.list(**given)
        request.exchange.respond(200, LINES, _lines(task.fields for task in found))

    def _who(self, request: Request) -> None:
        request.exchange.respond(200, LINES, _lines(self._room.who()))

    def _grant(self, request: Request) -> None:
        request.exchange.respond(200, JSON, _lines([request.grant._asdict()]))

    def _metrics(self, request: Request) -> None:
        kind = "text/plain; version=0.0.4; charset=utf-8"
        request.exchange.respond(200, kind, self.metrics.render(self.hub.seen))

    def _answer(self, question: Callable[[Request], object], request: Request) -> None:
        found = compact(question(request))
        request.exchange.respond(200, JSON, found, existence(self._room))


def _page() -> dict[str, tuple[str, bytes]]:
    """Return the kind and the content of the page, and of each file that it names."""

    def file(name: str) -> tuple[str, bytes]:
        kind = f"{_KINDS[name.partition('.')[2]]}; charset=utf-8"
        return kind, installation.resource(f"doors/web/page/{name}")

    names = re.findall(r'(?:href|src)="(\w+\.\w+)"', file("index.html")[1].decode())
    return {"/": file("index.html"), **{f"/{name}": file(name) for name in names}}


def _lines(records: Iterable[object]) -> bytes:
    return b"".join(compact(record) + b"\n" for record in records)
