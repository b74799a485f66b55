"""Threads, times, addressees, unanswered calls and short ids in every door; and agenvo search."""

import os
import shutil
import time
from datetime import datetime, timedelta, timezone

import pytest
from sessions import git, repository
from support import Running, agenvo, bodies, connect, id_at, lines, place, posix, refused
from test_mcp import Session, call, heard, text
from web import Served, events

from agenvo import InputError, Room, ids, when
from agenvo.message import timestamp


def said_ago(room, body, seconds, lifted=0):
    return place(room, body, id_at(lifted - seconds), created_at=timestamp(time.time() - seconds))


@pytest.fixture
def talk(room):
    """Return the messages of a conversation, by body."""
    opened, said = Room(room), {}
    said_ago(room, "old", 3 * 3600)
    for speaker, body, to, parent in [
        ("a", "question", "me", None),
        ("a", "open", "me", None),
        ("me", "answer", "a", "question"),
        ("b", "aside", "c", None),
        ("c", "follow-up", (), "answer"),
    ]:
        said[body] = opened.say(speaker, body, to=to, reply_to=parent and said[parent].id)
    return said


def test_each_filter_in_each_door(room, talk):
    cases = [
        ({"thread": talk["answer"].id[-6:], "all": True}, ["question", "answer", "follow-up"]),
        ({"thread": talk["question"].id, "all": True, "last": 2}, ["answer", "follow-up"]),
        ({"since": "2h"}, ["question", "open", "aside", "follow-up"]),
        ({"since": "4h", "limit": 1}, ["old"]),
        ({"to": "c"}, ["aside"]),
        ({"unanswered": True}, ["open"]),
        ({"unanswered": True, "all": True}, ["open", "answer", "aside"]),
        ({"unanswered": True, "to": "c"}, ["aside"]),
        ({"id": talk["aside"].id[-14:].upper()}, ["aside"]),
        ({"after": talk["aside"].id[-8:]}, ["follow-up"]),
    ]
    with Served(room) as served, Session("mcp", room, "--as", "me") as server:
        for filters, expected in cases:
            options = [
                f"--{key}" + f"={each}" * (each is not True) for key, each in filters.items()
            ]
            assert bodies(agenvo("hear", room, "--as", "me", *options)) == expected
            assert bodies(Room(room).hear("me", **filters)) == expected
            found = served.get("/messages?as=me&" + "&".join(each[2:] for each in options))
            assert [message["body"] for message in found] == expected
            assert heard(server.ask(call(1, "hear", **filters))) == expected


def test_thread_is_followed_as_it_grows_even_through_ones_own_replies(room, talk):
    opened, root = Room(room), talk["question"].id
    with Served(room) as served, served.open(f"/events?as=me&thread={root}") as response:
        with Running("hear", room, "--as", "me", "--thread", root, "--follow") as follower:
            assert [follower.json()["body"] for _ in range(2)] == ["question", "follow-up"]
            own = opened.say("me", "own", reply_to=talk["follow-up"].id)
            opened.say("a", "elsewhere")
            opened.say("a", "deep", reply_to=own.id)
            assert follower.json()["body"] == "deep"
        stream = events(response)
        assert [next(stream)["body"] for _ in range(3)] == ["question", "follow-up", "deep"]


def test_thread_whose_start_was_deleted_and_one_that_never_was(room, talk):
    (room / talk["question"].file).unlink()
    assert bodies(Room(room).hear(None, all=True, thread=talk["follow-up"].id)) == [
        "answer",
        "follow-up",
    ]
    refused(agenvo("hear", room, "--all", "--thread", ids.mint()), 2, "there is no message")


def test_since_goes_by_when_it_was_said_though_a_fast_clock_has_lifted_the_ids(room):
    said_ago(room, "old", 3 * 3600, lifted=10**9)
    Room(room).say("a", "new")
    assert bodies(Room(room).hear("b", since="2h")) == ["new"]


def test_short_ids_must_be_unique_and_replies_store_the_whole(anywhere):
    room = Room(anywhere)
    first = room.say("a", "first")
    reply = lines(agenvo("say", anywhere, "--as", "b", "--reply-to", first.id[-6:], "yes"))[0]
    assert reply["reply_to"] == room.say("b", "yes", reply_to=first.id[-7:]).reply_to == first.id
    shown = agenvo("hear", anywhere, "--all", "--format", "text").out
    assert f"[{reply['id'][-8:]}, reply to {first.id[-8:]}]" in shown
    refused(
        agenvo("say", anywhere, "--as", "b", "--reply-to", "000000", "no"), 2, "no message's id"
    )


