"""What one name has been offered of a room, and what it has confirmed.

Every door delivers through `Inbox.serve`. `state.py` has the rules.
"""

from __future__ import annotations

import _thread
import os
import time

from ..errors import Outage, StoreError
from ..listener import patiently
from ..message import check_text
from ..query import Query
from . import brake
from .cursor import Cursor
from .registry import Registry
from .session import BUSY, RUNNER
from .state import ASIDE, CALL, CONTEXT, DIRECT, MISSING, NOTE, REMINDER, WAITING, Entry, State

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from ..listener import Listener
    from ..message import Draft, Message
    from ..room import Room

ROOM_GONE = (
    "the room {} has gone; if it has moved, give agenvo connect, run or bridge its new path, "
    "and to begin it anew, make that directory"
)
CONTEXT_MESSAGES = 5
REMINDERS = 5
_MOST_CALLS = 300  # with this many waiting, later messages are left in the room for now
_BATCH = 20_000


class Inbox:
    """`with inbox as state:` locks the state, and saves it if the block ends well.

    Threads may share it. A new one starts at the present, or with `from_start` at the start.
    """

    def __init__(
        self,
        room: Room,
        speaker: str | None,
        path: str | None = None,
        *,
        from_start: bool = False,
        patience: float = 10,
    ) -> None:
        self.room = room
        self.speaker = "" if speaker is None else check_text(speaker, "the speaker")
        self.registry = Registry(identity := room.identity)
        path = self.registry.usual_path(speaker) if path is None else path
        self.cursor = Cursor(identity, speaker, path, patience)
        self._from_start, self._patience = from_start, patience
        self._next_look = 0.0
        self._editing = _thread.allocate_lock()
        self.cursor.look()  # a file that is damaged, or another's, is refused at once

    def __enter__(self) -> State:
        self._editing.acquire()
        try:
            return self.cursor.__enter__()
        except BaseException:
            self._editing.release()
            raise

    def __exit__(self, *failure: object) -> None:
        try:
            self.cursor.__exit__(*failure)
        finally:
            self._editing.release()

    def of(self, speaker: str) -> Inbox:
        """Return another name's inbox in the same room."""
        if speaker == self.speaker:
            return self
        path = self.registry.path_of(check_text(speaker, "the name"))
        return Inbox(self.room, speaker, path, patience=self._patience)

    def open(self) -> None:
        """Make the name known on this machine, and if it is new, give it its place."""
        if self._unplaced(self.cursor.look()):
            place = State() if self._from_start else self._former() or self._present()
            with self as state:
                if self._unplaced(state):
                    state.start_as(place)
        self.registry.enrol(self.speaker, self.cursor.path)

    def missing_room(self) -> str:
        """If the room's directory was there and no longer is, return that with the remedy."""
        if not self.room.is_away():
            return ""
        own, others = self.cursor.look(), map(self.registry.state_of, self.registry.names())
        known = own.room_inode or own.position or any(each and each.room_inode for each in others)
        return ROOM_GONE.format(self.room.name) if known else ""

    def say(self, draft: Draft, unless_said_after: str | None = None) -> Message:
        """Speak in the room, but never in a second one where that was."""
        if gone := self.missing_room():
            raise StoreError(f"nothing was said: {gone}")
        return self.room.publish(draft, unless_said_after)

    def serve(
        self,
        due: Callable[[State], object],
        act: Callable[[State], object],
        seconds: float = 0,
        stop: Callable[[], bool] | None = None,
        *,
        idle: bool = False,
        stopping: bool = False,
    ) -> bool:
        """Sort new messages until `due(state)`, then `act(state)` under the lock.

        If that returns false, as when another door was first, go on waiting. Return whether it
        came to be true within `seconds`, and before `stop()`. `duties.review` has the last two.
        """
        deadline = time.monotonic() + seconds

        def attempt() -> bool:
            if self.cursor.look().new:
                self.open()
            with self.listener(max(0, deadline - time.monotonic())) as listener:
                return self.serve_from(listener, due, act, stop, idle=idle, stopping=stopping)

        return patiently(attempt, seconds, self.room.warn, stop)

    def listener(self, seconds: float) -> Listener:
        listener = self.room.listen(Query(None, all=True), seconds)
        self.go_back_with(listener)
        return listener

    def serve_from(
        self,
        listener: Listener,
        due: Callable[[State], object],
        act: Callable[[State], object],
        stop: Callable[[], bool] | None = None,
        *,
        idle: bool = False,
        stopping: bool = False,
    ) -> bool:
        """`serve`, for one who keeps a listener, and so need not list a large room each time."""
        while True:
            try:
                self._look_for_missing()
                self._collect(listener)
                self._mind_tasks(idle, stopping)
            except StoreError as error:
                if isinstance(error, Outage) or not due(self.cursor.look()):
                    raise  # otherwise what is due goes first, and the next look reports it
            if due(self.cursor.look()):
                with self as state:
                    if due(state) and act(state):
                        return True
            if not listener.wait(stop):
                return False

    def keep_up(
        self, seconds: float = 0, stop: Callable[[], bool] | None = None, *, stopping: bool = False
    ) -> None:
        """Sort new messages and renew the name's holds, but deliver nothing."""
        self.serve(lambda _: False, lambda _: False, seconds, stop, stopping=stopping)

    def _mind_tasks(self, idle: bool, stopping: bool) -> None:
        state = self.cursor.look()
        if not state.task_seen:
            return
        timely = 0 < state.tasks_at <= time.time()
        if not idle and (timely or state.work_waits) and (holder := state.holder()):
            idle = holder.phase != BUSY and holder.client != RUNNER
        untold = stopping and not all(hold.reminded for hold in state.held)
        if timely or untold or (idle and state.work_waits):
            from .duties import review

            review(self, idle, stopping)

    def go_back_with(self, listener: Listener) -> None:
        """When the listener goes back, since the room has lost its place, take the inbox along."""

        def went_back(former: str) -> None:
            with self as state:
                # Another door may have gone back first, and have heard on from there.
                behind = listener.position < state.position <= former or state.position == former
                if behind and not self.continues(state):
                    state.position, state.heard_at = listener.position, listener.heard_at
                    state.passed, state.passed_after = 0, ""

        def forked() -> None:
            with self as state:
                state.forks = listener.forks

        listener.went_back, listener.forked = went_back, forked

    def reminders(self) -> list[Entry]:
        """Return the newest calls that name the speaker, and that it has not answered."""
        from ..views.unanswered import Unanswered

        state = self.cursor.look()
        owed = {entry.id for entry in state.entries if entry.owed}
        files = self.room.view(Unanswered).files(self.speaker)
        heard = [file for file in files if file[:36] <= state.position and file[:36] not in owed]
        return [Entry(file=file, kind=REMINDER) for file in heard[-REMINDERS:]]

    def continues(self, former: State) -> bool:
        """Whether a state is of this room, as its ids show, or else its directory."""
        if former.position:
            return any(self.room.hear(None, all=True, id=former.position))
        return not former.new and 0 != former.room_inode == self.room_inode()

    def room_inode(self) -> int:
        local = os.path.isabs(self.room.name) and self.room.exists()
        return os.stat(self.room.name).st_ino if local else 0

    def _unplaced(self, state: State) -> bool:
        # Until its first page, a name can still choose the history.
        return state.new or (self._from_start and state.skipped_history and not state.lent_at)

    def _former(self) -> State | None:
        """Return the name's state from before the room was moved."""
        for speaker, state in self.registry.left_behind():
            if speaker == self.speaker and self.continues(state):
                state.withdraw()
                return state
        return None

    def _present(self) -> State:
        """Return a state at the room's end, with what a new name should have from before it."""
        from ..views.unanswered import Unanswered

        listener = self.room.listen(Query(None, all=True, last=CONTEXT_MESSAGES))
        files = [message.file for message in listener.poll() if not message.upkeep]
        state = State(position=listener.position, skipped_history=bool(listener.position))
        state.add(Entry(file=file, kind=CONTEXT, earlier=True) for file in files)
        if state.position:
            view = self.room.view(Unanswered)
            calls = [file for file in view.files(self.speaker) if file[:36] <= state.position]
            state.add(Entry(file=file, earlier=True) for file in calls)
            state.task_seen = state.position if view.has_tasks else ""
        return state

    def _look_for_missing(self) -> None:
        """Only a room that has other messages shows that one was deleted. It may be unmounted."""
        files = [entry.file for entry in self.cursor.look().entries if entry.stage == MISSING]
        if not files or time.monotonic() < self._next_look:
            return
        self._next_look = time.monotonic() + 2
        if next(self.room.hear(None, all=True, last=1), None):
            found = {message.file for message in self.room.fetch(files)}
            with self as state:
                missing = [entry for entry in state.entries if entry.stage == MISSING]
                for entry in missing:
                    entry.stage = WAITING
                state.drop(e for e in missing if e.file in files and e.file not in found)

    def _collect(self, listener: Listener) -> None:
        """Sort what is new into the state. The room is read without the lock."""
        state = self.cursor.look()
        listener.seek(start := state.position, state.heard_at)
        listener.forks = state.forks
        wanted = _MOST_CALLS - len(state.calls())
        # Under the brake, the call that will release it may lie behind much small talk.
        braked = state.chatter >= brake.CHATTER_TURNS and all(e.small_talk for e in state.calls())
        for entries, task_seen in self._batches(listener, _BATCH if braked else wanted):
            with self as state:
                if state.new:
                    return
                if state.position < start or listener.position < start:
                    break  # it was put back meanwhile, so this batch might leave a gap
                state.add(entry for entry in entries if entry.id > state.position)
                if task_seen > state.position:
                    state.see_task(task_seen)
                if (start := listener.position) > state.position:
                    state.position, state.heard_at = start, listener.heard_at
        else:
            return
        self._collect(listener)

    def _batches(self, listener: Listener, calls_wanted: int) -> Iterator[tuple[list[Entry], str]]:
        """Whenever the listener's position should be saved, yield the entries for new messages,
        and the id of the latest task message."""
        saved, task_seen = listener.position, ""
        entries: list[Entry] = []
        senders: dict[str, State | None] = {}
        try:
            for count, message in enumerate(listener.poll() if calls_wanted > 0 else (), 1):
                wanted = message.speaker != self.speaker
                if "task" in message.fields:
                    from .duties import is_for_the_board

                    task_seen = message.id
                    wanted = wanted and not is_for_the_board(self.room, message)
                if wanted:
                    entries.append(self._entry(message, senders))
                    calls_wanted -= entries[-1].kind == CALL
                if not calls_wanted:
                    break
                if not count % _BATCH:
                    yield entries, task_seen
                    saved, entries = listener.position, []
        except StoreError:
            if listener.position != saved:
                yield entries, task_seen  # what came before the trouble is good
            raise
        if listener.position != saved:
            yield entries, task_seen

    def _entry(self, message: Message, senders: dict[str, State | None]) -> Entry:
        to = message.to
        if to and self.speaker not in to:
            return Entry(file=message.file, kind=ASIDE)
        if message.fyi:
            return Entry(file=message.file, kind=DIRECT if to else NOTE)
        if message.speaker not in senders:
            senders[message.speaker] = self.registry.agent(message.speaker)
        sender = senders[message.speaker]
        small_talk = brake.is_small_talk(message, sender, self.cursor.look())
        return Entry(file=message.file, small_talk=small_talk, from_outside=sender is None)
