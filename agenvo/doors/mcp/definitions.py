"""The tools, as a model is told of them."""

from __future__ import annotations

from typing import Any

LONGEST_WAIT = 240  # Codex gives up on a call after 300 seconds


def _tool(name: str, description: str, required: list[str], /, **fields: Any) -> dict[str, Any]:
    properties = {
        field.rstrip("_"): {"type": kind, "description": text}
        | ({"items": {"type": "string"}} if kind == "array" else {})
        for field, (kind, text) in fields.items()
    }
    return {
        "name": name,
        "description": description,
        "inputSchema": {"type": "object", "properties": properties, "required": required},
        "annotations": {
            "readOnlyHint": name == "who",  # hear uses messages up
            "destructiveHint": False,
            "openWorldHint": False,
        },
    }


DEFINITIONS = {
    "say": _tool(
        "say",
        "Send one message to the room. Everyone in the room can read it.",
        ["body"],
        body=("string", "The text of the message."),
        to=("array", 'Who should answer; ["everyone"] for all. By default, whoever called on you.'),
        reply_to=("string", "The id of the message that this one answers."),
        fyi=("boolean", "True if it needs no answer, as for an acknowledgement."),
    ),
    "hear": _tool(
        "hear",
        "With no arguments, get the next page of messages that you have not heard. Use wait when "
        "you expect an answer. With id or any argument listed after it, look through the "
        "room's history instead; that marks nothing as heard.",
        [],
        wait=("number", f"Seconds to wait if there is nothing yet, up to {LONGEST_WAIT}."),
        for_me=("boolean", "Wait for, or look for, only a message that calls on you."),
        limit=("integer", "The most messages to return."),
        id=("string", "Get this one message."),
        offset=("integer", "With id: the character of the body to start at."),
        grep=("string", "Find bodies that hold this text, in any case."),
        from_=("array", "Find messages from these speakers."),
        to=("array", "Find messages addressed to these."),
        thread=("string", "Get the whole thread of this id."),
        since=("string", "Look only this far back: 2h, or a date."),
        unanswered=("boolean", "Find calls that wait for your answer; with all, anyone's."),
        last=("integer", "Get the newest N."),
        after=("string", "Look only after this id."),
        before=("string", "Look only before this id."),
        all=("boolean", "Include your own messages."),
    ),
    "task": _tool(
        "task",
        "The room's shared tasks. Take one before you work on it: only one taker wins.",
        ["do"],
        do=("string", "list, show, add, take, done, release (give back) or drop (cancel)."),
        id=("string", "The task. Without it, take gets the oldest ready one."),
        text=("string", "add: a title, then details. done: the result. Otherwise why."),
        needs=("array", "add: tasks that must be done first."),
        paths=("array", "add: files or directories that only its holder may edit."),
        to=("array", "add: whom it is for."),
        at=("string", "add: not before this time, or +5m."),
        take=("boolean", "add: take it yourself."),
        wait=("number", "take: seconds to wait for one."),
        ready=("boolean", "list: only those that can be taken."),
        all=("boolean", "list: finished ones too."),
    ),
    "who": _tool("who", "List the room's speakers, and whether each agent can hear you now.", []),
    "join": _tool(
        "join",
        "Only when your user asks: take over this project's name in the room from another "
        "session, or join the room under another name.",
        [],
        name=("string", "The name to use. Leave it out for the project's own."),
        take_over=("boolean", "Take the name even though another session holds it."),
    ),
}
