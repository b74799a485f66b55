"""The brake on agents that keep each other busy with nobody watching.

`State.chatter` counts deliveries of calls since the last sign of work: a person's prompt, a tool
other than the room's, or a call that is not small talk. Small talk is short, and comes from an
agent that has done no work since it was called itself, unless it is passing on a new request from
outside, as a dispatcher does. Of a speaker that is no agent on this machine we know less, and take
its short replies for small talk if they come quickly.

`State.turns` counts all deliveries of calls since a person was last there.
"""

from __future__ import annotations

from .. import ids
from ..message import Draft

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..message import Message
    from . import Inbox
    from .state import Entry, State

CHATTER_TURNS = 10
MAX_TURNS = 200
SHORT = 300  # characters
ANNOUNCER = "agenvo"  # the speaker of what the program itself tells a room
_QUICK_SECONDS = 60
_STOPPED = " has stopped answering: "


def is_small_talk(call: Message, sender: State | None, addressee: State) -> bool:
    if len(call.body) > SHORT or "task" in call.fields:
        return False
    if sender:
        return sender.chatter > 0 and not sender.relaying
    quick = abs(ids.seconds(call.id) - addressee.lent_at) < _QUICK_SECONDS
    return quick and call.reply_to is not None


def count(state: State, calls: list[Entry]) -> None:
    """These calls are being delivered."""
    state.turns, state.braked = state.turns + 1, ""
    state.relaying = any(call.from_outside and not call.small_talk for call in calls)
    if not all(call.small_talk for call in calls):
        state.chatter = 1
    elif not all(call.repeat for call in calls):
        state.chatter += 1


def release(state: State) -> None:
    """A person is there."""
    state.chatter, state.turns, state.braked = 0, 0, ""


def holds(state: State) -> str:
    """Return why the waiting calls must not start a turn, or ''."""
    calls = state.calls()
    if calls and 0 < state.max_turns <= state.turns:
        return f"it has taken {state.turns} turns unattended, and waits for its person's prompt"
    if calls and state.chatter >= CHATTER_TURNS and all(call.small_talk for call in calls):
        return (
            f"its last {CHATTER_TURNS} turns were short replies with no work in between. A prompt "
            "from its person, or a new request that is no reply, starts it again"
        )
    return ""


def trip(inbox: Inbox, state: State) -> str:
    """If the brake holds and the room has not been told, tell it. Return what was said."""
    reason = holds(state)
    if reason in ("", state.braked):
        return ""
    state.braked = reason
    return announce(inbox, reason)


def announce(inbox: Inbox, reason: str) -> str:
    notice = f"{inbox.speaker}{_STOPPED}{reason}. Its messages are kept."
    # A served room's token may be good for the agent's name alone.
    inbox.say(Draft(inbox.speaker if inbox.room.served else ANNOUNCER, notice, fyi=True))
    return notice


def is_announcement(message: Message) -> bool:
    who, stopped, _ = message.body.partition(_STOPPED)
    return bool(stopped) and message.fyi and message.speaker in (ANNOUNCER, who)
