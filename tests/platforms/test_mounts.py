"""Real mounts of a directory that is also used directly: sshfs, rclone, bindfs and NTFS."""

import os
import shutil
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import (
    Running,
    actor,
    agenvo,
    bodies,
    eventually,
    everything,
    fill,
    lines,
    missing,
    refused,
)
from test_mcp import Session, call, text
from web import Served

from agenvo import Room

SFTP_SERVER = "/usr/lib/openssh/sftp-server"


class Mounts:
    def __init__(self, folder):
        self.host, self._folder = folder / "host", folder
        self.host.mkdir()
        self.daemons, self._points = [], []

    def _start(self, *command, **options):
        if not shutil.which(command[0]):
            missing(command[0])
        self.daemons.append(subprocess.Popen(command, **options))
        return self.daemons[-1]

    def _mount(self, *command, **options):
        self._points.append(point := self._folder / f"mount{len(self._points)}")
        point.mkdir()
        self._start(*command, point, **options)
        eventually(lambda: os.path.ismount(point))
        return point

    def sshfs(self, options="rw"):
        server = self._start(SFTP_SERVER, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        with server.stdin, server.stdout:
            command = "sshfs", "-f", "-o", f"passive,{options}", f":{self.host}"
            return self._mount(*command, stdin=server.stdout, stdout=server.stdin)

    def rclone(self):
        options = "--config", os.devnull, "--cache-dir", self._folder / "cache"
        return self._mount("rclone", "mount", *options, self.host)

    def bindfs(self):
        return self._mount("bindfs", "-f", self.host)

    def ntfs(self):
        with open(image := self._folder / "image", "wb") as file:
            file.truncate(50 << 20)
        assert self._start("mkntfs", "-FQq", image, stderr=subprocess.DEVNULL).wait() == 0
        return self._mount("lowntfs-3g", "-o", "no_detach,ignore_case,windows_names", image)

    def close(self):
        for daemon in self.daemons:
            daemon.kill()
            daemon.wait()
        for point in self._points:
            subprocess.run(["umount", "--lazy", point])


@pytest.fixture
def mounts(tmp_path):
    yield (made := Mounts(tmp_path))
    made.close()


@pytest.mark.parametrize("options", ["rw", "dir_cache=no"])
def test_sshfs_listener_has_no_gap_while_the_host_speaks(mounts, options):
    cursor = fill(mounts.host / "room", 3000)[-1]
    far, heard = mounts.sshfs(options) / "room", []
    with Running(mounts.host / "room", "a", command=actor(says=1500, pause=0.001)) as writer:
        while writer.process.poll() is None:
            news = lines(agenvo("hear", far, "--as", "b", "--after", cursor))
            heard, cursor = heard + news, news[-1]["id"] if news else cursor
        assert writer.wait() == 0
    # Without waiting for the cache to expire.
    heard += lines(agenvo("hear", far, "--as", "b", "--after", cursor))
    assert [message["body"] for message in heard] == list(map(str, range(1500)))


def test_eight_writers_on_both_sides_of_two_sshfs_mounts_and_a_bindfs(mounts):
    places = [mounts.host, mounts.sshfs(), mounts.sshfs("dir_cache=no"), mounts.bindfs()]
    rooms, done = [place / "room" for place in places], threading.Event()

    def write(number):
        command = actor(says=15, skew=10 * (number % 3 - 1))
        lines(agenvo(rooms[number % 4], f"w{number}", command=command, timeout=120))

    def listen(room):
        heard, opened = [], Room(room, warn=pytest.fail)
        while True:
            final = done.wait(0.02)
            heard += opened.hear("r", heard[-1].id if heard else None)
            if final:
                return heard

    with ThreadPoolExecutor(12) as pool:
        listeners = [pool.submit(listen, room) for room in rooms]
        try:
            list(pool.map(write, range(8)))
        finally:
            done.set()
    for heard in (listener.result() for listener in listeners):
        for number in range(8):
            assert [m.body for m in heard if m.speaker == f"w{number}"] == list(map(str, range(15)))
    assert [path.name for path in rooms[0].glob(".*")] == [".agenvo"]


def test_sshfs_listener_that_saw_a_claim_hears_its_message_once_it_is_published(mounts):
    near, far = Room(mounts.host / "room"), Room(mounts.sshfs("dcache_timeout=600") / "room")
    first = near.say("a", "first")
    agenvo("say", near.name, "--as=a", "claimed", command=actor(dies_claiming=True))
    assert list(far.hear("b")) == [first]
    near.store.finish()
    assert [message.body for message in far.hear("b", first.id)] == ["claimed"]


def test_sshfs_follower_is_woken_before_the_cache_expires(mounts):
    Room(mounts.host / "room").say("a", "first")
    far = mounts.sshfs("dcache_timeout=600") / "room"
    with Running("hear", far, "--as", "b", "--follow") as follower:
        assert follower.json()["body"] == "first"
        time.sleep(0.3)
        Room(mounts.host / "room").say("a", "second")
        assert follower.json()["body"] == "second"


@pytest.mark.parametrize("why", ["ahead", "deleted"])
def test_idle_sshfs_follower_leaves_the_room_alone(mounts, why):
    host = mounts.host / "room"
    Room(host).say("a", "first")
    lines(agenvo("say", host, "--as", "a", "last", command=actor(skew=600 * (why == "ahead"))))
    if why == "deleted":
        max(host.glob("*.json")).unlink()
    with Running("hear", mounts.sshfs() / "room", "--as", "b", "--follow") as follower:
        follower.json()
        time.sleep(1)
        before = host.stat().st_mtime_ns
        time.sleep(0.5)
        assert host.stat().st_mtime_ns == before


def test_sshfs_writer_sees_past_its_cache_when_the_token_is_lost(mounts):
    host, far = mounts.host / "room", mounts.sshfs() / "room"
    Room(far).say("a", "one")
    os.listdir(far)
    lines(agenvo("say", host, "--as", "a", "two", command=actor(skew=600)))
    shutil.rmtree(host / ".agenvo/order")
    Room(far).say("a", "three")
    assert everything(host) == ["one", "two", "three"]


def test_read_only_sshfs_is_refused(mounts):
    Room(mounts.host / "room").say("a", "hi")
    refused(agenvo("hear", mounts.sshfs("ro") / "room", "--as", "b"), 1, "cache", "agenvo serve")


def test_say_through_a_mount_whose_server_has_stopped_ends(mounts):
    far = mounts.sshfs() / "room"
    Room(far).say("a", "first")
    mounts.daemons[-1].send_signal(signal.SIGSTOP)
    refused(agenvo("say", far, "--as", "a", "hi", command=actor(hung=1)), 1, "has not answered")


def test_say_by_http_or_mcp_through_such_a_mount_is_answered(mounts):
    far, command = mounts.sshfs() / "room", actor(hung=1)
    Room(far).say("a", "first")
    door = "mcp", far, "--as", "a"
    with Served(far, command=command) as served, Session(*door, command=command) as server:
        server.ask(call(0, "who"))
        mounts.daemons[-1].send_signal(signal.SIGSTOP)
        try:
            assert "has not answered" in text(server.ask(call(1, "say", body="hi")))
            with served.open("/messages", {"speaker": "a", "body": "hi"}) as response:
                assert response.status == 503 and b"has not answered" in response.read()
        finally:
            mounts.daemons[-1].send_signal(signal.SIGCONT)


def test_rclone_is_refused_and_nothing_is_made(mounts):
    Room(mounts.host / "room").say("a", "two")
    far = mounts.rclone()
    for command in (
        ["say", far / "room", "three"],
        ["hear", far / "room"],
        ["say", far / "new", "hi"],
        ["hear", far / "new"],
    ):
        refused(agenvo(*command, "--as", "b"), 1, "rclone", "s3://")
    refused(agenvo("connect", "codex", far / "new", "--as", "b", cwd=mounts.host), 1, "rclone")
    assert everything(mounts.host / "room") == ["two"] and not (mounts.host / "new").exists()


def test_ntfs_that_ignores_case_gives_each_message_once(mounts, tmp_path):
    room = mounts.ntfs() / "room"
    Room(room).say("Alice", "first", to="b")
    with Running("hear", room, "--as", "b", "--follow") as follower:
        assert follower.json()["body"] == "first"
        for body in ("second", "third"):
            lines(agenvo("say", room, "--as", "Alice", "--to", "b", body))
            assert follower.json()["body"] == body
            time.sleep(0.3)
    assert [row["count"] for row in Room(room).who()] == [3]
    hear = "hear", room, "--as", "b", "--cursor", tmp_path / "cursor"
    assert len(bodies(agenvo(*hear))) == 3 and not bodies(agenvo(*hear))
    assert [path.name for path in room.glob(".*")] == [".agenvo"]
