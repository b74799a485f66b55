"""What a sender should know: an addressee that nobody is, or one that won't hear it now."""

from __future__ import annotations

from .errors import AgenvoError, shown
from .inbox import brake, processes
from .inbox.addressing import Directory
from .inbox.state import Entry
from .status.presence import NO_SESSION, obstacle

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Container

    from .inbox.registry import Registry
    from .inbox.state import State
    from .message import Message
    from .room import Room

_MOST_CHECKED = 20


def notes_for_sender(room: Room, message: Message, askers: Container[str] = ()) -> list[str]:
    """Return one line for each addressee in trouble. `askers` are known to have spoken."""
    directory, lines = Directory(room), []
    try:
        for name in message.to[:_MOST_CHECKED]:
            if name == message.speaker:
                continue
            if state := directory.registry.state_of(name):
                state, absence = _whereabouts(name, state, directory.registry)
                if _has_it(message, state):
                    continue
                trouble = _held(message, state, directory.registry) or absence
                if trouble and not message.fyi:
                    lines.append(f"{shown(name)} {trouble}")
            elif name not in askers and not directory.knows(name):
                hint = directory.advice(name, message.speaker)
                lines.append(f"the message is stored, but no name {shown(name)} is known{hint}")
    except AgenvoError as error:
        lines.append(f"the message is stored, but may not be heard: {error}")
    return lines


def notes_for_adder(room: Room, speaker: str, to: list[str]) -> list[str]:
    """Return one line for each of a new task's addressees that nobody is."""
    directory = Directory(room)
    return [
        f"the task is added, but no name {shown(name)} is known{directory.advice(name, speaker)}"
        for name in to[:_MOST_CHECKED]
        if not directory.knows(name)
    ]


def _whereabouts(name: str, state: State, registry: Registry) -> tuple[State, str]:
    """Return the name's state and `_out_of_reach` of it, both as of one moment.

    A waker notes its nudge and then ends. An older state would show only that it has ended.
    """
    for _ in range(5):
        absence = _out_of_reach(state)
        latest = registry.state_of(name) if absence else None
        if latest is None or latest.dump() == state.dump():
            break
        state = latest
    return state, absence


def _has_it(message: Message, state: State) -> bool:
    """Whether the message is in a turn already, as when a hook was waiting for it."""
    return message.id <= state.position and all(e.id != message.id for e in state.calls())


def _held(call: Message, state: State, registry: Registry) -> str:
    """Return why the brake will hold this call back, or ''."""
    if not state.hosted:
        return ""
    idle = state.chatter >= brake.CHATTER_TURNS
    small_talk = idle and brake.is_small_talk(call, registry.agent(call.speaker), state)
    state.add([Entry(file=call.file, small_talk=small_talk)] if call.id > state.position else [])
    reason = brake.holds(state)
    return reason and f"has stopped answering: {reason}"


def _out_of_reach(state: State) -> str:
    """Return why a call will not reach this name's model now, or ''."""
    if not state.hosted or any(processes.out_of_sight(each.process) for each in state.sessions):
        return ""
    session = state.holder()
    found = obstacle(session) if session else NO_SESSION
    return f"{found.cause}; {found.outlook}" if found else ""
