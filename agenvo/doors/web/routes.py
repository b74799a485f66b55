"""What each address does.

The token travels only in the Authorization header. There is no cookie and no CORS header, so
another site in the same browser can neither send it nor read an answer.
"""

from __future__ import annotations

import hmac
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from urllib.parse import parse_qsl, quote

from ... import installation
from ...deadline import unless_hung
from ...errors import InputError, Outage, Refused, StoreError
from ...message import MAX_BYTES, Message, compact, load
from ...query import Query, check_seconds
from ...room import Room
from . import tasks
from .hub import Hub
from .metrics import Metrics
from .server import Exchange, Refusal

HEARTBEAT_SECONDS = 10
_JSON, _LINES = "application/json", "application/x-ndjson; charset=utf-8"
_PAGE = {
    "/": ("index.html", "text/html; charset=utf-8"),
    "/icon.svg": ("icon.svg", "image/svg+xml"),
    "/style.css": ("style.css", "text/css; charset=utf-8"),
    **{
        f"/{name}.js": (f"{name}.js", "text/javascript; charset=utf-8")
        for name in ("api", "app", "composer", "render", "roster", "transcript")
    },
}


def _flag(text: str) -> bool:
    return ("", "1", "true", "0", "false").index(text.lower()) < 3


_Parameters = dict[str, tuple[str, Callable[[str], Any]]]  # each one's keyword, and its reader
_FILTERS: _Parameters = {
    "as": ("speaker", str),
    "after": ("after", str),
    "before": ("before", str),
    "id": ("id", str),
    "limit": ("limit", int),
    "last": ("last", int),
    "from": ("senders", str),
    "to": ("to", str),
    "grep": ("grep", str),
    "thread": ("thread", str),
    "since": ("since", str),
    "unanswered": ("unanswered", _flag),
    "for-me": ("for_me", _flag),
    "for_me": ("for_me", _flag),
    "all": ("all", _flag),
    "wait": ("wait", float),
}
_TASK_FILTERS: _Parameters = {"ready": ("ready", _flag), "all": ("all", _flag), "id": ("id", str)}


