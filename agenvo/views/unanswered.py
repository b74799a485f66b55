"""The calls that name a speaker, and that it has not answered.

A reply answers the messages that it names. A message that replies to nothing answers all earlier
calls from its addressees. An fyi answers nothing: "on it" does not finish a job.
"""

from __future__ import annotations

from . import View

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..message import Message


class Unanswered(View):
    """The state is {addressee: {asker: {id: the rest of its file's name}}}."""

    NAME = "unanswered1"

    def add(self, message: Message) -> None:
        if message.fyi:
            return
        to, answers = message.to, message.answers
        askers = self.state.get(message.speaker, {})
        for asker in list(askers) if answers else to:
            calls = askers.get(asker, {})
            for answered in answers:
                calls.pop(answered, None)
            if not (answers and calls):
                askers.pop(asker, None)
        for addressee in to:
            if addressee != message.speaker:
                calls = self.state.setdefault(addressee, {}).setdefault(message.speaker, {})
                calls[message.id] = message.file[36:]

    def files(self, speaker: str) -> list[str]:
        """Return the files of the calls that wait for this speaker's answer, oldest first."""
        askers = self.state.get(speaker, {}).values()
        return sorted(start + rest for calls in askers for start, rest in calls.items())
