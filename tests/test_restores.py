"""A room that is moved, restored, cleaned up or deleted, under listeners of every kind."""

import json
import shutil
import signal
import subprocess
import threading
import time
from contextlib import closing

import pytest
from sessions import delivered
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
)
from web import Served, events, following

from agenvo import Room, bearings, ids
from agenvo.hub import Hub
from agenvo.inbox import Inbox
from agenvo.query import Query
from agenvo.reader import Reader
from agenvo.store.local import hints

YEAR_2100 = 4_102_444_800 - time.time()


def drain(listener):
    """Return what a waiting listener hears until it has had two quiet looks."""
    heard, quiet = [], 0
    while quiet < 2:
        listener.wait()
        news = bodies(listener.poll())
        heard, quiet = heard + news, 0 if news else quiet + 1
    return heard


def test_follower_hears_the_new_room_and_not_the_one_that_was_moved_away(room, tmp_path):
    Room(room).say("a", "first")
    with Room(room).listener("b", wait=60) as listener:
        assert drain(listener) == ["first"]
        archive = room.rename(tmp_path / "archive")
        heard = []
        for number in range(30):
            Room(room).say("a", str(number))
            Room(archive).say("a", "archived")
            listener.wait()
            heard += bodies(listener.poll())
        assert heard + drain(listener) == list(map(str, range(30)))


def test_names_from_a_room_that_is_replaced_before_they_are_read_move_nothing(room, tmp_path):
    new = Room(tmp_path / "new").say("a", "new")
    with Room(room).listener("b") as listener:
        Room(room).say("a", "old")
        pending = listener.read(Room(room).store.names(""))
        room.rename(tmp_path / "archive"), (tmp_path / "new").rename(room)
        assert not list(pending) and list(listener.poll()) == [new]


def swap_in(backup, room):
    room.rename(room.with_name("broken"))
    backup.rename(room)


def copy_back(backup, room):
    shutil.rmtree(room)
    shutil.copytree(backup, room)


def copy_back_with_new_times(backup, room):
    shutil.rmtree(room)
    shutil.copytree(backup, room, copy_function=shutil.copyfile)


def copy_into(backup, room):
    shutil.rmtree(room / ".agenvo")
    for path in room.iterdir():
        path.unlink()
    shutil.copytree(backup, room, dirs_exist_ok=True)


RESTORES = [swap_in, copy_back, copy_back_with_new_times, copy_into]


def backed_up(room, ahead, lost=1):
    """Fill a room, and return a backup that lacks its last messages."""
    Room(room).say("a", "old")
    place(room, "old", id_at(ahead))
    Room(room).say("a", "old")
    backup = shutil.copytree(room, room.with_name("backup"))
    for _ in range(lost):
        Room(room).say("a", "lost")
    return backup


@pytest.mark.parametrize("restore", RESTORES)
@pytest.mark.parametrize("ahead", [0, YEAR_2100], ids=["now", "2100"])
@pytest.mark.parametrize("last", [0, None])
def test_follower_hears_only_what_is_new_after_a_restore(room, restore, ahead, last):
    backup = backed_up(room, ahead, lost=20)
    after = None if last is None else list(Room(room).hear("b"))[-1].id
    with Room(room).listener("b", after, wait=60) as listener:
        assert len(drain(listener)) == (0 if after else 23)
        restore(backup, room)
        assert drain(listener) == []
        for body in ("one", "two"):
            Room(room).say("a", body)
            assert drain(listener) == [body]


def test_follower_repeats_nothing_of_a_copy_that_arrives_file_by_file(room, monkeypatch):
    monkeypatch.setattr(bearings, "_COPYING_SECONDS", 60)
    backup = backed_up(room, 0)
    place(backup, "older than the follower knows", id_at(-1000))
    with Room(room).listener("b", wait=60) as listener:
        assert drain(listener)[-1] == "lost"
        shutil.rmtree(room)
        room.mkdir()
        for path in sorted(backup.glob("*.json")):
            shutil.copyfile(path, room / path.name)
            assert drain(listener) == []
        Room(room).say("a", "new")
        assert drain(listener) == ["new"]


