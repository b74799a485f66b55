"""What a room does, of every kind."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import actor, agenvo, bodies, everything, id_at, lines, place, record

from agenvo import InputError, Room, ids


def put(location, room, message_id, data):
    if location.startswith("s3:"):
        import opendal

        opendal.Operator.from_uri(location).write(f"{message_id}.other.json", data)
    else:
        place(room, message_id=message_id, data=data, age=60)


def test_listener_hears_others_in_order_after_its_cursor(anywhere):
    room = Room(anywhere)
    assert list(room.hear("b")) == []
    said = [room.say(speaker, str(number)) for number, speaker in enumerate("abac")]
    assert list(room.hear("b")) == [said[0], said[2], said[3]]
    assert bodies(room.hear("b", said[0].id.upper())) == ["2", "3"]
    assert bodies(room.hear("b", "")) == ["0", "2", "3"]
    assert list(room.hear("b", said[3].id)) == []


def test_identity_is_the_exact_speaker(anywhere):
    room = Room(anywhere)
    speakers = ["研究员", "工程师", "a b", "ab", "../ab", "x" * 70, "x" * 71]
    for speaker in speakers:
        room.say(speaker, "hi")
    for speaker in speakers:
        assert [m.speaker for m in room.hear(speaker)] == [s for s in speakers if s != speaker]


def test_any_text_round_trips(anywhere):
    room = Room(anywhere)
    cursor = [""]

    @given(st.text(min_size=1), st.text(min_size=1))
    def check(speaker, body):
        said = room.say(speaker, body)
        (heard,) = room.hear(speaker + "!", cursor[0])
        assert (heard.speaker, heard.body, heard.line) == (speaker, body, said.line)
        assert json.loads(heard.line) == heard.fields
        cursor[0] = heard.id

    check()


@pytest.mark.parametrize("ahead", [1, 130])
def test_reply_sorts_after_messages_from_the_future(anywhere, tmp_path, ahead):
    room = Room(anywhere)
    room.say("a", "first")
    future = [id_at(600 + number) for number in range(ahead)]
    for message_id in future:
        put(anywhere, tmp_path / "room", message_id, record(message_id, "ahead"))
    room.say("a", "reply")
    room.say("a", "again")
    assert bodies(room.hear("b", future[-1])) == ["reply", "again"]


def test_slow_clock_speaks_after_fast_clock(anywhere):
    for skew in (600, -600, 0):
        lines(agenvo("say", anywhere, "--as", "a", "--", skew, command=actor(skew=skew)))
    assert everything(anywhere) == ["600", "-600", "0"]


def test_damage_is_named_and_passed_and_unknown_fields_pass_through(anywhere, tmp_path):
    warnings = []
    room = Room(anywhere, warn=warnings.append)
    room.say("a", "before")
    bad, newer, extended = ids.mint(), ids.mint(), ids.mint()
    put(anywhere, tmp_path / "room", bad, b'{"version":1,"id')
    put(anywhere, tmp_path / "room", newer, record(newer, "x", version=2))
    put(anywhere, tmp_path / "room", extended, record(extended, "after", mood={"is": [1, None]}))
    heard = list(room.hear("b"))
    assert bodies(heard) == ["before", "after"]
    assert json.loads(heard[1].line)["mood"] == {"is": [1, None]}
    assert len(warnings) == 2 and bad in warnings[0] and "version 2" in warnings[1]


def test_filters(anywhere):
    room = Room(anywhere)
    first = room.say("a", "Straße to all")
    room.say("b", "mine")
    room.say("a", "to c", to="c")
    fourth = room.say("c", "to b and a", to=["b", "a", "b"], reply_to=first.id.upper())
    room.say("c", "noted", fyi=True)

    def heard(**filters):
        return bodies(room.hear("b", **filters))

    assert heard(for_me=True) == ["Straße to all", "to b and a"]
    assert heard(senders=["c"]) == ["to b and a", "noted"]
    assert heard(grep="STRASSE") == ["Straße to all"]
    assert heard(limit=2) == ["Straße to all", "to c"]
    assert heard(last=2, senders="a") == ["Straße to all", "to c"]
    assert heard(last=2, before=fourth.id, all=True) == ["mine", "to c"]
    assert heard(last=3, limit=1) == ["to c"]
    assert heard(last=0) == [] == heard(id=ids.mint()) == heard(id=first.id, after=first.id)
    (found,) = room.hear("b", id=fourth.id)
    assert (found.to, found.reply_to, found.fyi) == (("b", "a"), first.id, False)
    assert list(found.fields)[4:] == ["body", "to", "reply_to"]
    assert list(first.fields) == ["version", "id", "speaker", "created_at", "body"]
    assert [(row["speaker"], row["count"]) for row in room.who()] == [("c", 2), ("a", 2), ("b", 1)]


def test_wait_returns_for_a_message_that_passes_and_not_before(anywhere):
    room = Room(anywhere)
    assert list(room.hear("b", wait=0.2)) == []
    sleeps = []

    def speak_while_it_waits():
        sleeps.append(None)
        if len(sleeps) == 1:
            room.say("a", "not for b", to="c")
        elif len(sleeps) == 5:
            room.say("a", "for b")
        return False

    assert bodies(room.hear("b", wait=30, for_me=True, stop=speak_while_it_waits)) == ["for b"]


def test_follow_begins_with_the_last_and_goes_on(anywhere):
    room = Room(anywhere)
    for number in range(3):
        room.say("a", str(number))
    following = room.hear("b", last=1, follow=True, limit=2)
    assert next(following).body == "2"
    threading.Timer(0.2, room.say, ["a", "3"]).start()
    assert bodies(following) == ["3"]


def test_threads_share_a_room(anywhere):
    room = Room(anywhere)
    with ThreadPoolExecutor(6) as pool:
        said = list(pool.map(lambda number: room.say("a", str(number)), range(36)))
    assert list(room.hear("b")) == sorted(said, key=lambda message: message.id)


def test_say_can_be_repeated_safely(anywhere):
    room = Room(anywhere)
    start = room.say("a", "same")
    said = room.say("a", "same", unless_said_after=start.id)
    assert room.say("a", "same", unless_said_after=start.id) == said != start
    assert everything(anywhere) == ["same", "same"]


@pytest.mark.parametrize(
    "call",
    [
        lambda room: room.say("", "x"),
        lambda room: room.say("a", ""),
        lambda room: room.say("a", b"x"),
        lambda room: room.say("a", "\ud800"),
        lambda room: room.say("a", "\n" * (17 << 20)),
        lambda room: room.say("a", "x", to=[""]),
        lambda room: room.say("a", "x", to=7),
        lambda room: room.say("a", "x", fyi="no"),
        lambda room: room.say("a", "x", reply_to="last"),
        lambda room: room.hear(None),
        lambda room: room.hear("a", "last"),
        lambda room: room.hear("a", limit=0),
        lambda room: room.hear("a", wait=float("nan")),
    ],
)
def test_bad_input_is_refused_at_once_and_leaves_nothing(room, call):
    with pytest.raises(InputError):
        call(Room(room))
    assert not room.exists()
