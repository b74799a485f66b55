"""Times as people write them: a span such as 2h or 1d12h, a time of day, or a date."""

from __future__ import annotations

import re
import time

from .errors import InputError, shown

TYPE_CHECKING = False
if TYPE_CHECKING:
    from datetime import datetime

    When = str | datetime

PAST, FUTURE = -1, 1
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_PART = r"(\d{1,9}(?:\.\d{1,9})?)([smhdw])"
_LAST = 253_402_214_400  # the last day of the year 9999


def is_span(when: When, direction: int) -> bool:
    shape = rf"{'[+]' if direction == FUTURE else '-'}?({_PART}){{1,5}}"
    return isinstance(when, str) and bool(re.fullmatch(shape, when))


def moment(when: When, direction: int, what: str) -> float:
    """Return seconds since 1970. A span counts from now, into the PAST or the FUTURE.

    A time with no zone is local, and one with no date is the nearest in that direction.
    """
    try:
        if not isinstance(when, str):
            seconds = when.timestamp()
        elif is_span(when, direction):
            parts = re.findall(_PART, when)
            seconds = time.time() + direction * sum(float(n) * _UNITS[unit] for n, unit in parts)
        else:
            seconds = _written(when.strip(), direction)
    except (AttributeError, ValueError, OverflowError, OSError):
        raise InputError(
            f"{what} needs a span (90s, 5m, 2h, 30d, 1w), a time (17:30) or a date "
            f"(2027-01-31, 2027-01-31T17:30Z), got {shown(when)}"
        ) from None
    if seconds > _LAST:
        raise InputError(f"{what} lies beyond the year 9999: {shown(when)}")
    return max(seconds, 0)


def _written(text: str, direction: int) -> float:
    from datetime import datetime, timedelta

    if clock := re.fullmatch(r"(\d\d?):(\d\d)(?::(\d\d))?", text):
        now = datetime.now()
        hour, minute, second = map(int, clock.groups("0"))
        today = now.replace(hour=hour, minute=minute, second=second, microsecond=0)
        wrong_side = (today > now) != (direction == FUTURE)
        return (today + timedelta(days=direction * wrong_side)).timestamp()
    # Only what every supported Python reads, so that none takes a bare number for a date.
    shape = r"(\d{4}-\d\d-\d\d)(?:[Tt ](\d\d:\d\d(?::\d\d)?)(\.\d{1,9})? ?([Zz]|[+-]\d\d:?\d\d)?)?"
    if not (found := re.fullmatch(shape, text)):
        raise ValueError(text)
    day, hours, fraction, zone = found.groups("")
    zone = "+00:00" if zone in ("Z", "z") else zone and f"{zone[:3]}:{zone[-2:]}"
    return datetime.fromisoformat(f"{day}T{hours or '00:00'}{zone}").timestamp() + float(
        fraction or 0
    )
