"""The process between the runner and its command, which leaves none of the command's behind.

It outlives the runner however that ends, and learns of it when a pipe closes. On Linux it adopts
the command's orphans, so that those which left its process group can be found too.
"""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress

from ...errors import report
from ...inbox import processes

_SET_CHILD_SUBREAPER = 36
_ROUNDS = 100  # a child that has become another user can't be ended


def keep(lifeline: int, command: list[str]) -> int:
    """Run the command until it ends or the lifeline closes, and return its status."""
    if sys.platform == "linux":
        with suppress(ImportError, AttributeError, OSError):
            import ctypes

            ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        process = subprocess.Popen(command, start_new_session=True)
    except OSError as error:
        report(f"can't run {command[0]}: {error.strerror}; check it")
        return 126

    def end_group(*_: object) -> None:
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)

    def watch() -> None:
        os.read(lifeline, 1)
        end_group()

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, end_group)
    threading.Thread(target=watch, daemon=True).start()
    status = process.wait()
    end_group()
    with suppress(ChildProcessError):  # once there is no child left
        for _ in range(_ROUNDS):
            _end_adopted()
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
    return status if status >= 0 else 128 - status


def _end_adopted() -> None:
    """End our children, whose own then become ours."""
    for process in processes.everyone():
        if process.parent == os.getpid():
            with suppress(OSError):
                os.kill(process.pid, signal.SIGKILL)
                os.waitpid(process.pid, 0)
