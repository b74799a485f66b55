"""One room and one Discord channel, mirrored both ways.

Before each step that can't be taken back, the bridge notes in its cursor file that it is about to
take it. If it finds such a note, after a crash or a lost reply, it looks whether it was taken.
"""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from ...errors import InputError, StoreError, report
from ...files import lock_file, state_folder
from ...inbox import Inbox
from ...inbox.cursor import Cursor
from ...inbox.mirror import Mirror
from ...inbox.registry import enrolled
from ...inbox.state import State
from ...listener import FOR_EVER, Listener, patiently
from ...query import Query
from .discord import Channel
from .inbound import Inbound
from .outbound import Outbound


def run(inbox: Inbox, channel: Channel, allowed: list[str], for_me: bool, seconds: float) -> None:
    """Look at the channel every so many seconds, for ever."""
    with _alone(inbox, channel):
        people = patiently(lambda: _people(inbox, channel, allowed), FOR_EVER, report)
        since = patiently(lambda: _begin(inbox, channel, people), FOR_EVER, report)
        inbound = Inbound(inbox, channel, people, [each.mirrors[0] for each in _others(inbox)])
        outbound = Outbound(inbox, channel, allowed if for_me else None)
        names = ", ".join(people.values())
        report(f"bridging {inbox.room.name} and {inbox.speaker} from {since}, for {names}")
        next_look = 0.0

        def mirror(listener: Listener) -> None:
            nonlocal next_look
            inbound.finish()  # first, or what it has said would be sent back
            if time.monotonic() >= next_look:
                if gone := inbox.missing_room():
                    raise StoreError(gone)
                more = inbound.look()
                next_look = time.monotonic() + (0 if more else seconds)
            outbound.send(listener, until=time.monotonic() + seconds)

        with inbox.listener(FOR_EVER) as listener:
            while True:
                patiently(lambda: mirror(listener), FOR_EVER, report)
                listener.wait()


@contextmanager
def _alone(inbox: Inbox, channel: Channel) -> Iterator[None]:
    """One bridge for each channel, whatever its room is called and wherever its cursor is."""
    with ExitStack() as locks:
        found = [inbox.cursor.lock(".run", 0.5)]
        with suppress(OSError):  # with no state directory, the cursor's lock has to do
            if folder := state_folder():
                os.makedirs(folder, 0o700, exist_ok=True)
                found.append(lock_file(os.path.join(folder, f"discord.{channel.id}.lock"), 0.5))
        for lock in filter(None, found):
            locks.callback(os.close, lock)
        if None in found:
            raise StoreError(f"another bridge on this machine has {inbox.speaker}; end that first")
        yield


def _people(inbox: Inbox, channel: Channel, allowed: list[str]) -> dict[str, str]:
    """Return each allowed user's name in the room, and make it known to senders here."""
    people = {user: channel.speaker_of(user) for user in allowed}
    for name in people.values():
        inbox.room.check_speaker(name)
        with suppress(OSError, InputError):
            path = inbox.registry.path_of(name) or inbox.registry.usual_path(name)
            os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600))  # an inbox with no place yet
            inbox.registry.enrol(name, path)
    return people


def _begin(inbox: Inbox, channel: Channel, people: dict[str, str]) -> str:
    """Find the bridge's place on both sides. Return that in words."""
    newest, own = channel.open(), inbox.cursor.look()
    same_room = list(filter(inbox.continues, _others(inbox)))  # moved, or by another address
    places = [own, *same_room] if own.mirrors else same_room
    places = places or _left_behind(inbox)
    place = max(places, key=lambda each: (int(each.mirrors[0].heard), each.position), default=None)
    if place is None:
        listener = inbox.room.listen(Query(None, all=True, last=0))
        for _ in listener.poll():
            pass
        place = State(position=listener.position, mirrors=[Mirror(began=newest, heard=newest)])
    with inbox as state:
        state.start_as(place)
        state.room_inode = inbox.room_inode() or state.room_inode
        for user, name in people.items():
            state.mirrors[0].meet(user, name)
    inbox.registry.enrol(inbox.speaker, inbox.cursor.path)
    return "where it was" if places else "the present"


def _left_behind(inbox: Inbox) -> list[State]:
    """Return where a bridge left this room, when another took its path or address."""
    found = [
        State(position=fork.split()[0], mirrors=other.mirrors)
        for other in _others(inbox)
        for fork in other.forks
    ]
    return list(filter(inbox.continues, found))


def _others(inbox: Inbox) -> list[State]:
    """Return the states that this channel's bridges have left in other cursor files."""
    found = []
    for room, speaker, path in enrolled(None):
        if speaker == inbox.speaker and path != inbox.cursor.path:
            with suppress(InputError):
                found.append(Cursor(room, speaker, path).look())
    return [each for each in found if each.mirrors]
