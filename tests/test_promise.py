"""Every acknowledged message is heard exactly once: under load, and under faults."""

import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from crowd import run_crowd
from support import COMMAND, actor, agenvo, bodies, everything, fill, lines, place, posix, refused

from agenvo import Room, ids
from agenvo.store.local import folder, hints, order


@pytest.mark.long
@pytest.mark.parametrize("skew", [0, 10])
@pytest.mark.parametrize("by_command", [False, True])
def test_eight_writers_lose_and_double_nothing(room, skew, by_command):
    assert run_crowd(room, 8 if by_command else 250, skew, by_command)


def test_eight_writers_without_directory_handles(room):
    assert run_crowd(room, 40, 10, no_handles=True)


@pytest.mark.long
def test_eight_writers_in_a_bucket(minio):
    assert run_crowd(minio.room(), 12, skew=10)


@pytest.mark.long
def test_eight_writers_behind_a_bad_network(relay):
    relay.set(**{"drop": 0.08, "409": 0.08, "503": 0.05})
    assert run_crowd(relay.room(), 6, skew=10)


def test_listing_that_misses_an_older_name_is_not_trusted(room, monkeypatch):
    older = place(room, "older").name
    place(room, "newer")
    real, missed = folder.Folder.names, [older]

    def names(self):
        skipped = missed.pop() if missed else None
        return [name for name in real(self) if name != skipped]

    monkeypatch.setattr(folder.Folder, "names", names)
    assert bodies(Room(room).hear("r")) == ["older", "newer"]


def test_second_listing_is_bounded_by_the_first(room, monkeypatch):
    place(room, "first")
    real, calls = folder.Folder.names, []

    def names(self):
        calls.append(None)
        if len(calls) != 2:
            return real(self)
        missed, _ = place(room, "missed"), place(room, "seen")
        return [name for name in real(self) if name != missed.name]

    monkeypatch.setattr(folder.Folder, "names", names)
    assert bodies(Room(room).hear("r")) == ["first"]


@posix
def test_message_is_synced_then_published_then_the_room_is_synced(room, monkeypatch):
    Room(room).say("a", "first")
    real, events = os.fsync, []

    def fsync(fd):
        is_room = os.path.samestat(os.fstat(fd), os.stat(room))
        events.append(("room" if is_room else "file", len(list(room.glob("*.json")))))
        real(fd)

    monkeypatch.setattr(os, "fsync", fsync)
    Room(room).say("a", "second")
    assert events == [("file", 1), ("room", 2)]


class Listener:
    """The documented loop."""

    def __init__(self, location):
        self.room, self.heard = Room(location, warn=pytest.fail), []

    def catch_up(self):
        self.heard += self.room.hear("listener", self.heard[-1].id if self.heard else None)
        return [body for body in bodies(self.heard) if not body.startswith("old")]


