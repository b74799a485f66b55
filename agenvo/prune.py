"""Deleting messages, without harm to ordering, to tasks, or to what an agent here is still owed."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from . import ids, views
from .errors import AgenvoError, InputError, StoreError
from .inbox import Inbox
from .inbox.brake import ANNOUNCER
from .inbox.cursor import Cursor
from .inbox.registry import Registry, enrolled
from .inbox.state import CALL, State
from .message import Draft, timestamp
from .query import past
from .room import Room, is_served
from .tasks.ledger import Ledger
from .views.board import DONE, Board, action_of

_MOST_RACES = 50


@dataclass
class Plan:
    """The files to delete, the tasks that go with them, and what is old but stays, by reason."""

    files: list[str]
    tasks: set[str] = field(default_factory=set)
    for_order: int = 0
    for_tasks: int = 0
    for_agents: dict[str, int] = field(default_factory=dict)
    holder: str = ""  # of a task that goes unfinished
    stranded: int = 0  # the tasks that needed it


class Owed(NamedTuple):
    """An inbox: its position, and the files of the calls up to there that are not confirmed."""

    name: str
    position: str
    calls: list[str]


def older_than(room: Room, cutoff: float, dry_run: bool, afar: Iterable[Owed] = ()) -> Plan:
    """Delete the messages that were said before this time, except those that are still needed.

    A server keeps what the inboxes `afar`, on the machine that asks, are owed too.
    """
    if room.served:
        inboxes = [*_inboxes(room, []), *afar]
        return _by_server(room, {"age": time.time() - cutoff, "dry_run": dry_run, "afar": inboxes})
    if cutoff > time.time():
        raise InputError("that time is still to come, so every message would go; give a past one")
    names = room.store.names("")
    old = _said_before(room, names, cutoff)
    inboxes = [*_inboxes(room, names), *afar]
    # The newest is the floor if the ordering state is lost. An inbox knows a moved room by its own.
    anchors = {name[:36] for name in names[-1:]} | {each.position for each in inboxes}
    unconfirmed = _unconfirmed(room, old, inboxes)
    base = Plan([name for name in old if name[:36] not in anchors])
    base.for_order = len(old) - len(base.files)
    owed = {name for files in unconfirmed.values() for name in files}
    free = [name for name in base.files if name not in owed]
    for_agents = {speaker: len(files) for speaker, files in unconfirmed.items() if files}

    def plan_for(board: Board) -> Plan:
        tasks = _spent(board, set(free))
        needed = {board.state.get("kept")}
        for card in (card for task, card in board.cards.items() if task not in tasks):
            needed.update(card.get(key) for key in ("file", "sign", "end", "freed"))
        files = [name for name in free if name not in needed]
        return Plan(files, tasks, base.for_order, len(free) - len(files), for_agents)

    return _carry_out(room, plan_for, dry_run)


def one(room: Room, text: str, dry_run: bool) -> Plan:
    """Delete one message and our copies of it. A task goes with its actions, which quote it."""
    wanted = room.resolve(text, "id") or ""
    if room.served:
        for message in () if dry_run else room.hear(None, all=True, id=wanted):
            _drop_kept_replies(room, message.speaker, message.body)
        return _by_server(room, {"id": wanted, "dry_run": dry_run})
    files = room.store.names(wanted, past(wanted))
    if not files:
        raise InputError(f"there is no message {wanted} in {room.name}; check the id and the room")
    found = next(room.fetch(files), None)

    def plan_for(board: Board) -> Plan:
        if not (found and (action := action_of(found)) and action["do"] == "add"):
            return Plan(files)
        later = room.hear(None, wanted, all=True)
        quoting = [m.file for m in later if (action_of(m) or {}).get("id") == wanted]
        plan = Plan(quoting + files, {wanted} & board.cards.keys())
        card = board.cards.get(wanted, {})
        plan.holder = card["holder"] if "hold" in card else ""
        plan.stranded = len(board.needing(wanted)) if card.get("state") != DONE else 0
        return plan

    if found and not dry_run:
        _drop_kept_replies(room, found.speaker, found.body)
    plan = _carry_out(room, plan_for, dry_run, lambda: views.forget(wanted))
    if plan.holder and not dry_run:
        body = f"Task {ids.short(wanted)} has been deleted. Stop working on it."
        room.publish(Draft(ANNOUNCER, body, [plan.holder]))
    return plan


def _by_server(room: Room, request: dict[str, object]) -> Plan:
    from .served import ServedRoom

    assert isinstance(room, ServedRoom)
    found = room.client.try_once("/room/prune", request)
    return Plan(**{**found, "tasks": set(found["tasks"])})


def _carry_out(
    room: Room,
    plan_for: Callable[[Board], Plan],
    dry_run: bool,
    first: Callable[[], None] = lambda: None,
) -> Plan:
    """`first` comes just before the deleting, after which a second try would find nothing to do."""
    with Ledger(room) as ledger:
        for _ in range(_MOST_RACES):
            plan = plan_for(ledger.board)
            if dry_run or not plan.files:
                return plan
            if _touches_tasks(ledger.board, plan):
                if not (keep := ledger.enter(_keep(ledger, plan))):
                    continue
                # One that lost its race would begin to count without the message that beat it.
                room.store.delete([old for old in ledger.board.state["keeps"] if old < keep.file])
            first()
            room.store.delete(plan.files)
            return plan
    raise StoreError("the tasks change too quickly, so nothing was deleted; try again")


def _touches_tasks(board: Board, plan: Plan) -> bool:
    """Whether a reader could come to another board without these files. See `views.board`."""
    first, last = board.state.get("first", "~"), board.state.get("last", "")
    kept = board.state.get("kept")
    return bool(plan.tasks) or any(first <= n[:36] <= last or n == kept for n in plan.files)


def _keep(ledger: Ledger, plan: Plan) -> Draft:
    staying = [task for task in ledger.board.cards if task not in plan.tasks]
    action = {"do": "keep", "upto": ledger.position, "tasks": ledger.board.standings(staying)}
    body = f"Messages are being deleted. Tasks that stay: {len(staying)}."
    return Draft(ANNOUNCER, body, fyi=True, task=action)


def _spent(board: Board, files: set[str]) -> set[str]:
    """Return the tasks that began and ended among these files, and that no unfinished one needs."""
    cards = board.cards
    needed = {n for card in cards.values() if "state" not in card for n in card.get("needs", ())}
    newest = max(files, default="")
    ended = (task for task, card in cards.items() if "state" in card and task not in needed)
    return {
        task
        for task in ended
        if cards[task]["file"] in files and cards[task].get("end", "") <= newest
    }


def _said_before(room: Room, names: list[str], cutoff: float) -> list[str]:
    """An id's time is when its message was said, or later if a fast clock has lifted it."""
    bound, now = ids.lowest_at(cutoff), ids.lowest_at(time.time() + 1)
    lifted = room.fetch([name for name in names if name >= now])
    old = [message.file for message in lifted if message.created_at < timestamp(cutoff)]
    return [name for name in names if name < min(bound, now)] + old


