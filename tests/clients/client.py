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

from model import Model
from support import COMMAND, agenvo, eventually

HEADLESS = {
    "claude": ["claude", "-p", "--allowedTools", "mcp__agenvo", "Bash"],
    "codex": "codex exec --skip-git-repo-check --trust --dangerously-bypass-hook-trust -".split(),  # noqa: SIM905
    "gemini": ["gemini", "-m", "gemini-2.5-flash", "--yolo"],
}
INTERACTIVE = {
    "claude": ["claude", "--allowedTools=Bash", "--permission-mode=acceptEdits"],
    "codex": ["codex"],
    "gemini": HEADLESS["gemini"],
}
EVENTS = {
    "claude": "SessionStart UserPromptSubmit PostToolUse PostToolUseFailure Stop StopFailure "
    "SubagentStop SessionEnd",
    "codex": "SessionStart UserPromptSubmit PostToolUse Stop Interrupt SubagentStop SessionEnd",
    "gemini": "SessionStart BeforeAgent BeforeTool AfterTool AfterAgent PreCompress SessionEnd",
}
READY = {"claude": "shift+tab", "codex": "mock default", "gemini": "Type your message"}
KEY = "made-up-key"


class Client:
    def __init__(self, kind, folder, project):
        assert [name for _, name in socket.if_nameindex()] == ["lo"], "use tests/clients/run"
        self.kind, self.project, self.model = kind, project, Model()
        self.home = folder / f"home-{kind}"
        self.log = self.home / "events"
        self.terminals = []
        url = self.model.url
        self.env = {"PATH": os.environ["PATH"], "HOME": str(self.home), "LANG": "C.UTF-8"}
        # One person's machine: all clients, and the test's own commands, share agenvo's state.
        self.env.update(XDG_STATE_HOME=str(folder / "state"), XDG_CACHE_HOME=str(folder / "cache"))
        command = f"""printf '%s\\n' "$(cat)" >> {self.log}"""
        recorder = [{"hooks": [{"type": "command", "command": command}]}]
        hooks = {"hooks": dict.fromkeys(EVENTS[kind].split(), recorder)}
        if kind == "claude":
            self.env.update(ANTHROPIC_BASE_URL=url, ANTHROPIC_API_KEY=KEY)
            self.env["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"] = "1"
            self._write(".claude/settings.json", hooks)
            trust = {"hasTrustDialogAccepted": True, "enabledMcpjsonServers": ["agenvo"]}
            state = {"hasCompletedOnboarding": True, "projects": {str(project): trust}}
            self._write(".claude.json", {**state, "customApiKeyResponses": {"approved": [KEY]}})
        elif kind == "codex":
            self.env["MOCK_KEY"] = KEY
            self._write(".codex/hooks.json", hooks)
            self._write(
                ".codex/config.toml",
                'model="mock"\nmodel_provider="mock"\ncheck_for_update_on_startup=false\n'
                'sandbox_mode="danger-full-access"\n'
                f'[model_providers.mock]\nname="mock"\nbase_url="{url}/v1"\n'
                'env_key="MOCK_KEY"\nwire_api="responses"\n'
                f'[projects."{project}"]\ntrust_level="trusted"\n',
            )
        else:
            self.env.update(GEMINI_API_KEY=KEY, GOOGLE_GEMINI_BASE_URL=url)
            self.env["GEMINI_CLI_TRUST_WORKSPACE"] = "true"
            hooks["security"] = {"auth": {"selectedType": "gemini-api-key"}}
            hooks["privacy"] = {"usageStatisticsEnabled": False}
            hooks["general"] = {"enableAutoUpdate": False, "enableAutoUpdateNotification": False}
            self._write(".gemini/settings.json", hooks)
        self.log.touch()

    def _write(self, name, content):
        (self.home / name).parent.mkdir(parents=True, exist_ok=True)
        (self.home / name).write_text(content if isinstance(content, str) else json.dumps(content))

    def agenvo(self, *arguments, command=COMMAND):
        """Run agenvo in the project, with nothing but the client's environment."""
        bare = ["env", "-i", *(f"{name}={value}" for name, value in self.env.items())]
        done = agenvo(*command, *arguments, command=bare, cwd=self.project, timeout=180)
        assert done.returncode == 0, done.err
        return done

    def ask(self, *script, prompt="Begin.", status=0):
        """Take one headless turn."""
        self.model.script = list(script)
        done = subprocess.run(
            HEADLESS[self.kind],
            input=prompt,
            cwd=self.project,
            env=self.env,
            text=True,
            capture_output=True,
            timeout=180,
        )
        assert bool(done.returncode) == bool(status), done.stdout + done.stderr
        return done

    def shell(self, command):
        """Return the model's step that runs a shell command."""
        return {
            "claude": ("Bash", {"command": command}),
            "codex": ("exec_command", {"cmd": command}),
            "gemini": ("run_shell_command", {"command": command}),
        }[self.kind]

    def events(self, *names):
        events = [json.loads(line) for line in self.log.read_text().split("\n")[:-1] if line]
        return [event for event in events if not names or event["hook_event_name"] in names]

    def stops(self):
        return len(self.events("Stop", "AfterAgent"))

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
        start = "exec " + shlex.join([*INTERACTIVE[client.kind], *options])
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
            if "Trust all and continue" in (screen := self.screen()):
                self.press("Down", "Enter")
                time.sleep(1)
            return READY[self._client.kind] in screen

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
        self.press("Escape")
        time.sleep(2)
        released.set()
        self.press("C-u")  # a prompt that had no answer yet is put back for editing

    def quit(self):
        self.type("/quit" if self._client.kind == "gemini" else "/exit")
        eventually(lambda: self.pid not in self._client.processes())

    def kill(self):
        os.killpg(self.pid, signal.SIGKILL)
        eventually(lambda: self.pid not in self._client.processes())
