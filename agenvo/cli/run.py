"""agenvo run."""

from __future__ import annotations

import argparse
import shutil
from contextlib import ExitStack
from functools import partial

from ..doors.runner import Runner
from ..doors.runner.command import Command
from ..doors.runner.respondent import Respondent
from ..doors.runner.worker import Worker
from ..errors import InputError
from ..inbox import Inbox
from ..inbox.brake import MAX_TURNS
from ..tasks import LEASE_SECONDS
from .parser import Parser, open_room, text
from .say import read_text
from .seat import add_seat, own_speaker

_MAX_STEPS, _STEP_SECONDS = 20, 300
_EXAMPLES = """\
  agenvo run ./room --as reviewer --prompt reviewer.md -- claude -p
  agenvo run ./room --as tester --once -- codex exec --skip-git-repo-check -
  agenvo run ./room --as worker --tasks -- claude -p
  agenvo run ./room --as helper --model ollama:qwen3 --tools mcp.json
"""


def run(arguments: list[str]) -> int:
    if arguments and arguments[0].startswith("--keep="):  # the runner starts us so for each turn
        from ..doors.runner.keeper import keep

        return keep(int(arguments[0].partition("=")[2]), arguments[1:])
    parser = Parser(
        "run",
        "ROOM --as SPEAKER [options] (-- COMMAND... | --model SPEC)",
        "Wait for a message that calls on the speaker, pipe the new messages to COMMAND,\n"
        "and say what it prints as one reply to those who asked. No output means no reply.\n"
        "With --tasks, take tasks instead, and finish each with what COMMAND prints.\n"
        "With --model, call a model's chat-completions API in place of a command. The\n"
        "providers are openai, anthropic, gemini, nim and ollama, with their usual variables for\n"
        "keys, such as OPENAI_API_KEY. A URL's key is AGENVO_MODEL_KEY.",
        _EXAMPLES,
    )
    add_seat(parser)
    parser.value(
        "command", kind=str, nargs="*", default=[], metavar="COMMAND", help="run with no shell"
    )
    parser.flag("--tasks", help="be a worker: take tasks, and finish each with COMMAND's output")
    parser.seconds("--lease", None, f"with --tasks: see task take ({LEASE_SECONDS})")
    parser.flag("--once", help="take at most one turn, without waiting")
    parser.value("--prompt", kind=str, metavar="FILE", help="a role, put before the messages")
    parser.count("--context", 0, "earlier messages to add")
    parser.count("--max-turns", MAX_TURNS, "turns to take before ending", least=1)
    parser.count("--retries", 2, "further tries when the command or the model fails")
    parser.seconds("--timeout", 1800, "how long one try may take")
    _add_model(parser)
    args = parser.parse(arguments)
    _check_respondent(parser, args)
    if args.tasks and (args.context or args.from_start or args.cursor is not None):
        parser.error(
            "a worker hears no messages, so leave out --context, --cursor and --from-start"
        )
    if args.lease is not None and not args.tasks:
        parser.error("--lease goes with --tasks")
    role = "" if args.prompt is None else read_text(args.prompt).strip()
    inbox = Inbox(open_room(args.room), own_speaker(args), args.cursor, from_start=args.from_start)
    inbox.room.check_speaker(inbox.speaker)
    with ExitStack() as ending:
        respondent: Respondent
        if args.models:
            from .model import open_model

            respondent, role = open_model(args, role, inbox, ending)
        elif program := shutil.which(args.command[0]):
            respondent = Command([program, *args.command[1:]])
        else:
            raise InputError(f"there is no program {args.command[0]!r}; check its name and PATH")
        runner: Runner | Worker
        if args.tasks:
            lease = LEASE_SECONDS if args.lease is None else args.lease
            runner = Worker(inbox, respondent, role, args.timeout, args.retries, lease)
        else:
            runner = Runner(inbox, respondent, role, args.context, args.timeout, args.retries)
        runner.run(args.max_turns, args.once)
    return 0


def _add_model(parser: Parser) -> None:
    # They share one list, which keeps their order.
    for option, metavar, told in (
        ("model", "SPEC", "PROVIDER:MODEL or URL#MODEL; repeat it for fallbacks"),
        ("key-command", "COMMAND", "it prints the key of the --model before it"),
    ):
        kind = partial(_tagged, option)
        parser.value(
            f"--{option}", dest="models", kind=kind, repeat=True, metavar=metavar, help=told
        )
    parser.value("--tools", kind=str, repeat=True, metavar="FILE", help="MCP servers for the model")
    parser.count("--max-steps", _MAX_STEPS, "rounds of tool calls in one turn")
    parser.seconds("--step-timeout", _STEP_SECONDS, "how long one request or tool may take")


def _tagged(option: str, argument: str) -> tuple[str, str]:
    return option, text(argument)


def _check_respondent(parser: Parser, args: argparse.Namespace) -> None:
    if any(option == "model" for option, _ in args.models):
        if args.command:
            parser.error("give either --model or a command")
    elif (
        args.models
        or args.tools
        or (args.max_steps, args.step_timeout) != (_MAX_STEPS, _STEP_SECONDS)
    ):
        parser.error("--key-command, --tools, --max-steps and --step-timeout go with --model")
    elif not args.command:
        parser.error("give a command after --, or --model")
    elif parser.literal < len(args.command):
        parser.error("put -- before the command")
