"""Writing files for good, and where ours go outside a room."""

from __future__ import annotations

import errno
import os
import stat
import sys
import time

from .errors import StoreError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import TypeVar

    T = TypeVar("T")

HUNG_SECONDS = 120
_SLOWEST_DISK = 100_000  # bytes a second
_HELD_SECONDS = 3
_SHORT_PATH = 170  # characters; with the names that we add, it stays within Windows' limit


def own_folder(variable: str, usual: str) -> str:
    """Return agenvo's folder in an XDG base directory, or '' if there is no home."""
    base = os.environ.get(variable, "")
    if not os.path.isabs(base):
        base = os.environ.get("LOCALAPPDATA", "") if os.name == "nt" else ""
        base = base or os.path.expanduser(usual)
    return extensible(os.path.join(base, "agenvo")) if os.path.isabs(base) else ""


def extensible(path: str) -> str:
    """Return a spelling of the path that can take our names after it, and if possible its own."""
    return path if len(path) <= _SHORT_PATH else long_path(path)


def state_folder() -> str:
    return own_folder("XDG_STATE_HOME", "~/.local/state")


def connections_folder() -> str:
    return state_folder() and os.path.join(state_folder(), "connections")


def home_of(variable: str, usual: str) -> str:
    """Return another program's folder, which this variable may move."""
    return os.path.abspath(os.path.expanduser(os.environ.get(variable) or usual))


def current_directory() -> str:
    try:
        return os.getcwd()
    except OSError:
        raise StoreError("the current directory is gone; start again in another") from None


def digest(*parts: str | None) -> str:
    """Return a file name for these texts: 128-bit FNV-1a, since hashlib would slow every hook."""
    number = 0x6C62272E07BB014262B821756295C58D
    for byte in ascii(list(parts)).encode()[:50_000]:
        number = (number ^ byte) * 0x1000000000000000000013B % (1 << 128)
    return f"{number:032x}"


def long_path(path: str) -> str:
    """Return a spelling of the path to which Windows does not apply its limit of 260 characters."""
    if os.name != "nt" or path.startswith(("\\\\?\\", "\\\\.\\")):
        return path
    path = os.path.abspath(path)
    return "\\\\?\\" + ("UNC" + path[1:] if path.startswith("\\\\") else path)


def write_all(fd: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(fd, rest) :]


def sync(fd: int) -> None:
    """Put a file or a directory on the drive itself, and not only in the drive's cache."""
    if sys.platform == "darwin":
        import fcntl

        try:
            fcntl.fcntl(fd, fcntl.F_FULLFSYNC)
            return
        except OSError:
            pass  # network file systems lack it
    os.fsync(fd)


def sync_directory(fd: int) -> None:
    try:
        sync(fd)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):
            raise


def patience_for(size: int) -> int:
    """Return the seconds after which a disk that is to store so many bytes counts as hung."""
    return HUNG_SECONDS + size // _SLOWEST_DISK


def hung(room: str, seconds: int) -> str:
    return (
        f"the disk or mount of {room} has not answered in {seconds} s; the message may still "
        "appear, so once that is mended, say something else and look before repeating it"
    )


def when_free(action: Callable[[], T]) -> T:
    """Call `action`, and on Windows again for as long as another program has its file open."""
    deadline = time.monotonic() + _HELD_SECONDS
    while True:
        try:
            return action()
        except PermissionError:
            if os.name != "nt" or time.monotonic() > deadline:
                raise
        time.sleep(0.005)


def read_file(path: str, most: int = sys.maxsize) -> bytes:
    """Return a file that `replace_file` may be replacing, or its first `most` bytes."""
    with when_free(lambda: open(long_path(path), "rb")) as file:
        return file.read(min(os.fstat(file.fileno()).st_size, most))


def replace_file(path: str, data: bytes, mode: int = 0o666, durable: bool = True) -> None:
    """Put `data` at `path`, whole. An existing file keeps its mode and its links."""
    path = os.path.realpath(long_path(path))
    draft = f"{path}.{os.urandom(4).hex()}.tmp"
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            if os.path.exists(path):
                os.chmod(draft, stat.S_IMODE(os.stat(path).st_mode))
            file.write(data)
            file.flush()
            if durable:
                sync(file.fileno())
        when_free(lambda: os.replace(draft, path))
    except BaseException:
        if os.path.exists(draft):
            remove_file(draft)
        raise
    if durable:
        _sync_name(path)


def remove_file(path: str) -> None:
    when_free(lambda: os.unlink(long_path(path)))


def _sync_name(path: str) -> None:
    """Make a rename outlast a power cut, which would otherwise bring the old file back."""
    try:
        folder = os.open(os.path.dirname(path), os.O_RDONLY)
    except PermissionError:
        return  # Windows opens no directory, and nor does POSIX one that we may only write
    try:
        sync_directory(folder)
    finally:
        os.close(folder)


def lock_file(path: str, patience: float) -> int | None:
    """Lock a file, made if need be. Return its descriptor, or None if it stays in use."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    lock = when_free(lambda: os.open(path, os.O_RDWR | os.O_CREAT, 0o600))
    deadline = time.monotonic() + patience
    try:
        while not _try_lock(lock):
            if time.monotonic() >= deadline:
                os.close(lock)
                return None
            time.sleep(0.002)
    except OSError:
        os.close(lock)
        raise
    return lock


def _try_lock(fd: int) -> bool:
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(fd, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True