@pytest.mark.parametrize("ahead", [0, YEAR_2100], ids=["now", "2100"])
def test_stream_has_only_what_is_new_after_a_restore(room, ahead):
    backup = backed_up(room, ahead, lost=20)
    with Served(room) as served, served.open("/events?last=1") as response:
        stream = events(response)
        assert next(stream)["body"] == "lost"
        time.sleep(0.3)  # for the server to be waiting
        swap_in(backup, room)
        Room(room).say("a", "new")
        assert next(stream)["body"] == "new"


def clean_up(_, room):
    for path in list(room.rglob("*")):
        if path.is_file():
            path.unlink()


def make_anew(_, room):
    shutil.rmtree(room)


LOSSES = [clean_up, make_anew, *RESTORES]


@pytest.mark.parametrize("lose", LOSSES)
def test_cursor_file_from_a_fast_clock_hears_what_is_said_after_the_loss(room, tmp_path, lose):
    backup = backed_up(room, YEAR_2100, lost=20)
    hear = "hear", room, "--as", "b", "--cursor", tmp_path / "cursor"
    assert len(lines(agenvo(*hear))) == 23
    lose(backup, room)
    assert bodies(agenvo(*hear)) == []
    wanted = [Room(room).say("a", str(number)).body for number in range(10)]
    assert bodies(agenvo(*hear)) == wanted and bodies(agenvo(*hear)) == []


def test_cursor_file_of_release_1_that_is_ahead_hears_on(room, tmp_path):
    Room(room).say("a", "heard long ago")
    saved = {"version": 1, "room": Room(room).identity, "speaker": "b", "after": id_at(YEAR_2100)}
    time.sleep(0.02)
    (tmp_path / "cursor").write_text(json.dumps(saved))
    Room(room).say("a", "new")
    assert bodies(agenvo("hear", room, "--as", "b", "--cursor", tmp_path / "cursor")) == ["new"]


@pytest.mark.parametrize("skew", [1, 600])
def test_deleting_the_last_message_of_a_fast_clock_repeats_nothing(room, tmp_path, skew):
    for body in ("one", "two"):
        lines(agenvo("say", room, "--as", "a", body, command=actor(skew=skew)))
    time.sleep(0.02)
    hear = "hear", room, "--as", "b", "--cursor", tmp_path / "cursor"
    next(room.glob(lines(agenvo(*hear))[-1]["id"] + "*")).unlink()
    time.sleep(skew == 1)
    assert bodies(agenvo(*hear)) == []


def test_message_of_a_slow_clock_below_a_lost_cursor_is_noted(room, tmp_path):
    place(room, "ahead", id_at(YEAR_2100))
    hear = "hear", room, "--as", "b", "--cursor", tmp_path / "cursor"
    lines(agenvo(*hear))
    make_anew(None, room)
    lines(agenvo("say", room, "--as", "a", "slow", command=actor(skew=-60)))
    assert "count as heard" in agenvo(*hear).err


@posix
def test_follower_whose_shared_cursor_went_ahead_without_it_hears_on(room, tmp_path):
    hear = "hear", room, "--as", "b", "--cursor", tmp_path / "cursor"
    said = Room(room).say("a", "first")
    with Running(*hear, "--follow") as follower:
        eventually(lambda: hear[-1].exists() and said.id in hear[-1].read_text())
        time.sleep(0.2)  # so that it holds no lock
        follower.process.send_signal(signal.SIGSTOP)
        ahead = place(room, "ahead", id_at(YEAR_2100))
        assert bodies(agenvo(*hear)) == ["ahead"]
        ahead.unlink()
        follower.process.send_signal(signal.SIGCONT)
        Room(room).say("a", "new")
        assert [follower.json()["body"] for _ in range(2)] == ["first", "new"]


