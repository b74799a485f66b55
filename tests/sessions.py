"""Stand-ins for agent clients, which send the events that the real ones sent (see clients/)."""

import json
import os
import subprocess
import sys
import uuid

from support import TESTS, Running, agenvo, eventually, framed

from agenvo import Room
from agenvo.inbox import Inbox

EVENTS = json.loads((TESTS / "hook_events.json").read_text())
NAMES = {"prompt": "UserPromptSubmit", "tool": "PostToolUse", "stop": "Stop"}
GEMINI = {"prompt": "BeforeAgent", "tool": "AfterTool", "stop": "AfterAgent"}


def text_of(output):
    output = output or {}
    return output.get("reason") or output.get("hookSpecificOutput", {}).get("additionalContext", "")


def entries(output):
    text = text_of(output)
    assert len(text.encode()) < 9000
    return framed(text) if text else []


def delivered(output):
    return [entry.get("body") or entry["aside"] for entry in entries(output)]


def state_of(room, speaker="me"):
    return Inbox(Room(room), speaker).cursor.look()


class Session:
    """One conversation. Claude's has a process of its own; the others' is the test's."""

    def __init__(self, room, client="claude", *options, speaker="me", env=None):
        self.room, self.client, self.speaker = room, client, speaker
        self.arguments = ["hook", room, "--as", speaker, *options]
        self.id, self.turn, self.blocked, self.env = str(uuid.uuid4()), "", False, env or {}
        idle = [sys.executable, "-S", "-c", "import sys; sys.stdin.read()"]
        self.process = subprocess.Popen(idle, stdin=subprocess.PIPE)

    def kill(self):
        self.process.stdin.close()
        self.process.wait()

    def environment(self):
        claude = {"CLAUDE_PID": str(self.process.pid), "CLAUDE_CODE_SESSION_ID": self.id}
        own = {"claude": claude, "gemini": {"GEMINI_SESSION_ID": self.id}}.get(self.client, {})
        return {**own, "CLAUDE_CONFIG_DIR": os.devnull, **self.env}

    def event(self, name, **fields):
        name = (GEMINI if self.client == "gemini" else NAMES).get(name, name)
        recorded = EVENTS[self.client]
        event = {**recorded.get(name, recorded["SessionEnd"]), "hook_event_name": name}
        event.update({key: self.turn for key in ("prompt_id", "turn_id") if key in event})
        if self.client == "codex":
            event["transcript_path"] = "/rollout-1.jsonl"
        return {**event, "session_id": self.id, **fields}

    def send(self, name, **fields):
        event = json.dumps(self.event(name, **fields))
        done = agenvo(*self.arguments, stdin=event, env=self.environment())
        assert (done.returncode, done.err) == (0, "")
        return json.loads(done.out) if done.out else None

    def begin(self, name, *options, **fields):
        """Start a hook that may take its time."""
        running = Running(*self.arguments, *options, env=self.environment())
        running.send(self.event(name, **fields))
        return running

    def waker(self, name="stop", seconds=600):
        running = self.begin(name, "--waker", "--wake", seconds)
        self.await_waker(running)
        return running

    def await_waker(self, running):
        def enlisted():
            sessions = state_of(self.room, self.speaker).sessions
            wakers = [name for each in sessions for name in (each.waker, each.waiter)]
            mine = any(waker.startswith(f"{running.process.pid}@") for waker in wakers)
            return mine or running.process.poll() is not None

        eventually(enlisted)

    def start(self, source="startup"):
        if source == "clear":
            self.send("SessionEnd", reason="clear")
            self.id = str(uuid.uuid4())
        return self.send("SessionStart", source=source)

    def prompt(self, text="Go on.", **fields):
        self.turn, self.blocked = str(uuid.uuid4()), False
        return self.send("prompt", prompt=text, **fields)

    def tool(self, name="mcp__agenvo__say", **fields):
        return self.send("tool", tool_name=name, **fields)

    def stop(self, **fields):
        output = self.send("stop", **{"stop_hook_active": self.blocked, **fields})
        self.blocked = bool(text_of(output))
        return output

    def ready(self):
        """Get as far as the end of a first turn."""
        self.start(), self.prompt(), self.stop()
        return self
