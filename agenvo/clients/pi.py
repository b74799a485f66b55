"""pi. Its extension registers our server, and can start a turn whenever pi is idle."""

from __future__ import annotations

import os

from ..files import home_of
from .plugin import PluginClient

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import ClassVar

    from .launcher import Launcher
    from .settings import Settings


class Pi(PluginClient):
    NAME = "pi"
    EDITS: ClassVar[dict[str, str]] = {"edit": "path", "write": "path"}
    SKILLS = ""  # one in the project would make it ask for trust
    TRUST = "Start pi here, and trust the folder if it asks."

    @staticmethod
    def configure(settings: Settings, launcher: Launcher | None) -> None:
        home = home_of("PI_CODING_AGENT_DIR", "~/.pi/agent")
        path = os.path.join(home, "extensions", "agenvo.js")
        settings.put(path, launcher.plugin() if launcher else None)
