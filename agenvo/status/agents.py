"""The agents on this machine: those that are connected, and any others that run."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from .. import connections
from ..clients import NAMES, dialect, project_files
from ..connections import Connection
from ..errors import AgenvoError, harmless, without_secrets
from ..files import current_directory
from ..inbox import brake, processes
from ..inbox.cursor import Cursor
from ..inbox.registry import Registry, enrolled
from ..inbox.session import BUSY, Session
from ..inbox.state import CALL, Entry, State
from ..room import Room
from . import presence, setup
from .setup import Problem

WORKING, IDLE, BRAKED, NOT_RUNNING = "working", "idle", "braked", "not running"


class Agent:
    """`connected` is false for one that is known only by its session, such as a runner."""

    def __init__(self, connection: Connection, connected: bool = True) -> None:
        self.connection, self.connected = connection, connected
        self.identity = connection.identity or setup.identity(connection.room)
        self.state, self.holds, self.wakeable = NOT_RUNNING, False, False
        self.unheard: int | None = None  # if the room can't be read
        self.problems: list[Problem] = []
        self.inbox = State(new=True)

    def fields(self) -> dict[str, Any]:
        connection = self.connection
        return {
            "speaker": connection.speaker,
            "room": harmless(without_secrets(connection.room)),
            "directory": harmless(connection.directory) or None,
            "client": connection.client,
            "state": self.state,
            "unheard": self.unheard,
            "wakeable": self.wakeable,
            "problems": [{"problem": harmless(p), "remedy": harmless(r)} for p, r in self.problems],
        }

    def judge(self) -> None:
        inbox, problems = self.inbox, self.problems
        running = [each for each in inbox.sessions if _runs(each) and not each.alias]
        session = next(filter(self.connection.covers, running), None)
        if session is None:
            if self.unheard and not problems:
                problems.append(
                    Problem("calls wait, and no session is known", self._how_to_start())
                )
            return
        self.state = WORKING if presence.is_working(session) else IDLE
        if session is not running[0]:
            holder = f"{running[0].client} in {running[0].directory or 'another directory'}"
            remedy = 'tell this agent "take over in agenvo", or connect it under another name'
            problems.append(Problem(f"{holder} holds this name, and gets its messages", remedy))
            return
        self.holds = True
        if second := sum(map(self.connection.covers, running[1:])):
            remedy = 'tell such an agent "take over in agenvo" or "join agenvo as NAME"'
            problems.append(Problem(f"{second} further session(s) here get no messages", remedy))
        if processes.out_of_sight(session.process):
            self.wakeable = bool(session.waker)
            return
        self.wakeable = presence.can_be_woken(session)
        obstacle = presence.obstacle(session)
        if reason := brake.holds(inbox):
            self.state = BRAKED
            problems.append(Problem(f"it has stopped answering: {reason}", "give it a prompt"))
        elif obstacle and (self.wakeable or session.phase != BUSY):
            problems.append(Problem(f"it {obstacle.cause}", obstacle.remedy + self._to_wake()))
        elif self.state == IDLE and session.phase == BUSY and self.unheard and not inbox.calls():
            problems.append(Problem("its last turn was interrupted", "give it a prompt"))

    def _to_wake(self) -> str:
        client = self.connection.client
        advice = dialect(client).TO_WAKE if client in NAMES else ""
        advice = advice if self.connection.wake else "connect it without --no-wake"
        return f", or {advice}" if advice and not self.wakeable else ""

    def _how_to_start(self) -> str:
        client, directory = self.connection.client, self.connection.directory
        otherwise = "If it runs, give it a prompt; failing that, restart it with its hooks on."
        return f"in {directory}: {dialect(client).TRUST} {otherwise}"


def look_here() -> list[str]:
    """Follow the current checkout, if it has moved. Return what keeps it from being connected."""
    troubles = []
    for client in NAMES:
        try:
            connections.find(current_directory(), client)
        except AgenvoError as error:
            troubles.append(str(error))
    return list(dict.fromkeys(troubles))


def survey(only: Room | None = None, thorough: bool = True) -> list[Agent]:
    """Return the agents, perhaps of one room. Being thorough starts each configured command."""
    agents = _agents(only.identity if only else None)
    rooms: dict[str, list[Agent]] = {}
    for agent in agents:
        if agent.connected:
            agent.problems += setup.problems(agent.connection, thorough)
        _read_inbox(agent)
        rooms.setdefault(agent.identity, []).append(agent)
    for identity, members in rooms.items():
        places = [agent.connection for agent in members if _may_open(agent)]
        try:
            if only or places:
                _count_calls(only or setup.reach(places, identity), members)
        except AgenvoError as error:
            for agent in members:
                agent.problems.append(setup.from_error(error))
    for agent in agents:
        agent.judge()
    return agents


def by_name(room: Room) -> dict[str, Agent]:
    """Return a room's agents. Of two checkouts with one name, the one that holds it counts."""
    agents = sorted(survey(room, thorough=False), key=lambda agent: agent.holds)
    return {agent.connection.speaker: agent for agent in agents}


