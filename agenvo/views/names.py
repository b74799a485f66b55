"""The names in use. File names show them, so only a few files are opened."""

from __future__ import annotations

from . import View

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..message import Message


class Names(View):
    """The state maps each speaker to its latest file.

    Speakers whose files are named alike, such as `é` and `ü`, can hide each other here.
    """

    NAME = "names1"

    def wanted(self, names: list[str]) -> list[str]:
        return sorted({name[37:]: name for name in names}.values())

    def add(self, message: Message) -> None:
        self.state[message.speaker] = message.file