def test_what_is_said_while_a_slow_reader_takes_the_last_message_is_heard(room, tmp_path):
    place(room, "x" * 500_000, id_at(YEAR_2100))
    hear = "hear", room, "--as", "b", "--cursor", tmp_path / "cursor"
    with subprocess.Popen([*COMMAND, *hear], stdout=subprocess.PIPE) as slow:
        slow.stdout.read(1)
        make_anew(None, room)
        Room(room).say("a", "meanwhile")
        slow.stdout.read()
    assert bodies(agenvo(*hear)) == ["meanwhile"]


def test_message_below_the_position_is_heard_though_it_came_before_the_watch(room):
    place(room, "ahead", id_at(YEAR_2100))
    with Room(room).listener("b", wait=60) as listener:
        assert bodies(listener.poll()) == ["ahead"]
        make_anew(None, room)
        Room(room).say("a", "new")
        assert drain(listener) == ["new"]


def test_follower_repeats_nothing_of_a_slow_copy_of_a_much_older_backup(room, monkeypatch):
    monkeypatch.setattr(bearings, "_COPYING_SECONDS", 0)
    fill(room, 30)
    backup = shutil.copytree(room, room.with_name("backup"))
    fill(room, 300)
    with Room(room).listener("b", wait=60) as listener:
        assert len(drain(listener)) == 330
        copy_back_with_new_times(backup, room)
        assert drain(listener) == []


def test_stream_that_opens_before_the_server_has_gone_back_has_each_message_once(room, monkeypatch):
    place(room, "ahead", id_at(YEAR_2100))
    may_look, real = threading.Event(), Reader.wait
    monkeypatch.setattr(Reader, "wait", lambda it: may_look.wait() and real(it))
    with closing(Hub(Room(room).listen, print)) as hub:
        time.sleep(0.1)
        make_anew(None, room)
        Room(room).say("a", "one")
        batches = filter(None, following(hub, Room(room).listen(Query("b"), 20)))
        assert bodies(next(batches)) == ["one"]
        may_look.set()
        Room(room).say("a", "two")
        assert bodies(next(batches)) == ["two"]


@posix
@pytest.mark.parametrize("lose", [clean_up, make_anew, copy_back])
def test_agent_hears_what_is_said_after_the_loss(room, session, lose):
    agent = session().ready()
    backup = backed_up(room, YEAR_2100, lost=20)
    assert "lost" in delivered(agent.prompt())
    agent.stop()
    lose(backup, room)
    Room(room).say("a", "by a hook")
    done = agenvo(
        *agent.arguments, stdin=json.dumps(agent.event("prompt")), env=agent.environment()
    )
    assert delivered(json.loads(done.out)) == ["by a hook"] and "going back" in done.err
    agent.stop()
    place(room, "ahead again", id_at(YEAR_2100 + 600))
    agent.prompt(), agent.stop()
    with agent.waker() as waker:
        clean_up(None, room)
        Room(room).say("a", "by a wake")
        assert waker.wait() == 2
    assert delivered(agent.prompt()) == ["by a wake"]


def test_second_door_that_goes_back_late_repeats_nothing(room):
    place(room, "ahead", id_at(YEAR_2100))
    first, second = (Inbox(Room(room), "me", from_start=True) for _ in range(2))

    def take(state):
        heard = [entry.id for entry in state.entries]
        state.drop(state.entries)
        return heard

    assert first.serve(lambda state: state.entries, take)
    with Room(room).listener(None, all=True) as late:
        late.seek(second.cursor.look().position, second.cursor.look().heard_at)
        second.go_back_with(late)
        make_anew(None, room)
        said = Room(room).say("a", "new")
        assert first.serve(lambda state: state.entries, take)
        assert list(late.poll()) == [said] and second.cursor.look().position == said.id


def test_callers_own_cursor_is_named_as_ahead(anywhere):
    Room(anywhere).say("a", "below")
    done = agenvo("hear", anywhere, "--as", "b", "--after", ahead := id_at(YEAR_2100))
    assert bodies(done) == [] and f"the cursor {ahead} is ahead of the room" in done.err
    (said,) = lines(agenvo("say", anywhere, "--as", "a", "hi", command=actor(skew=600)))
    assert agenvo("hear", anywhere, "--as", "b", "--after", said["id"]).err == ""


