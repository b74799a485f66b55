"""Output on Windows, made to act as on POSIX: it is UTF-8, and a closed pipe is a broken one."""

from __future__ import annotations

import errno
import io
import os
import stat
import sys

_CONSOLE_BYTES = 8192  # Python halves a longer write, even in the middle of a character


def use_utf8() -> None:
    """Unless it is a console, stderr would be in the ANSI code page."""
    if isinstance(sys.stderr, io.TextIOWrapper):
        sys.stderr.reconfigure(encoding="utf-8", errors="backslashreplace")


def write_some(data: memoryview) -> int:
    """Like `os.write` to stdout, for UTF-8 that begins with a whole character."""
    # For a console, `open` gives a file that converts. The descriptor would use its code page.
    with open(1, "wb", buffering=0, closefd=False) as output:
        try:
            return output.write(data if type(output) is io.FileIO else _whole_characters(data))
        except OSError as error:
            if error.errno == errno.EINVAL and stat.S_ISFIFO(os.fstat(1).st_mode):
                raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE)) from None
            raise


def _whole_characters(data: memoryview) -> memoryview:
    end = _CONSOLE_BYTES
    while end < len(data) and data[end] & 0xC0 == 0x80:
        end += 1
    return data[:end]
