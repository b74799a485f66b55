"""A say that failed, though a bucket or a server may have taken its message.

Its speaker may well repeat it. So a name for it is kept on this machine, as an empty file, by
which the speaker's next say settles it.
"""

from __future__ import annotations

import os

from ..files import digest, remove_file, state_folder
from ..message import is_name


class Unsure:
    def __init__(self, room: str, speaker: str) -> None:
        home = state_folder()
        self._folder = home and os.path.join(home, f"{digest(room, speaker)}.unsure")

    def names(self) -> list[str]:
        try:
            return list(filter(is_name, os.listdir(self._folder)))
        except OSError:
            return []

    def add(self, name: str) -> bool:
        """Return whether the name could be kept."""
        try:
            os.makedirs(state_folder(), 0o700, exist_ok=True)
            os.makedirs(self._folder, exist_ok=True)
            os.close(os.open(os.path.join(self._folder, name), os.O_WRONLY | os.O_CREAT, 0o600))
        except OSError:
            return False
        return True

    def take(self, name: str) -> bool:
        """Forget the name. Of several who do, one gets True, and may call the message its own."""
        try:
            remove_file(os.path.join(self._folder, name))
        except OSError:
            return False
        return True
