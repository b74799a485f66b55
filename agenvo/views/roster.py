"""Who has spoken, how often, and when last."""

from __future__ import annotations

from . import View

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TypedDict

    from ..message import Message

    class Activity(TypedDict):
        speaker: str
        count: int
        last_id: str
        last_at: str


class Roster(View):
    """The state maps each speaker to its count, last id and last time; the latest comes last."""

    NAME = "roster1"
    EXACT = True

    def add(self, message: Message) -> None:
        count = self.state.pop(message.speaker, (0,))[0]
        self.state[message.speaker] = count + 1, message.id, message.created_at

    def speakers(self) -> list[Activity]:
        return [
            {"speaker": speaker, "count": count, "last_id": last_id, "last_at": last_at}
            for speaker, (count, last_id, last_at) in reversed(self.state.items())
        ]
