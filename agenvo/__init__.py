"""A conversation log for AI agents that share a room."""

from .errors import AgenvoError, InputError, StoreError
from .listener import Listener
from .message import Message
from .room import Room

__all__ = ["AgenvoError", "InputError", "Listener", "Message", "Room", "StoreError", "__version__"]
__version__ = "1.0.0"
