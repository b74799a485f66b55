"""The routes that store something: messages, and the actions on tasks."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from ...deadline import unless_hung
from ...errors import Refused
from ...message import Message, check_speakers, compact
from ...room import Room
from ...tasks.survey import Task
from .large import LargeMessages, SharedDraft
from .metrics import Metrics
from .repeats import Repeats, seed_of
from .requests import JSON, Forbidden, Request

T = TypeVar("T")
# Each action's required fields, and its optional ones. They are the library's arguments.
TASK_FIELDS = {
    "add": (("text",), ("needs", "paths", "to", "at", "take", "lease")),
    "take": ((), ("id", "wait", "lease", "shun", "most_failures")),
    "renew": (("id",), ("lease", "hold")),
    "done": (("id",), ("result", "hold")),
    "release": (("id",), ("reason", "hold", "failed", "calling", "force")),
    "drop": (("id",), ("reason", "force")),
}
_OPTIONAL = ("to", "reply_to", "fyi")


class Speech:
    def __init__(self, room: Room, metrics: Metrics, large: LargeMessages) -> None:
        self._room, self._metrics, self._large = room, metrics, large
        self._repeats = Repeats(room)

    def say(self, request: Request) -> None:
        message = self._said(request, request.speech(("body",), _OPTIONAL))
        request.exchange.respond(201, JSON, [message.line, b"\n"])

    def say_for_client(self, request: Request) -> None:
        """Our own client has the body, and needs the file's name."""
        given = request.speech(("body",), (*_OPTIONAL, "also_answers", "unless_said_after"))
        given["also_answers"] = check_speakers(given.get("also_answers", ()), "also_answers")
        message = self._said(request, given)
        stored = {**message.fields, "body": "", "file": message.file}
        request.exchange.respond(201, JSON, compact(stored))

    def _said(self, request: Request, given: dict[str, Any]) -> Message:
        def say(room: Room) -> Message:
            fields = {**given, "reply_to": room.resolve(given.get("reply_to"), "reply-to")}
            after = fields.pop("unless_said_after", None)
            message = room.publish(SharedDraft(self._large, **fields), after)
            self._metrics.add("said")
            return message

        def outcome(earlier: list[Message]) -> Message | None:
            wanted = given["speaker"], given["body"]
            return next((each for each in earlier if (each.speaker, each.body) == wanted), None)

        return self._once(request, "say", given, say, outcome)

    def task(self, action: str, request: Request) -> None:
        given = request.speech(*TASK_FIELDS[action])
        own = request.grant.speaker
        if given.get("force") and own and self._room.tasks.get(given["id"]).added_by != own:
            raise Forbidden("a token for one name can force only the tasks that it has added")
        expires = {"stop": partial(_ended, request)} if action == "take" else {}

        def act(room: Room) -> Task:
            task: Task = getattr(room.tasks, action)(**given, **expires)
            return task

        def outcome(earlier: list[Message]) -> Task | None:
            own = [each for each in earlier if each.speaker == given["speaker"]]
            task = next(filter(None, map(self._room.tasks.outcome, own)), None)
            if own and action == "take" and not task:
                raise Refused("this take was made before, and holds no task now; make a new one")
            return task

        task = self._once(request, action, given, act, outcome)
        request.exchange.respond(
            201 if action == "add" else 200, JSON, compact(task.fields) + b"\n"
        )

    def _once(
        self,
        request: Request,
        action: str,
        given: dict[str, Any],
        act: Callable[[Room], T],
        outcome: Callable[[list[Message]], T | None],
    ) -> T:
        work = partial(act, self._room)
        if key := request.key():
            first = "x-agenvo-first-try" in request.exchange.headers
            seed = seed_of(key, action, {k: each for k, each in given.items() if k != "wait"})
            work = partial(self._repeats.once, seed, first, act, outcome)
        if given.get("wait"):
            return work()
        return unless_hung(self._room.name, request.exchange.size, work)


def _ended(request: Request) -> bool:
    request.grant.check_time()
    return request.exchange.gone()
