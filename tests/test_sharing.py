"""The room directory's owner and mode decide who speaks and who hears."""

import os
import shutil
import stat
import struct
import subprocess
import tempfile
from pathlib import Path

import pytest
from support import COMMAND, actor, agenvo, as_root, bodies, everything, fill, place, posix, refused

from agenvo import Room

OWNER, MEMBER, SECOND, STRANGER, TEAM = 2001, 2002, 2003, 2004, 3000


@pytest.fixture
def shared():
    """A path that every user can reach."""
    base = Path(tempfile.mkdtemp())
    base.chmod(0o755)
    yield base / "room"
    shutil.rmtree(base)


def make(room, mode):
    room.mkdir()
    os.chown(room, OWNER, TEAM)
    room.chmod(mode)


def by(uid, *arguments):
    groups = [TEAM] if uid in (MEMBER, SECOND) else []
    return agenvo(*arguments, command=actor(uid=uid, groups=groups, umask=0o077))


def speaks(room, uid):
    done = by(uid, "say", room, "--as", uid, "from", uid)
    if done.returncode:
        refused(done, 1, "chmod")
    return not done.returncode


def can_write_inside(room, uid):
    script = "import os,sys; os.setgroups([]); os.setgid(%d); os.setuid(%d); " % (uid, uid)  # noqa: UP031
    script += "sys.exit(any(os.access(p, os.W_OK) for p in sys.argv[1:]))"
    return subprocess.run([COMMAND[0], "-c", script, room, *room.rglob("*")]).returncode


@as_root
@pytest.mark.parametrize("first", [0, OWNER, MEMBER, STRANGER])
@pytest.mark.parametrize(
    "mode, speakers, listeners",
    [(0o700, 1, 1), (0o755, 1, 4), (0o770, 3, 3), (0o775, 3, 4), (0o2770, 3, 3), (0o1777, 4, 4)],
    ids=lambda value: f"{value:o}",
)
def test_mode_decides_whoever_spoke_first(shared, first, mode, speakers, listeners):
    make(shared, mode)
    users = [OWNER, MEMBER, SECOND, STRANGER]
    order = [first, *users, OWNER]
    spoke = [uid for uid in order if speaks(shared, uid)]
    assert spoke == [uid for uid in order if uid in [0, *users[:speakers]]]
    for uid in users:
        done = by(uid, "hear", shared, "--as", "listener")
        if uid in users[:listeners]:
            assert bodies(done) == [f"from {each}" for each in spoke]
        else:
            refused(done, 1, "chmod")
    assert [path.name for path in shared.glob(".*")] == [".agenvo"]
    assert speakers == 4 or not can_write_inside(shared, STRANGER)


@as_root
def test_printed_command_shares_a_private_room_and_chmod_takes_it_back(shared):
    os.chown(shared.parent, OWNER, OWNER)
    assert speaks(shared, OWNER) and stat.S_IMODE(shared.stat().st_mode) == 0o700
    error = by(STRANGER, "say", shared, "--as", "s", "hi").err
    assert error.index(f"setfacl -m u:{STRANGER}:rwx") < error.index("chgrp") < error.index("1777")
    subprocess.run(error.split("`")[3].replace("GROUP", str(TEAM)), shell=True, check=True)
    assert speaks(shared, MEMBER) and not speaks(shared, STRANGER)
    shared.chmod(0o1777)
    assert all(speaks(shared, uid) for uid in (STRANGER, OWNER, MEMBER))
    shared.chmod(0o755)
    assert speaks(shared, OWNER) and not speaks(shared, STRANGER)
    in_use = sorted(shared.glob(".agenvo*"))[-1]
    assert not can_write_inside(in_use, STRANGER)
    assert len(everything(shared)) == 6


@as_root
def test_sticky_room_survives_recursive_chmod_and_a_lost_token(shared):
    make(shared, 0o1777)
    assert speaks(shared, MEMBER)
    next(shared.glob(".agenvo/order/*")).unlink()
    assert speaks(shared, STRANGER)
    subprocess.run(["chmod", "-R", "1777", shared], check=True)
    assert speaks(shared, SECOND) and speaks(shared, MEMBER)
    assert len(everything(shared)) == 4


@as_root
def test_users_named_by_an_acl_all_speak(shared):
    make(shared, 0o700)
    entries = [(1, 7, -1), (2, 7, MEMBER), (2, 7, STRANGER), (4, 0, -1), (16, 7, -1), (32, 0, -1)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    os.setxattr(shared, "system.posix_acl_access", acl)
    assert all(speaks(shared, uid) for uid in (STRANGER, MEMBER, OWNER, STRANGER))
    assert not speaks(shared, SECOND)
    assert [path.name for path in shared.glob(".*")] == [".agenvo"]


@as_root
def test_root_makes_a_room_for_the_owner_of_the_tree(shared):
    os.chown(shared.parent, OWNER, OWNER)
    assert speaks(shared / "deep", 0) and speaks(shared / "deep", OWNER)
    assert not by(STRANGER, "hear", shared / "deep", "--as", "s").out


@as_root
def test_unreadable_message_ends_the_output_there(shared):
    make(shared, 0o755)
    place(shared, "before")
    locked = place(shared, "locked")
    locked.chmod(0o600)
    place(shared, "after")
    for options in ([], ["--last", 2]):
        done = by(OWNER, "hear", shared, "--as", "b", *options)
        assert done.returncode == 1 and locked.name in done.err
        assert "before" in done.out and "after" not in done.out


@posix
@pytest.mark.parametrize("count", [1, 400])
def test_read_only_mount_can_hear_but_not_speak(room, mount, count):
    fill(room, count)
    Room(room).say("a", "hi")
    script = 'mount --bind "$0" "$0" && mount -o remount,ro,bind "$0" && exec "$@"'
    command = [*mount, "sh", "-c", script, room, *COMMAND]
    assert bodies(agenvo("hear", room, "--as", "b", command=command)) == everything(room)
    refused(agenvo("say", room, "--as", "b", "no", command=command), 1, "Read-only")
