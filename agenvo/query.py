"""Which messages a listener wants. Every front end's filters end up here."""

from __future__ import annotations

from . import ids
from .errors import InputError, shown
from .message import check_flag, check_speakers, check_text, timestamp

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from .message import Message
    from .selections import Selection
    from .when import When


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
        search: str | None = None,
        for_me: bool = False,
        all: bool = False,
        since: When | None = None,
        to: Iterable[str] = (),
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
        self.earliest = self._since = ""  # no lower id can pass, nor an earlier time
        if since is not None:
            from .when import PAST, moment

            # An id's time is never earlier than its message's, but a fast clock can lift it.
            seconds = moment(since, PAST, "since")
            self.earliest = ids.lowest_at(seconds)
            self._since = timestamp(seconds)[:19]
        self.to = frozenset(check_speakers(to, "an addressee to look for"))
        self.selections: list[Selection] = []
        self.limit = check_count(limit, "limit", 1)
        self.last = check_count(last, "last", 0)
        self._senders = frozenset(check_speakers(senders, "a speaker to hear from"))
        self._grep = "" if grep is None else check_text(grep, "the text to look for").casefold()
        self._search = "" if search is None else check_text(search, "the search").casefold()
        self._for_me = check_flag(for_me, "for-me")
        self.all = check_flag(all, "all")
        self._bounds = {"before": before, "id": id}
        self.elsewhere: dict[str, object] = {}  # filters that only the room's server can apply

    def fields(self) -> dict[str, object]:
        """Return the filters that stay as they are while a listener moves, as JSON for a server."""
        return {
            **self._bounds,
            **self.elsewhere,
            "speaker": self.speaker or None,
            "senders": sorted(self._senders),
            "to": sorted(self.to),
            "grep": self._grep or None,
            "search": self._search or None,
            "since": self._since + "Z" if self._since else None,
            "for_me": self._for_me,
            "all": self.all,
        }

    @property
    def picks(self) -> bool:
        """Whether it leaves out some of what others said."""
        simple = self._senders or self._grep or self._for_me or self.to or self._since
        return bool(simple or self._search or self.selections or self.elsewhere)

    def wanted(self, names: list[str]) -> list[str]:
        """Return the files that may pass, and the last, which takes a position to the end."""
        for selection in self.selections:
            names = [name for name in names[:-1] if selection.may_have(name[:36])] + names[-1:]
        return names

    def passes(self, message: Message) -> bool:
        # A thread learns of its members even from those that are not shown.
        if self.selections and False in [each.has(message) for each in self.selections]:
            return False
        return (
            (message.speaker != self.speaker or self.all)
            and (not self._senders or message.speaker in self._senders)
            and (not self._for_me or message.calls_on(self.speaker))
            and (not self._grep or self._grep in message.body.casefold())
            and (not self.to or not self.to.isdisjoint(message.to))
            and (not self._since or message.created_at >= self._since)
            and (not self._search or self._mentioned_in(message))
        )

    def _mentioned_in(self, message: Message) -> bool:
        parts = message.speaker, *message.to, message.body
        return any(self._search in part.casefold() for part in parts)


def check_seconds(value: float, what: str) -> float:
    if type(value) not in (int, float) or not value >= 0:
        raise InputError(f"{what} needs a number of seconds, 0 or more, got {shown(value)}")
    return min(value, 1e9)


def check_count(value: int | None, what: str, least: int) -> int | None:
    if value is not None and (type(value) is not int or value < least):
        raise InputError(f"{what} needs a whole number, {least} or more, got {shown(value)}")
    return value
