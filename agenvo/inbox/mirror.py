"""What a bridge keeps in its cursor file."""

from __future__ import annotations

from .record import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, ClassVar


class Saying(Record):
    """A message from a channel, kept until the room is known to have it."""

    id = ""  # in the channel
    speaker = ""
    body = ""
    reply_to = ""
    after = ""  # if it was said, then after this id
    to: list[str]

    LISTS: ClassVar[dict[str, Any]] = {"to": str}


class Mirror(Record):
    """Where a bridge is in its channel, and what it is in the middle of."""

    began = ""  # the channel's id after which it first listened
    heard = ""  # the channel's id of the last message that is dealt with
    saying: list[Saying]
    own: list[str]  # what it has said beyond the position, and must not send back
    sending = ""  # the room's message that it is posting
    parts = 0  # of that, which are known to be posted
    posted = ""  # the channel's id after which the next part lies, if it is posted
    pairs: list[str]  # the latest messages' ids in the channel and in the room
    names: list[str]  # each user's id, with every name that it has had

    LISTS: ClassVar[dict[str, Any]] = {"saying": Saying, "own": str, "pairs": str, "names": str}

    def meet(self, user: str, name: str) -> None:
        self.names = list(dict.fromkeys([*self.names, f"{user} {name}"]))

    def names_of(self, users: list[str]) -> list[str]:
        met = (each.split(" ", 1) for each in self.names)
        return [name for user, name in met if user in users]

    def pair(self, in_channel: str, in_room: str) -> None:
        self.pairs = [*self.pairs[-199:], f"{in_channel} {in_room}"]

    def in_room(self, in_channel: str) -> str:
        return dict(map(str.split, self.pairs)).get(in_channel, "")

    def in_channel(self, in_room: str) -> str:
        return {room: channel for channel, room in map(str.split, self.pairs[::-1])}.get(
            in_room, ""
        )
