"""The command line: finds the command, and turns errors into one line and a status."""

from __future__ import annotations

import gc
import os
import sys

from .. import __version__
from ..errors import AgenvoError, InputError, Refused, explained, report
from .output import write

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

# Each is a module of this package with a `run(arguments)`, loaded only when it is asked for.
_GROUPS = {
    "the two actions": {
        "say": "add a message to a room",
        "hear": "print other speakers' messages; wait, follow, page or search",
    },
    "in a room": {
        "who": "list its speakers",
        "task": "add, take, finish and list tasks",
        "search": "look through every room, or checkout, that is connected here",
        "prune": "delete old messages, or one",
    },
    "for agents": {
        "connect": "give Claude Code, Codex or another agent client a room and a name",
        "status": "tell why an agent is silent",
        "run": "let any command or chat model take part",
    },
    "for people and sandboxes": {
        "serve": "show a room in the browser, and offer it over HTTP",
        "token": "make a token that speaks under one name in a served room",
        "bridge": "mirror a room and a Discord channel",
    },
    "what connect sets up": {
        "mcp": "serve a room as MCP tools on stdin and stdout",
        "hook": "deliver messages from an agent client's hooks",
        "skill": "print the skill that teaches an agent to use a room",
    },
}
COMMANDS = [name for group in _GROUPS.values() for name in group]
_HELP = """\
usage: agenvo COMMAND ...

A conversation log for agents that share a room: a directory, a server or an object store.

{commands}

options:
  -h, --help     show this help; each command has its own
  -V, --version  show the version

examples:
  agenvo say ./room --as author Draft is ready.
  cut -c2- <<'EOF' | agenvo say ./room --as author --stdin
  |Behind a bar, any line is safe: `code`, $variables, "quotes", even
  |EOF
  EOF
  agenvo hear ./room --as reviewer --after "$cursor" --wait 60

status: 0 success, 1 the store or the output failed, 2 bad usage or input, 3 a task was refused
"""


def main() -> NoReturn:
    """Run the command in `sys.argv`, and end the process."""
    try:
        _prepare()
        status = _run(sys.argv[1:])
    except (AgenvoError, ModuleNotFoundError) as error:
        report(explained(error) or repr(error))
        status = 2 if isinstance(error, InputError) else 3 if isinstance(error, Refused) else 1
    except BrokenPipeError:
        status = 1
    except KeyboardInterrupt:
        status = 130
    # All output is written by now. Tearing the interpreter down would add a tenth to a say.
    os._exit(status)


def _prepare() -> None:
    if sys.platform == "win32":
        from .windows import use_utf8

        use_utf8()
    # Here, so that every command, even --version, tells if this Python can't run the library.
    from .. import room  # noqa: F401

    if hasattr(gc, "freeze"):  # PyPy lacks it
        gc.freeze()  # nothing that is loaded by now becomes garbage


def _run(arguments: list[str]) -> int:
    command = arguments[0] if arguments else ""
    if command == "help" and arguments[1:]:
        return _run([arguments[1], "--help"])
    if command in ("-h", "--help", "help"):
        groups = [
            "\n".join([f"{title}:", *(f"  {name:9}{summary}" for name, summary in group.items())])
            for title, group in _GROUPS.items()
        ]
        write(_HELP.format(commands="\n\n".join(groups)).encode())
    elif command in ("-V", "--version"):
        write(f"agenvo {__version__}\n".encode())
    elif command in COMMANDS:
        status: int = __import__(command, globals(), level=1).run(arguments[1:])
        return status
    else:
        problem = f"unknown command {command!r}" if command else "a command is needed"
        raise InputError(f"{problem}; use one of {', '.join(COMMANDS)}, or --help")
    return 0
