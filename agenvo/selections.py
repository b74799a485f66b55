"""Filters that depend on other messages: a thread, and the calls that wait for an answer."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from .errors import InputError
from .message import Message, is_id
from .query import Query, past
from .reader import Reader
from .room import Room
from .views import Cache
from .views.unanswered import Unanswered


class Selection:
    """Its members up to the id `known` are given. `joins` tells of each later message."""

    def __init__(self, members: set[str], known: str, joins: Callable[[Message], bool]) -> None:
        self._members, self._known, self._joins = members, known, joins

    def may_have(self, message_id: str) -> bool:
        return message_id > self._known or message_id in self._members

    def has(self, message: Message) -> bool:
        return self._joins(message) if message.id > self._known else message.id in self._members


def narrow(room: Room, query: Query, thread: str | None, unanswered: bool) -> None:
    if thread is not None:
        query.selections.append(_thread(room, thread))
    if unanswered:
        query.selections.append(
            _unanswered(room, query.to or ([] if query.all else [query.speaker]))
        )


def _thread(room: Room, member: str) -> Selection:
    """A thread is a message that replies to nothing, and all that answer one of the thread."""
    root = _root(room, member)
    members = {root}

    def joins(message: Message) -> bool:
        if not members.isdisjoint(message.answers):
            members.add(message.id)
        return message.id in members

    # Read through once now, since a listener may start anywhere, and go backwards.
    listener = _quiet(room, root)
    for message in listener.poll():
        joins(message)
    if len(members) == 1 and not room.store.names(root, past(root)):
        raise InputError(f"there is no message {member} in {room.name}; check the thread's id")
    return Selection(members, listener.position, joins)


def _root(room: Room, member: str) -> str:
    """Return the thread's first id. That message may have been deleted."""
    files = {name[:36]: name for name in room.store.names("", past(member))}
    while member in files:
        found = next(_quiet(room, None).read([files.pop(member)]), None)
        if not (found and found.reply_to and is_id(found.reply_to)):
            break
        member = min(member, found.reply_to)
    return member


def _quiet(room: Room, after: str | None) -> Reader:
    """The listener that hears the thread tells of any trouble."""
    return Reader(room.store, lambda _: None, Query(None, after, all=True))


def _unanswered(room: Room, addressees: Iterable[str]) -> Selection:
    """With no addressees, the calls that wait for anyone."""
    cache, wanted = Cache(room.identity, Unanswered), set(addressees)
    view = room.view(Unanswered, cache)
    cache.save()
    members = {file[:36] for name in wanted or view.state for file in view.files(name)}

    def joins(message: Message) -> bool:
        called = set(message.to) - {message.speaker}
        plain = not message.fyi and not isinstance(message.fields.get("task"), dict)
        return plain and bool(called & wanted if wanted else called)

    return Selection(members, cache.last[:36], joins)
