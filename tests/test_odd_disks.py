"""The promise on slow disks, and where a rename is not what POSIX says."""

import errno
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from crowd import run_crowd
from support import Running, actor, agenvo, eventually, everything, lines, posix, refused

from agenvo import Room, StoreError
from agenvo.store.local import access, folder, order, staged

linux = pytest.mark.skipif(sys.platform != "linux", reason="the emulation needs /proc")


@pytest.mark.parametrize("calls", [["write"], ["fsync"], ["write", "replace", "fsync"]], ids=str)
@pytest.mark.long
def test_four_says_finish_where_each_step_outlasts_the_lease(room, calls):
    Room(room).say("a", "first")

    def say(number):
        command = actor(slow=[0.24, calls], lease=0.2, skew=-number)
        return lines(agenvo("say", room, "--as", "a", number, command=command))

    with ThreadPoolExecutor(4) as pool:
        said = sorted(pool.map(say, range(4)), key=lambda each: each[0]["id"])
    assert everything(room) == ["first", *(each["body"] for (each,) in said)]


def test_nobody_waits_for_a_body_that_is_being_written(room, monkeypatch):
    Room(room).say("a", "first")
    with Running("say", room, "--as", "slow", "late", command=actor(slow=[600, ["write"]])):
        eventually(lambda: list(room.glob(".agenvo/staged.*")))
        monkeypatch.setattr(time, "sleep", lambda _: pytest.fail("it waited"))
        Room(room).say("a", "second")
        monkeypatch.undo()
    assert everything(room) == ["first", "second"]


def test_writer_whose_turn_is_slow_asks_for_longer_until_it_lands(room, monkeypatch):
    """Only its listing is slow, and a quick writer takes every token that is overdue."""
    Room(room).say("a", "first")
    real = order.Voucher.list_room
    monkeypatch.setattr(order, "LEASE_SECONDS", 0.1)
    monkeypatch.setattr(order, "_MOST_TRIES", 8)
    monkeypatch.setattr(order.Voucher, "list_room", lambda it: time.sleep(0.5) or real(it))
    with Running(room, "quick", command=actor(says=10**6, pause=0.01, lease=0.1)):
        eventually(lambda: len(everything(room)) > 1)
        Room(room).say("slow", "landed")
    assert everything(room).count("landed") == 1


def test_say_that_never_gets_a_turn_gives_up(room, monkeypatch):
    Room(room).say("a", "first")
    monkeypatch.setattr(order.token, "swap", lambda *_: False)
    monkeypatch.setattr(order, "PATIENCE_SECONDS", 0.3)
    with pytest.raises(StoreError, match=r"got no turn .* nothing was stored; try again"):
        Room(room).say("a", "second")
    assert everything(room) == ["first"] and not list(room.glob(".agenvo/staged.*"))


def test_say_whose_file_can_never_be_found_gives_up(room, monkeypatch):
    def too_long(*_):
        raise FileNotFoundError(errno.ENOENT, "as a long path is on Windows")

    monkeypatch.setattr(staged.Staged, "move_into", too_long)
    monkeypatch.setattr(order, "_MOST_TRIES", 5)
    with pytest.raises(StoreError, match="lost 5 times"):
        Room(room).say("a", "hi")


def test_say_on_a_disk_that_does_not_answer_ends(room):
    done = agenvo("say", room, "--as", "a", "hi", command=actor(slow=[600, ["write"]], hung=1))
    refused(done, 1, room, "has not answered")


def test_file_of_a_killed_writer_is_cleared_once_it_is_old(room):
    Room(room).say("a", "first")
    old, recent = room / ".agenvo/staged.old", room / ".agenvo/staged.recent"
    old.touch(), recent.touch()
    os.utime(old, (time.time() - 3600,) * 2)
    Room(room).say("a", "second")
    assert list(room.glob(".agenvo/staged.*")) == [recent]


@posix
def test_file_system_that_keeps_no_modes_is_refused_without_a_trace(room, monkeypatch):
    Room(room).say("a", "first")
    monkeypatch.setattr(access, "_as_closed_as", lambda *_: False)
    with pytest.raises(StoreError, match=r"does not keep the owner and mode .* agenvo serve"):
        Room(room).say("a", "second")
    assert [path.name for path in room.glob(".*")] == [".agenvo"]


@linux
@pytest.mark.long
def test_eight_writers_where_two_renames_of_one_name_both_succeed(room):
    assert run_crowd(room, 40, 10, by_handle=0.004)


@posix
@pytest.mark.parametrize("chance", [0.2, 1])
def test_rename_that_reports_failure_but_happened_stores_once(room, chance):
    assert run_crowd(room, 10, 10, lost_replies=chance)


@posix
def test_repeated_say_syncs_the_message_that_it_finds(room, monkeypatch):
    first = Room(room).say("a", "first")
    said = Room(room).say("a", "second")
    synced = []
    monkeypatch.setattr(folder.Folder, "sync", lambda it: synced.append(it.path))
    assert Room(room).say("a", "second", unless_said_after=first.id) == said
    assert synced == [str(room)]


@pytest.fixture(scope="module")
def release_1(tmp_path_factory):
    """A directory from which release 1.0.0 can be imported."""
    from support import ROOT, missing

    path = tmp_path_factory.mktemp("release") / "1.zip"
    command = ["git", "archive", "-o", path, "d8784dd", "agenvo"]
    if subprocess.run(command, cwd=ROOT, capture_output=True).returncode:
        missing("this project's git history")
    return path


def test_writers_of_release_1_keep_order_beside_ours(room, release_1):
    code = f"import sys; sys.path.insert(0, {json.dumps(str(release_1))}); import agenvo, time\n"
    code += "assert agenvo.__file__.startswith(sys.path[0])\n"
    code += "for _ in range(150): agenvo.Room(sys.argv[1]).say('old', 'old'); time.sleep(0.002)"
    with Running("-c", code, room, command=[sys.executable]) as old:
        eventually(room.exists)
        assert run_crowd(room, 30, 10)
        assert old.wait() == 0, old.errors
    assert everything(room).count("old") == 150
