"""One real agent client, with an empty home and a scripted model of its own."""

import json
import os
import shlex
import signal
import socket
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path

from kinds import kinds
from model import Model
from sessions import release_1
from support import COMMAND, agenvo, eventually

KINDS = kinds()


class Client:
    """`project` is where it starts. Its person has trusted that, and the `trusted` folders."""

    def __init__(self, kind, folder, project, trusted=()):
        assert [name for _, name in socket.if_nameindex()] == ["lo"], "use tests/clients/run"
        self.kind, self.way, self.model = kind, KINDS[kind], Model()
        self.project, self.trusted = project, {project, *trusted}
        self.home = folder / f"home-{kind}"
        self.log = self.home / "events"
        self.terminals = []
        self.env = {"PATH": os.environ["PATH"], "HOME": str(self.home), "LANG": "C.UTF-8"}
        # One person's machine: all clients, and the test's own commands, share agenvo's state.
        self.env.update(XDG_STATE_HOME=str(folder / "state"), XDG_CACHE_HOME=str(folder / "cache"))
        self.write("events", "")
        self.way.set_up(self)

    def recorder(self, events):
        """Return settings, in Claude Code's shape, that add these events to the log."""
        command = f"""printf '%s\\n' "$(cat)" >> {self.log}"""
        group = {"hooks": [{"type": "command", "command": command}]}
        return {"hooks": {event: [group] for event in events.split()}}

    def write(self, name, content):
        (self.home / name).parent.mkdir(parents=True, exist_ok=True)
        (self.home / name).write_text(content if isinstance(content, str) else json.dumps(content))

    def connect_as_release_1_did(self, kind, room):
        for name, text in release_1(kind, room).items():
            (self.project / name).parent.mkdir(exist_ok=True)
            (self.project / name).write_text(text)

    def agenvo(self, *arguments, command=COMMAND):
        """Run agenvo in the project, with nothing but the client's environment."""
        bare = ["env", "-i", *(f"{name}={value}" for name, value in self.env.items())]
        done = agenvo(*command, *arguments, command=bare, cwd=self.project, timeout=180)
        assert done.returncode == 0, done.err
        return done

    def ask(self, *script, prompt="Begin.", status=0, command=None):
        """Take one headless turn."""
        self.model.script = list(script)
        done = subprocess.run(
            command or self.way.headless,
            input=prompt,
            cwd=self.project,
            env=self.env,
            text=True,
            capture_output=True,
            timeout=180,
        )
        assert bool(done.returncode) == bool(status), done.stdout + done.stderr
        return done

    def events(self, *names):
        events = [json.loads(line) for line in self.log.read_text().split("\n")[:-1] if line]
        return [event for event in events if not names or event["hook_event_name"] in names]

    def stops(self):
        return len(self.events(*self.way.stop_events))

    def seen(self, marker, seconds=30):
        """Wait until a request to the model has this text, and return that request."""
        return eventually(lambda: next((r for r in self.model.requests if marker in r), 0), seconds)

    def saw(self, marker):
        return any(marker in request for request in self.model.requests)

    def terminal(self, *options):
        """Start the client on a terminal, as a person who has taken the trust steps."""
        self.terminals.append(Terminal(self, options))
        return self.terminals[-1].ready()

    def processes(self):
        """Return the command lines, by id, of all that runs with this client's own home."""
        found = {}
        for path in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if f"HOME={self.home}".encode() in (path / "environ").read_bytes().split(b"\0"):
                    found[int(path.name)] = (path / "cmdline").read_text().replace("\0", " ")
        return found

    def close(self):
        for terminal in self.terminals:
            print(*filter(str.strip, terminal.screen().splitlines()), sep="\n")
        for pid in self.processes():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.model.shutdown()


class Terminal:
    def __init__(self, client, options):
        self._client = client
        self._socket = client.home / f"tmux{len(client.terminals)}"
        start = "exec " + shlex.join([*client.way.interactive, *options])
        self._tmux("new-session", "-d", "-x", "200", "-y", "50", "-c", str(client.project), start)
        self.pid = int(self._tmux("display-message", "-p", "#{pane_pid}"))

    def _tmux(self, *arguments):
        command = ["tmux", "-S", str(self._socket), *arguments]
        return subprocess.run(command, env=self._client.env, text=True, capture_output=True).stdout

    def screen(self):
        return self._tmux("capture-pane", "-p", "-J", "-S", "-200")

    def shows(self, text, seconds=60):
        eventually(lambda: text in " ".join(self.screen().split()), seconds)

    def press(self, *keys):
        self._tmux("send-keys", *keys)

    def ready(self):
        def is_ready():
            self._client.way.answer_dialogs(self, screen := self.screen())
            return self._client.way.ready in screen

        eventually(is_ready, 60)
        time.sleep(1.5)
        return self

    def type(self, text):
        self.press("-l", text)
        time.sleep(0.5)  # or Enter would count as part of a paste
        self.press("Enter")

    def ask(self, *script, prompt="Go on."):
        """Type a prompt, and wait for the turn to end."""
        client, stops = self._client, self._client.stops()
        client.model.script = list(script)
        self.type(prompt)
        eventually(lambda: client.stops() > stops and not client.model.script, 60)
        time.sleep(1)

    def interrupt(self, *script, start):
        """Press Esc while the model works on the last step of the turn that `start` begins."""
        reached, released = threading.Event(), threading.Event()
        self._client.model.script = [*script, lambda: (reached.set(), released.wait(60), "late")[2]]
        start()
        assert reached.wait(30)
        time.sleep(0.5)
        for _ in range(self._client.way.escapes):
            self.press("Escape")
            time.sleep(0.3)
        time.sleep(2)
        released.set()
        self.press("C-u")  # a prompt that had no answer yet is put back for editing

    def quit(self):
        self.type(self._client.way.quit)
        eventually(lambda: self.pid not in self._client.processes())

    def kill(self):
        os.killpg(self.pid, signal.SIGKILL)
        eventually(lambda: self.pid not in self._client.processes())
