"""agenvo under Windows' limits on the length of a path, which Wine does not apply."""

import os
import sys

sys.path.insert(0, os.path.abspath(os.path.join(__file__, *[os.pardir] * 4)))
from agenvo.cli import main

LONGEST, LONGEST_DIRECTORY = 259, 247
PATH_NOT_FOUND, MORE_DATA = 3, 234


def check(path, longest=LONGEST):
    plain = isinstance(path, str) and not path.startswith("\\\\?\\")
    if plain and len(os.path.abspath(path)) > longest:
        raise OSError(None, "The system cannot find the path specified", path, PATH_NOT_FOUND)


def audit(event, arguments):
    if event == "open" or event.startswith("os."):
        for path in arguments[: 2 if event in ("os.rename", "os.link") else 1]:
            check(path, LONGEST_DIRECTORY if event == "os.mkdir" else LONGEST)


def checked(function):
    return lambda path, *rest, **options: check(path) or function(path, *rest, **options)


def final_name(path, real=os.path._getfinalpathname):
    try:
        return real(path)
    except OSError as error:
        if error.winerror != MORE_DATA:
            raise
        return path  # where Windows resolves a long path, Wine runs out of room


os.path._getfinalpathname = checked(final_name)
os.stat, os.lstat = checked(os.stat), checked(os.lstat)  # these raise no audit event
for name in ("exists", "isdir", "isfile"):
    setattr(os.path, name, getattr(sys.modules["genericpath"], name))  # which call os.stat
sys.addaudithook(audit)
main()
