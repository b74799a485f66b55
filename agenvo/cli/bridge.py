"""agenvo bridge."""

from __future__ import annotations

import os
import re

from ..doors import bridge
from ..doors.bridge.discord import API, PREFIX, Channel
from ..errors import InputError
from ..inbox import Inbox
from ..net.address import Address
from .parser import Parser, open_room

_TOKEN = "DISCORD_BOT_TOKEN"
_ID = r"[1-9][0-9]{0,19}"
_EXAMPLES = """\
  agenvo bridge ./room discord:1200000000000000001 --allow 1100000000000000002 --for-me
"""


def run(arguments: list[str]) -> int:
    parser = Parser(
        "bridge",
        "ROOM discord:CHANNEL --allow USER_ID... [options]",
        f"Mirror a room and a Discord channel both ways, as the bot whose token is in\n{_TOKEN}.",
        _EXAMPLES,
    )
    parser.room()
    parser.value("channel", metavar="discord:CHANNEL", help="the channel's id")
    parser.value("more", nargs="*", default=[], metavar="USER_ID", help="further users to allow")
    parser.value("--allow", repeat=True, metavar="USER_ID", help="hear this user; nobody else is")
    parser.flag("--for-me", help="send only what calls on those users")
    parser.seconds("--poll", 2, "between looks at the channel")
    parser.value("--cursor", kind=str, metavar="FILE", help="keep its place in this file")
    parser.value("--api", default=API, metavar="URL", help="another server than Discord's")
    args = parser.parse(arguments)
    allowed = list(dict.fromkeys(" ".join(args.allow + args.more).replace(",", " ").split()))
    if not re.fullmatch(PREFIX + _ID, args.channel):
        parser.error("the channel must be discord: and its id, which is a number")
    if not args.allow or not allowed:
        parser.error("--allow is required, since whoever is heard can prompt the agents")
    if not all(re.fullmatch(_ID, each) for each in allowed):
        parser.error("--allow needs a user's id, which is a number, and not a name")
    token = os.environ.get(_TOKEN, "").strip().removeprefix("Bot ")
    if not re.fullmatch(r"[!-~]+", token):
        raise InputError(f"{_TOKEN} is not set, or is no token; set it to the bot's")
    channel = Channel(args.channel.removeprefix(PREFIX), token, Address(args.api, "--api", _TOKEN))
    inbox = Inbox(open_room(args.room), args.channel, args.cursor)
    bridge.run(inbox, channel, allowed, args.for_me, args.poll)
    return 0
