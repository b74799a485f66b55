"""From the room to the channel."""

from __future__ import annotations

import time
from collections import Counter
from contextlib import suppress

from ...errors import report
from ...inbox import Inbox
from ...inbox.brake import is_announcement
from ...listener import Listener
from ...message import Message
from .discord import PAGE, Blocked, Channel, Rejected
from .text import parts_of, tag_of

_MOST_BLOCKS = 4


class Outbound:
    """With `only`, it sends just what calls on those users, and that an agent has stopped."""

    def __init__(self, inbox: Inbox, channel: Channel, only: list[str] | None) -> None:
        self._inbox, self._channel, self._only = inbox, channel, only
        self._blocks = Counter[str]()  # by nonce

    def send(self, listener: Listener, until: float) -> None:
        """Post what is new, until it is time to look at the channel again."""
        if self._channel.rests("POST"):
            return
        state = self._inbox.cursor.look()
        listener.seek(state.position, state.heard_at)
        listener.forks, mirror = state.forks, state.mirrors[0]
        names = [self._inbox.speaker, *mirror.names_of(self._only or [])]
        for message in listener.poll():
            wanted = any(map(message.calls_on, names)) if self._only else not message.upkeep
            if (wanted or is_announcement(message)) and message.id not in mirror.own:
                self._post(message)
                self._settle(listener)
                if time.monotonic() > until:
                    break
        if listener.position > self._inbox.cursor.look().position:
            self._settle(listener)

    def _settle(self, listener: Listener) -> None:
        with self._inbox as state:
            state.settle(listener.position, listener.heard_at)
            mirror = state.mirrors[0]
            mirror.own = [each for each in mirror.own if each > listener.position]
            if mirror.sending <= listener.position:
                mirror.sending = ""

    def _post(self, message: Message) -> None:
        unsure = self._inbox.cursor.look().mirrors[0].sending == message.id
        with self._inbox as state:
            mirror = state.mirrors[0]
            if not unsure:
                mirror.sending, mirror.parts = message.id, 0
                mirror.posted = max(mirror.posted or "0", mirror.heard, key=int)
        answering = mirror.in_channel(message.reply_to or "")
        for number, text in list(enumerate(parts_of(message)))[mirror.parts :]:
            posted = self._find(text, mirror.posted) if unsure else ""
            posted = posted or self._post_part(message, number, text, "" if number else answering)
            unsure = False
            with self._inbox as state:
                mirror = state.mirrors[0]
                mirror.parts, mirror.posted = number + 1, posted or mirror.posted
                if posted and not number:
                    mirror.pair(posted, message.id)

    def _post_part(self, message: Message, number: int, text: str, answering: str) -> str:
        """Return the post's id, or '' if Discord takes not even a note."""
        nonce = f"{message.id[-12:]}{self._channel.id[-10:]}{number}"
        quiet = number > 0 or (message.fyi and not is_announcement(message))
        try:
            if answering:
                with suppress(Rejected):  # a reply needs the right to read the history
                    return self._channel.post(text, nonce, quiet, answering)
            return self._channel.post(text, nonce, quiet)
        except Blocked as error:
            self._blocks[nonce] += 1
            if self._blocks[nonce] < _MOST_BLOCKS:
                raise
            reason = str(error)  # if it blocks the note too, the text is tried again
        except Rejected as error:
            reason = str(error)
        posted = ""
        with suppress(Rejected):
            note = f"**?** {tag_of(text)}\n(Discord refused this text.)"
            posted = self._channel.post(note, nonce + "x", quiet)
        report(f"Discord refuses message {message.id} ({reason}), so it is left out")
        return posted

    def _find(self, text: str, after: str) -> str:
        """Return the id of our post of this part, or ''. A nonce is remembered only for minutes."""
        while True:
            page = self._channel.after(after)
            for each in page:
                ours = each["author"]["id"] == self._channel.bot
                if ours and tag_of(each["content"]) == tag_of(text):
                    return str(each["id"])
            if len(page) < PAGE:
                return ""
            after = page[-1]["id"]
