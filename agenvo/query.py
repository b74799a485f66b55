"""Which messages a listener wants. Every front end's filters end up here."""

from __future__ import annotations

from . import ids
from .errors import InputError, shown
from .message import check_flag, check_speakers, check_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from .message import Message


def past(message_id: str) -> str:
    """Return a string between the file names of this id and those of the next; '' for none."""
    return message_id and message_id + "~"


class Query:
    """Checked filters. `start` and `stop` bound the file names, exclusively; '' is no bound."""

    def __init__(
        self,
        speaker: str | None,
        after: str | None = None,
        *,
        before: str | None = None,
        id: str | None = None,
        limit: int | None = None,
        last: int | None = None,
        senders: Iterable[str] = (),
        grep: str | None = None,
        for_me: bool = False,
        all: bool = False,
    ) -> None:
        if speaker is None and (for_me or not all):
            raise InputError(
                "for-me needs the listener's name; give it with 'as'"
                if for_me
                else "hear needs the listener's name ('as'), or 'all' for everyone's messages"
            )
        self.speaker = "" if speaker is None else check_text(speaker, "the speaker")
        self.start = "" if after in (None, "") else past(ids.parse(str(after), "after"))
        self.stop = "" if before is None else ids.parse(before, "before")
        if id is not None:
            wanted = ids.parse(id, "id")
            self.start = max(self.start, wanted)
            self.stop = min(self.stop or "~", past(wanted))
        self.limit = check_count(limit, "limit", 1)
        self.last = check_count(last, "last", 0)
        self._senders = frozenset(check_speakers(senders, "a speaker to hear from"))
        self._grep = "" if grep is None else check_text(grep, "the text to look for").casefold()
        self._for_me = check_flag(for_me, "for-me")
        self._all = check_flag(all, "all")

    @property
    def picks(self) -> bool:
        """Whether it leaves out some of what others said."""
        return bool(self._senders or self._grep or self._for_me)

    def passes(self, message: Message) -> bool:
        return (
            (message.speaker != self.speaker or self._all)
            and (not self._senders or message.speaker in self._senders)
            and (not self._for_me or message.calls_on(self.speaker))
            and (not self._grep or self._grep in message.body.casefold())
        )


def check_seconds(value: float, what: str) -> float:
    if type(value) not in (int, float) or not value >= 0:
        raise InputError(f"{what} needs a number of seconds, 0 or more, got {shown(value)}")
    return min(value, 1e9)


def check_count(value: int | None, what: str, least: int) -> int | None:
    if value is not None and (type(value) is not int or value < least):
        raise InputError(f"{what} needs a whole number, {least} or more, got {shown(value)}")
    return value
