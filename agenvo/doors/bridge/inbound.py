"""From the channel to the room."""

from __future__ import annotations

import re
import time
from contextlib import suppress

from ...errors import AgenvoError, InputError, report
from ...inbox import Inbox
from ...inbox.addressing import Directory
from ...inbox.mirror import Mirror, Saying
from ...message import Draft, Message
from ...notes import notes_for_sender
from .discord import PAGE, PREFIX, Channel, Json
from .text import read_head

_SPOKEN = (0, 19)  # the types of a plain message and of a reply
_CHECK_SECONDS = 30
_NO_CONTENT = (
    "Discord hides what people write, so their messages wait; "
    "in the developer portal, switch on the bot's Message Content intent"
)


class Inbound:
    """`others` are the channel's bridges to other rooms. What they heard was meant for those."""

    def __init__(
        self, inbox: Inbox, channel: Channel, people: dict[str, str], others: list[Mirror]
    ) -> None:
        self._inbox, self._channel, self._people = inbox, channel, people
        self._elsewhere = [(int(each.began or each.heard), int(each.heard)) for each in others]
        self._next_check = 0.0
        self._told_hidden, self._blank = False, 0
        self._strangers: set[str] = set()

    def finish(self) -> None:
        """Say the message that we were about to, unless the room has it."""
        for saying in self._inbox.cursor.look().mirrors[0].saying:
            self._say(saying, unsure=True)

    def look(self) -> bool:
        """Say what allowed users have written. Return whether there is more."""
        heard = self._inbox.cursor.look().mirrors[0].heard
        page = self._channel.after(heard)
        if not page:
            if time.monotonic() > self._next_check:
                self._next_check = time.monotonic() + _CHECK_SECONDS
                self._channel.check_history(heard)
            return False
        if any(map(self._is_heard, page)):
            # List twice, in case one pass has missed an older message and seen a newer one.
            newest = int(page[-1]["id"])
            page = [each for each in self._channel.after(heard) if int(each["id"]) <= newest]
        for each in page:
            if self._is_heard(each) and not self._pass_on(each):
                return False
        if page:
            with self._inbox as state:
                state.mirrors[0].heard = page[-1]["id"]
        return len(page) == PAGE

    def _is_heard(self, message: Json) -> bool:
        author = message["author"]
        if message["type"] not in _SPOKEN or author.get("bot") or message.get("webhook_id"):
            return False
        if any(began < int(message["id"]) <= heard for began, heard in self._elsewhere):
            return False
        if author["id"] not in {*self._people, *self._strangers} and len(self._strangers) < 100:
            self._strangers.add(author["id"])
            report(
                f"{author['username']!r} is not heard; to change that, add --allow {author['id']}"
            )
        return author["id"] in self._people

    def _pass_on(self, message: Json) -> bool:
        """Return False if it has to wait."""
        if not (message["content"] or message.get("attachments")) and self._may_be_hidden(message):
            return False
        to, text = self._addressed(message)
        body = "\n".join(filter(None, [text, *_attached(message)]))
        if not body.strip():
            report(f"Discord's message {message['id']} has no text, and is passed over")
            return True
        user = message["author"]["id"]
        speaker = self._people[user] = PREFIX + message["author"]["username"]
        askers, reply_to = self._answered(message, speaker)
        saying = Saying(id=message["id"], speaker=speaker, body=body, reply_to=reply_to)
        saying.to = askers if to is None else to
        with self._inbox as state:
            saying.after = max([state.position, *state.mirrors[0].own])
            state.mirrors[0].saying = [saying]
            state.mirrors[0].meet(user, speaker)
        self._tell_of_trouble(self._say(saying, unsure=False), message["id"])
        return True

    def _may_be_hidden(self, message: Json) -> bool:
        """A blank counts only if it was listed after the intent was seen to be on."""
        if int(message["id"]) <= self._blank:
            return False
        if self._channel.shows_content():
            self._blank, self._told_hidden = int(message["id"]), False
        elif not self._told_hidden:
            report(_NO_CONTENT)
            self._told_hidden = True
        return True

    def _say(self, saying: Saying, unsure: bool) -> Message:
        draft = Draft(saying.speaker, saying.body, saying.to, saying.reply_to or None)
        said = self._inbox.say(draft, saying.after if unsure else None)
        with self._inbox as state:
            mirror = state.mirrors[0]
            mirror.saying, mirror.heard, mirror.own = [], saying.id, [*mirror.own, said.id]
            mirror.pair(saying.id, said.id)
        return said

    def _addressed(self, message: Json) -> tuple[list[str] | None, str]:
        """Return whom its leading @names address, or None if it has none; and its text."""
        text = message["content"].encode(errors="replace").decode()
        text = re.sub(rf"^\s*<@(!?{self._channel.bot}|&\d+)>\s*(?=\S)", "", text)  # or its role
        for user in message.get("mentions", ()):
            name = self._people.get(user["id"], user["username"])
            text = text.replace(f"<@{user['id']}>", f"@{name}")
        found = re.match(r"\s*(?:@[^\s,]+[\s,]+)+", text + " ")
        if not found:
            return None, text
        names = [word[1:].rstrip(":;.!?") for word in found[0].replace(",", " ").split()]
        if not {"everyone", "here"}.isdisjoint(map(str.casefold, names)):
            return [], text[found.end() :] or text
        directory = Directory(self._inbox.room)
        known = {*directory.speakers(), *directory.registry.names()}
        spelled = {name.casefold(): name for name in sorted(known)}  # a phone likes capitals
        names = [name if name in known else spelled.get(name.casefold(), name) for name in names]
        # What is no known name may be part of the text, as a decorator is.
        rest = text[found.end() :] if known.issuperset(names) else ""
        return list(filter(None, names)), rest or text

    def _answered(self, message: Json, own: str) -> tuple[list[str], str]:
        """Return whom a reply is for, and the id that it answers, as far as they are known."""
        if message["type"] != 19:
            return [], ""
        other = message.get("referenced_message") or {}
        author = other.get("author", {}).get("id")
        speaker, digits = self._people.get(author, ""), ""
        if author == self._channel.bot:
            speaker, digits = read_head(other["content"])
        wanted = message.get("message_reference", {}).get("message_id", "")
        with suppress(InputError):  # it has been deleted
            if known := self._inbox.cursor.look().mirrors[0].in_room(wanted) or digits:
                for found in self._inbox.room.hear(None, all=True, id=known):
                    return list(found.to) if found.speaker == own else [found.speaker], found.id
        return [] if speaker in ("", own) else [speaker], ""

    def _tell_of_trouble(self, said: Message, answering: str) -> None:
        """Someone on a phone sees no stderr. If this is lost, no message is."""
        with suppress(AgenvoError):
            if lines := notes_for_sender(self._inbox.room, said):
                text = "\n".join(f"Note: {line}." for line in lines)[:900]
                note = self._channel.post(text, f"note{answering}", True, answering)
                with self._inbox as state:
                    state.mirrors[0].pair(note, said.id)


def _attached(message: Json) -> list[str]:
    """Return a line for each file, sticker and forwarded message."""
    lines = [each["url"] for each in message.get("attachments", ())]
    lines += [f"(sticker: {each['name']})" for each in message.get("sticker_items", ())]
    for each in message.get("message_snapshots", ()):
        forwarded = [each["message"].get("content", ""), *_attached(each["message"])]
        lines += ["(forwarded)", *filter(None, forwarded)] if any(forwarded) else []
    return lines
