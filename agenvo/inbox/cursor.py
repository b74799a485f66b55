"""A name's own file, outside the room: its cursor, and the rest of its inbox's state.

The lock is on a second file, because every change replaces the first.
"""

from __future__ import annotations

import os
import stat
import time

from .. import ids
from ..errors import InputError, StoreError
from ..files import extensible, lock_file, long_path, read_file, replace_file
from ..message import compact, is_name, load
from .state import Reply, State

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def owner_of(path: str) -> tuple[str, str | None] | None:
    """Return the room and the speaker of a cursor file, if it is one."""
    try:
        saved = load(read_file(path, 1 << 20))
        return str(saved["room"]), saved["speaker"]
    except (OSError, ValueError, KeyError, TypeError):
        return None


class Cursor:
    """`with cursor as state:` locks and reads the file, and saves it if the block ends well."""

    def __init__(self, room: str, speaker: str | None, path: str, patience: float = 10) -> None:
        if not path:
            raise InputError("the cursor's path is empty; name a file")
        self.path = extensible(os.path.realpath(os.path.expanduser(path)))
        if long_path(self.path).startswith(long_path(room) + os.sep):
            raise InputError(f"the cursor {self.path} is inside the room; keep it elsewhere")
        self._owner = {"room": room, "speaker": speaker}
        self._patience = patience
        self._latest = b""  # stands in for the file if that is deleted while we run
        self._seen: tuple[bytes, State] | None = None

    def look(self) -> State:
        """Return the state as it is now, without the lock. Changes to it are not saved."""
        data = self._read()
        if not self._seen or self._seen[0] != data:
            self._seen = data, self._parse(data)
        return self._seen[1]

    def __enter__(self) -> State:
        lock = self.lock(".lock", self._patience)
        if lock is None:
            raise StoreError(f"the cursor {self.path} is in use; try again")
        try:
            self._state = self._parse(self._read())
        except BaseException:
            os.close(lock)
            raise
        self._lock, self._saved = lock, self._state.dump()
        return self._state

    def __exit__(self, failure: object, *_: object) -> None:
        try:
            if not failure:
                self.save()
        finally:
            try:
                os.close(self._lock)
            except OSError as error:
                raise self.failure("lock", error) from None

    def save(self) -> None:
        """Store the state, if it has changed. Call it inside `with`."""
        heard_at = self._state.heard_at or time.time()
        self._state.heard_at = _if_before(heard_at, self._state.position)
        fields = self._state.dump()
        if fields == self._saved:
            return
        inbox, after = dict(fields), self._state.after
        if self._state.position == after:
            inbox.pop("position", None)
        saved = {"version": 1, **self._owner, "after": after, **({"inbox": inbox} if inbox else {})}
        data = compact(saved) + b"\n"
        try:
            replace_file(self.path, data, 0o600)
        except OSError as error:
            raise self.failure("write", error) from None
        self._saved, self._latest = fields, data

    def lock(self, suffix: str, patience: float) -> int | None:
        """Lock a file beside the cursor. Return its descriptor, or None if it stays in use."""
        try:
            return lock_file(self.path + suffix, patience)
        except OSError as error:
            raise self.failure("write", error) from None

    def rehome(self, room: str) -> None:
        """Make the file that of the same speaker in the room's new directory."""
        with self as state:
            state.withdraw()
            state.sessions = []
            self._owner["room"], self._saved = room, {"room": "has changed"}

    def failure(self, action: str, error: OSError) -> StoreError:
        held = "close any program that has it open, " * (os.name == "nt")
        return StoreError(
            f"can't {action} the cursor {self.path}: {error.strerror}; "
            f"{held}allow that, or name another with --cursor"
        )

    def _read(self) -> bytes:
        try:
            if not stat.S_ISREG(os.stat(self.path).st_mode):
                raise InputError(f"the cursor {self.path} is not a regular file; name another")
            return read_file(self.path, 128 << 20)
        except OSError as error:
            if isinstance(error, FileNotFoundError) or not os.path.exists(self.path):
                return self._latest
            raise self.failure("read", error) from None

    def _parse(self, data: bytes) -> State:
        if not data.strip():
            return State(new=True)
        try:
            saved = load(data)
            owner = {key: saved[key] for key in self._owner}
            state = _state_of(saved)
        except (ValueError, KeyError, TypeError, AttributeError):
            raise InputError(
                f"the cursor {self.path} is damaged; delete it to start afresh"
            ) from None
        if owner != self._owner:
            raise InputError(
                f"the cursor {self.path} belongs to {owner['speaker']!r} in {owner['room']}; "
                "use one file for each room and speaker (if the room has moved, edit the file)"
            )
        if not state.heard_at and _if_before(time.time(), state.position):
            state.heard_at = self._written_at()  # release 1.0.0 or a person wrote the file
        self._latest = data
        return state

    def _written_at(self) -> float:
        try:
            return os.path.getmtime(self.path)
        except OSError:
            return time.time()


def _if_before(moment: float, position: str) -> float:
    return moment if position and moment < ids.seconds(position) else 0.0


def _state_of(saved: dict[str, Any]) -> State:
    state = State.load(saved.get("inbox", {}))
    position = state.position or saved["after"]
    state.position = "" if position == "" else ids.parse(position, "after")
    if not all(is_name(entry.file) for entry in state.entries + state.unseen):
        raise ValueError("an entry names no message")
    if kept := saved.get("notes", {}).get("reply"):  # as release 1.0.0 kept a runner's reply
        body, reply_to, heard = kept
        state.replies = [Reply.load({"body": body, "answers": [reply_to], "after": heard})]
        state.position = max(state.position, ids.parse(heard, "after"))
    return state
