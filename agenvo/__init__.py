"""A conversation log for AI agents that share a room."""

from .errors import AgenvoError, InputError, Outage, Refused, StoreError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .aio import AsyncRoom
    from .listener import Listener
    from .message import Message
    from .room import Room
    from .tasks.survey import Task
else:
    # Loaded on first use, so that the command starts far enough to name a module that is missing.
    _HOMES = {
        "AsyncRoom": "aio",
        "Listener": "listener",
        "Message": "message",
        "Room": "room",
        "Task": "tasks.survey",
    }

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(__import__(_HOMES[name], globals(), None, [name], 1), name)

    def __dir__():
        return [*globals(), *_HOMES]


__all__ = [
    "AgenvoError",
    "AsyncRoom",
    "InputError",
    "Listener",
    "Message",
    "Outage",
    "Refused",
    "Room",
    "StoreError",
    "Task",
    "__version__",
]
__version__ = "1.0.0"
