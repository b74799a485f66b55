"""OpenCode 1 and 2. One plugin serves both, and learns of a conversation at its first prompt.

Version 1 waits for no plugin at a stop, so calls are delivered when the model has written some
text, and the stop only confirms. Version 2 runs all conversations in a shared service, which tells
no plugin of its terminals. So we look for their processes ourselves.
"""

from __future__ import annotations

import os

from ..files import home_of
from ..inbox import processes, turns
from .client import PROMPT, START, TOOL
from .plugin import PluginClient

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import ClassVar

    from ..inbox.session import Session
    from ..inbox.state import State
    from .client import Event
    from .launcher import Launcher
    from .settings import Settings

_TEXT = "TextComplete"
_PROGRAMS = ("opencode", "opencode2", "opencode.exe")
_NO_SCREEN = {"serve", "--standalone", "--server"}


class Opencode(PluginClient):
    NAME = "opencode"
    MOMENTS: ClassVar[dict[str, str]] = {**PluginClient.MOMENTS, _TEXT: TOOL}
    EDITS: ClassVar[dict[str, str]] = {"edit": "filePath", "write": "filePath"}
    PATCHES: ClassVar[dict[str, str]] = {"apply_patch": "patchText", "patch": "patchText"}
    TURN = "turn_id"
    TRUST = "Start opencode here. It can be woken once it has had a prompt."

    def __init__(self, event: Event) -> None:
        super().__init__(event)
        self._version_2 = event.fields.get("version") == 2
        self.ONE_CONVERSATION = not self._version_2

    @staticmethod
    def configure(settings: Settings, launcher: Launcher | None) -> None:
        usual = os.path.join(home_of("XDG_CONFIG_HOME", "~/.config"), "opencode")
        path = os.path.join(home_of("OPENCODE_CONFIG_DIR", usual), "plugins", "agenvo.js")
        settings.put(path, launcher.plugin() if launcher else None)

    def new_session(self) -> Session:
        session = super().new_session()
        session.left = self._version_2  # until a person is seen there
        return session

    def place(self, state: State, session: Session) -> None:
        prompted = self.moment == START or (self.moment == PROMPT and self.by_person())
        if not (self._version_2 and prompted) or session.present():
            return
        clients = self._clients()
        taken = {name for each in state.sessions if each.present() for name in each.screens}
        runs = {each.name for each in clients if "run" in each.arguments()}
        terminals = [each.name for each in clients if each.name not in runs]
        session.headless = bool(runs - taken)  # a run prompts as soon as it starts
        turns.show(state, session, sorted(runs - taken) or terminals or [session.process])
        # The service never ends a conversation, so they would pile up.
        state.sessions = [s for s in state.sessions if s.process != session.process or s.present()]

    def _clients(self) -> list[processes.Process]:
        """Return the processes of which one may be showing this conversation."""
        server = self.process()
        arguments = server.arguments() if server else []
        if server and "--stdio" in arguments:  # a private one, as with --standalone
            parent = processes.find(server.parent)
            return [parent] if parent else []
        if "--service" not in arguments:
            return []
        found = [each for program in _PROGRAMS for each in processes.called(program)]
        ours = [e for e in found if e.directory() != "" and not _NO_SCREEN & set(e.arguments())]
        directory = os.path.realpath(self.event.text("cwd"))
        return [each for each in ours if each.directory() == directory] or ours

    def worked(self) -> bool:
        return self.event.name != _TEXT and super().worked()

    def edited(self) -> list[str]:
        path = self._argument("path") if self._version_2 else ""
        return [path] if path else super().edited()

    def prolongs_turn(self) -> bool:
        return self.event.name == _TEXT

    def stop_cap(self) -> int | None:
        return None if self._version_2 else 0

    @staticmethod
    def pace(session: Session) -> bool:
        return not session.headless
