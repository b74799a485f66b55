"""A worker's results, each in a file beside its name's cursor until the room has it."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from ...errors import report
from ...files import lock_file, read_file, remove_file, replace_file

_SUFFIX = ".result"


class KeptResult:
    """The result of one take. Where no file can be written, a worker goes on without."""

    def __init__(self, cursor: str, task: str, hold: str) -> None:
        self.task, self.hold = task, hold
        self.path = f"{cursor}.{task}.{hold}{_SUFFIX}"

    @contextmanager
    def locked(self) -> Iterator[bool]:
        """Give False if another worker of the name is at it."""
        path, free = f"{self.path}.lock", True
        with ExitStack() as ending:
            with suppress(OSError):
                if (lock := lock_file(path, 0)) is None:
                    free = False
                else:
                    ending.callback(_discard, path)
                    ending.callback(os.close, lock)
            yield free

    def keep(self, text: str) -> None:
        with suppress(OSError):
            replace_file(self.path, text.encode(errors="replace"), 0o600)

    def text(self) -> str | None:
        try:
            return read_file(self.path).decode(errors="replace")
        except OSError:
            return None

    def exists(self) -> bool:
        return os.path.exists(self.path)

    def forget(self) -> None:
        _discard(self.path)

    def set_aside(self, reason: Exception) -> None:
        unsaid = self.path.removesuffix(_SUFFIX) + ".unsaid"
        with suppress(OSError):
            os.replace(self.path, unsaid)
            report(f"{reason} (its result is in {unsaid})")


def kept_results(cursor: str, task: str = "*") -> Iterator[KeptResult]:
    for path in sorted(glob.glob(f"{glob.escape(cursor)}.{task}.*{_SUFFIX}")):
        yield KeptResult(cursor, *path.split(".")[-3:-1])


def _discard(path: str) -> None:
    with suppress(OSError):
        remove_file(path)
