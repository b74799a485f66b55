"""One channel, through Discord's REST API."""

from __future__ import annotations

import time
from collections import Counter
from typing import Any

from ... import __version__
from ...errors import AgenvoError, Outage, StoreError, report
from ...net.address import Address
from ...net.service import Answer, Service

Json = dict[str, Any]
API = "https://discord.com/api/v10"
PAGE = 100
PREFIX = "discord:"
_ANSWER_SECONDS = 20
_SHORT_PAUSE, _LONGEST_PAUSE = 2, 30
_CONTENT_INTENT = 1 << 18 | 1 << 19  # an application's flags
_NO_PREVIEWS, _SILENT = 4, 4096
_NO_HISTORY = (
    "the channel has messages, but Discord lists none, so nobody there is heard; "
    "give the bot the permission Read Message History"
)


class Rejected(AgenvoError):
    """Discord will not take this message, as when a server's AutoMod blocks it."""


class Blocked(Outage):
    """A proxy refuses the request, perhaps for what it holds."""


def _is_discords(method: str, answer: Answer) -> bool:
    if answer.status in (401, 403, 429):
        return True  # whoever says so, it must be obeyed
    found = answer.value()
    if answer.status < 300 and method == "GET":
        return found is not None or answer.data.strip() in (b"", b"null")
    return isinstance(found, dict) and ("id" if answer.status < 300 else "code") in found


class Channel:
    def __init__(self, number: str, token: str, api: Address) -> None:
        self.id, self.bot = number, ""
        self._service = Service(api, "check the network")
        self._headers = {
            "Authorization": f"Bot {token}",
            "User-Agent": f"DiscordBot (https://agenvo.invalid, {__version__})",  # it must be a URL
        }
        self._not_before: dict[str, float] = {}  # by method
        self._failures = Counter[str]()  # in a row, by method
        self._told = False  # that the history is hidden

    def open(self) -> str:
        """Return an id from which on everything is new."""
        self.bot = self._object("/users/@me", "", "id")["id"]
        last, listed = self._last_id(), [int(each["id"]) for each in self._list("limit=1")]
        if last and not listed:
            self._doubt_history()
        return str(max(int(self.id), last, *listed))

    def speaker_of(self, user: str) -> str:
        missing = f"there is no user {user}"
        return PREFIX + str(self._object(f"/users/{user}", missing, "username")["username"])

    def shows_content(self) -> bool:
        return bool(self._object("/applications/@me", "", "id").get("flags", 0) & _CONTENT_INTENT)

    def after(self, message: str) -> list[Json]:
        """Return the next page of messages, oldest first."""
        return self._list(f"after={message}&limit={PAGE}")

    def check_history(self, newest: str) -> None:
        """Without the permission, every listing is empty, and so says nothing of what is new."""
        if not self._told and self._last_id() > int(newest) and not self._list("limit=1"):
            self._doubt_history()

    def post(self, text: str, nonce: str, quiet: bool, answering: str = "") -> str:
        """Return the new message's id. It pings nobody."""
        fields: Json = {"content": text, "nonce": nonce, "enforce_nonce": True}
        fields["allowed_mentions"] = {"parse": [], "replied_user": False}
        fields["flags"] = _NO_PREVIEWS | (_SILENT if quiet else 0)
        if answering:
            fields["message_reference"] = {"message_id": answering, "fail_if_not_exists": False}
        found = self._request("POST", f"/channels/{self.id}/messages", fields)
        return str(self._expected(found, "id")["id"])

    def rests(self, method: str) -> bool:
        return self._not_before.get(method, 0) > time.monotonic() + _SHORT_PAUSE

    def _last_id(self) -> int:
        """The channel tells its newest message's id, or 0, even where it lists none."""
        found = self._object(f"/channels/{self.id}", "there is no such channel", "id")
        return int(found.get("last_message_id") or 0)

    def _doubt_history(self) -> None:
        if not self._told:
            self._told = True
            report(_NO_HISTORY)

    def _list(self, query: str) -> list[Json]:
        found = self._request("GET", f"/channels/{self.id}/messages?{query}") or []
        messages = [
            self._expected(each, "id") for each in (found if isinstance(found, list) else [0])
        ]
        self._told = self._told and not messages
        return sorted(messages, key=lambda each: int(each["id"]))

    def _object(self, route: str, missing: str, key: str) -> Json:
        return self._expected(self._request("GET", route, missing=missing), key)

    def _expected(self, found: object, key: str) -> Json:
        if not isinstance(found, dict) or key not in found:
            raise StoreError(
                f"{self._service.address.name} does not answer as Discord; check --api"
            )
        return found

    def _request(
        self, method: str, route: str, fields: Json | None = None, missing: str = ""
    ) -> Any:
        """A short pause is waited out. During a longer one, it is an outage."""
        while True:
            pause = self._not_before.get(method, 0) - time.monotonic()
            if pause > _SHORT_PAUSE:
                raise Outage(f"Discord wants no request for {pause:.0f} s")
            time.sleep(max(0, pause))
            try:
                answer = self._service.request(
                    method, route, self._headers, fields, _ANSWER_SECONDS
                )
                if answer.status >= 500 or answer.status == 408:
                    raise Outage(f"Discord answers {answer.status}")
                if self.bot and not _is_discords(method, answer):
                    kind = Blocked if answer.status >= 400 else Outage
                    raise kind(f"a proxy answers {answer.status} for Discord")
            except Outage:
                self._pause(method, min(0.25 * 2 ** min(self._failures[method], 9), _LONGEST_PAUSE))
                self._failures[method] += 1
                raise
            self._failures[method] = 0
            if answer.status == 429:
                found = answer.value()
                told = found.get("retry_after") if isinstance(found, dict) else None
                told = told if isinstance(told, (int, float)) else answer.seconds("retry-after")
                self._pause(method, max(told or _LONGEST_PAUSE, 0.05))
                continue
            if answer.headers.get("x-ratelimit-remaining") == "0":
                self._pause(method, answer.seconds("x-ratelimit-reset-after") or 1)
            if answer.status >= 300:
                raise self._failure(method, answer, missing)
            return answer.value()

    def _pause(self, method: str, seconds: float) -> None:
        self._not_before[method] = time.monotonic() + seconds

    def _failure(self, method: str, answer: Answer, missing: str) -> AgenvoError:
        found = answer.value()
        reason = str(found.get("message", ""))[:200] if isinstance(found, dict) else ""
        reason = f"{answer.status} {reason}".strip()
        if answer.status == 401:
            return StoreError("Discord rejects the token; set DISCORD_BOT_TOKEN to the bot's")
        if answer.status == 403:
            return StoreError(
                f"Discord refuses the bot ({reason}); invite it, and in the channel give it "
                "View Channel, Send Messages and Read Message History"
            )
        if answer.status == 400 and method == "POST":
            return Rejected(reason)
        if answer.status == 404 and missing:
            return StoreError(f"{missing} in Discord ({reason}); copy its id in developer mode")
        return StoreError(f"Discord answers {reason}; check the channel, and any --api")
