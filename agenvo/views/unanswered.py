"""The calls that name a speaker, and that it has not answered.

A reply answers the messages that it names. A message that replies to nothing answers all earlier
calls from its addressees. An fyi answers nothing: "on it" does not finish a job. A task
message is no such call, since the board keeps track of those.
"""

from __future__ import annotations

from . import View

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..message import Message


class Unanswered(View):
    """The state is {addressee: {asker: {id: the rest of its file's name}}}.

    It also has the addressee '' if the room has tasks, which saves a new inbox a second fold.
    """

    NAME = "unanswered1"

    def add(self, message: Message) -> None:
        if is_task := isinstance(message.fields.get("task"), dict):
            self.state[""] = {}
        if message.fyi:
            return
        to, answers = () if is_task else message.to, message.answers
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

    @property
    def has_tasks(self) -> bool:
        return "" in self.state

    def files(self, speaker: str) -> list[str]:
        """Return the files of the calls that wait for this speaker's answer, oldest first."""
        askers = self.state.get(speaker, {}).values()
        return sorted(start + rest for calls in askers for start, rest in calls.items())
