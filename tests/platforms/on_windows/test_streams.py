"""Consoles, pipes and child processes on Windows."""

import _winapi
import json
import subprocess
import sys
from pathlib import Path

import pytest
from sessions import EVENTS
from support import COMMAND, Running, agenvo, bodies, eventually, everything, place, refused

from agenvo import Room

TEXT = "naïve €ж"
ENTER, END_OF_INPUT = "\r", "\x1a\r"


def on_console(*arguments, typed=""):
    console = [sys.executable, str(Path(__file__).with_name("console.py")), typed, *COMMAND]
    done = agenvo(*arguments, command=console, creationflags=subprocess.CREATE_NO_WINDOW)
    assert done.returncode == 0, done.err
    return done.out


@pytest.mark.parametrize("body", [TEXT, "€" * 20_001], ids=["short", "long"])
def test_console_shows_any_text(room, body):
    Room(room).say("a", body)
    assert json.loads(on_console("hear", room, "--as", "b"))["body"] == body


def test_text_typed_on_a_console_is_stored(room):
    on_console("say", room, "--as", "a", "--stdin", typed=TEXT + ENTER + END_OF_INPUT)
    assert everything(room) == [TEXT + "\r\n"]


def test_event_typed_on_a_console_is_understood(room, tmp_path):
    event = json.dumps({**EVENTS["claude"]["PostToolUse"], "tool_name": TEXT}, ensure_ascii=False)
    on_console("hook", room, "--as", "a", "--audit", tmp_path / "audit", typed=event + ENTER)
    assert TEXT in everything(tmp_path / "audit")[0]


def test_errors_are_utf8_in_a_pipe_and_readable_on_a_console():
    refused(agenvo(TEXT), 2, TEXT)
    assert TEXT in on_console(TEXT)


@pytest.mark.parametrize("options, status", [(["--follow"], 0), ([], 1)])
def test_closed_pipe_ends_hear_quietly_and_loses_nothing(room, tmp_path, options, status):
    place(room, "unread")
    hear = ["hear", room, "--as", "b", "--cursor", tmp_path / "cursor"]
    with subprocess.Popen([sys.executable, "-c", ""], stdin=subprocess.PIPE) as reader:
        reader.wait()
        done = agenvo(*hear, *options, stdout=reader.stdin)
    assert (done.returncode, done.err) == (status, "")
    assert bodies(agenvo(*hear)) == ["unread"]


@pytest.mark.parametrize("how", ["success", "timeout", "killed"])
def test_command_and_its_children_end_with_the_turn(room, tmp_path, how):
    """As npm installs a client: a .cmd file starts a program, which starts others."""
    (tmp_path / "client.cmd").write_text(f'@"{sys.executable}" client.py')
    (tmp_path / "client.py").write_text(
        "import os, subprocess, sys, time\n"
        "sleep = [sys.executable, '-c', 'import time; time.sleep(200)']\n"
        "child = subprocess.Popen(sleep, stdout=subprocess.DEVNULL, stdin=subprocess.DEVNULL)\n"
        "os.mkdir(f'pid.{child.pid}')\n"
        "while not os.path.exists('done'): time.sleep(0.01)\n"
    )
    place(room)
    seconds = 12 if how == "timeout" else 99
    options = ["--from-start", "--once", "--retries", 0, "--timeout", seconds]
    command = ["run", room, "--as", "bot", *options, "--", tmp_path / "client.cmd"]
    with Running(*command, cwd=tmp_path) as runner:
        (note,) = eventually(lambda: list(tmp_path.glob("pid.*")), 60)
        child = _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, int(note.suffix[1:]))
        if how == "success":
            (tmp_path / "done").touch()
        elif how == "killed":
            runner.process.kill()
        assert runner.wait() == (how != "success")
        assert _winapi.WaitForSingleObject(child, 20_000) == _winapi.WAIT_OBJECT_0
    _winapi.CloseHandle(child)
