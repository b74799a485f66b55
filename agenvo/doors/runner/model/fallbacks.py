"""The first model that works. One that has failed is passed over for a while."""

from __future__ import annotations

import time
from dataclasses import dataclass
from functools import partial

from ....errors import report, shown
from ..respondent import Failed, Unfit
from .completions import Completion, Down, Endpoint, Overflow
from .conversation import Conversation
from .providers import Spec, without_keys
from .waiting import TimedOut, Turn

REST_SECONDS = 15.0  # after the first failure of a model that has a fallback; it doubles
_LONGEST_REST = 300.0
_LONGEST_PAUSE = 30.0


@dataclass
class _Choice:
    endpoint: Endpoint
    failures: int = 0  # in a row
    rests_until: float = 0  # while there is another
    not_before: float = 0  # even if there is none
    tries_left: int = 0  # for this request


class Fallbacks:
    def __init__(self, specs: list[Spec], retries: int) -> None:
        self._choices = [
            _Choice(Endpoint(each, partial(without_keys, specs=specs))) for each in specs
        ]
        self._retries = retries

    def complete(self, conversation: Conversation, turn: Turn) -> Completion:
        """Wait out a rate limit for as long as the turn lasts, and an outage for a few tries."""
        for each in self._choices:
            each.tries_left = self._retries + 1
        overflow = refusal = None
        while True:
            choice = self._next()
            try:
                return self._ask(choice, conversation, turn)
            except Overflow as error:
                # Another may have a larger context, but is not worth waiting for.
                overflow, now = error, time.monotonic()
                for each in self._choices:
                    rested = each is not choice and max(each.rests_until, each.not_before) <= now
                    each.tries_left = min(each.tries_left, rested)
                if not any(each.tries_left for each in self._choices):
                    raise
            except (Down, Unfit, Failed) as error:
                refusal = error if isinstance(error, Failed) else refusal
                try:
                    self._note(choice, error, turn, overflow)
                except Unfit as unfit:
                    raise refusal or unfit from None  # the one that refused can do other work

    def _ask(self, choice: _Choice, conversation: Conversation, turn: Turn) -> Completion:
        turn.sleep_until(choice.not_before)
        endpoint, name = choice.endpoint, choice.endpoint.spec.name
        messages = conversation.messages_for(endpoint.spec)
        ask = partial(endpoint.complete, messages, conversation.tools, turn.step_seconds + 1)
        try:
            said = turn.run(ask, endpoint.abandon)
        except TimedOut as error:
            raise Down(f"{name} {error}; raise --step-timeout") from None
        if objection := conversation.objection_to(said):
            raise Failed(f"{objection} ({name} ended with {shown(said.finish)})")
        choice.failures, choice.rests_until = 0, 0
        return said

    def _next(self) -> _Choice:
        now = time.monotonic()
        usable = [each for each in self._choices if each.tries_left]
        rested = (each for each in usable if max(each.rests_until, each.not_before) <= now)
        return next(rested, min(usable, key=lambda each: each.not_before))

    def _note(
        self, choice: _Choice, error: Exception, turn: Turn, overflow: Overflow | None
    ) -> None:
        """Raise, if no model is left to try."""
        if time.monotonic() >= turn.deadline:
            raise error if isinstance(error, Failed) else Unfit(str(error))
        now, backoff = time.monotonic(), 2.0 ** min(choice.failures, 10)
        choice.rests_until = now + min(REST_SECONDS * backoff, _LONGEST_REST)
        choice.failures += 1
        if isinstance(error, Down):
            own = min(backoff if error.seconds is None else backoff / 10, _LONGEST_PAUSE)
            pause = max(error.seconds or 0, own)
            choice.not_before = now + pause
            choice.rests_until = choice.rests_until if error.seconds is None else 0
            choice.tries_left -= not error.limited or overflow is not None
        else:
            choice.tries_left = 0
        for each in self._choices:
            each.tries_left = 0 if each.not_before >= turn.deadline else each.tries_left
        if not any(each.tries_left for each in self._choices):
            if overflow or isinstance(error, Failed):
                raise overflow or error
            wait = choice.not_before - now
            late = f"; a wait of {wait:.0f} s is beyond --timeout" * (now + wait >= turn.deadline)
            raise Unfit(f"{error}{late}")
        if choice.failures == 1 and len(self._choices) > 1:
            report(f"{error} (passing it over)")
        elif choice.failures == 1 and isinstance(error, Down) and error.limited:
            report(f"{error} (waiting)")
