"""agenvo token."""

from __future__ import annotations

import math
import time

from ..errors import InputError
from ..tokens import Grant, derive
from ..when import FUTURE, moment
from .output import write
from .parser import Parser
from .serve import own_token

_EXAMPLES = """\
  agenvo token --as boxed --expires 8h
  agenvo token --as visitor --read-only
"""


def run(arguments: list[str]) -> int:
    parser = Parser(
        "token",
        "--as SPEAKER [--expires WHEN] [--read-only]",
        "Print a token that speaks under one name in a served room. It is derived from the\n"
        "server's AGENVO_TOKEN, so nothing is stored, and changing that revokes them all.",
        _EXAMPLES,
    )
    parser.value("--as", dest="speaker", required=True, metavar="SPEAKER", help="its one name")
    parser.value("--expires", metavar="WHEN", help="after a span such as 8h, or at a time")
    parser.flag("--read-only", help="it can only hear")
    args = parser.parse(arguments)
    expires = None if args.expires is None else moment(args.expires, FUTURE, "--expires")
    if expires is not None and expires <= time.time():
        raise InputError("that time has passed; give --expires a later one, or a span such as 8h")
    grant = Grant(args.speaker, None if expires is None else math.ceil(expires), args.read_only)
    write(derive(own_token(), grant).encode() + b"\n")
    return 0
