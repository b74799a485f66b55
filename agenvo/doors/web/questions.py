"""The routes under /room that answer our own client with one JSON value."""

from __future__ import annotations

import time
from binascii import crc32
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from ... import prune
from ...errors import InputError
from ...message import check_flag, check_speakers, check_text, compact
from ...room import Room
from ...tasks.ledger import Ledger
from ...views import Cache, View
from ...views.board import Board
from ...views.names import Names
from ...views.unanswered import Unanswered
from .requests import Forbidden, Request

_VIEWS: tuple[type[View], ...] = (Board, Names, Unanswered)


def _resolve(room: Room, request: Request) -> object:
    given = request.fields(("text", "what"))
    return room.resolve(given["text"], check_text(given["what"], "what")[:40])


def _ahead(room: Room, request: Request) -> object:
    return room.ahead(request.fields(("after",))["after"])


def _away(room: Room, request: Request) -> object:
    request.fields(())
    return room.is_away()


def _who(room: Room, request: Request) -> object:
    request.fields(())
    return room.who()


def _task(room: Room, request: Request) -> object:
    return room.tasks.get(**request.fields(("id",))).fields


def _tasks(room: Room, request: Request) -> object:
    return [task.fields for task in room.tasks.list(**request.fields((), ("ready", "all")))]


def _view(room: Room, request: Request) -> object:
    """The state is left out if the client has it. Leases are told as ages, which need no clock."""
    given = request.fields(("name", "known"))
    kind = next((each for each in _VIEWS if given["name"] == each.NAME), None)
    if kind is None:
        raise InputError("the server has no such view; use the same release of agenvo on both")
    found: dict[str, Any] = {}
    if kind is Board:
        with Ledger(room) as ledger:
            state, last = ledger.board.state, ledger.position
            held = [ledger.board.cards[task] for task in ledger.board.holds.tasks]
            found["ages"] = {card["sign"]: card["lease"] - ledger.lease_left(card) for card in held}
    else:
        cache = Cache(room.identity, kind)
        state, last = room.view(kind, cache).state, cache.last
        cache.save()
    data = compact(state)
    found.update(last=last, revision=f"{len(data)}.{crc32(data)}")
    return found if found["revision"] == given["known"] else {**found, "state": state}


def _prune(room: Room, request: Request) -> object:
    if request.grant.speaker is not None:
        raise Forbidden("a token for one name can't prune; that takes the server's own")
    given = request.fields(("dry_run",), ("id", "age", "afar"))
    dry_run, age = check_flag(given["dry_run"], "dry_run"), given.get("age")
    if "id" in given:
        plan = prune.one(room, given["id"], dry_run)
    elif isinstance(age, (int, float)) and abs(age) < 1e12:
        afar = [_owed(each) for each in given.get("afar", ())]
        plan = prune.older_than(room, max(0, time.time() - age), dry_run, afar)
    else:
        raise InputError("give an id, or an age in seconds")
    return {**asdict(plan), "tasks": sorted(plan.tasks)}


def _owed(fields: object) -> prune.Owed:
    if not isinstance(fields, list) or list(map(type, fields)) != [str, str, list]:
        raise InputError("an inbox is a name, a position and a list of files")
    return prune.Owed(fields[0], fields[1], check_speakers(fields[2], "a file"))


QUESTIONS: dict[str, Callable[[Room, Request], object]] = {
    "/room/resolve": _resolve,
    "/room/ahead": _ahead,
    "/room/away": _away,
    "/room/who": _who,
    "/room/task": _task,
    "/room/tasks": _tasks,
    "/room/view": _view,
    "/room/prune": _prune,
}
