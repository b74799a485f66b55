"""Running the command for one turn."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any

from ... import installation
from ...clients import NAME_VARIABLE, RUNNER_VARIABLE
from ...errors import InputError
from ...files import write_all
from ...inbox import Inbox
from ...message import MAX_BYTES, TOO_LARGE
from .respondent import Failed, Prompt
from .screen import visible

_TICK = 0.2
_TAIL = 500  # characters of a failed command's output


class Command:
    has_shell = can_hear = True
    said = ()  # for all that we know

    def __init__(self, words: list[str]) -> None:
        self.name, self._words = words[0], words

    def answer(self, prompt: Prompt, seconds: float, tick: Callable[[], None]) -> str:
        text = "\n\n".join(filter(None, [prompt.role, prompt.earlier, prompt.text])) + "\n"
        environment = {**os.environ, **prompt.variables}
        output = _execute(self._words, text.encode(), environment, seconds, tick)
        try:
            return visible(output.decode("utf-8-sig"))
        except UnicodeDecodeError as error:
            raise Failed(f"printed what can't be said ({error})") from None


def variables_for(inbox: Inbox) -> dict[str, str]:
    """Return the variables by which agenvo, inside the command, takes the runner's name."""
    seat = json.dumps([inbox.room.identity, inbox.speaker, inbox.cursor.path])
    return {RUNNER_VARIABLE: seat, NAME_VARIABLE: inbox.speaker}


def _execute(
    command: list[str],
    prompt: bytes,
    environment: dict[str, str],
    timeout: float,
    tick: Callable[[], None],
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

    with started(command, environment) as process:
        threads = [threading.Thread(target=job, daemon=True) for job in (feed, drain, wait)]
        for thread in threads:
            thread.start()
        deadline = time.monotonic() + timeout
        while not (in_time := ended.wait(min(_TICK, max(0, deadline - time.monotonic())))):
            if time.monotonic() >= deadline:
                break
            tick()
    threads[1].join(1)  # where children can escape us, one may hold the pipe open
    if len(output) > MAX_BYTES:
        raise Failed(f"printed too much: {TOO_LARGE}")
    if not in_time:
        raise Failed(f"took longer than {timeout:g} seconds{_tail(output)}")
    if process.returncode:
        raise Failed(f"ended with status {process.returncode}{_tail(output)}")
    return bytes(output)


def _tail(output: bytearray) -> str:
    text = " ".join(visible(output[-20 * _TAIL :].decode(errors="replace")).split())
    return text and f' (its output ends: "{text[-_TAIL:]}")'


@contextmanager
def started(
    command: list[str], environment: dict[str, str], folder: str | None = None
) -> Iterator[subprocess.Popen[bytes]]:
    """Start the command so that it and its children end with this block, or with this process."""
    with ExitStack() as ending:
        try:
            process = _start(command, ending, env=environment, cwd=folder)
        except OSError as error:
            raise InputError(f"can't run {command[0]}: {error.strerror}; check it") from None
        yield process


def _piped(command: list[str], **options: Any) -> subprocess.Popen[bytes]:
    return subprocess.Popen(command, 0, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options)


if sys.platform == "win32":
    from .job import SUSPENDED, Job

    def _start(command: list[str], ending: ExitStack, **options: Any) -> subprocess.Popen[bytes]:
        job = ending.enter_context(closing(Job()))
        process = _piped(command, creationflags=SUSPENDED, **options)
        ending.callback(process.wait)
        ending.callback(process.kill)
        job.adopt(process.pid)
        return process

else:

    def _start(command: list[str], ending: ExitStack, **options: Any) -> subprocess.Popen[bytes]:
        """Start it under a keeper, which ends it all once our end of a pipe is closed."""
        theirs, ours = os.pipe()
        kept = [*installation.command(), "run", f"--keep={theirs}", *command]
        try:
            process = _piped(kept, start_new_session=True, pass_fds=[theirs], **options)
            ending.callback(process.wait)
        finally:
            os.close(theirs)
            ending.callback(os.close, ours)  # which comes before the wait
        return process