def at_every_step(new_room, fault, meanwhile=lambda location: None, **conditions):
    """Stop a writer before each step of a say in turn, while another speaks and one listens."""

    def trial(step):
        location = new_room(step)
        listener = Listener(location)
        before = listener.catch_up()
        stopped = actor(fault=fault, step=step, skew=-5, **conditions)
        command = [*stopped, "say", location, "--as", "v", "victim"]
        with subprocess.Popen(command, 0, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as victim:
            try:
                if victim.stderr.readline() != b"reached\n":
                    assert victim.wait() == 0
                    return False
                if fault == "pause":
                    os.waitid(os.P_PID, victim.pid, os.WSTOPPED)
                else:
                    victim.wait()
                meanwhile(location)
                listener.catch_up()
                Room(location).say("other", "meanwhile")
                assert "meanwhile" in listener.catch_up()
                victim.send_signal(signal.SIGCONT)
                error = victim.communicate(timeout=60)[1].decode()
            finally:
                victim.kill()
        Room(location).say("other", "afterwards")
        heard = listener.catch_up()
        assert bodies(listener.heard) == everything(location), step
        assert [body for body in heard if body != "victim"] == [*before, "meanwhile", "afterwards"]
        if fault == "pause" or victim.returncode == 0:
            assert (victim.returncode, heard.count("victim")) == (0, 1), (step, error)
        elif fault == "full":
            assert victim.returncode == 1 and "No space" in error and error.count("\n") == 1
            assert heard.count("victim") == ("may not be on disk" in error), (step, error)
        assert heard.count("victim") <= 1
        return True

    steps, width = 0, 8
    with ThreadPoolExecutor(width) as pool:
        while steps % width == 0:
            reached = sum(pool.map(trial, range(steps + 1, steps + width + 1)))
            steps += reached
            if not reached:
                break
    return steps


def directories(tmp_path, kind):
    def new_room(step):
        location = str(tmp_path / f"room{step}")
        if kind == "large":
            fill(location, hints.SMALL + 10)
        if kind != "new":
            Room(location).say("other", "before")
        return location

    return new_room


@pytest.mark.long
@posix
@pytest.mark.parametrize("kind", ["new", "used", "large"])
@pytest.mark.parametrize("fault", ["kill", "pause", "full"])
def test_writer_stopped_at_every_step(tmp_path, kind, fault):
    assert at_every_step(directories(tmp_path, kind), fault) >= 12
    for room in tmp_path.glob("room*"):
        hidden = [p.name.split(",")[0] for p in room.rglob("*") if p.parent != room]
        left = ("tail.", "trail.", *["staged."] * (fault == "kill"))
        assert sorted(name for name in hidden if not name.startswith(left)) == [
            "free",
            "made",
            "order",
        ]
        assert [path.name for path in room.glob(".*")] == [".agenvo"]


@pytest.mark.long
@pytest.mark.skipif(sys.platform != "linux", reason="the emulation needs /proc")
def test_writer_paused_inside_a_rename_by_handle(tmp_path):
    assert at_every_step(directories(tmp_path, "large"), "pause", by_handle=0) >= 12


def token_of(location):
    return [path for path in location.glob(".agenvo/order/*") if "," in path.name]


def replace_with_file(path):
    shutil.rmtree(path)
    path.write_text("junk")


DAMAGE = {
    "deleted": lambda room: shutil.rmtree(room / ".agenvo"),
    "moved": lambda room: (room / ".agenvo").rename(room.with_name("moved-" + room.name)),
    "a file": lambda room: replace_with_file(room / ".agenvo"),
    "order a file": lambda room: replace_with_file(room / ".agenvo/order"),
    "no token": lambda room: token_of(room)[0].unlink(),
    "garbled token": lambda room: token_of(room)[0].rename(room / ".agenvo/order/free,x,y"),
    "two tokens": lambda room: (room / ".agenvo/order/free,1,").touch(),
    "junk": lambda room: (room / ".agenvo/order/a/b").mkdir(parents=True),
}


@posix
@pytest.mark.parametrize("damage", DAMAGE)
def test_hidden_state_damaged_at_every_step(tmp_path, damage):
    def meanwhile(location):
        DAMAGE[damage](tmp_path / location)

    assert at_every_step(directories(tmp_path, "used"), "pause", meanwhile) >= 12


@posix
@pytest.mark.parametrize("fault", ["kill", "pause"])
@pytest.mark.parametrize("used", [False, True])
def test_writer_stopped_after_every_request(minio, fault, used):
    from s3 import holding

    rooms = []

    def new_room(_):
        rooms.append(location := minio.room())
        if used:
            Room(location).say("other", "before")
        return location

    assert at_every_step(new_room, fault) == (6 if used else 10)
    for location in rooms:
        assert not [path for path in holding(location, "body") if path.startswith("~")]


def test_nobody_waits_two_seconds_for_a_stopped_writer(room, monkeypatch):
    Room(room).say("a", "first")
    token_of(room)[0].rename(room / ".agenvo/order/busy,dead,")
    clock = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    monkeypatch.setattr(time, "sleep", lambda seconds: clock.append(clock.pop() + seconds))
    Room(room).say("a", "second")
    assert 0 < clock[0] < 2


def test_claim_on_a_file_cut_short_by_a_power_cut_is_dropped(room, monkeypatch):
    monkeypatch.setattr(order, "LEASE_SECONDS", 0.01)
    Room(room).say("a", "first")
    name = f"{ids.mint()}.a.json"
    (room / ".agenvo/order" / name).write_bytes(b'{"version":1,')
    token_of(room)[0].rename(room / f".agenvo/order/claim,,{name}")
    Room(room).say("a", "second")
    assert everything(room) == ["first", "second"]


def test_really_full_disk(tmp_path, mount):
    script = 'mount -t tmpfs -o size=64k none "$0" && "$@" say "$0/r" --as a first && '
    script += '{ "$@" say "$0/r" --as a - ; echo "status $?" >&2; } && '
    script += '"$@" say "$0/r" --as a second && "$@" hear "$0/r" --as b'
    done = agenvo(*COMMAND, command=[*mount, "sh", "-c", script, tmp_path], stdin="x" * 200_000)
    assert bodies(done) == ["first", "second"] * 2
    assert "No space left" in done.err and "status 1" in done.err


def test_deleting_a_message_removes_its_text(room):
    fill(room, hints.SMALL + 10)
    said = Room(room).say("a", "swordfish")
    lines(agenvo("hear", room, "--as", "b"))
    next(room.glob(f"{said.id}*")).unlink()
    assert not any(b"swordfish" in p.read_bytes() for p in room.rglob("*") if p.is_file())
    assert "swordfish" not in everything(room)


def test_room_that_is_a_file(room):
    room.write_text("precious")
    refused(agenvo("say", room, "--as", "a", "hi"), 1, room, "directory")
    refused(agenvo("hear", room, "--as", "a"), 1, room, "directory")
    assert room.read_text() == "precious"
