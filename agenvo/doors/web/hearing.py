"""The routes that send messages: as JSON Lines, as events, and to our own client."""

from __future__ import annotations

import json
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from ... import ids
from ...errors import AgenvoError, InputError, report
from ...hub import Follower, Hub, batches
from ...listener import FOR_EVER, Listener
from ...message import Message, check_speakers, is_name
from ...query import Query, check_seconds
from ...reader import Reader
from ...room import Room
from ...tokens import Rejected
from .large import LargeMessages
from .metrics import Metrics
from .requests import LINES, Parameters, Request, checked, flag, refusal_for, told_to

HEARTBEAT_SECONDS = 10
_CLIENT_HEARTBEAT_SECONDS = 2
_UNBUFFERED = {"X-Accel-Buffering": "no"}
_FILTERS: Parameters = {
    "as": ("speaker", str),
    "after": ("after", str),
    "before": ("before", str),
    "id": ("id", str),
    "limit": ("limit", int),
    "last": ("last", int),
    "from": ("senders", str),
    "to": ("to", str),
    "grep": ("grep", str),
    "search": ("search", str),
    "thread": ("thread", str),
    "since": ("since", str),
    "unanswered": ("unanswered", flag),
    "for-me": ("for_me", flag),
    "for_me": ("for_me", flag),
    "all": ("all", flag),
    "wait": ("wait", float),
}
_KEYWORDS = tuple({keyword for keyword, _ in _FILTERS.values()} - {"wait", "limit"})


def existence(room: Room) -> dict[str, str]:
    """Return the header by which our client knows of a room that is not there."""
    return {} if room.exists() else {"X-Agenvo-No-Room": "1"}


class Hearing:
    def __init__(self, room: Room, metrics: Metrics, large: LargeMessages) -> None:
        self._room, self._metrics, self._large = room, metrics, large
        self._logging, self._logged = threading.Lock(), ("", 0.0)
        self.hub = Hub(self._listener, self._log)

    def lines(self, request: Request) -> None:
        exchange, filters = request.exchange, _filters(request)
        wait = check_seconds(filters.pop("wait", 0), "wait")
        query, note = self._room.query(**filters), self._note(filters)
        for batch in self._follow(request, self._listener(query, wait), query.limit):
            if batch:
                if not exchange.responded:
                    exchange.respond(200, LINES, None, note)
                exchange.send(*[piece for each in batch for piece in (each.line, b"\n")])
            elif exchange.responded or (wait and exchange.gone()):
                break
        if exchange.responded:
            exchange.send()
        else:
            exchange.respond(200, LINES, b"", note)

    def events(self, request: Request) -> None:
        exchange, filters = request.exchange, _filters(request)
        if "wait" in filters:
            raise InputError("/events waits for ever, so leave out wait")
        if resume := exchange.headers.get("last-event-id"):
            filters.update(after=resume, last=None)
        filters.setdefault("all", filters["speaker"] is None)
        query, note, wrote = self._room.query(**filters), self._note(filters), 0.0
        listener, remarks = self._listener(query, FOR_EVER), list[bytes]()
        listener.forked = lambda: remarks.append(b": changed\n\n")
        listener.went_back = lambda _: listener.forked()
        with self._metrics.stream():
            for batch in self._follow(request, listener, query.limit):
                if not exchange.responded:
                    exchange.respond(200, "text/event-stream", None, {**_UNBUFFERED, **note})
                quiet = time.monotonic() - wrote
                if batch or remarks or quiet > HEARTBEAT_SECONDS:
                    exchange.send(*(remarks + _events(batch) or [b": alive\n\n"]))
                    remarks.clear()
                    wrote = time.monotonic()
                elif quiet > 0.5 and exchange.gone():
                    break
            exchange.send()

    def listen(self, request: Request) -> None:
        """Be a `ServedListener`'s eyes. Its module has the format."""
        given = request.fields(("filters",), ("position", "heard_at", "forks", "endless"))
        filters = checked(given["filters"], (), _KEYWORDS)
        query = self._room.query(filters.pop("speaker", None), **filters)
        answer = _Answer(request, self._room)
        listener = self._listener(query, FOR_EVER if given.get("endless") else 0, answer.tick)
        listener.forks = check_speakers(given.get("forks", ()), "a fork")
        if position := given.get("position"):
            heard_at = _moment(given.get("heard_at", 0))
            listener.seek(ids.parse(position, "position"), heard_at)
        if given.get("endless"):
            with self._metrics.stream():
                answer.send(listener, self._follow(request, listener))
        else:
            answer.send(listener, self._follow(request, listener))

    def read(self, request: Request) -> None:
        files = check_speakers(request.fields(("files",))["files"], "a file")
        if not all(map(is_name, files)):
            raise InputError("files must be the names of messages")
        answer = _Answer(request, self._room)
        listener = self._listener(Query(None, all=True), 0, answer.tick)

        def read() -> Iterator[list[Message]]:
            yield from batches(listener.read(files))
            yield []

        answer.send(listener, read())

    def _listener(
        self, query: Query, seconds: float, tick: Callable[[], None] = lambda: None
    ) -> Listener:
        listener = self._room.listen(query, seconds)
        listener.warn = self._log
        if isinstance(listener, Reader):
            listener.open_files = partial(self._large.open_files, tick)
        return listener

    def _log(self, line: str) -> None:
        """Every stream meets the same trouble at the same time, and one line is enough."""
        with self._logging:
            now, (latest, when) = time.monotonic(), self._logged
            if line != latest or now - when > HEARTBEAT_SECONDS:
                self._logged = line, now
                report(line)

    def _note(self, filters: dict[str, Any]) -> dict[str, str]:
        line = self._room.ahead(filters.get("after"))
        return {"X-Agenvo-Note": line} if line else {}

    def _follow(
        self, request: Request, listener: Listener, left: int | None = None
    ) -> Iterator[list[Message]]:
        """Yield batches of messages, and an empty one at the room's end, at least once a second."""
        follower = Follower(listener)
        while True:
            news = follower.from_hub(self.hub)
            for batch in follower.from_room() if news is None else batches(news):
                request.grant.check_time()
                batch = batch[:left]
                self._metrics.add("sent", len(batch))
                yield batch
                if left and not (left := left - len(batch)):
                    return
            news = batch = []  # a large message need not stay in memory while we wait
            yield []
            if follower.over:
                return
            self.hub.wait(follower.version, follower.pause(1))
            request.grant.check_time()