def test_ambiguous_digits_are_refused_and_decimal_ones_may_come_as_a_number(room):
    for digit in "12":
        place(room, digit, ids.mint()[:-7] + digit + "345678")
    refused(agenvo("hear", room, "--all", "--id", "345678"), 2, "2 messages", "more digits")
    with Session("mcp", room, "--as", "me") as server:
        assert heard(server.ask(call(1, "hear", id=2345678))) == ["2"]
        assert "Said" in text(server.ask(call(1, "say", body="yes", reply_to="1345678")))


@posix
def test_times_as_people_write_them(monkeypatch):
    monkeypatch.setenv("TZ", "XXX-2")
    time.tzset()
    try:
        noon = datetime(2027, 1, 31, 12, tzinfo=timezone.utc)
        for written in (noon, "2027-01-31T12:00Z", "2027-01-31 14:00", "2027-01-31T13:00:00+0100"):
            assert when.moment(written, when.PAST, "it") == noon.timestamp()
        assert when.moment("2027-02-01", when.PAST, "it") == noon.timestamp() + 10 * 3600
        soon = (datetime.now() + timedelta(hours=1)).strftime("%H:%M:%S")
        spans = [("1d12h", -1, -36), ("+90m", 1, 1.5), (soon, 1, 1), (soon, -1, -23)]
        for written, direction, hours in spans:
            seconds = when.moment(written, direction, "it") - time.time()
            assert seconds == pytest.approx(hours * 3600, abs=30)
    finally:
        monkeypatch.undo()
        time.tzset()
    for wrong in ("30", "20270131", "1y", "1M", "+2h", "25:00", "2027-02-30", "", "9" * 400 + "d"):
        with pytest.raises(InputError, match="needs a span"):
            when.moment(wrong, when.PAST, "it")


@pytest.fixture
def projects(tmp_path):
    made = [repository(tmp_path / name, {"src/a b.py": f"x\n{name} Needle\r\n"}) for name in "pq"]
    for project in made:
        for client in ("claude", "codex"):
            connect(project, client, project.with_suffix(".room"), "--as", client)
        Room(project.with_suffix(".room")).say("a", f"the NEEDLE of {project.name}")
    return made


def test_search_finds_each_rooms_messages_once_and_goes_on_past_trouble(projects, tmp_path):
    found = lines(agenvo("search", "the", "needle", cwd=tmp_path))
    assert [(each["room"], each["body"][-1]) for each in found] == [
        (str(project.with_suffix(".room")), project.name) for project in projects
    ]
    shutil.rmtree(tmp_path / "p.room")
    done = agenvo("search", "needle", "--format", "text")
    assert done.returncode == 1 and "p.room has gone" in done.err and "NEEDLE of q" in done.out


def test_search_finds_a_bucket_only_with_its_own_server(minio, project):
    location = minio.room(endpoint=None)
    there = {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{minio.port}"}
    connect(project, "claude", location, "--as", "a", env=there)
    lines(agenvo("say", location, "--as", "a", "needle", env=there))
    assert bodies(agenvo("search", "needle", env=there)) == ["needle"]
    refused(agenvo("search", "needle"), 1, "is not searched")


def test_search_code_takes_the_text_as_it_is_and_runs_nothing_of_the_checkouts(projects, tmp_path):
    first = projects[0]
    (first / "new").write_text("--output=.* needle\n")
    (first / "ignored").write_text("needle\n")
    (first / ".gitignore").write_text("ignored\n")
    git(first, "config", "core.fsmonitor", f"touch {tmp_path}/ran; :")
    git(first, "status"), (tmp_path / "ran").unlink()
    shutil.rmtree(projects[1] / ".git")  # a plain directory is searched too
    found = lines(agenvo("search", "--code", "needle", env={"GIT_DIR": os.devnull}))
    assert [
        (each["directory"][-1], each["path"], each["line"], each["text"]) for each in found
    ] == [
        ("p", "new", 1, "--output=.* needle"),
        ("p", "src/a b.py", 2, "p Needle"),
        ("q", "src/a b.py", 2, "q Needle"),
    ]
    assert len(lines(agenvo("search", "--code", "--", "--output=.*"))) == 1
    assert len(lines(agenvo("search", "--code", "needle", "--limit", 1))) == 2
    assert not (tmp_path / "ran").exists()
