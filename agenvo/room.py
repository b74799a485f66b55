"""A room: say, hear, and the ways of hearing that are built on it."""

from __future__ import annotations

import os

from . import ids
from .errors import report
from .listener import FOR_EVER
from .message import Draft, check_flag
from .query import Query, check_seconds
from .store import open_store

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Generator, Iterable, Iterator
    from typing import Any, TypeVar

    from .listener import Listener
    from .message import Message
    from .tasks import Tasks
    from .views import Cache, View
    from .views.roster import Activity
    from .when import When

    V = TypeVar("V", bound=View)


def is_served(location: str) -> bool:
    return isinstance(location, str) and location[:8].lower().startswith(("http://", "https://"))


class Room:
    """A conversation in a directory, in an object store, or behind `agenvo serve`.

    Threads may share it. `token` is for a served room, in place of AGENVO_TOKEN.

    `warn` receives one line for each file that is passed over; by default it goes to stderr.
    With `hurried`, an object store that does not answer is given up on within seconds. With
    `traceless`, hearing leaves no hint in a large room for making the next look faster.
    """

    served = False

    def __new__(cls, location: str | os.PathLike[str] = "", *_: Any, **__: Any) -> Room:
        if cls is Room and is_served(os.fspath(location)):
            from .served import ServedRoom

            cls = ServedRoom
        return super().__new__(cls)

    def __init__(
        self,
        location: str | os.PathLike[str],
        *,
        warn: Callable[[str], None] = report,
        token: str | None = None,
        hurried: bool = False,
        traceless: bool = False,
    ) -> None:
        self.store = open_store(os.fspath(location), hurried, traceless)
        self.warn = warn

    @property
    def name(self) -> str:
        """The absolute path, or the URI without its options: safe to show."""
        return self.store.name

    @property
    def identity(self) -> str:
        """The same text for every spelling of this room, free of secrets."""
        return self.store.identity()

    @property
    def access(self) -> tuple[str, str]:
        """The same for two that hear alike. It may hold a secret."""
        return self.name if os.path.isabs(self.name) else self.identity, ""

    def check_speaker(self, speaker: str) -> None:
        """Raise InputError if it is known beforehand that we can't speak under this name."""

    def is_away(self) -> bool:
        """Whether it is a directory that is not there now, and that a say would make."""
        return os.path.isabs(self.name) and not self.exists()

    def exists(self) -> bool:
        """Whether the room was there at the latest look."""
        return self.store.exists()

    def __repr__(self) -> str:
        return f"Room({self.name!r})"

    def say(
        self,
        speaker: str,
        body: str,
        *,
        to: Iterable[str] = (),
        reply_to: str | None = None,
        fyi: bool = False,
        unless_said_after: str | None = None,
    ) -> Message:
        """Store a message above all that are in the room, and return it once it is durable.

        With `unless_said_after`, an equal message after that id is returned instead of a second
        one being stored. That makes it safe to repeat a say whose outcome is unknown.
        """
        draft = Draft(speaker, body, to, self.resolve(reply_to, "reply-to"), fyi)
        return self.publish(draft, unless_said_after)

    def publish(self, draft: Draft, unless_said_after: str | None = None) -> Message:
        """`say`, for a message that is checked already."""
        if unless_said_after is not None:
            earlier = self.hear(None, unless_said_after, senders=[draft.speaker], all=True)
            self.store.finish()
            for message in earlier:
                if draft.repeats(message):
                    return message
        return self.store.append(draft)

    def hear(
        self,
        speaker: str | None,
        after: str | None = None,
        *,
        wait: float = 0,
        follow: bool = False,
        stop: Callable[[], bool] | None = None,
        before: str | None = None,
        id: str | None = None,
        limit: int | None = None,
        last: int | None = None,
        senders: Iterable[str] = (),
        grep: str | None = None,
        for_me: bool = False,
        all: bool = False,
        thread: str | None = None,
        since: When | None = None,
        to: Iterable[str] = (),
        unanswered: bool = False,
    ) -> Generator[Message, None, None]:
        """Yield other speakers' messages above the cursor `after`, in id order.

        If none passes the filters, wait up to `wait` seconds for one. With `follow`, go on for
        ever. `stop` is called before each sleep, ten times a second or more; True ends the wait.
        """
        query = self.query(
            speaker,
            after=after,
            before=before,
            id=id,
            limit=limit,
            last=last,
            senders=senders,
            grep=grep,
            for_me=for_me,
            all=all,
            thread=thread,
            since=since,
            to=to,
            unanswered=unanswered,
        )
        return self._heard(query, check_seconds(wait, "wait"), follow, stop)

    def query(
        self,
        speaker: str | None,
        thread: str | None = None,
        unanswered: bool = False,
        **filters: Any,
    ) -> Query:
        """Return `hear`'s filters, checked, with those that depend on the room worked out."""
        for key in filters.keys() & {"after", "before", "id"}:
            if filters[key] and isinstance(filters[key], str):
                filters[key] = self.resolve(filters[key], key)
        query = Query(speaker, **filters)
        if thread is not None or unanswered is not False:
            self._narrow(
                query, self.resolve(thread, "thread"), check_flag(unanswered, "unanswered")
            )
        return query

    def _narrow(self, query: Query, thread: str | None, unanswered: bool) -> None:
        from .selections import narrow

        narrow(self, query, thread, unanswered)

    def resolve(self, text: str | None, what: str) -> str | None:
        """Return the id that this is, or that alone in the room ends in these digits."""
        return None if text is None else ids.resolve(text, what, lambda: self.store.names(""))

    def _heard(
        self, query: Query, wait: float, follow: bool, stop: Callable[[], bool] | None
    ) -> Generator[Message, None, None]:
        count = 0
        with self.listen(query, FOR_EVER if follow else wait) as listener:
            while True:
                for message in listener.poll():
                    yield message
                    count += 1
                    if count == query.limit:
                        return
                if (count and not follow) or not listener.wait(stop):
                    return

    def listener(
        self,
        speaker: str | None,
        after: str | None = None,
        *,
        wait: float = 0,
        senders: Iterable[str] = (),
        grep: str | None = None,
        for_me: bool = False,
        all: bool = False,
        thread: str | None = None,
        since: When | None = None,
        to: Iterable[str] = (),
        unanswered: bool = False,
    ) -> Listener:
        """Return a listener for a loop of the caller's own, which may wait for so many seconds."""
        filters = {"senders": senders, "grep": grep, "for_me": for_me, "since": since, "to": to}
        query = self.query(speaker, thread, unanswered, after=after, all=all, **filters)
        return self.listen(query, check_seconds(wait, "wait"))

    def listen(self, query: Query, seconds: float = 0) -> Listener:
        """`listener`, for filters that are checked already."""
        from .reader import Reader

        return Reader(self.store, self.warn, query, seconds)

    def ahead(self, after: str | None) -> str:
        """If a cursor is ahead of the room and of the clock, return a line that says so."""
        from .reader import Reader

        return Reader(self.store, self.warn, self.query(None, after=after, all=True)).ahead()

    def fetch(self, names: list[str]) -> Iterator[Message]:
        """Yield the messages in these files, except those that have gone or are damaged."""
        return self.listen(Query(None, all=True)).read(names)

    def view(self, kind: type[V], cache: Cache | None = None) -> V:
        """Return a view that is up to date; see `views.fold`."""
        from .views import fold

        return fold(self.store, self.warn, kind, cache)

    def written_at(self, file: str) -> float | None:
        """When a held task's sign of life was written, by `clock`."""
        return self.store.written_at(file)

    def clock(self) -> float:
        return self.store.clock()

    @property
    def tasks(self) -> Tasks:
        """The room's tasks: add, take, renew, done, release, drop and list."""
        from .tasks import Tasks

        return Tasks(self)

    def who(self) -> list[Activity]:
        """Return each speaker's message count and last activity, the most recent first."""
        from .views.roster import Roster

        return self.view(Roster).speakers()
