"""The error family, and the one way that diagnostics reach stderr."""

from __future__ import annotations

import sys


class AgenvoError(Exception):
    """Base of every error that agenvo raises. Its text is one line, fit to show a user."""


class InputError(AgenvoError, ValueError):
    """The caller's input is wrong, and nothing was stored."""


class Refused(AgenvoError):
    """The state of the room's tasks does not allow it, as when another holds the task."""


class StoreError(AgenvoError):
    """The room, a cursor file or the output failed."""


class Expired(StoreError):
    """The token's time is over, so no later try can succeed."""


class Outage(StoreError):
    """The store did not answer, and may answer later."""


def explained(error: BaseException) -> str:
    """Return the line that tells a user of this error, or '' if it is a fault of ours."""
    if isinstance(error, ModuleNotFoundError) and error.name and "agenvo" not in error.name:
        return (
            f"{sys.executable} lacks the standard module {error.name}; install Python's whole "
            "library (on Debian and Ubuntu: apt-get install python3)"
        )
    return str(error) if isinstance(error, AgenvoError) else ""


def harmless(text: str, keep: str = "") -> str:
    """Spell out the characters that could steer a terminal, other than those in `keep`."""
    import re

    return re.sub(
        r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]",
        lambda found: found[0] if found[0] in keep else f"\\u{ord(found[0]):04x}",
        text,
    )


def without_secrets(text: str) -> str:
    """Drop the user, password, options and token from every URI in `text`."""
    if "://" not in text:
        return text
    import re

    text = re.sub(r"#token=[^\s'\"]*", "", text)
    return re.sub(r"(://)(?:[^\s/]*:\S*@|[^\s/]*@)?([^\s?]*)(?:\?[^\s'\"]*)?", r"\1\2", text)


def shown(value: object) -> str:
    """Quote a bad value for an error: briefly, and without a secret if it is a URI."""
    return repr(without_secrets(value[:4096]) if isinstance(value, str) else value)[:200]


def report(text: str) -> None:
    """Write one diagnostic line to stderr, if there is one to write to."""
    line = f"agenvo: {harmless(without_secrets(text))}\n"
    try:
        sys.stderr.write(line)
        sys.stderr.flush()
    except (AttributeError, OSError, ValueError):
        pass
