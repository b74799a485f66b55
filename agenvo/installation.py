"""This copy of agenvo, whether it is installed, a checkout or one file."""

from __future__ import annotations

import os
import sys

SKILL = "agenvo-room"


def command() -> list[str]:
    """Return a command that starts this copy from any directory, whatever is on PATH."""
    package = os.path.dirname(os.path.abspath(__file__))
    start = os.path.join(package, "__main__.py")
    return [sys.executable, start if os.path.isfile(start) else os.path.dirname(package)]


def lasting_command() -> list[str]:
    """Like `command`, but one that an upgrade keeps, even to another version of Python."""
    python, start = command()
    if not {"site-packages", "dist-packages"} & set(start.split(os.sep)):
        return [python, start]
    import sysconfig

    script = "agenvo.exe" if os.name == "nt" else "agenvo"
    user = sysconfig.get_path("scripts", f"{os.name}_user")
    used = os.path.dirname(os.path.abspath(sys.argv[0]))
    for folder in (used, sysconfig.get_path("scripts"), user):
        if os.path.isfile(path := os.path.join(folder, script)):
            return [path]
    return [python, start]


def resource(path: str) -> bytes:
    """Return a file that ships in the package."""
    from pkgutil import get_data

    data = get_data("agenvo", path)
    assert data is not None
    return data


def skill() -> bytes:
    return resource(f"skills/{SKILL}/SKILL.md")
