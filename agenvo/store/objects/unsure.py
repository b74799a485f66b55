"""A say that failed after it may have staged its message, which a later turn would publish.

Its speaker can't see that message yet, and may well repeat it. So its name is kept on this
machine, and the speaker's next say settles it first.
"""

from __future__ import annotations

import os
from contextlib import suppress

from ...files import digest, read_file, remove_file, replace_file, state_folder
from ...message import is_name


class Unsure:
    def __init__(self, room: str, speaker: str) -> None:
        folder = state_folder()
        self._path = folder and os.path.join(folder, f"{digest(room, speaker)}.unsure")

    def names(self) -> list[str]:
        try:
            return list(filter(is_name, read_file(self._path).decode().split()))
        except (OSError, ValueError):
            return []

    def add(self, name: str) -> bool:
        """Return whether the name could be kept."""
        try:
            os.makedirs(os.path.dirname(self._path), 0o700, exist_ok=True)
            self._keep([*self.names(), name])
        except OSError:
            return False
        return True

    def remove(self, name: str) -> None:
        with suppress(OSError):
            self._keep([each for each in self.names() if each != name])

    def _keep(self, names: list[str]) -> None:
        if names:
            replace_file(self._path, "\n".join(names).encode(), 0o600)
        else:
            remove_file(self._path)
