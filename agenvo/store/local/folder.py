"""An open directory, so that a swapped path or a symbolic link can't lead us out of a room.

Windows can't open a directory; there, a Folder is only its path.
"""

from __future__ import annotations

import errno
import os
import stat

from ...files import sync_directory

HANDLES = os.rename in os.supports_dir_fd and os.listdir in os.supports_fd
_BINARY = getattr(os, "O_BINARY", 0)
_NOFOLLOW = getattr(os, "O_NOFOLLOW", 0)
_DIRECTORY = os.O_RDONLY | getattr(os, "O_DIRECTORY", 0)
# Without O_NONBLOCK, opening a named pipe would wait for its writer.
READ = os.O_RDONLY | _BINARY | _NOFOLLOW | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_NOCTTY", 0)


class Folder:
    __slots__ = ("fd", "path", "prefix")

    def __init__(self, path: str, parent: Folder | None = None) -> None:
        self.path: str = os.path.join(parent.path, path) if parent else path
        self.prefix = ""
        self.fd: int | None = None
        if not HANDLES:
            self.prefix = os.path.join(self.path, "")
            if not stat.S_ISDIR((os.lstat if parent else os.stat)(self.path).st_mode):
                raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR))
        elif parent:
            self.fd = os.open(path, _DIRECTORY | _NOFOLLOW, dir_fd=parent.fd)
        else:
            self.fd = os.open(path, _DIRECTORY)

    def __enter__(self) -> Folder:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self.fd is not None:
            os.close(self.fd)

    @property
    def handle(self) -> int | str:
        return self.path if self.fd is None else self.fd

    def names(self) -> list[str]:
        return os.listdir(self.handle)

    def stat(self, name: str = "") -> os.stat_result:
        if not name:
            return os.stat(self.handle)
        return os.stat(self.prefix + name, dir_fd=self.fd, follow_symlinks=False)

    def stamp(self) -> str:
        """Return text that changes with the folder's entries, within the limits of its clock."""
        now = self.stat()
        return f"{now.st_ino:x}-{now.st_mtime_ns:x}-{now.st_ctime_ns:x}-{now.st_size:x}"

    def tick(self) -> float:
        """Return a time in seconds within which the file system's clock is sure to move."""
        return 0.05 if self.stat().st_mtime_ns % 1_000_000_000 else 2.05

    def settled_stamp(self, scratch: Folder) -> str:
        """Return the stamp if the file system's clock is past it, so that any change alters it.

        A file made in `scratch` shows that clock, and that folders get stamped at all.
        """
        try:
            stamp, changed, before = self.stamp(), self.stat(), scratch.stat().st_mtime_ns
            scratch.discard("probe")
            os.close(scratch.create("probe"))
            now = scratch.stat().st_mtime_ns
            scratch.discard("probe")
        except OSError:
            return ""
        passed = now > max(before, changed.st_mtime_ns, changed.st_ctime_ns)
        return stamp if passed and stamp == self.stamp() else ""

    def has(self, name: str) -> bool:
        try:
            self.stat(name)
        except FileNotFoundError:
            return False
        return True

    def writable(self) -> bool:
        effective = os.access in os.supports_effective_ids
        return os.access(self.prefix + ".", os.W_OK, dir_fd=self.fd, effective_ids=effective)

    def open(self, name: str) -> int:
        return os.open(self.prefix + name, READ, dir_fd=self.fd)

    def read(self, name: str, limit: int) -> tuple[os.stat_result, bytes | None]:
        """Return a file's status, and its bytes if it is a regular file within the limit."""
        status = self.stat(name)
        if not stat.S_ISREG(status.st_mode) or status.st_size > limit:
            return status, None
        with open(self.open(name), "rb", buffering=0) as file:
            status = os.fstat(file.fileno())
            chunks = []
            left = min(status.st_size, limit)
            while left and (chunk := file.read(left)):
                chunks.append(chunk)
                left -= len(chunk)
        return status, b"".join(chunks)

    def create(self, name: str) -> int:
        """Open a new file that anyone who can reach it may read: the room's mode is the gate."""
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | _BINARY
        fd = os.open(self.prefix + name, flags, 0o644, dir_fd=self.fd)
        try:
            os.fchmod(fd, 0o644)
        except (AttributeError, OSError):
            pass  # the platform or the file system has no modes
        return fd

    def mkdir(self, name: str) -> None:
        os.mkdir(self.prefix + name, 0o700, dir_fd=self.fd)

    def rename(self, name: str, new: str, into: Folder | None = None) -> None:
        into = into or self
        os.replace(self.prefix + name, into.prefix + new, src_dir_fd=self.fd, dst_dir_fd=into.fd)

    def discard(self, name: str, depth: int = 4) -> None:
        """Remove an entry, and `depth` levels of what it holds, as far as we are allowed to."""
        try:
            if not stat.S_ISDIR(self.stat(name).st_mode):
                os.unlink(self.prefix + name, dir_fd=self.fd)
                return
            if depth:
                with Folder(name, self) as inner:
                    for entry in inner.names():
                        inner.discard(entry, depth - 1)
            os.rmdir(self.prefix + name, dir_fd=self.fd)
        except OSError:
            pass

    def sync(self) -> None:
        if self.fd is not None:
            sync_directory(self.fd)