def _agents(room: str | None) -> list[Agent]:
    directories = set()
    with suppress(OSError):
        directories.add(os.getcwd())
    sessions = list(_sessions(room))
    directories |= {session.directory for _, session in sessions if session.directory}
    found = {(each.client, each.directory, each.key): each for each in connections.everyone()}
    taken = {place[:2] for place in found}
    for directory in directories:
        for old in project_files.connections(directory):
            if (old.client, old.directory) not in taken:
                found[old.client, old.directory, ""] = old
    agents = [agent for agent in map(Agent, found.values()) if room in (None, agent.identity)]
    for seat, session in sessions:
        known = any(
            (agent.identity, agent.connection.speaker) == (seat.room, seat.speaker)
            and agent.connection.covers(session)
            for agent in agents
        )
        if _runs(session) and not (session.alias or known):
            seat.client, seat.directory = session.client, session.directory
            agents.append(Agent(seat, connected=False))
    return sorted(agents, key=lambda a: (a.identity, a.connection.speaker, a.connection.directory))


def _sessions(only: str | None) -> Iterator[tuple[Connection, Session]]:
    for room, speaker, path in enrolled(only):
        with suppress(AgenvoError):
            for session in Cursor(room, speaker, path).look().sessions:
                yield Connection(room=room, identity=room, speaker=speaker, cursor=path), session


def _may_open(agent: Agent) -> bool:
    """Whether the room is a directory, or on a server that this user has chosen.

    A stranger's repository may name any. And a session alone tells nothing of a bucket's options.
    """
    if os.path.isabs(agent.identity) or agent.connection.key:
        return True
    return agent.connected and bool(Registry(agent.identity).path_of(agent.connection.speaker))


def _runs(session: Session) -> bool:
    return session.present() or (processes.out_of_sight(session.process) and not session.left)


def _read_inbox(agent: Agent) -> None:
    identity, speaker = agent.identity, agent.connection.speaker
    try:
        if path := agent.connection.cursor or Registry(identity).path_of(speaker):
            agent.inbox = Cursor(identity, speaker, path).look()
    except AgenvoError as error:
        agent.problems.append(setup.from_error(error))


def _count_calls(room: Room, agents: list[Agent]) -> None:
    """Count what each has not confirmed, in one pass, and let its copy of the inbox know."""
    setup.check_room(room)
    placed = sorted((a for a in agents if not a.inbox.new), key=lambda a: a.inbox.position)
    if not placed:
        next(room.hear(None, all=True, last=1), None)  # to see that it opens
        return
    counts = {agent: sum(entry.kind == CALL for entry in agent.inbox.entries) for agent in placed}
    first: dict[Agent, str] = {}
    listener = room.listener(None, all=True)
    listener.seek(placed[0].inbox.position)
    for message in listener.poll():
        for agent in placed:
            inbox, name = agent.inbox, agent.connection.speaker
            if message.id <= inbox.position:
                break
            if message.speaker != name and message.calls_on(name):
                counts[agent] += 1
                first.setdefault(agent, message.file)
    for agent, count in counts.items():
        agent.unheard = count
        # A new call shows that the brake would hold, and must not seem to release it.
        if agent in first and not agent.inbox.braked:
            agent.inbox.add([Entry(file=first[agent])])
