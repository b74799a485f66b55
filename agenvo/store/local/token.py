"""The token of a local room: one empty file in the hidden `order` folder, whose name is its state.

    free,NONCE.STAMP,ID    ID is the newest message's; STAMP is a hint, and may be empty
    busy,NONCE.LEASE,ID    a writer is choosing an id, and asks for LEASE milliseconds
    claim,ID,NAME          the file NAME beside the token is complete, and is the next after ID

No name comes twice, so whoever replaces the token that it saw knows that nothing came between.
"""

from __future__ import annotations

import errno
import os

from ...message import is_id, is_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .folder import Folder

ORDER = "order"
FREE, BUSY, CLAIM = "free", "busy", "claim"


class Token:
    def __init__(self, kind: str, note: str, last: str) -> None:
        self.kind, self.name = kind, f"{kind},{note},{last}"
        self.gate = f"{kind}.{note}.{last[:36]}.gate"
        self.head = last[:36]  # the highest id that has been given out
        self.file = last if kind == CLAIM else ""
        detail = note.partition(".")[2]
        self.stamp = detail if kind == FREE else ""
        self.lease = int(detail[:9]) / 1000 if kind == BUSY and detail.isdecimal() else 0


def free(head: str, stamp: str = "") -> Token:
    return Token(FREE, f"{os.urandom(6).hex()}.{stamp}", head)


def busy(head: str, lease: float) -> Token:
    return Token(BUSY, f"{os.urandom(6).hex()}.{lease * 1000:.0f}", head)


def claim(head: str, file: str) -> Token:
    return Token(CLAIM, head, file)


def among(names: list[str]) -> list[Token]:
    """Return the tokens in a listing of the order folder."""
    found = []
    for parts in (name.split(",") for name in names):
        if len(parts) == 3:
            kind, note, last = parts
            if kind == CLAIM:
                valid = bool(is_name(last))
            else:
                valid = kind in (FREE, BUSY) and (not last or is_id(last))
            if valid:
                found.append(Token(kind, note, last))
    return found


def swap(order: Folder, old: Token, new: Token) -> bool:
    """Replace the token if it is still `old`. Return whether `new` is known to have replaced it.

    On Windows two renames of one name can both succeed. An exclusive create can't, so only the
    maker of the old token's gate renames it.
    """
    try:
        order.touch_beside(old.gate, old.name)
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.EEXIST, errno.EPERM):  # EPERM is SFTP's EEXIST
            return False
        raise
    try:
        order.rename(old.name, new.name)
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ESTALE):
            raise
        return False
    finally:
        order.discard(old.gate)
    return True
