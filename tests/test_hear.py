"""The hear and who commands: paging, cursors, waiting and text."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from support import (
    COMMAND,
    Running,
    actor,
    agenvo,
    bodies,
    eventually,
    fill,
    id_at,
    lines,
    place,
    posix,
    record,
    refused,
)

from agenvo import Room, ids
from agenvo.inbox import Inbox
from agenvo.store.local import hints, mounts, watch


def hear(room, *options, **rest):
    return agenvo("hear", room, "--as", "b", *options, **rest)


def test_mistyped_room_is_empty_named_and_not_created(tmp_path):
    for arguments in (["hear", "typo", "--as", "b", "--after", ""], ["who", "typo"]):
        done = agenvo(*arguments, cwd=tmp_path)
        assert lines(done) == [] and str(tmp_path / "typo") in done.err
    assert not os.listdir(tmp_path)


def test_options_reach_the_filters(room):
    first = Room(room).say("a", "apple")
    Room(room).say("b", "mine")
    last = Room(room).say("c", "cherry", to="a")
    for options, wanted in [
        (["--after", first.id.replace("-", "")], ["cherry"]),
        (["--before", last.id], ["apple"]),
        (["--id", last.id], ["cherry"]),
        (["--from", "c", "--from", "b", "--all"], ["mine", "cherry"]),
        (["--grep", "PPL"], ["apple"]),
        (["--for-me"], ["apple"]),
        (["--last", 1], ["cherry"]),
        (["--wait", 0.1, "--after", last.id], []),
    ]:
        done = hear(room, *options)
        assert (bodies(done), done.err) == (wanted, "")
    assert len(lines(agenvo("hear", room, "--all"))) == 3
    assert lines(agenvo("who", room))[0] == {
        "speaker": "c",
        "count": 1,
        "last_id": last.id,
        "last_at": last.created_at,
    }


@pytest.mark.parametrize(
    "options",
    [
        ["--after", "last"],
        ["--limit", "0"],
        ["--last", "-1"],
        ["--wait", "soon"],
        ["--wait", "nan"],
        ["--wait", "1", "--follow"],
        ["--cursor", "c", "--last", "1"],
        ["--cursor", ""],
        ["--format", "xml"],
        ["extra"],
        ["--inbox", "--grep", "x"],
    ],
)
def test_bad_usage(room, options):
    refused(hear(room, *options), 2)


def test_cursor_pages_through_a_room(anywhere, tmp_path):
    cursor = tmp_path / "cursor"
    cursor.touch()
    for number in range(4):
        Room(anywhere).say("a", str(number))
    pages = [hear(anywhere, "--cursor", cursor, "--limit", 2) for _ in range(3)]
    assert [bodies(page) for page in pages] == [["0", "1"], ["2", "3"], []]
    assert ["more messages wait" in page.err for page in pages] == [True, False, False]


def test_wrong_cursor_is_an_error_and_is_kept(room, tmp_path):
    cursor = tmp_path / "cursor"
    place(room)
    assert bodies(hear(room, "--cursor", cursor))
    saved = cursor.read_bytes()
    refused(hear(tmp_path / "other", "--cursor", cursor), 2, "belongs to")
    refused(agenvo("hear", room, "--as", "c", "--cursor", cursor), 2, "belongs to")
    refused(hear(room, "--cursor", room / "cursor"), 2, "inside the room")
    cursor.write_bytes(saved.decode().encode("utf-16"))
    assert bodies(hear(room.as_uri(), "--cursor", cursor)) == []
    for damaged in (saved[:-9], b"[]", b"notes\n", saved.replace(b'"after":"0', b'"after":"')):
        cursor.write_bytes(damaged)
        refused(hear(room, "--cursor", cursor), 2, "damaged")
        assert cursor.read_bytes() == damaged


@posix
def test_cursor_moves_only_past_what_was_written(room, tmp_path):
    import resource

    def at_most_1000_bytes():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    fill(room, 20)
    cursor, output = tmp_path / "cursor", tmp_path / "output"
    with output.open("wb") as file:
        done = hear(room, "--cursor", cursor, stdout=file, preexec_fn=at_most_1000_bytes)
    refused(done, 1, "output")
    whole = [json.loads(line)["body"] for line in output.read_bytes().split(b"\n")[:-1]]
    assert whole and whole + bodies(hear(room, "--cursor", cursor)) == bodies(hear(room))


def test_listeners_who_share_a_cursor_get_each_message_once(room, tmp_path):
    said = fill(room, 2000)
    with ThreadPoolExecutor(6) as pool:
        runs = pool.map(lambda _: lines(hear(room, "--cursor", tmp_path / "c")), range(6))
        assert sorted(message["id"] for run in runs for message in run) == said


def test_listener_that_loses_a_shared_cursor_keeps_waiting(room, tmp_path):
    place(room, "first")
    waiting = ["hear", room, "--as", "b", "--cursor", tmp_path / "c", "--wait", 30]
    with ExitStack() as stack:
        with Inbox(Room(room), "b", str(tmp_path / "c")):  # so that both have read the message
            both = [stack.enter_context(Running(*waiting)) for _ in range(2)]
            time.sleep(1)
        winner = eventually(lambda: [each for each in both if each.process.poll() is not None])[0]
        both.remove(winner)
        time.sleep(0.3)
        place(room, "second")
        assert [winner.json()["body"], both[0].json()["body"]] == ["first", "second"]


def test_cursor_passes_the_listeners_own_messages(room, tmp_path):
    said = Room(room).say("b", "mine")
    assert bodies(hear(room, "--cursor", tmp_path / "c")) == []
    owner = {"room": os.path.realpath(room), "speaker": "b"}
    assert json.loads((tmp_path / "c").read_text()) == {"version": 1, **owner, "after": said.id}


def test_listener_shows_its_position_and_only_wait_waits(room):
    with Room(room).listener("b", wait=30) as listener:
        assert (list(listener.poll()), listener.position) == ([], "")
        first, mine = Room(room).say("a", "first"), Room(room).say("b", "mine")
        news = listener.poll()
        assert (next(news), listener.position) == (first, first.id)
        assert (list(news), listener.position) == ([], mine.id)
        assert listener.wait() and not list(listener.poll())
        assert listener.wait(stop=lambda: place(room, "late") and False)
        assert bodies(listener.poll()) == ["late"] and not listener.wait(stop=lambda: True)
    assert not Room(room).listener("b").wait()


@pytest.mark.parametrize("poll_only", [False, True])
def test_follower_outlives_the_room(room, tmp_path, poll_only):
    options = ["--follow", "--cursor", tmp_path / "cursor"]
    with Running(
        "hear", room, "--as", "b", *options, command=actor(poll_only=poll_only)
    ) as follower:
        for ahead in (600, 0, -600):
            place(room, "placed", id_at(ahead))
            assert follower.json()["body"] == "placed"
            said = Room(room).say("a", "said")
            assert follower.json()["id"] == said.id
            shutil.rmtree(room)
        eventually(lambda: said.id in (tmp_path / "cursor").read_text())


def test_follower_does_not_repeat_a_room_replaced_by_its_copy(room, tmp_path):
    place(room, "first")
    with Running("hear", room, "--as", "b", "--follow") as follower:
        assert follower.json()["body"] == "first"
        shutil.copytree(room, tmp_path / "copy")
        shutil.rmtree(room)
        (tmp_path / "copy").rename(room)
        place(room, "second")
        assert follower.json()["body"] == "second"


def test_message_between_looking_and_sleeping_needs_no_poll(room, monkeypatch):
    Room(room).say("b", "mine")
    real = watch.DirectoryWatch.__init__

    def begin(*given):
        Room(room).say("a", "in between")
        real(*given)

    monkeypatch.setattr(watch.DirectoryWatch, "__init__", begin)
    assert bodies(Room(room).hear("b", wait=5, stop=lambda: True)) == ["in between"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs inotify")
@pytest.mark.parametrize("unseen", [place, lambda room: Room(room).say("a", "placed")])
def test_event_does_not_carry_a_follower_past_a_message_that_had_none(room, monkeypatch, unseen):
    monkeypatch.setattr(watch, "POLL_SECONDS", 5)
    monkeypatch.setattr(mounts, "_kind", lambda _: "virtiofs")
    Room(room).say("b", "mine")
    real, armed = watch._Inotify.read, [True]

    def read(self, seconds):
        if seconds and armed and armed.pop():
            unseen(room)
            real(self, 0)  # as if that writer were beyond the mount
            Room(room).say("a", "noticed")
        return real(self, seconds)

    monkeypatch.setattr(watch._Inotify, "read", read)
    assert bodies(Room(room).hear("b", follow=True, limit=1)) == ["placed"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs inotify")
def test_follower_on_a_local_disk_lists_no_more_once_it_waits(room, monkeypatch):
    monkeypatch.setattr(mounts, "_kind", lambda _: "ext4")
    Room(room).say("b", "mine")
    with Room(room).listener("b", wait=60) as listener:
        assert not list(listener.poll()) and listener.wait() and not list(listener.poll())
        monkeypatch.setattr(hints.Lister, "names", lambda *_: pytest.fail("it listed"))
        for speak in (place, lambda room: lines(agenvo("say", room, "--as", "a", "placed"))):
            speak(room)
            assert listener.wait() and bodies(listener.poll()) == ["placed"]
            assert listener.wait() and not list(listener.poll())


@pytest.mark.skipif(sys.platform != "linux", reason="needs inotify")
def test_follower_that_was_stopped_for_more_events_than_the_kernel_keeps_misses_none(room):
    with Room(room).listener("b", wait=60) as listener:
        room.mkdir()
        assert listener.wait() and not list(listener.poll())
        with open("/proc/sys/fs/inotify/max_queued_events") as file:
            for _ in range(min(int(file.read()), 50_000) // 2):
                (room / "noise").touch(), (room / "noise").unlink()
        place(room, "unannounced")
        eventually(lambda: listener.wait() and bodies(listener.poll()) == ["unannounced"])


def test_follower_waits_for_a_half_written_file(room):
    first = ids.mint()
    path = place(room, message_id=first, data=b"")
    Room(room).say("a", "second")
    with Running("hear", room, "--as", "b", "--follow") as follower:
        eventually(lambda: follower.errors)
        Room(room).say("a", "third")
        path.write_bytes(record(first, "first"))
        assert [follower.json()["body"] for _ in range(3)] == ["first", "second", "third"]


def test_waiting_listener_is_silent_about_a_file_that_has_just_been_opened(room, monkeypatch):
    monkeypatch.setattr("agenvo.reader._BRIEF_SECONDS", 4)
    path = place(room, data=b"", age=-3)
    with Room(room, warn=pytest.fail).listener("b", wait=20) as listener:
        assert list(listener.poll()) == [] and listener.behind
        path.write_bytes(record(path.name[:36], "whole"))
        assert bodies(listener.poll()) == ["whole"]


@posix
def test_follower_ends_when_its_reader_goes_or_on_ctrl_c(room):
    place(room)
    command = [*COMMAND, "hear", room, "--as", "b", "--follow"]
    for end, status in [
        (lambda p: p.stdout.close(), 0),
        (lambda p: p.send_signal(signal.SIGINT), 130),
    ]:
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            try:
                assert process.stdout.readline()
                end(process)
                assert (process.wait(20), process.stderr.read()) == (status, b"")
            finally:
                process.kill()


HOSTILE = "\x1b]0;x\x07\x9b2J\r\u202e\nfake  header"


def test_transcript_is_plain_and_harmless(room):
    said = Room(room).say("a\x1b\n", HOSTILE, to=["b", "\x07"], fyi=True)
    time = said.created_at[:19].replace("T", " ")
    assert hear(room, "--format", "text").out == (
        f"{time}Z  a\\u001b\\u000a -> b, \\u0007 (fyi)  [{said.id[-8:]}]\n"
        "    \\u001b]0;x\\u0007\\u009b2J\\u000d\\u202e\n    fake  header\n\n"
    )
    assert agenvo("who", room, "--format", "text").out == f"{time}Z        1  a\\u001b\\u000a\n"


@posix
def test_terminal_gets_colour_unless_declined_and_no_control_from_a_body(room):
    def on_terminal(*options, **env):
        ours, theirs = os.openpty()
        with open(ours, "rb", buffering=0) as screen, open(theirs, "wb") as terminal:
            hear(room, *options, stdout=terminal, env={"TERM": "xterm", **env})
            return screen.read(4096).decode()

    Room(room).say("a", HOSTILE)
    assert "\x1b[1;" in on_terminal("--format", "text")
    assert "\x1b" not in on_terminal("--format", "text", NO_COLOR="1")
    shown = on_terminal()
    assert shown.isascii() and json.loads(shown)["body"] == HOSTILE
