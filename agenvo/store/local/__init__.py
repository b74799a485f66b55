"""A room in a directory."""

from __future__ import annotations

import errno
import os
import stat
import time

from ...errors import StoreError
from ...files import long_path
from ...message import MAX_BYTES, TOO_LARGE, Damaged
from . import access, mounts, trail
from .folder import PRIVATE, READ, UNFINISHED, Folder
from .hints import Lister, quiet_stamp
from .order import Writer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from ...message import Draft, Message
    from .. import Watch
    from .cached import CachedLister

_FIRST_READ = 16384
_MOST_AHEAD = 64
# What was read ahead is dropped after this long: a half-written file may be whole by then.
_FRESH_SECONDS = 0.05


def _read_small(room: Folder, names: list[str]) -> list[bytes]:
    """Read each usual small file in three system calls. Give b"" for any that needs care."""
    if (folder := room.fd) is None:
        return [b""] * len(names)
    found = []
    for name in names:
        try:
            fd = os.open(name, READ, dir_fd=folder)
            try:
                data = os.pread(fd, _FIRST_READ, 0)  # fails on all that is not a file
            finally:
                os.close(fd)
        except OSError:
            data = b""
        found.append(data if len(data) < _FIRST_READ and data[-1:] == b"}" else b"")
    return found


