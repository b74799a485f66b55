"""The hints that keep a large room cheap never hide a message."""

import os
import shutil
import time
from types import SimpleNamespace

import pytest
from support import agenvo, bodies, eventually, fill, id_at, place

from agenvo import Room
from agenvo.doors.runner import Runner
from agenvo.inbox import Inbox
from agenvo.store.local import hints
from agenvo.store.local.folder import Folder


@pytest.fixture
def old(room):
    return fill(room, hints.KEPT + 200)


@pytest.fixture
def listings(room, monkeypatch):
    """Gains an entry each time the room is listed."""
    real, calls = Folder.names, []

    def names(self, fresh=True):
        calls.extend([None] * (self.path == str(room)))
        return real(self)

    monkeypatch.setattr(Folder, "names", names)
    return calls


def settle(room, after, listings):
    def quiet():
        listings.clear()
        return not list(Room(room).hear("me", after)) and not listings

    eventually(quiet)


def stop_the_clock(monkeypatch, room):
    """Play a coarse file system: every change from now on falls into one tick."""
    real, tick = Folder.stat, (time.time_ns() // 10**9 + 1) * 10**9
    fields = ("st_mode", "st_uid", "st_gid", "st_ino", "st_dev", "st_atime_ns", "st_size")

    def stat(self, name=""):
        status = real(self, name)
        if name:
            return status
        set_back = status.st_mtime_ns != status.st_ctime_ns
        copy = {field: getattr(status, field) for field in fields} | {"st_size": 0}
        return SimpleNamespace(**copy, st_ctime_ns=tick, st_mtime_ns=tick - 10**9 * set_back)

    def utime(path, ns):
        real_utime(path, ns=(ns[0], ns[1] - 10**10))

    real_utime = os.utime
    monkeypatch.setattr(Folder, "stat", stat)
    monkeypatch.setattr(os, "utime", utime)


def forbidden(*_, **__):
    raise PermissionError


def test_speaker_who_is_not_the_owner_need_not_list_once_the_clock_has_moved(
    room, old, listings, monkeypatch
):
    real = hints._settled_stamp
    monkeypatch.setattr(os, "utime", forbidden)
    monkeypatch.setattr(hints, "_UNHURRIED_SECONDS", 5)
    monkeypatch.setattr(hints, "_settled_stamp", lambda *given: time.sleep(0.03) or real(*given))
    for _ in range(5):
        Room(room).say("me", "hi")
    assert len(listings) == 1
    future = place(room, message_id=id_at(600)).name
    assert Room(room).say("me", "reply").id > future


def test_quiet_hear_and_say_do_not_list(room, old, listings):
    Room(room).say("me", "first")
    listings.clear()
    for _ in range(20):
        Room(room).say("me", "my own, after my cursor")
    assert len(listings) < 10  # a say that the scheduler interrupts leaves no stamp
    settle(room, old[-1], listings)
    assert bodies(Room(room).hear("me", last=2)) == [f"old {len(old) - n}" for n in (2, 1)]
    assert len(list(Room(room).hear("me", old[-500]))) == 499
    assert not listings


def test_runner_does_not_list_the_room_to_know_who_asked(room, old, monkeypatch):
    (inbox := Inbox(Room(room), "bot")).open()
    Room(room).say("newcomer", "ping", to="bot")
    monkeypatch.setattr(Room, "view", lambda *_: pytest.fail("it worked out a view"))
    respondent = SimpleNamespace(has_shell=True, said=(), answer=lambda *_: "pong")
    Runner(inbox, respondent, role="", context=0, timeout=60, retries=0).run(1, once=True)
    assert [each.to for each in Room(room).hear("newcomer", last=1)] == [("newcomer",)]


def test_what_is_older_than_the_hint_is_still_heard(room, old, listings):
    settle(room, old[-1], listings)
    opened = Room(room)
    for start in (0, 198, 199, 200, 201):
        assert [m.id for m in opened.hear("me", old[start])] == old[start + 1 :]
    assert [m.id for m in opened.hear("me", last=1100)] == old[-1100:]
    assert [m.id for m in opened.hear("me", last=5, before=old[202])] == old[197:202]
    assert bodies(opened.hear("me", last=1, grep="old 7", before=old[70])) == ["old 7"]
    assert bodies(opened.hear("me", last=9, grep="old 0")) == ["old 0"]
    assert bodies(opened.hear("me", id=old[3])) == ["old 3"]


def test_file_copied_in_with_the_rooms_mtime_restored_is_heard(room, old, listings):
    settle(room, old[-1], listings)
    before = room.stat()
    place(room, "synced", age=3600)
    os.utime(room, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert bodies(agenvo("hear", room, "--as", "me", "--after", old[-1])) == ["synced"]


def test_file_placed_within_one_tick_is_heard(room, old, monkeypatch):
    stop_the_clock(monkeypatch, room)
    kept, cursor = Room(room), old[-1]
    for _ in range(5):
        assert not list(kept.hear("me", cursor)) and not list(Room(room).hear("me", cursor))
        placed = place(room).name[:36]
        assert [m.id for m in Room(room).hear("me", cursor)] == [placed]
        assert [m.id for m in kept.hear("me", cursor)] == [placed]
        cursor = placed


@pytest.mark.parametrize("owner", [True, False])
def test_say_sorts_after_a_file_placed_within_one_tick(room, old, monkeypatch, owner):
    stop_the_clock(monkeypatch, room)
    if not owner:
        monkeypatch.setattr(os, "utime", forbidden)
    for number in range(1, 5):
        Room(room).say("me", "before")
        future = place(room, message_id=id_at(600 * number)).name
        assert Room(room).say("me", "reply").id > future


def test_file_placed_in_the_instant_of_a_say_is_heard_and_then_answered(room, old, monkeypatch):
    monkeypatch.setattr(hints, "_UNHURRIED_SECONDS", 5)
    Room(room).say("me", "before")
    real, future = Folder.rename, id_at(600)

    def rename(self, name, new, into=None):
        if self.path == str(room):
            place(room, "sneaked", future)
        real(self, name, new, into)

    with monkeypatch.context() as patch:
        patch.setattr(Folder, "rename", rename)
        Room(room).say("me", "during")
    assert bodies(Room(room).hear("me", old[-1])) == ["sneaked"]
    assert Room(room).say("me", "reply").id > future


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-48], lambda data: b"", lambda _: b"\xff" * 99]
)
def test_damaged_hint_is_not_believed(room, old, listings, damage):
    settle(room, old[-1], listings)
    (path,) = room.glob(".agenvo/tail.*")
    path.write_bytes(damage(path.read_bytes()))
    assert [m.id for m in Room(room).hear("me", old[-3])] == old[-2:]


def test_copy_of_a_room_does_not_inherit_its_hints(room, old, listings, tmp_path):
    Room(room).say("me", "before")
    settle(room, old[-1], listings)
    copy = shutil.copytree(room, tmp_path / "copy")
    future = place(copy, "only in the copy", id_at(600)).name
    shutil.copystat(room, copy)
    assert Room(copy).say("me", "reply").id > future
    assert bodies(Room(copy).hear("me", old[-1])) == ["only in the copy"]


def test_hear_leaves_a_crowded_directory_that_is_no_room_alone(tmp_path):
    for number in range(400):
        (tmp_path / str(number)).touch()
    assert not list(Room(tmp_path).hear("me")) and len(os.listdir(tmp_path)) == 400
