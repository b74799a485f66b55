"""Views, and the cache that keeps them cheap."""

import os
import random
import shutil
import time

import pytest
from support import agenvo, fill, id_at, lines, place, record

from agenvo import Room, ids
from agenvo.store.local import LocalStore
from agenvo.views.names import Names
from agenvo.views.unanswered import Unanswered


@pytest.fixture
def opened(monkeypatch):
    real, names = LocalStore.read, []
    monkeypatch.setattr(LocalStore, "read", lambda *given: names.extend(given[1]) or real(*given))
    return names


def counts(room):
    return {entry["speaker"]: entry["count"] for entry in Room(room, warn=str).who()}


def views(room):
    talk = Room(room)
    unanswered = talk.view(Unanswered)
    return talk.who(), sorted(talk.view(Names).state), [unanswered.files(each) for each in "abc"]


def test_each_message_is_read_once_and_no_body_is_kept(room, opened, tmp_path):
    Room(room).say("a", "PRIVATE WORDS", to="b")
    fill(room, 300)
    views(room)
    opened.clear()
    said = Room(room).say("a", "later")
    assert counts(room) == {"a": 2, "other": 300} and opened == [said.file]
    caches = [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]
    assert len(caches) == 3 and not any(b"PRIVATE" in path.read_bytes() for path in caches)


def test_cached_and_fresh_folds_agree(room, monkeypatch, tmp_path):
    chance, said = random.Random(1), []
    for _ in range(40):
        for _ in range(chance.randrange(6)):
            to = chance.sample("abc", chance.randrange(3))
            reply_to = chance.choice([None, *said[-4:]])
            message = Room(room).say(chance.choice("abc"), "x", to=to, reply_to=reply_to)
            said.append(message.id)
        cached = views(room)
        with monkeypatch.context() as patch:
            patch.setenv("XDG_CACHE_HOME", os.devnull)  # nowhere to keep one
            assert views(room) == cached


@pytest.mark.parametrize("pause", [0, 0.1])
def test_roster_follows_deletions_backfills_and_a_new_room(room, pause):
    def now():
        time.sleep(pause)
        return counts(room)

    paths = [place(room) for _ in range(3)]
    assert now() == {"other": 3}
    paths[1].unlink()
    assert now() == {"other": 2}
    place(room, message_id=id_at(-600), speaker="early")
    assert now() == {"other": 2, "early": 1}
    shutil.rmtree(room)
    assert now() == {}
    place(room, speaker="anew")
    assert now() == {"anew": 1}


@pytest.mark.parametrize("age", [0, 60])
def test_file_that_is_finished_later_is_counted(room, age, monkeypatch):
    monkeypatch.setattr("agenvo.views._SAVE_EVERY", 1)
    slow = place(room, message_id=(late := ids.mint()), data=b"{", age=age)
    place(room)
    time.sleep(0.1)
    assert counts(room) == ({"other": 1} if age else {})
    slow.write_bytes(record(late, "whole"))
    assert counts(room) == {"other": 2}


def test_damaged_cache_is_made_again(room, tmp_path):
    fill(room, 3)
    wanted = lines(agenvo("who", room))
    (cache,) = (tmp_path / "cache/agenvo").iterdir()
    for damaged in (b"", b"[]", cache.read_bytes().replace(b"[3,", b"[9,")):
        cache.write_bytes(damaged)
        assert lines(agenvo("who", room)) == wanted


def test_repeated_who_reads_no_object_of_a_bucket(relay):
    location = relay.room()
    for number in range(20):
        Room(location).say("a", str(number))
    Room(location).who()
    relay.set()
    assert counts(location) == {"a": 20} and len(relay.set()) <= 2


def test_what_answers_a_call(room):
    talk = Room(room)

    def waiting():
        return [m.body for m in talk.fetch(talk.view(Unanswered).files("w"))]

    task, status = (talk.say("lead", body, to=["w", "x"]) for body in ("task", "status?"))
    talk.say("other", "question", to="w")
    talk.say("w", "on it", reply_to=task.id, fyi=True)
    talk.say("x", "done", reply_to=task.id)
    talk.say("w", "news for all")
    assert waiting() == ["task", "status?", "question"]
    talk.say("w", "half way", to="lead", reply_to=status.id)
    assert waiting() == ["task", "question"]
    talk.say("w", "done", to="lead")
    assert waiting() == ["question"]
