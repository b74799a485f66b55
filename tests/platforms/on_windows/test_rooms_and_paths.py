"""Rooms and state on Windows: under a race, at long paths, and for other accounts."""

import os
import sys
from pathlib import Path

import pytest
from crowd import run_crowd
from support import agenvo, bodies, framed, lines

from agenvo import Room

LIMITED = [sys.executable, str(Path(__file__).with_name("short_paths.py"))]


def padded(folder, length):
    """Return a path of this length in the folder."""
    rest = length - len(str(folder)) - 2
    return folder / ("x" * (rest // 2)) / ("x" * (rest - rest // 2))


def limited(*arguments, **options):
    done = agenvo(*arguments, command=LIMITED, **options)
    assert (done.returncode, done.err) == (0, ""), done.err
    return done


def test_eight_writers_lose_and_double_nothing(room):
    assert run_crowd(room, 10, skew=10) == [80] * 3


@pytest.mark.parametrize("length", [200, 300])  # too long only with our names, and by itself
def test_room_at_a_long_path(tmp_path, length):
    room = padded(tmp_path, length)
    for body in ("one", "two"):
        limited("say", room, "--as", "a" * 60, body)
    assert bodies(limited("hear", room, "--as", "b")) == ["one", "two"]


@pytest.mark.parametrize("length", [255, 300])
def test_cursor_at_a_long_path(room, tmp_path, length):
    Room(room).say("a", "once")
    hear = ["hear", room, "--as", "b", "--cursor", padded(tmp_path, length)]
    assert [bodies(limited(*hear)) for _ in range(2)] == [["once"], []]


@pytest.mark.parametrize("length", [163, 200, 300])  # the first is the longest that stays plain
def test_state_and_cache_at_a_long_path(room, tmp_path, length):
    home = str(padded(tmp_path, length))
    env = {"XDG_STATE_HOME": home, "XDG_CACHE_HOME": home}
    Room(room).say("a", "question", to="b")
    page = limited("hear", room, "--as", "b", "--inbox", env=env).out
    assert [entry["body"] for entry in framed(page)] == ["question"]
    assert limited("hear", room, "--as", "b", "--inbox", env=env).out == ""
    assert lines(limited("who", room, env=env))
    kept = Path("\\\\?\\" + home, "agenvo")
    assert list(kept.glob("*.names/*")) and list(kept.glob("*.roster*"))


def test_no_folder_of_a_room_is_closed_to_other_accounts(room, monkeypatch):
    """Windows gives a folder of mode 0o700 an owner-only ACL, and ignores any other mode."""
    real, modes = os.mkdir, []

    def mkdir(path, mode=0o777, **options):
        modes.append(mode)
        real(path, mode, **options)

    room.mkdir()
    monkeypatch.setattr(os, "mkdir", mkdir)
    Room(room).say("a", "hi")
    assert modes and 0o700 not in modes
