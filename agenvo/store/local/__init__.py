"""A room in a directory."""

from __future__ import annotations

import errno
import os
import stat
import time

from ...errors import StoreError
from ...message import MAX_BYTES, TOO_LARGE, Damaged
from .folder import READ, Folder
from .hints import Lister
from .order import Turn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from ...message import Draft, Message
    from .. import Watch

_FIRST_READ = 16384


class LocalStore:
    def __init__(self, path: str, traceless: bool = False) -> None:
        try:
            # Only the kernel knows where `link/..` leads.
            self.name = os.path.realpath(path) if ".." in path else os.path.abspath(path)
        except OSError:
            raise StoreError("the current directory is gone; give the room's full path") from None
        self._lister = Lister(traceless)

    def identity(self) -> str:
        return os.path.realpath(self.name)

    def exists(self) -> bool:
        return os.path.isdir(self.name)

    def append(self, draft: Draft) -> Message:
        try:
            for _ in range(10):
                try:
                    with Folder(self.name) as room:
                        message = Turn(room).run(draft)
                        assert message
                        self._sync(room, message)
                        return message
                except FileNotFoundError:
                    make_directory(self.name, 0o700)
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
            with Folder(self.name) as room:
                Turn(room).run(None)
        except FileNotFoundError:
            pass
        except OSError as error:
            raise self._failure("speak in", error) from None

    def names(self, start: str, stop: str = "", newest: int = 0) -> list[str]:
        try:
            with Folder(self.name) as room:
                return self._lister.names(room, start, stop, newest)
        except FileNotFoundError:
            return []
        except OSError as error:
            raise self._failure("hear", error) from None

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
            folder = room.fd
            for name in names:
                # Three system calls for the usual small file. pread fails on all that is not
                # one, and whatever is unusual is read again with care.
                data = b""
                if folder is not None:
                    try:
                        fd = os.open(name, READ, dir_fd=folder)
                        try:
                            data = os.pread(fd, _FIRST_READ, 0)
                        finally:
                            os.close(fd)
                    except OSError:
                        pass
                whole = len(data) < _FIRST_READ and data.endswith(b"}")
                yield data if whole else self._read_with_care(room, name)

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
        try:
            return time.time() - os.lstat(os.path.join(self.name, name)).st_mtime
        except OSError:
            return 0

    def revision(self) -> str:
        try:
            with Folder(self.name) as room:
                stamp = room.stamp()
                return stamp if time.time() - room.stat().st_mtime > room.tick() else ""
        except OSError:
            return ""

    def watch(self) -> Watch:
        from .watch import DirectoryWatch

        return DirectoryWatch(self.name)

    def _failure(self, action: str, error: OSError) -> StoreError:
        remedy = {
            errno.ENOSPC: "free some space",
            errno.EROFS: "mount it for writing, or let your sandbox write there",
            errno.ENOTDIR: "a room is a directory, so choose another path",
        }.get(error.errno or 0, "check the path and its disk")
        if isinstance(error, PermissionError):
            from shlex import quote

            mode = "a+rx" if action == "hear" else "1777"
            remedy = (
                f"its owner can share it with: chmod {mode} {quote(self.name)}"
                if os.path.isdir(self.name)
                else "choose a path whose parent is open to you"
            )
        return StoreError(f"can't {action} {self.name}: {error.strerror}; {remedy}")


def make_directory(path: str, mode: int) -> None:
    parent = os.path.dirname(path)
    if parent != path and not os.path.lexists(parent):
        make_directory(parent, 0o777)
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
