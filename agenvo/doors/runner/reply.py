"""A command's output as a reply: its text, whom it is for, or that there is none."""

from __future__ import annotations

import re

from ...errors import InputError
from ...inbox.addressing import Directory
from ...inbox.state import Reply

INSTRUCTIONS = (
    "Whatever you print is sent as your one reply, to those who called on you. To send it to "
    "others instead, make its first line TO: and their names with commas, or TO: everyone. If no "
    "reply is needed, as for thanks, print only NO_REPLY."
)
# Models like to dress these in Markdown.
_SILENCE = re.compile(r"(?s)(.{0,300}\n)?\W{0,9}((?i:no\\?_reply)|NO REPLY)\W{0,9}")
_ADDRESS = re.compile(r"(?i)[\s*_`#>]{0,9}to[*_`]{0,3}:[*_`]{0,3}([^\n]{1,500})\n+")


def read_reply(output: str, speaker: str, directory: Directory) -> Reply:
    """Return the reply; one with no body is silence."""
    reply = Reply(body=output.rstrip("\n"))
    if found := _ADDRESS.match(reply.body):
        try:
            names = directory.understand([found[1].strip(" *_`")])
        except InputError:
            names = None
        if names is not None and all(map(directory.knows, names)):
            reply.to, reply.body = (
                [name for name in names if name != speaker],
                reply.body[found.end() :],
            )
            reply.addressed = names != [speaker]
        elif names and "TO" in found[0][: found.start(1)]:
            reply.to = names  # they may yet join, and the askers see the line
    if not reply.body.strip() or _SILENCE.fullmatch(reply.body.strip()):
        reply.body = ""
    return reply
