"""Whether a call would reach a session's model now. Senders and `status` are told the same."""

from __future__ import annotations

import time

from ..clients import NAMES, dialect
from ..inbox import processes
from ..inbox.session import BUSY, FAILED, INTERRUPTED

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..inbox.session import Session

_REARM_SECONDS = 3
_FOR_PROMPT = "the message waits for its person's next prompt"


class Obstacle:
    """`cause` follows the agent's name. `outlook` is for a sender, `remedy` for its person."""

    def __init__(self, cause: str, outlook: str, remedy: str) -> None:
        self.cause, self.outlook, self.remedy = cause, outlook, remedy


NO_SESSION = Obstacle(
    "has no session that can be woken", "the message waits for its next one", "start it"
)


def obstacle(session: Session) -> Obstacle | None:
    if processes.suspended(session.process):
        outlook = "the message waits until its person resumes it"
        return Obstacle("is suspended, as by Ctrl-Z", outlook, "resume it with fg")
    if session.client in NAMES and dialect(session.client).at_a_dialog(session):
        outlook = "the message waits until its person has answered that"
        return Obstacle("has a dialog open", outlook, "answer that")
    if session.phase == INTERRUPTED:
        return Obstacle("was interrupted and can't be woken", _FOR_PROMPT, "give it a prompt")
    if can_be_woken(session):
        failed = Obstacle("failed in its last turn", "it will be tried again", "see its terminal")
        return failed if session.phase == FAILED else None
    if session.phase != BUSY:
        return Obstacle("is idle and can't be woken", _FOR_PROMPT, "give it a prompt")
    if session.headless:
        return None
    return Obstacle("can't be woken", f"if its turn is over, {_FOR_PROMPT}", "give it a prompt")


def can_be_woken(session: Session) -> bool:
    if session.phase == INTERRUPTED:
        return False
    # A waker ends with its nudge, perhaps for this very message, and the turn starts the next.
    between_wakers = session.phase == BUSY or time.time() - session.since < _REARM_SECONDS
    return _waits(session) or session.wakeable() or (session.rearms and between_wakers)


def is_working(session: Session) -> bool:
    if session.phase != BUSY or _waits(session):
        return False
    return session.client not in NAMES or dialect(session.client).real_phase(session, 1) == BUSY


def _waits(session: Session) -> bool:
    return bool(session.waiter) and processes.runs(session.waiter)
