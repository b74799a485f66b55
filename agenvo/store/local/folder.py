"""An open directory, so that a swapped path or a symbolic link can't lead us out of a room.

Windows can't open a directory; there, a Folder is only its path.
"""

from __future__ import annotations

import errno
import os
import stat

from ...files import long_path, sync, sync_directory, when_free

HANDLES = os.rename in os.supports_dir_fd and os.listdir in os.supports_fd
UNFINISHED = ".agenvo-new-"  # begins the name of what may be cleared away at any time
# On Windows 0o700 would replace the inherited access list, for the files that are made inside too.
PRIVATE = 0o777 if os.name == "nt" else 0o700
_BINARY = getattr(os, "O_BINARY", 0)
_NOFOLLOW = getattr(os, "O_NOFOLLOW", 0)
_DIRECTORY = os.O_RDONLY | getattr(os, "O_DIRECTORY", 0)
# Without O_NONBLOCK, opening a named pipe would wait for its writer.
READ = os.O_RDONLY | _BINARY | _NOFOLLOW | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_NOCTTY", 0)


class Folder:
    __slots__ = ("cached", "fd", "path", "prefix")

    def __init__(self, path: str, parent: Folder | None = None) -> None:
        self.path: str = os.path.join(parent.path, path) if parent else path
        self.prefix = ""
        self.fd: int | None = None
        self.cached: bool = bool(parent and parent.cached)  # see mounts.lists_from_cache
        if not HANDLES:
            self.prefix = os.path.join(long_path(self.path), "")
            if not stat.S_ISDIR((os.lstat if parent else os.stat)(long_path(self.path)).st_mode):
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
        return self.prefix if self.fd is None else self.fd

    def names(self, fresh: bool = True) -> list[str]:
        if self.cached and fresh:
            self.refresh()
        if self.fd is None:
            return os.listdir(self.prefix)
        # Some FUSE file systems can't rewind a descriptor, so each listing has its own.
        with Folder(".", self) as own:
            return os.listdir(own.handle)

    def refresh(self) -> None:
        """Make the mount forget its listing."""
        for tries_left in range(10, -1, -1):
            name = UNFINISHED + os.urandom(8).hex()
            try:
                self.mkdir(name)  # FUSE would keep a file that was just open, under another name
            except FileNotFoundError:
                if not tries_left:
                    raise
                continue  # a writer may have cleared it away before the mount had looked at it
            self.discard(name, depth=0)
            return

    def stat(self, name: str = "") -> os.stat_result:
        if not name:
            return os.stat(self.handle)
        return os.stat(self.prefix + name, dir_fd=self.fd, follow_symlinks=False)

    def has(self, name: str) -> bool:
        try:
            self.stat(name)
        except FileNotFoundError:
            return False
        return True

    def holds(self, name: str) -> bool:
        """`has`, also on NFS, which remembers for a while that a name was missing."""
        return self.has(name) or name.lower() in map(str.lower, self.names())

    def writable(self) -> bool:
        effective = os.access in os.supports_effective_ids
        return os.access(self.prefix or ".", os.W_OK, dir_fd=self.fd, effective_ids=effective)

    def open(self, name: str) -> int:
        return self._open(name, READ)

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

    def touch(self, name: str) -> None:
        """Make an empty file, or fail if there is one."""
        os.close(self._open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL))

    def touch_beside(self, name: str, other: str) -> None:
        """`touch`, or fail if `other` has gone. A link to that is far cheaper than a new file."""
        if self.fd is not None and not self.cached:
            try:
                os.link(other, name, src_dir_fd=self.fd, dst_dir_fd=self.fd, follow_symlinks=False)
                return
            except (FileExistsError, FileNotFoundError):
                raise
            except (OSError, NotImplementedError):
                pass  # the file system has no links, or the file is another user's
        self.touch(name)

    def create(self, name: str) -> int:
        """Open a new file that anyone who can reach it may read: the room's mode is the gate."""
        fd = self._open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL)
        try:
            os.fchmod(fd, 0o644)
        except (AttributeError, OSError):
            pass  # the platform or the file system has no modes
        return fd

    def append_to(self, name: str) -> int:
        try:
            return self._open(name, os.O_WRONLY | os.O_APPEND | READ)
        except FileNotFoundError:
            return self.create(name)

    def reopen(self, name: str) -> int:
        """Open a file of our own, to write over its beginning."""
        return self._open(name, os.O_WRONLY | READ)

    def _open(self, name: str, flags: int) -> int:
        return when_free(
            lambda: os.open(self.prefix + name, flags | _BINARY, 0o644, dir_fd=self.fd)
        )

    def mkdir(self, name: str) -> None:
        os.mkdir(self.prefix + name, PRIVATE, dir_fd=self.fd)

    def rename(self, name: str, new: str, into: Folder | None = None) -> None:
        """Rename to a name that is ours alone, so that finding it there means success."""
        into = into or self
        old, target = self.prefix + name, into.prefix + new
        try:
            when_free(lambda: os.replace(old, target, src_dir_fd=self.fd, dst_dir_fd=into.fd))
        except OSError:
            # When NFS loses a reply, it tries again, and reports the second try's failure.
            if not into.holds(new):
                raise

    def delete(self, name: str) -> None:
        try:
            when_free(lambda: os.unlink(self.prefix + name, dir_fd=self.fd))
        except FileNotFoundError:
            pass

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

    def sync_file(self, name: str) -> None:
        # Windows syncs only what is open for writing; elsewhere it may be another user's.
        fd = self.reopen(name) if os.name == "nt" else self.open(name)
        try:
            sync(fd)
        finally:
            os.close(fd)

    def sync(self) -> None:
        if self.fd is not None:
            sync_directory(self.fd)