class Routes:
    def __init__(self, room: Room, hub: Hub, token: str) -> None:
        self._room, self._hub, self._token = room, hub, token.encode()
        self.metrics = Metrics()
        self._files = {
            path: (kind, installation.resource(f"doors/web/page/{name}"))
            for path, (name, kind) in _PAGE.items()
        }
        self._files["/health"] = _JSON, b'{"status":"ok"}\n'
        self._private: dict[str, dict[str, Callable[[Exchange, str], None]]] = {
            "/messages": {"GET": self._hear, "POST": self._say},
            "/events": {"GET": self._events},
            "/tasks": {"GET": self._tasks, "POST": partial(self._task, "add")},
            **{
                f"/tasks/{action}": {"POST": partial(self._task, action)}
                for action in tasks.FIELDS
                if action != "add"
            },
            "/who": {"GET": self._who},
            "/metrics": {"GET": self._metrics},
        }

    def handle(self, exchange: Exchange) -> None:
        path, _, query = exchange.path.partition("?")
        if path not in self._files and path not in self._private:
            raise Refusal(404, f"no such route; use {', '.join(self._private)} or /health")
        exchange.route = path
        methods = self._private.get(path) or ("GET", "HEAD")
        if exchange.command not in methods:
            allowed = ", ".join(methods)
            raise Refusal(405, f"{path} takes only {allowed}", {"Allow": allowed})
        if path in self._files:
            exchange.respond(200, *self._files[path])
            return
        scheme, _, token = exchange.headers.get("Authorization", "").partition(" ")
        offered = token.strip().encode(errors="replace")
        if scheme.lower() != "bearer" or not hmac.compare_digest(offered, self._token):
            reason = "send the server's token as 'Authorization: Bearer TOKEN'"
            raise Refusal(401, reason, {"WWW-Authenticate": "Bearer"})
        try:
            self._private[path][exchange.command](exchange, query)
        except InputError as error:
            raise Refusal(400, str(error)) from None
        except Refused as error:
            raise Refusal(409, str(error)) from None
        except StoreError as error:
            raise Refusal(503 if isinstance(error, Outage) else 500, str(error)) from None

    def _say(self, exchange: Exchange, _: str) -> None:
        given = _fields(exchange, ("speaker", "body"), ("to", "reply_to", "fyi"))
        message = unless_hung(self._room.name, _size(exchange), lambda: self._room.say(**given))
        self.metrics.add("said")
        exchange.respond(201, _JSON, message.line + b"\n")

    def _hear(self, exchange: Exchange, text: str) -> None:
        filters = _filters(text)
        wait = check_seconds(filters.pop("wait", 0), "wait")
        query, note = self._room.query(**filters), self._note(filters)
        for batch in self._batches(query, wait, bool(note)):
            if batch:
                if not exchange.responded:
                    exchange.respond(200, _LINES, None, note)
                exchange.send(b"".join([message.line + b"\n" for message in batch]))
            elif exchange.responded or (wait and exchange.gone()):
                break
        if exchange.responded:
            exchange.send(b"")
        else:
            exchange.respond(200, _LINES, b"", note)

    def _events(self, exchange: Exchange, text: str) -> None:
        filters = _filters(text)
        if "wait" in filters:
            raise InputError("/events waits for ever, so leave out wait")
        if resume := exchange.headers.get("Last-Event-ID"):
            filters.update(after=resume, last=None)
        filters.setdefault("all", filters["speaker"] is None)
        query, note = self._room.query(**filters), self._note(filters)
        self.metrics.add("streams")
        try:
            wrote = 0.0
            for batch in self._batches(query, float("inf"), bool(note)):
                if not exchange.responded:
                    room = quote(self._room.name, "/:", errors="replace")
                    headers = {"X-Agenvo-Room": room, "X-Accel-Buffering": "no", **note}
                    exchange.respond(200, "text/event-stream", None, headers)
                quiet = time.monotonic() - wrote
                if batch or quiet > HEARTBEAT_SECONDS:
                    events = [b"id: %s\ndata: %s\n\n" % (m.id.encode(), m.line) for m in batch]
                    exchange.send(b"".join(events) or b": alive\n\n")
                    wrote = time.monotonic()
                elif quiet > 0.5 and exchange.gone():
                    break
            exchange.send(b"")
        finally:
            self.metrics.add("streams", -1)

    def _note(self, filters: dict[str, Any]) -> dict[str, str]:
        line = self._room.ahead(filters.get("after"))
        return {"X-Agenvo-Note": line} if line else {}

    def _batches(self, query: Query, wait: float, ahead: bool) -> Iterator[list[Message]]:
        left = query.limit
        for batch in self._hub.listen(query, time.monotonic() + wait, ahead):
            batch = batch[:left]
            if batch:
                self.metrics.add("sent", len(batch))
            yield batch
            if left and not (left := left - len(batch)):
                return

    def _tasks(self, exchange: Exchange, text: str) -> None:
        found = tasks.listed(self._room, _parameters(text, _TASK_FILTERS))
        exchange.respond(200, _LINES, b"".join(compact(task.fields) + b"\n" for task in found))

    def _task(self, action: str, exchange: Exchange, _: str) -> None:
        given = _fields(exchange, *tasks.FIELDS[action])
        act = partial(tasks.act, self._room, action, given, exchange.gone)
        task = act() if given.get("wait") else unless_hung(self._room.name, _size(exchange), act)
        exchange.respond(201 if action == "add" else 200, _JSON, compact(task.fields) + b"\n")

    def _who(self, exchange: Exchange, _: str) -> None:
        exchange.respond(200, _LINES, b"".join(compact(row) + b"\n" for row in self._room.who()))

    def _metrics(self, exchange: Exchange, _: str) -> None:
        kind = "text/plain; version=0.0.4; charset=utf-8"
        exchange.respond(200, kind, self.metrics.render(self._hub.seen))


def _fields(
    exchange: Exchange, required: tuple[str, ...], optional: tuple[str, ...]
) -> dict[str, Any]:
    """Return the request's JSON object. A field that is null counts as empty, or as not given."""
    try:
        fields = load(exchange.read_body(MAX_BYTES))
    except ValueError as error:
        raise InputError(f"the body is not valid JSON: {error}") from None
    if not isinstance(fields, dict) or not fields.keys() >= set(required):
        raise InputError(f"send a JSON object with {' and '.join(required)}")
    for name in fields.keys() - {*required, *optional}:
        raise InputError(f"unknown field {name[:40]!r}; use {', '.join(required + optional)}")
    given = {name: value for name, value in fields.items() if value is not None}
    return {**dict.fromkeys(required, ""), **given}


def _size(exchange: Exchange) -> int:
    return int(exchange.headers["Content-Length"])


def _filters(text: str) -> dict[str, Any]:
    return {"speaker": None, **_parameters(text, _FILTERS)}


def _parameters(text: str, known: _Parameters) -> dict[str, Any]:
    try:
        # curl sends what is typed, so the address may hold UTF-8 that is not percent-encoded.
        pairs = parse_qsl(text.encode("latin-1").decode(), keep_blank_values=True, errors="strict")
    except ValueError:
        raise InputError("the query is not valid UTF-8; percent-encode it") from None
    filters: dict[str, Any] = {}
    for name, value in pairs:
        if name not in known:
            raise InputError(f"unknown parameter {name[:40]!r}; use {', '.join(known)}")
        keyword, convert = known[name]
        if name in ("from", "to"):
            filters.setdefault(keyword, []).append(value)
        elif keyword in filters:
            raise InputError(f"{name} is given twice")
        else:
            try:
                filters[keyword] = convert(value)
            except ValueError:
                kind = "true or false" if convert is _flag else "a number"
                raise InputError(f"{name} needs {kind}, got {value[:40]!r}") from None
    return filters
