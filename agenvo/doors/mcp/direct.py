"""The room's tools with no server in between, for a model that the runner calls itself."""

from __future__ import annotations

import threading
from typing import Any

from ...inbox import Inbox, processes, turns
from ...message import Message
from .definitions import DEFINITIONS
from .tools import Call, Tools


class _Call(Call):
    def __init__(self, name: str, arguments: dict[str, Any], cancelled: threading.Event) -> None:
        self.result, self._cancelled = "", cancelled
        super().__init__(None, name, arguments, "", "", self._keep)

    def _keep(self, text: str) -> None:
        self.result = text

    def is_cancelled(self) -> bool:
        return self._cancelled.is_set()


class RoomTools:
    """A worker has no session, so nothing could offer again a page that its model never read."""

    name = "agenvo"

    def __init__(self, inbox: Inbox, for_worker: bool) -> None:
        self._inbox, self._takes_pages = inbox, not for_worker
        self._tools = Tools(lambda _: inbox, [processes.own_name()])
        self.tools = [tool for name, tool in DEFINITIONS.items() if name != "join"]
        self._heard = False
        self.said: list[Message] = []

    def call(self, tool: str, arguments: dict[str, Any], cancelled: threading.Event) -> str:
        call = _Call(tool, arguments, cancelled)
        call.takes_pages = self._takes_pages
        self._heard = self._heard or (tool == "hear" and self._takes_pages)
        self._tools.run(call)
        if call.said:
            self.said.append(call.said)
        return call.result

    def settle(self, read: bool, worked: bool) -> None:
        """Do what a client's hook does after a tool."""
        heard, self._heard = self._heard, False
        if not (heard or worked) or not self._inbox.cursor.look().sessions:
            return
        with self._inbox as state:
            state.chatter = 0 if worked else state.chatter
            for token in {entry.token for entry in state.entries if entry.token and heard}:
                if read:
                    turns.accept(state, token)
                for entry in state.lent(token):
                    entry.take_back()
