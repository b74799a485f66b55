"""One copy in memory of each large message, however many listeners are sending it."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from ...message import Damaged, Draft, Message
from ...reader import open_files

if TYPE_CHECKING:
    from ...store import Store

_LARGE = 1 << 18
_LOCKS = 64


class LargeMessages:
    def __init__(self) -> None:
        self._in_use: WeakValueDictionary[str, Message] = WeakValueDictionary()
        self._locks = [threading.Lock() for _ in range(_LOCKS)]

    def share(self, message: Message) -> None:
        if len(message.line) > _LARGE:
            self._in_use[message.file] = message

    def open_files(
        self, tick: Callable[[], None], store: Store, names: list[str]
    ) -> Iterator[tuple[str, Message | Damaged | None]]:
        """`reader.open_files`, with a `tick` before each file."""
        opened = None
        for place, name in enumerate(names):
            tick()
            # Whoever comes second waits, since only reading a file tells that it is large.
            with self._locks[hash(name) % _LOCKS]:
                found: Message | Damaged | None = self._in_use.get(name)
                if found and store.written_at(name) is not None:  # or it has been deleted
                    opened = None
                else:
                    opened = opened or open_files(store, names[place:])
                    found = next(opened, (name, None))[1]
                    if isinstance(found, Message):
                        self.share(found)
            yield name, found


class SharedDraft(Draft):
    """Listeners get its message from memory. They may find its file before `publish` returns."""

    def __init__(self, large: LargeMessages, **fields: Any) -> None:
        super().__init__(**fields)
        self._large = large

    def with_id(self, new: str) -> tuple[str, Message]:
        name, message = super().with_id(new)
        self._large.share(message)
        return name, message
