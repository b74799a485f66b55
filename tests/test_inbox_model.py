"""Random sessions, turns, interruptions and kills: every call is confirmed, or still on offer.

The model knows only what a client would: which text was in which session's turn, and which turns
ended well. The hook and the shell's hear run in this process, on a real room and cursor.
"""

import json
import random

import pytest
from sessions import entries, text_of
from support import framed, posix

from agenvo import Room
from agenvo.clients import client_of
from agenvo.clients.client import NUDGE, Event
from agenvo.doors.hook import Hook
from agenvo.inbox import Inbox, processes
from agenvo.inbox.page import Style
from agenvo.inbox.seat import Seat


class Crash(BaseException):
    pass


class World:
    def __init__(self, room, make, chance):
        self.room, self.make, self.chance = Room(room), make, chance
        self.live, self.calls, self.confirmed, self.handed = [], set(), set(), set()
        Inbox(self.room, "me").open()

    def send(self, agent, name, crash=False, **fields):
        """Run the hook. One that crashes does so after its output, which the client then drops."""
        outputs = []

        def write(data):
            if crash:
                raise Crash
            outputs.append(json.loads(data))

        client = client_of(Event(agent.event(name, **fields)), agent.client)
        client.process = lambda: processes.find(agent.process.pid)
        try:
            Hook(Inbox(self.room, "me"), client, write).answer()
        except Crash:
            return None
        output = outputs[0] if outputs else None
        if text_of(output).startswith("[agenvo]"):
            assert "agent_id" not in fields
            self.read(agent, entries(output))
        return output

    def read(self, agent, shown):
        for entry in shown:
            if entry.get("id") in self.calls and not entry.get("unanswered"):
                assert entry["id"] not in self.confirmed or entry.get("repeat")
                assert entry["id"] not in self.handed or entry.get("repeat"), "an unmarked repeat"
                agent.in_turn.add(entry["id"])
                self.handed.add(entry["id"])

    def seat(self, agent):
        return Seat(Inbox(self.room, "me"), [processes.find(agent.process.pid).name], agent.id)

    def say(self):
        to, fyi = self.chance.choice([(), "me", "me", "x"]), self.chance.random() < 0.3
        message = self.room.say("lead", "x" * self.chance.choice([5, 5, 3000]), to=to, fyi=fyi)
        if message.calls_on("me"):
            self.calls.add(message.id)

    def open(self):
        agent = self.make(self.chance.choice(["claude", "codex", "gemini"]))
        agent.in_turn, agent.busy = set(), False
        self.live.append(agent)
        self.send(agent, "SessionStart")
        return agent

    def prompt(self, agent, by_person=None):
        woken = agent.client != "gemini" and not by_person and self.chance.random() < 0.5
        agent.turn, agent.in_turn, agent.busy = str(self.chance.random()), set(), True
        crash = not by_person and self.chance.random() < 0.1
        self.send(agent, "prompt", crash, prompt=NUDGE if woken else "Go on.")

    def hear(self, agent):
        texts = []
        self.seat(agent).hear(lambda text, _: not texts.append(text), Style(""), 0, False, bool)
        fate = self.chance.choice(["arrives", "arrives", "subagent", "lost"])
        response = {"tool_response": {"llmContent": texts[0]}}
        if fate == "arrives":
            if texts[0].startswith("[agenvo]"):
                self.read(agent, framed(texts[0]))
            self.send(agent, "tool", **response)
        elif fate == "subagent" and agent.client != "gemini":
            self.send(agent, "tool", agent_id="a", **response)

    def stop(self, agent):
        self.confirmed |= agent.in_turn
        agent.in_turn = set()
        agent.busy = bool(text_of(self.send(agent, "stop", stop_hook_active=False)))

    def break_off(self, agent):
        told = {"claude": "StopFailure", "codex": "Interrupt"}.get(agent.client)
        if told and self.chance.random() < 0.5:
            self.send(agent, told)
        agent.in_turn, agent.busy = set(), False

    def clear(self, agent):
        if agent.client != "codex":
            agent.id = str(self.chance.random())
        self.send(agent, "SessionStart", source="clear")

    def leave(self, agent):
        if self.chance.random() < 0.5:
            self.send(agent, "SessionEnd")
        agent.kill()
        self.live.remove(agent)

    def step(self):
        chance = self.chance
        if not self.live or (len(self.live) < 3 and chance.random() < 0.05):
            self.open()
        agent = chance.choice(self.live)
        always = {self.leave: 1, lambda _: self.say(): 8}
        if agent.busy:
            own = {self.stop: 5, self.break_off: 3, self.hear: 4}
            own[lambda agent: self.send(agent, "tool", chance.random() < 0.1)] = 4
            own[lambda agent: self.seat(agent).join(None, True)] = 1
        else:
            own = {self.prompt: 10, self.clear: 1}
        moves = {**always, **own}
        chance.choices(list(moves), list(moves.values()))[0](agent)

    def check(self):
        state = Inbox(self.room, "me").cursor.look()
        on_offer = {entry.id for entry in state.entries if entry.owed}
        assert all(
            call in on_offer or call > state.position for call in self.calls - self.confirmed
        )


@posix
@pytest.mark.parametrize("seed", range(12))
def test_every_call_is_confirmed_or_still_on_offer(room, session, seed):
    world = World(room, session, random.Random(seed))
    for _ in range(400):
        world.step()
        world.check()
    assert world.confirmed
    for agent in list(world.live):
        world.leave(agent)
    world.prompt(last := world.open(), by_person=True)
    while last.busy:
        world.stop(last)
    assert world.confirmed == world.calls