class LocalStore:
    def __init__(self, path: str, traceless: bool = False) -> None:
        try:
            # Only the kernel knows where `link/..` leads.
            self.name = os.path.realpath(path) if ".." in path else os.path.abspath(path)
        except OSError:
            raise StoreError("the current directory is gone; give the room's full path") from None
        self._lister = Lister(traceless)
        self._traceless = traceless
        self._past_cache: CachedLister | None = None
        self._mount = (0, 0), False  # the directory last opened, and whether it is `cached`

    def identity(self) -> str:
        try:
            return os.path.realpath(self.name)
        except OSError:  # as for a very long path under Wine
            return self.name

    def exists(self) -> bool:
        return os.path.isdir(long_path(self.name))

    def append(self, draft: Draft) -> Message:
        try:
            for _ in range(10):
                try:
                    with self._open() as room:
                        message = Writer(room).publish(draft)
                        self._sync(room, message)
                        return message
                except FileNotFoundError:
                    make_room(self.name)
            raise FileNotFoundError(errno.ENOENT, "it vanishes, or is a link that leads nowhere")
        except OSError as error:
            raise self._failure("speak in", error) from None

    def _sync(self, room: Folder, message: Message) -> None:
        try:
            room.sync()
        except OSError as error:
            raise StoreError(
                f"message {message.id} is in {self.name} but may not be on disk "
                f"({error.strerror}); check the disk"
            ) from None

    def finish(self) -> None:
        try:
            with self._open() as room:
                Writer(room).finish()
                room.sync()  # for a writer that was killed just before it did
        except FileNotFoundError:
            pass
        except OSError as error:
            raise self._failure("speak in", error) from None

    def names(self, start: str, stop: str = "", newest: int = 0) -> list[str]:
        try:
            try:
                with self._open() as room:
                    return self._names(room, start, stop, newest)
            except FileNotFoundError:
                _check_mount(self.name)  # which may be hiding the room
                return []
        except OSError as error:
            raise self._failure("hear", error) from None

    def _names(self, room: Folder, start: str, stop: str, newest: int) -> list[str]:
        if room.cached and not self._traceless:
            from .cached import CachedLister

            self._past_cache = self._past_cache or CachedLister()
            return self._past_cache.names(room, start, stop, newest)
        return self._lister.names(room, start, stop, newest)

    def _open(self) -> Folder:
        room = Folder(self.name)
        try:
            status, (known, room.cached) = room.stat(), self._mount
            if room.fd is not None and known != (status.st_dev, status.st_ino):
                room.cached = mounts.lists_from_cache(room.fd)
                self._mount = (status.st_dev, status.st_ino), room.cached
        except OSError:
            room.close()
            raise
        return room

    def read(self, names: list[str]) -> Iterator[bytes | Damaged | None]:
        if not names:
            return
        try:
            room = Folder(self.name)
        except FileNotFoundError:
            return
        except OSError as error:
            raise self._failure("hear", error) from None
        with room:
            # Reading and decoding take a tenth less in runs than in turn, so we read ahead.
            at, ahead = 0, 1
            while at < len(names):
                expires = time.monotonic() + _FRESH_SECONDS
                for data in _read_small(room, names[at : at + ahead]):
                    yield data or self._read_with_care(room, names[at])
                    at += 1
                    if time.monotonic() > expires:
                        ahead = 0
                        break
                ahead = min(ahead + 1, _MOST_AHEAD)

    def _read_with_care(self, room: Folder, name: str) -> bytes | Damaged | None:
        try:
            status, data = room.read(name, MAX_BYTES)
        except FileNotFoundError:
            return None
        except OSError as error:
            raise StoreError(
                f"can't read {os.path.join(self.name, name)}: {error.strerror}; "
                "later messages wait until it is readable or removed"
            ) from None
        if data is None:
            return Damaged(TOO_LARGE if stat.S_ISREG(status.st_mode) else "not a regular file")
        return data

    def age(self, name: str) -> float:
        written = self.written_at(name)
        return 0 if written is None else time.time() - written

    def written_at(self, name: str) -> float | None:
        try:
            written = os.lstat(long_path(os.path.join(self.name, name))).st_mtime
        except OSError:
            return None
        return written + (0 if written % 1 else 2)  # FAT counts in twos

    def clock(self) -> float:
        probe = UNFINISHED + os.urandom(8).hex()
        try:
            with self._open() as room, access.open_state(room)[1] as hidden:
                hidden.touch(probe)
                try:
                    return hidden.stat(probe).st_mtime
                finally:
                    hidden.discard(probe)
        except OSError as error:
            raise self._failure("speak in", error) from None

    def delete(self, names: list[str]) -> None:
        self.finish()  # or a stopped writer's message would appear afterwards
        try:
            with self._open() as room:
                for name in names:
                    room.delete(name)
                room.sync()
        except OSError as error:
            raise self._failure("delete in", error) from None

    def said_since(self, message_id: str) -> list[str] | None:
        try:
            with self._open() as room:
                return None if room.cached else trail.follow(room, message_id)
        except OSError:
            return None

    def revision(self, period: float) -> str:
        try:
            with self._open() as room:
                return quiet_stamp(room)
        except OSError:
            return ""

    def watch(self) -> Watch:
        from .watch import DirectoryWatch

        return DirectoryWatch(long_path(self.name), self._lister)

    def _failure(self, action: str, error: OSError) -> StoreError:
        if isinstance(error, mounts.UnfitMount):
            return StoreError(f"can't {action} {self.name}: {error.strerror}")
        remedy = {
            errno.ENOSPC: "free some space",
            errno.EROFS: "mount it for writing, or let your sandbox write there",
            errno.ENOTDIR: "a room is a directory, so choose another path",
            errno.ETIMEDOUT: "try again, or keep the room on a faster disk, or use agenvo serve",
        }.get(error.errno or 0, "check the path and its disk")
        if isinstance(error, PermissionError):
            remedy = "choose a path whose parent is open to you"
            if self.exists():
                remedy = access.how_to_share(self.name, write=action != "hear")
        if self._mount[1] and isinstance(error, PermissionError):
            remedy = "get write access on the mount's server"
        elif self._mount[1] and error.errno in (errno.ENOENT, errno.ETIMEDOUT):
            remedy = "if it was deleted on the mount's server, try again in 20 s"
        return StoreError(f"can't {action} {self.name}: {error.strerror}; {remedy}")


def make_room(path: str) -> None:
    """Make a room's directory, and those above it, unless its file system is unfit."""
    _check_mount(path)
    _make_directory(long_path(path), PRIVATE)


def _check_mount(path: str) -> None:
    """Raise UnfitMount if the nearest directory that is there is on one."""
    there = long_path(path)
    while not os.path.isdir(there) and there != os.path.dirname(there):
        there = os.path.dirname(there)
    try:
        with Folder(there) as folder:
            if folder.fd is not None:
                mounts.lists_from_cache(folder.fd)
    except (PermissionError, FileNotFoundError):
        pass  # one may make a directory where one can't list


def _make_directory(path: str, mode: int) -> None:
    parent = os.path.dirname(path)
    if parent != path and not os.path.lexists(parent):
        _make_directory(parent, 0o777)
    try:
        os.mkdir(path, mode)
    except FileExistsError:
        return
    try:
        with Folder(parent) as above, Folder(os.path.basename(path), above) as made:
            if made.fd is not None and os.geteuid() == 0:
                # Root in a container must not lock a user out of their own tree.
                owner = above.stat()
                os.fchown(made.fd, owner.st_uid, owner.st_gid)
            above.sync()
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EPERM, errno.EINVAL):
            raise