def test_cursor_file_in_a_bucket_that_was_emptied_hears_on(minio, tmp_path):
    import opendal

    hear = "hear", (location := minio.room()), "--as", "b", "--cursor", tmp_path / "cursor"
    lines(agenvo("say", location, "--as", "a", "ahead", command=actor(skew=YEAR_2100)))
    assert bodies(agenvo(*hear)) == ["ahead"]
    opendal.Operator.from_uri(location).remove_all("/")
    Room(location).say("a", "new")
    assert bodies(agenvo(*hear)) == ["new"]


def test_http_names_a_cursor_that_is_ahead_and_streams_what_is_new(room):
    Room(room).say("a", "below")
    ahead = id_at(YEAR_2100)
    with Served(room) as served:
        with served.open(f"/messages?as=b&after={ahead}") as response:
            assert "is ahead of the room" in response.headers["X-Agenvo-Note"]
        with served.open("/events", **{"Last-Event-ID": ahead}) as response:
            Room(room).say("a", "new")
            assert next(events(response))["body"] == "new"


@pytest.mark.parametrize("poll_only", [False, True])
def test_follower_makes_nothing_in_a_room_that_is_being_deleted(room, poll_only):
    fill(room, hints.SMALL + 50)
    Room(room).say("a", "hi")
    command = actor(poll_only=poll_only)
    with Running("hear", room, "--as", "b", "--follow", "--last", 1, command=command) as follower:
        follower.json()
        time.sleep(0.3)
        shutil.rmtree(room / ".agenvo")
        time.sleep(0.4)
        place(room, "later")
        assert follower.json()["body"] == "later"
        assert not list(room.glob(".*"))


def test_name_that_is_listed_in_another_case_is_heard_once(room):
    said = Room(room).say("Alice", "once")
    with Room(room).listener("b") as listener:
        assert list(listener.poll()) == [said]
        (room / said.file).rename(room / said.file.lower())
        assert not list(listener.poll())


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize("kind", ["waiting", "cursor", "inbox"])
def test_room_that_comes_back_is_heard_from_where_it_was_left(room, tmp_path, kind, fast):
    """As when its disk is unmounted, and a say makes another in the bare mount point."""
    away, notes = tmp_path / "away", []
    listener = Room(room, warn=notes.append).listener("b", wait=60)

    def hear():
        if kind == "waiting":
            return drain(listener)
        options = ["--cursor", tmp_path / "cursor"] + ["--inbox"] * (kind == "inbox")
        done = agenvo("hear", room, "--as", "b", *options)
        notes.append(done.err)
        return [json.loads(line)["body"] for line in done.out.splitlines() if line[0] == "{"]

    with listener:
        Room(room).say("a", "zero")
        assert hear() == ["zero"]
        lines(agenvo("say", room, "--as", "a", "first", command=actor(skew=3600 * fast)))
        assert hear() == ["first"]
        room.rename(away)
        Room(away).say("a", "remote")
        Room(room).say("a", "stray")
        assert hear() == ["stray"]
        shutil.rmtree(room)
        away.rename(room)
        assert hear() == ["remote"] and "is again the room" in "".join(notes)
        Room(room).say("a", "deleted")
        assert hear() == ["deleted"]
        max(room.glob("*.json")).unlink()
        Room(room).say("a", "last")
        assert hear() == ["last"]


def test_lost_cursor_is_named_though_the_fast_clock_has_spoken_again(room):
    lost = id_at(3600)
    Room(room).say("a", "below")
    place(room, "above", later := id_at(3700))
    assert "is ahead of the room" in agenvo("hear", room, "--as", "b", "--after", lost).err
    assert not Room(room).ahead(later) and not Room(room).ahead(ids.just_below(later))