def _inboxes(room: Room, names: list[str]) -> list[Owed]:
    """Return the room's inboxes on this machine, also through a server or from before a move."""
    registry, present = Registry(room.identity), {name[:36] for name in names}
    found = [(name, state) for name in registry.names() if (state := registry.state_of(name))]
    inode = os.stat(room.name).st_ino if os.path.isdir(room.name) else -1
    for name, state in registry.left_behind():
        moved = state.position in present if state.position else state.room_inode == inode
        if moved and not registry.path_of(name):
            found.append((name, state))
    found += [each for each in _served_inboxes() if each[1].position in present] if names else []
    return [Owed(name, state.position, _calls(state)) for name, state in found if not state.new]


def _served_inboxes() -> Iterator[tuple[str, State]]:
    for address, name, path in enrolled(None):
        with suppress(AgenvoError):  # it may be of any other room
            if is_served(address):
                yield name, Cursor(address, name, path).look()


def _calls(state: State) -> list[str]:
    return [entry.file for entry in state.entries + state.unseen if entry.kind == CALL]


def _unconfirmed(room: Room, files: list[str], inboxes: list[Owed]) -> dict[str, set[str]]:
    """Return each agent's calls among these files."""
    found: dict[str, set[str]] = {each.name: set() for each in inboxes}
    for name, _, calls in inboxes:
        found[name].update(calls)
    start = min((each.position for each in inboxes), default="~")
    for message in room.fetch([name for name in files if name[:36] > start]):
        for name, position, _ in inboxes:
            if message.id > position and message.speaker != name and message.calls_on(name):
                found[name].add(message.file)
    return {name: calls.intersection(files) for name, calls in found.items()}


def _drop_kept_replies(room: Room, speaker: str, body: str) -> None:
    """A runner that was killed just after it spoke has the text still, and would say it again."""
    if path := Registry(room.identity).path_of(speaker):
        with Inbox(room, speaker, path) as state:
            state.replies = [reply for reply in state.replies if reply.body != body]
