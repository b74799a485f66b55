"""The part of Discord's REST API that the bridge uses, after Discord's OpenAPI description (v10).

Its users, channel and messages have every field that the description requires. It answers 400 to
any field or parameter that the bridge should not send, and to values beyond the documented limits.
"""

import itertools
import re
import threading
from urllib.parse import parse_qsl

from apis import Api

TOKEN = "made.up.bot-token"
CHANNEL, BOT, DANA, EVE, STRANGER = (str(1_200_000_000_000_000_000 + n) for n in range(5))
_NAMES = {BOT: "bridge", DANA: "dana", EVE: "eve_2", STRANGER: "stranger"}
_POSTED = {"content", "nonce", "enforce_nonce", "allowed_mentions", "flags", "message_reference"}


def user(number):
    fields = {"id": number, "username": _NAMES[number], "avatar": None, "discriminator": "0"}
    fields.update(public_flags=0, flags=0, global_name=None, primary_guild=None)
    return {**fields, **({"bot": True} if number == BOT else {})}


def failure(status, code, message):
    return status, {"code": code, "message": message}


class Discord(Api):
    """`around(request, act)` stands between each request and its answer, for faults."""

    def __init__(self):
        super().__init__()
        self.messages, self.nonces = [], {}
        self.history = self.intent = True
        self.around = lambda request, act: act()
        self._ids = itertools.count(9_999_999_999_999_999_990)  # they soon gain a digit
        self._lock = threading.RLock()

    def write(self, author, content, answering=None, **more):
        with self._lock:
            message = {"type": 19 if answering else 0, "content": content, "author": user(author)}
            message.update(id=str(next(self._ids)), channel_id=CHANNEL, flags=0, components=[])
            message.update(mentions=[user(each) for each in re.findall(r"<@(\d{19})>", content)])
            message.update(mention_roles=[], attachments=[], embeds=[], mention_everyone=False)
            message.update(timestamp="2027-01-01T00:00:00+00:00", edited_timestamp=None)
            message.update(pinned=False, tts=False)
            if answering:
                reference = {"type": 0, "channel_id": CHANNEL, "message_id": answering["id"]}
                message.update(message_reference=reference, referenced_message=answering)
            self.messages.append({**message, **more})
            return self.messages[-1]

    def posts(self):
        return [each for each in self.messages if each["author"]["id"] == BOT]

    def answer(self, request):
        assert re.fullmatch(r"DiscordBot \(https://\S+, \S+\)", request.headers["User-Agent"])
        if request.headers["Authorization"] != f"Bot {TOKEN}":
            return failure(401, 0, "401: Unauthorized")
        return self.around(request, lambda: self._act(request))

    def _act(self, request):
        path, _, query = request.path.removeprefix("/api/v10").partition("?")
        with self._lock:
            if path == f"/channels/{CHANNEL}/messages":
                posts = request.method == "POST"
                return self._create(request.body) if posts else self._list(dict(parse_qsl(query)))
            if path == f"/channels/{CHANNEL}":
                last = self.messages[-1]["id"] if self.messages else None
                fields = {"id": CHANNEL, "type": 0, "flags": 0, "guild_id": "1", "name": "agents"}
                return 200, {**fields, "position": 0, "last_message_id": last}
        if path == "/applications/@me":
            fields = {"id": BOT, "name": "bridge", "icon": None, "description": "", "type": None}
            fields.update(
                verify_key="0", redirect_uris=[], owner=user(DANA), flags=self.intent << 19
            )
            fields.update(approximate_user_install_count=0, approximate_user_authorization_count=0)
            return 200, {**fields, "explicit_content_filter": 0}
        if path == "/users/@me":
            return 200, {**user(BOT), "mfa_enabled": False, "locale": "en-US"}
        if path.startswith("/users/"):
            number = path[7:]
            return (200, user(number)) if number in _NAMES else failure(404, 10013, "Unknown User")
        return failure(404, 10003, "Unknown Channel")

    def _list(self, query):
        limit = int(query.get("limit", 50))
        if not query.keys() <= {"after", "limit"} or not 1 <= limit <= 100:
            return failure(400, 50035, "Invalid Form Body")
        found = [each for each in self.messages if int(each["id"]) > int(query.get("after", 0))]
        found = found[:limit] if "after" in query else found[-limit:]
        hidden = {} if self.intent else {"content": "", "attachments": [], "embeds": []}
        found = [each if each["author"]["id"] == BOT else {**each, **hidden} for each in found]
        return 200, found[::-1] if self.history else None

    def _create(self, body):
        sound = body.keys() <= _POSTED and len(body["nonce"]) <= 25
        sound = sound and not body.get("flags", 0) & ~(4 | 4096)
        if not sound or not 0 < len(body["content"].encode("utf-16-le")) <= 4000:
            return failure(400, 50035, "Invalid Form Body")
        if body.get("enforce_nonce") and body["nonce"] in self.nonces:
            return 200, self.nonces[body["nonce"]]
        wanted = body.get("message_reference", {}).get("message_id")
        if wanted and not self.history:
            return failure(400, 160002, "Cannot reply without permission to read message history")
        answering = next((each for each in self.messages if each["id"] == wanted), None)
        made = self.write(BOT, body["content"].strip(), answering, flags=body.get("flags", 0))
        self.nonces[body["nonce"]] = made
        return 200, made
