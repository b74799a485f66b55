"""What the runner and its workers hand their turns to: a command, or a model."""

from __future__ import annotations

import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, Protocol

from ...errors import AgenvoError
from ...message import Message


class Failed(AgenvoError):
    """It gave no usable answer, and may the next time."""


class Unfit(AgenvoError):
    """It can answer nothing until a person has mended it, so another try is of no use."""


class TooLong(Failed):
    """It can't take in so much."""


class Prompt(NamedTuple):
    """`earlier` may be left out. `variables` are for a command."""

    role: str
    earlier: str
    text: str
    variables: dict[str, str]


class Respondent(Protocol):
    name: str
    has_shell: bool

    @property
    def can_hear(self) -> bool:
        """Whether it can look up a message by itself."""

    @property
    def said(self) -> Sequence[Message]:
        """What it has said by itself in its latest turn."""

    def answer(self, prompt: Prompt, seconds: float, tick: Callable[[], None]) -> str:
        """Meanwhile `tick` is called a few times a second, and may end it by raising."""


@contextmanager
def ending_in_order() -> Iterator[None]:
    """Have SIGTERM, or a terminal that closes, unwind the stack, so that a task is given back."""
    numbers = [signal.SIGTERM]
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        numbers.append(signal.SIGHUP)
    before = [signal.signal(each, lambda number, _: sys.exit(128 + number)) for each in numbers]
    try:
        yield
    finally:
        for number, handler in zip(numbers, before):
            signal.signal(number, handler)
