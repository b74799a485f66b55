"""Stand-ins for agent clients, which send the events that the real ones sent (see clients/)."""

import json
import os
import re
import subprocess
import sys
import uuid
from pathlib import Path

from support import COMMAND, TESTS, Running, agenvo, eventually, framed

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


def settings_of(client):
    name = {"codex": ".codex/hooks.json"}.get(client, f".{client}/settings.json")
    return json.loads((Path.home() / name).read_text())


def git(directory, *arguments):
    person = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    command = ["git", *person, *map(str, arguments)]
    return subprocess.run(command, cwd=directory, check=True, text=True, capture_output=True).stdout


def repository(directory, files=None):
    directory.mkdir()
    for name, text in {"README": "", **(files or {})}.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(text.encode())
    git(directory, "init", "-b", "main")
    git(directory, "add", "-A")
    git(directory, "commit", "-m", "first")
    return directory


def release_1(client, room):
    """Return the project's files as release 1.0.0 wrote them, for the name w."""
    files = json.loads((TESTS / "clients/release_1.json").read_text())[client]
    for word, value in {"@PYTHON@": COMMAND[0], "@MAIN@": COMMAND[1], "@ROOM@": room}.items():
        files = {name: text.replace(word, str(value)) for name, text in files.items()}
    return files


class Started(Session):
    """Claude Code, started in a directory: it runs what its user's settings say."""

    def __init__(self, directory, env=None):
        super().__init__(None, env={"CLAUDE_PROJECT_DIR": str(directory), **(env or {})})
        self.directory = directory

    def send(self, name, command=None, **fields):
        event = self.event(name, cwd=str(self.directory), **fields)
        groups = command or settings_of("claude")["hooks"][event["hook_event_name"]]
        line = command or groups[-1]["hooks"][0]["command"]
        done = agenvo(
            line, command=["sh", "-c"], stdin=json.dumps(event), env=self.environment(), cwd="/"
        )
        assert done.returncode == 0
        self.err = done.err
        return json.loads(done.out) if done.out else None

    def name(self):
        """Begin a conversation, and return whom the model is told that it is."""
        self.start()
        found = re.search(r'You are ("(?:[^"\\]|\\.)*")', text_of(self.prompt()))
        self.stop()
        return found and json.loads(found[1])


class Server:
    """The MCP server that Claude Code's settings start in a directory."""

    def __init__(self, directory, caller="claude-code", file=None, env=None):
        server = json.loads((file or Path.home() / ".claude.json").read_text())
        server = server["mcpServers"]["agenvo"]
        self.process = subprocess.Popen(
            [server["command"], *server["args"]],
            cwd=directory,
            env={**os.environ, **(env or {})},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self.about = self.ask("initialize", clientInfo={"name": caller})

    def ask(self, method, **params):
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        self.process.stdin.write(json.dumps(request).encode() + b"\n")
        self.process.stdin.flush()
        return json.loads(self.process.stdout.readline())["result"]

    def call(self, tool, **arguments):
        return self.ask("tools/call", name=tool, arguments=arguments)["content"][0]["text"]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.communicate(timeout=20)
