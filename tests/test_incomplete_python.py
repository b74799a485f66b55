"""A Python that lacks a standard module is told so in one line, by whichever part needs it."""

import json
import subprocess
import sys

import pytest
from sessions import EVENTS
from support import ROOT, agenvo, refused
from test_mcp import call

import agenvo as library
from agenvo import Room


def without(module, then="from agenvo.cli import main; main()"):
    code = f"import sys; sys.path.insert(0, {str(ROOT)!r}); sys.modules[{module!r}] = None; {then}"
    return [sys.executable, "-c", code]


@pytest.mark.parametrize(
    "module, arguments",
    [("json", ["--version"]), ("argparse", ["say"]), ("secrets", ["serve"]), ("shutil", ["run"])],
)
def test_command_names_the_module_and_what_to_install(module, arguments):
    refused(agenvo(*arguments, command=without(module)), 1, f"module {module};", "install python3")


def test_hook_names_it_and_still_exits_0(room):
    event = json.dumps(EVENTS["claude"]["PostToolUse"])
    refused(agenvo("hook", room, "--as=a", stdin=event, command=without("select")), 0, "select;")


def test_mcp_tool_names_it(room):
    Room(room).say("alice", "hi")
    request = json.dumps(call(1, "say", body="hi", to=["alicia"]))
    done = agenvo("mcp", room, "--as=a", stdin=request, command=without("difflib"))
    assert "module difflib;" in done.out


def test_library_raises_the_import_error_itself():
    done = subprocess.run(without("json", "from agenvo import Room"), capture_output=True)
    assert done.stderr.splitlines()[-1].startswith(b"ModuleNotFoundError")


def test_library_lists_and_has_all_of_its_names_and_no_other():
    assert all(name in dir(library) and hasattr(library, name) for name in library.__all__)
    assert not hasattr(library, "Hall")
