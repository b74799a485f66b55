"""The commands that go into a client's settings. They name no room, no speaker and no Python.

So they never change, and a client that wants hooks approved asks once. They run a small script of
ours, which knows where agenvo is, and starts it for a hook only in a connected checkout. Windows
has no shell for that, so there they name agenvo itself.
"""

from __future__ import annotations

import json
import os
import shlex
from typing import TYPE_CHECKING, Any

from .. import installation
from ..connections.checkout import MARKS, is_within
from ..files import state_folder
from . import NUDGED, WAKE_SECONDS
from .client import EDIT, STOP

if TYPE_CHECKING:
    from .client import Client

LONGEST_WAIT = 7 * 24 * 3600
_EDIT_SECONDS = 10  # in case the disk hangs before the guard's own limit is set
Handlers = dict[str, dict[str, Any]]  # for each event, our group of hooks

# `maybe_connected` may say yes too often: `connections.find` decides.
_SCRIPT = """\
# Written by agenvo connect, and run by the settings that it gave {client}.
maybe_connected() (
  cd -P -- "{directory}" 2>/dev/null || exit 0
  folder=$PWD
  while :; do
    git=$folder/.git
    if [ -f "$git" ]; then
      read -r _ git <"$git"
      case $git in /*) ;; *) git=$folder/$git ;; esac
      [ -d "$git" ] || exit 0
    fi
    for mark in "$git"/{marks}/{client}.* "$folder"/.{marks}/{client}.*; do
      [ -e "$mark" ] && exit 0
    done
    [ -e "$git/HEAD" ] || [ "$folder" = "${{folder%/*}}" ] && exit 1
    folder=${{folder%/*}}
  done
)
if [ "$1" = hook ] && ! maybe_connected; then exec cat >/dev/null; fi

export XDG_STATE_HOME={state}
door=$1 waker=${{3:-}}
set -- {program} "$@"
{other_python}[ "$door" = hook ] || exec "$@"

# A client obeys a hook's status, so only our own nudge may reach it.
"$@"
case $? in
  0) ;;
  {nudged}) exit 2 ;;
  *)
    [ -n "$waker" ] || case $(cat) in
      *'"{prompt}"'*) printf '%s\\n' {gone} ;;
      *'"hook_event_name":"Probe"'*) echo '{{"connected":true}}' ;;
    esac
    ;;
esac
exit 0
"""
_OTHER_PYTHON = '[ -x "$1" ] || { shift; set -- python3 "$@"; }\n'


class Launcher:
    def __init__(self, client: type[Client], windows: bool = os.name == "nt") -> None:
        self._client, self.windows = client, windows
        self.path = os.path.join(state_folder(), f"{client.NAME}.sh")
        self._flag = f"--connected={client.NAME}"

    def script(self) -> bytes:
        client, program = self._client, installation.lasting_command()
        variable = client.DIRECTORY_VARIABLE
        text = _SCRIPT.format(
            client=client.NAME,
            directory=f"${{{variable}:-.}}" if variable else ".",
            marks=MARKS,
            state=shlex.quote(os.path.dirname(state_folder())),
            program=shlex.join(program),
            other_python=_OTHER_PYTHON if len(program) > 1 else "",
            nudged=NUDGED,
            prompt=next(name for name, at in client.MOMENTS.items() if at == client.TELLS_AT),
            gone=shlex.quote(self._gone()),
        )
        return os.fsencode(text)

    def arguments(self, *words: str) -> list[str]:
        """Return the command for a door, such as `hook`, for a client that needs no shell."""
        door, *options = words
        if self.windows:
            return [*installation.lasting_command(), door, self._flag, *options]
        return ["sh", "-c", f". {self._spelled()}", "agenvo", door, self._flag, *options]

    def server(self) -> dict[str, Any]:
        program, *arguments = self.arguments("mcp")
        return {"command": program, "args": arguments}

    def hook(self, *options: str, moment: str = "") -> str:
        """Return a hook's command line, for the shell that the client uses on this system."""
        if not self.windows:
            # Any login shell reads this alike. Had the script gone, sh's status 2 would block.
            start = """sh -c 'if [ -f "$0" ]; then . "$0"; fi'"""
            return " ".join([start, self._spelled(), "hook", self._flag, *options])
        program, *words = self.arguments("hook", *options)
        tells = moment == self._client.TELLS_AT
        if self._client.WINDOWS_SHELL == "bash":
            fallback = f"printf %s {shlex.quote(self._gone())}" if tells else "true"
            return shlex.join([program.replace("\\", "/"), *words]) + f" || {fallback}"
        # Windows PowerShell 5.1 has no ||, and takes a quoted path without & for a string.
        command = " ".join(map(_powershell, [program, *words]))
        fallback = _powershell(self._gone()) if tells else ""
        return f"try {{ & {command} }} catch {{ {fallback} }}; exit 0"

    def handlers(self, *extra_events: str, per_second: int = 1) -> Handlers:
        """Return the hooks for the client's events. Time-outs are in the client's own unit."""
        handlers: Handlers = {}
        for event in [*self._client.MOMENTS, *extra_events]:
            moment = self._client.MOMENTS.get(event, "")
            timeout = {STOP: 60 + LONGEST_WAIT, EDIT: _EDIT_SECONDS}.get(moment, 60) * per_second
            handler = {"type": "command", "command": self.hook(moment=moment), "timeout": timeout}
            handlers[event] = {"hooks": [handler]}
            if moment == EDIT:
                handlers[event]["matcher"] = self._client.edit_matcher()
        return handlers

    def waker(self) -> dict[str, Any]:
        """Return the hook that sleeps in the background, and whose status 2 is meant."""
        return {"type": "command", "command": self.hook("--waker"), "timeout": WAKE_SECONDS + 60}

    def plugin(self) -> bytes:
        """Return the client's plugin, with what it needs to call us."""
        commands = {door: self.arguments(door) for door in ("hook", "mcp")}
        head = f"// Written by agenvo connect.\nconst COMMANDS = {json.dumps(commands)};\n"
        tools, timeout = self._client.edit_matcher(), _EDIT_SECONDS * 1000
        head += f"const EDITS = {{ tools: /{tools}/, timeout: {timeout} }};\n"
        files = (f"clients/plugins/{name}.js" for name in ("hook", self._client.NAME))
        return b"\n".join([head.encode(), *map(installation.resource, files)])

    def _spelled(self) -> str:
        """The script's path for a shell. People keep their settings in git, for many machines."""
        home = os.environ.get("HOME", "")
        if len(home) > 1 and is_within(self.path, home):
            return "~/" + shlex.quote(os.path.relpath(self.path, home))
        return shlex.quote(self.path)

    def _gone(self) -> str:
        text = (
            "agenvo: no messages can be delivered: its program no longer runs; "
            f"install it again, and run agenvo connect {self._client.NAME}"
        )
        return json.dumps(self._client.notice(text))


def _powershell(word: str) -> str:
    """Quote a word. PowerShell takes curly apostrophes for straight ones."""
    return "'" + "".join(c * 2 if c in "'\u2018\u2019\u201a\u201b" else c for c in word) + "'"
