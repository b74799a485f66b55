"""Refusing an edit to a path that another speaker holds.

The inbox is only looked at, so no lock is waited for and no session changes. The caller lets the
edit go ahead if this fails or takes too long.
"""

from __future__ import annotations

import os

from ...connections.checkout import checkout_of
from ...ids import short

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from ...clients.client import Client
    from ...connections.checkout import Checkout
    from ...inbox import Inbox

_MOST_NAMED = 5
_REFUSAL = (
    "[agenvo] This edit was refused, and nothing was changed: {holds}. Don't change what another "
    "agent holds, by any tool or command. Use say to ask the holder to make the change or to "
    "release the task, or do other work until it is done."
)


def objection(inbox: Inbox, client: Client, directory: str) -> str:
    """Return why the event's edit may not be made, or ''. `directory` is the agent's own."""
    session = client.find(inbox.cursor.look())
    if session and session.alias:
        inbox = inbox.of(session.alias)
    if not _may_have_tasks(inbox):
        return ""
    from ...tasks.ledger import Ledger
    from ...tasks.survey import Survey

    holds = []
    with Ledger(inbox.room) as ledger:
        survey = Survey(ledger)
        for path in dict.fromkeys(_paths(client, directory)):
            for task in sorted(ledger.board.holds.overlapping([path])):
                holder = ledger.board.cards[task]["holder"]
                if holder != inbox.speaker and not survey.lapsed(task):
                    holds.append((holder, path, task))
    return _refusal(holds) if holds else ""


def _may_have_tasks(inbox: Inbox) -> bool:
    """A room without tasks has no board in the cache, and folding one reads every message."""
    state = inbox.cursor.look()
    if state.task_seen or not state.position:
        return True
    unsorted = inbox.room.hear(None, state.position, all=True)
    return any("task" in message.fields for message in unsorted)


def _paths(client: Client, directory: str) -> Iterator[str]:
    """Yield the edit's paths as a task has them, but not those that no task can have."""
    from ...tasks.paths import within

    own = checkout_of(directory)
    for given in client.edited():
        path = os.path.join(client.event.text("cwd") or directory, os.path.expanduser(given))
        # A link is written through, but is itself deleted or moved.
        for folder, name in (os.path.split(path), os.path.split(os.path.realpath(path))):
            if (root := _root(folder, own)) and (inside := within(folder, root)):
                yield name if inside == "." else f"{inside}/{name}"


def _root(folder: str, own: Checkout) -> str:
    """Return what a folder's path counts from, or '' if it is in another repository."""
    checkout = checkout_of(folder)
    if not checkout.git:
        return own.root
    return checkout.root if own.git and checkout.repository() == own.repository() else ""


def _refusal(holds: list[tuple[str, str, str]]) -> str:
    from ...inbox.frame import quote

    named = [
        f"{quote(holder[:80])} holds {quote(path[:200])} for task {short(task)}"
        for holder, path, task in holds[:_MOST_NAMED]
    ]
    if len(holds) > _MOST_NAMED:
        named.append(f"{len(holds) - _MOST_NAMED} more paths are held")
    return _REFUSAL.format(holds="; ".join(named))
