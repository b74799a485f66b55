"""Running the command for one turn."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ... import installation
from ...errors import AgenvoError, InputError
from ...files import write_all
from ...message import MAX_BYTES, TOO_LARGE
from .screen import visible

_TAIL = 500  # characters of a failed command's output


class CommandFailed(AgenvoError):
    """The command gave no usable answer."""


def execute(
    command: list[str], prompt: bytes, environment: dict[str, str], timeout: float
) -> bytes:
    """Return the command's output. Nothing that it started is left running."""
    output, ended = bytearray(), threading.Event()

    def feed() -> None:
        assert process.stdin
        with suppress(OSError), process.stdin:
            write_all(process.stdin.fileno(), prompt)

    def drain() -> None:
        assert process.stdout
        with process.stdout:
            while len(output) <= MAX_BYTES and (chunk := process.stdout.read(1 << 16)):
                output.extend(chunk)
        if len(output) > MAX_BYTES:
            ended.set()

    def wait() -> None:
        process.wait()
        ended.set()

    with _started(command, environment) as process:
        threads = [threading.Thread(target=job, daemon=True) for job in (feed, drain, wait)]
        for thread in threads:
            thread.start()
        in_time = ended.wait(min(timeout, threading.TIMEOUT_MAX))
    threads[1].join(1)  # where children can escape us, one may hold the pipe open
    if len(output) > MAX_BYTES:
        raise CommandFailed(f"printed too much: {TOO_LARGE}")
    if not in_time:
        raise CommandFailed(f"took longer than {timeout:g} seconds{_tail(output)}")
    if process.returncode:
        raise CommandFailed(f"ended with status {process.returncode}{_tail(output)}")
    return bytes(output)


def _tail(output: bytearray) -> str:
    text = " ".join(visible(output[-20 * _TAIL :].decode(errors="replace")).split())
    return text and f' (its output ends: "{text[-_TAIL:]}")'


@contextmanager
def _started(command: list[str], environment: dict[str, str]) -> Iterator[subprocess.Popen[bytes]]:
    """Start the command under a keeper, which ends it all once our end of a pipe is closed."""
    theirs, ours = os.pipe()
    kept = os.name == "posix"
    keeper = [*installation.command(), "run", f"--keep={theirs}"] if kept else []
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        process = subprocess.Popen(
            keeper + command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            env=environment,
            start_new_session=True,
            pass_fds=[theirs] if kept else [],
        )
    except OSError as error:
        os.close(ours)
        raise InputError(f"can't run {command[0]}: {error.strerror}; check it") from None
    finally:
        os.close(theirs)
    try:
        yield process
    finally:
        os.close(ours)
        if not kept:
            process.kill()
        process.wait()
        signal.signal(signal.SIGTERM, before)
