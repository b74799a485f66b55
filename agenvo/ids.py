"""UUIDv7 (RFC 9562) as lower-case text, which sorts in the order of the numbers.

An id has 122 free bits: 48 of milliseconds, 12 that hold the fraction of the millisecond
(section 6.2, method 3) and 62 random ones. To pass an id that the clock has not reached, we
add a random step to those bits (method 2).
"""

from __future__ import annotations

import _thread
import os
import time

from .errors import InputError, StoreError, shown

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

LENGTH = 36
_LOW = (1 << 62) - 1
_lock = _thread.allocate_lock()
_latest = 0


def mint(above: str = "", lead: float = 0) -> str:
    """Return a new id, higher than the id `above`. Without one, each call's is higher.

    With `lead`, the id is that many seconds later than it would be.
    """
    global _latest
    noise = int.from_bytes(os.urandom(8), "big")
    step = 1 + (noise >> 24)
    with _lock:
        bits = (time.time_ns() * 4096 // 1_000_000) << 62 | noise & _LOW
        _latest = bits = bits if bits > _latest else _latest + step
    # `above` stays out of `_latest`, so that one room's fast clock does not spread to others.
    if above and bits <= (floor := to_number(above)):
        bits = floor + step
    bits += int(lead * 4_096_000) << 62
    if bits >> 122:
        raise StoreError(
            f"no id is left above {above}; delete that message and the room's ordering state"
        )
    return from_number(bits)


def ending_in(lowest: str, digits: str) -> str:
    """Return the first id from `lowest` on whose last twelve digits are these."""
    bits = to_number(lowest)
    return from_number(bits + (int(digits, 16) - bits) % (1 << 48))


def to_number(message_id: str) -> int:
    """Return an id's 122 free bits."""
    number = int(message_id.replace("-", ""), 16)
    # The original accepts any variant bits, so a stored id may have a higher one than ours.
    low = _LOW if number >> 62 & 3 == 3 else number & _LOW
    return (number >> 80) << 74 | (number >> 64 & 0xFFF) << 62 | low


def from_number(bits: int) -> str:
    """Return the id that has these free bits."""
    return _hyphenate(f"{bits >> 74:012x}7{bits >> 62 & 0xFFF:03x}{2 << 62 | bits & _LOW:016x}")


def parse(text: str, what: str) -> str:
    """Return the usual spelling of a UUIDv7; `what` names the argument in the error."""
    digits = text.strip().lower() if isinstance(text, str) else ""
    digits = digits.removeprefix("urn:uuid:").strip("{}").replace("-", "")
    if len(digits) != 32 or digits[12] != "7" or digits.strip("0123456789abcdef"):
        raise InputError(f"{what} needs a message id, got {shown(text)}; use an id printed by hear")
    return _hyphenate(digits)


def short(message_id: str) -> str:
    """Return the last digits, for people. They are random, and so almost always unique."""
    return message_id[-8:]


def resolve(text: str, what: str, known: Callable[[], Iterable[str]], kind: str = "message") -> str:
    """`parse`, but also for the last six or more digits of just one of the `known` ids."""
    digits = text.strip().lower().replace("-", "") if isinstance(text, str) else ""
    if len(digits) >= 32:
        return parse(text, what)
    if len(digits) < 6 or digits.strip("0123456789abcdef"):
        raise InputError(
            f"{what} needs a {kind} id, or its last six digits or more, got {shown(text)}; "
            f"use an id printed by {'hear' if kind == 'message' else f'{kind} list'}"
        )
    end = _hyphenate(digits.rjust(32)).rpartition(" ")[2].lstrip("-")
    found = sorted({each[:LENGTH] for each in known() if each.endswith(end, 0, LENGTH)})
    if len(found) == 1:
        return found[0]
    if found:
        some = ", ".join(found[:3])
        raise InputError(
            f"the ids of {len(found)} {kind}s end in {digits} ({some}); give more digits"
        )
    raise InputError(f"no {kind}'s id ends in {digits}; check {what} and the room")


def lowest_at(moment: float) -> str:
    """Return an id below all that were made from this time on."""
    return from_number(int(moment * 1000) << 74)


def seconds(message_id: str) -> float:
    """Return the time in an id."""
    return int(message_id[:8] + message_id[9:13], 16) / 1000


def just_below(message_id: str) -> str:
    """Return the cursor from which this id is the first to be heard."""
    digits = message_id.replace("-", "")
    number = int(digits[:12] + digits[13:], 16)
    lower = f"{number - 1:031x}"
    return _hyphenate(f"{lower[:12]}7{lower[12:]}") if number else ""


def _hyphenate(digits: str) -> str:
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"