def _filters(request: Request) -> dict[str, Any]:
    return {"speaker": None, **request.parameters(_FILTERS)}


def _moment(value: object) -> float:
    if not isinstance(value, (int, float)) or not 0 <= value < 1e11:
        raise InputError("heard_at must be seconds since 1970")
    return value


def _events(batch: list[Message]) -> list[bytes]:
    parts = ((b"id: %s\ndata: " % each.id.encode(), each.line, b"\n\n") for each in batch)
    return [piece for part in parts for piece in part]


def _with_files(batch: list[Message]) -> list[bytes]:
    return [piece for each in batch for piece in (each.file.encode() + b" ", each.line, b"\n")]


class _Answer:
    """What goes to a `ServedListener`."""

    def __init__(self, request: Request, room: Room) -> None:
        self._exchange, self._room = request.exchange, room
        self._told = partial(told_to, request.grant, room)
        self._pieces: list[bytes] = []
        self._wrote = time.monotonic()

    def send(self, listener: Listener, found: Iterable[list[Message]]) -> None:
        listener.warn = lambda line: self._add("note", self._told(line))
        listener.went_back = lambda _: self._add("back", listener.position, listener.heard_at)
        listener.forked = lambda: self._add("forks", listener.forks)
        told = None  # the position at the latest end, if nothing has come since
        try:
            for batch in found:
                if batch:
                    if self._pieces:
                        self._flush()
                    # It waits for the next line, since a client acts only at the room's end.
                    self._pieces, told = _with_files(batch), None
                elif self._pieces or told != listener.position or self._quiet():
                    self._add("at", listener.position, listener.heard_at, listener.behind)
                    self._flush()
                    told = listener.position
                elif self._exchange.gone():
                    return
        except (AgenvoError, Rejected) as error:
            self._add("error", refusal_for(error).status, self._told(str(error)))
            self._flush()
        self._exchange.send()

    def tick(self) -> None:
        """Show that a long search is still under way."""
        if self._quiet():
            self._pieces.append(b"\n")
            self._flush()

    def _quiet(self) -> bool:
        return time.monotonic() - self._wrote > _CLIENT_HEARTBEAT_SECONDS

    def _add(self, *values: object) -> None:
        self._pieces.append(json.dumps(values).encode() + b"\n")

    def _flush(self) -> None:
        pieces, self._pieces, self._wrote = self._pieces, [], time.monotonic()
        if not self._exchange.responded:
            self._exchange.respond(200, LINES, None, {**_UNBUFFERED, **existence(self._room)})
        self._exchange.send(*pieces)
