"""Standard output, unbuffered, so that we know how much of it was really written."""

from __future__ import annotations

import os
import sys

from ..errors import StoreError, harmless

if sys.platform == "win32":
    from . import windows


def write_some(data: memoryview) -> int:
    """Write at least one byte, and return how many."""
    if sys.stdout is None:
        raise StoreError("stdout is closed; give it somewhere to go")
    while True:
        try:
            if sys.platform == "win32":
                return windows.write_some(data)
            return os.write(1, data)
        except BlockingIOError:
            import select

            select.select([], [1], [])
        except BrokenPipeError:
            raise
        except OSError as error:
            raise StoreError(f"can't write the output: {error.strerror}; check stdout") from None


def write(data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[write_some(rest) :]


def reader_gone() -> bool:
    """Whether nobody reads stdout any more. Without poll, only the next write can tell."""
    import select

    if not hasattr(select, "poll"):
        return False
    poll = select.poll()
    poll.register(1, select.POLLOUT)
    return any(events & (select.POLLERR | select.POLLHUP) for _, events in poll.poll(0))


def ended(data: bytes) -> list[bytes]:
    """Return the pieces of `data` with a newline: one, unless copying it would be slow."""
    return [data + b"\n"] if len(data) < 1 << 20 else [data, b"\n"]


def for_terminal(line: bytes) -> bytes:
    """Escape what JSON allows raw but a terminal would obey."""
    return harmless(line.decode(), keep="\t").encode()


def write_json(line: bytes) -> None:
    for piece in ended(for_terminal(line) if os.isatty(1) else line):
        write(piece)
