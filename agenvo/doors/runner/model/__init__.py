"""A chat model as the runner's respondent: ask it, run the tools that it calls, and ask again."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass

from ....errors import report
from ....message import Message
from ..respondent import Prompt, TooLong
from .completions import Completion, Overflow
from .conversation import Conversation
from .fallbacks import Fallbacks
from .tools import Toolbox
from .waiting import Turn


@dataclass
class Model:
    models: Fallbacks
    toolbox: Toolbox
    max_steps: int
    step_seconds: float
    hide: Callable[[str], str]
    for_worker: bool  # its text is then a task's result, which no `say` can stand in for
    _failed: tuple[Prompt, Conversation] | None = None
    has_shell = False
    name = "the model"

    @property
    def can_hear(self) -> bool:
        return bool(self.max_steps) and self.toolbox.offers("hear")

    @property
    def said(self) -> list[Message]:
        return self.toolbox.said

    def answer(self, prompt: Prompt, seconds: float, tick: Callable[[], None]) -> str:
        turn = Turn(time.monotonic() + seconds, seconds, self.step_seconds, tick)
        # Another try goes on where the last one failed, so that no tool runs twice.
        if not (self._failed and self._failed[0] == prompt):
            tools = self.toolbox.definitions() if self.max_steps else []
            self._failed = prompt, Conversation(prompt, tools, self.hide, self.for_worker)
            self.said.clear()
        conversation, used, read = self._failed[1], list[Completion](), False
        try:
            while True:
                if conversation.tools and conversation.steps >= self.max_steps:
                    conversation.sum_up()
                used.append(said := self._complete(conversation, turn))
                if not (said.calls and conversation.tools):
                    self._failed, read = None, not conversation.lost_a_page
                    return self._reply(said, conversation)
                results = [self.toolbox.call(each, turn) for each in said.calls]
                conversation.add(said, results)
                conversation.has_spoken = bool(self.said)
        finally:
            self.toolbox.settle(read)
            if used:
                report(_usage(used))

    def _reply(self, said: Completion, conversation: Conversation) -> str:
        if not said.text.strip() and all(each.fyi for each in self.said):
            return conversation.last_text()  # which it may have written beside a call
        return said.text + (said.cut_by and f"\n\n(Cut off by {said.cut_by}.)")

    def _complete(self, conversation: Conversation, turn: Turn) -> Completion:
        while True:
            try:
                return self.models.complete(conversation, turn)
            except Overflow as overflow:
                if not conversation.trim():
                    self._failed = None
                    raise TooLong(str(overflow)) from None


def _usage(used: list[Completion]) -> str:
    names = ", ".join(dict.fromkeys(each.model for each in used))
    requests = f"{len(used)} request{'s' * (len(used) > 1)}"
    read, written = (sum(each.tokens[side] for each in used) for side in (0, 1))
    tokens = f"{read} tokens in, {written} out" if read or written else "tokens not reported"
    return f"turn: {tokens}, {requests}, {names}"
