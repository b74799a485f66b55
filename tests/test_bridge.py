"""`agenvo bridge`, against a fake Discord."""

import itertools
import random
import re
import time
from contextlib import contextmanager

import fake_discord
import pytest
from fake_discord import BOT, CHANNEL, DANA, EVE, STRANGER, TOKEN, Discord, failure
from hypothesis import given
from hypothesis import strategies as st
from support import COMMAND, Running, actor, agenvo, eventually, everything, posix, refused

from agenvo import Room
from agenvo.doors.bridge.text import MOST_PARTS, parts_of, read_head, units
from agenvo.inbox import Inbox, brake
from agenvo.message import Draft


@pytest.fixture
def discord(monkeypatch):
    monkeypatch.setenv("DISCORD_BOT_TOKEN", TOKEN)
    with Discord() as running:
        yield running


def arguments(room, discord, *options):
    api = f"--api={discord.url}/api/v10"
    return "bridge", room, f"discord:{CHANNEL}", api, "--poll=0.02", "--allow", DANA, EVE, *options


@contextmanager
def bridging(room, discord, *options, command=COMMAND):
    with Running(*arguments(room, discord, *options), command=command) as bridge:
        eventually(lambda: "bridging" in "".join(bridge.errors) or bridge.process.poll())
        yield bridge
    assert TOKEN not in "".join(bridge.errors) and "Traceback" not in "".join(bridge.errors)


def posted(discord):
    return [each["content"].partition("\n>>> ")[2] for each in discord.posts()]


def from_discord(room):
    return [m for m in Room(room).hear(None, all=True) if m.speaker.startswith("discord:")]


def test_both_ways_from_the_present_with_replies_and_no_echo(anywhere, discord):
    room = Room(anywhere)
    room.say("reviewer", "old in the room")
    discord.write(DANA, "old in the channel")
    with bridging(anywhere, discord) as bridge:
        asked = room.say("a*b\nc", "Ship it? @everyone <@1>", to="discord:dana")
        question = eventually(discord.posts)[0]
        for author, more in [(STRANGER, {}), (DANA, {"type": 6}), (DANA, {"webhook_id": "1"})]:
            discord.write(author, "not heard", **more)
        discord.write(DANA, "Yes.", question)
        own = discord.write(
            EVE, f"<@{BOT}> @Reviewer, <@{DANA}> look", attachments=[{"url": "http://f"}]
        )
        discord.write(DANA, "me too", own)
        discord.write(DANA, "@reveiwer hello")
        eventually(lambda: len(discord.posts()) == 2)
        heard = from_discord(anywhere)
        room.say("reviewer", "Looked.", reply_to=heard[1].id, fyi=True)
        eventually(lambda: len(discord.posts()) == 3)
        assert f"--allow {STRANGER}" in "".join(bridge.errors)
    assert [(m.speaker, m.body, m.to, m.reply_to) for m in heard] == [
        ("discord:dana", "Yes.", ("a*b\nc",), asked.id),
        ("discord:eve_2", "look\nhttp://f", ("reviewer", "discord:dana"), None),
        ("discord:dana", "me too", ("discord:eve_2",), heard[1].id),
        ("discord:dana", "@reveiwer hello", ("reveiwer",), None),
    ]
    _, note, answer = discord.posts()
    assert "nearest is 'reviewer'" in note["content"]
    assert answer["referenced_message"] == own and answer["flags"] == 4 | 4096
    posts = [request.body for request in discord.requests if request.body]
    assert all(each["allowed_mentions"] == {"parse": [], "replied_user": False} for each in posts)


def test_for_me_and_a_second_bridge(room, discord):
    with bridging(room, discord, "--for-me"):
        refused(
            agenvo(*arguments(room, discord, "--cursor", room.parent / "c")), 1, "another bridge"
        )
        assert not agenvo("say", room, "--as=a", "--to=discord:dana", "--fyi", "known").err
        Room(room).say("a", "to another", to="b")
        Room(room).say("a", "a note", to="discord:dana", fyi=True)
        Room(room).say("a", "to all")
        Room(room).say("a", "to eve", to="discord:eve_2")
        notice = brake.announce(Inbox(Room(room), "a"), "its model keeps failing")
        eventually(lambda: posted(discord) == ["to all", "to eve", notice])
    assert discord.posts()[-1]["flags"] == 4


def test_ends_when_its_room_moves_and_goes_on_there_though_that_was_empty(room, discord):
    room.mkdir()
    with bridging(room, discord) as bridge:
        moved = room.rename(room.with_name("moved"))
        assert bridge.wait() == 1 and "has gone" in bridge.errors[-1]
    discord.write(DANA, "in")
    Room(moved).say("a", "out")
    with bridging(moved, discord):
        eventually(lambda: posted(discord) == ["out"] and from_discord(moved))


def test_what_was_written_for_another_room_stays_there(room, discord):
    other = room.with_name("other")
    with bridging(room, discord):
        pass
    discord.write(DANA, "before")
    with bridging(other, discord):
        discord.write(DANA, "yes, delete it")
        eventually(lambda: from_discord(other))
        Room(other).say("a", "deleted")
        eventually(discord.posts)
    discord.write(DANA, "after")
    with bridging(room, discord):
        eventually(lambda: "after" in everything(room))
    assert everything(room) == ["before", "after"]


@pytest.mark.long
def test_odd_answers_of_a_proxy_are_outages(room, discord):
    odd = [(408, b""), (200, b"<html>"), (400, {"message": "Bad"}), (200, {}), (302, b"")]
    with bridging(room, discord):
        for count, answer in enumerate(odd, 1):
            left = [answer]
            discord.around = lambda asked, act, left=left: (
                left.pop() if asked.body and left else act()
            )
            Room(room).say("a", "kept")
            eventually(lambda count=count: posted(discord) == ["kept"] * count)


@pytest.mark.long
@pytest.mark.parametrize("blocked", ["LARGE", "content"], ids=["one text", "all"])
def test_post_that_a_proxy_always_refuses_gives_way_only_to_a_note(room, discord, blocked):
    def around(request, act):
        if blocked in str(request.body) and len(refusals) < 5:
            refusals.append(request)
            return 413, b"<html>"
        return act()

    refusals, discord.around = [], around
    with bridging(room, discord):
        for body in ("LARGE", "next"):
            Room(room).say("a", body)
        eventually(lambda: "next" in posted(discord), 40)
    assert posted(discord) == ["" if blocked == "LARGE" else "LARGE", "next"]


@pytest.mark.long
def test_moved_room_keeps_its_place_though_another_was_bridged_at_its_path(room, discord):
    Room(room).say("a", "old")
    with bridging(room, discord):
        pass
    moved = room.rename(room.with_name("moved"))
    Room(moved).say("a", "unsent")
    Room(room).say("a", "stray")
    with bridging(room, discord):
        Room(room).say("a", "second stray")
        eventually(lambda: len(discord.posts()) == 2)
    discord.write(DANA, "in")
    with bridging(moved, discord):
        eventually(lambda: "unsent" in posted(discord) and "in" in everything(moved))


@pytest.mark.long
def test_goes_on_under_another_address_and_name(room, address, discord, monkeypatch):
    Room(room).say("a", "first")
    for number, location in enumerate([room, address, room]):
        with bridging(location, discord, "--for-me") as bridge:
            assert ("the present" in bridge.errors[0]) == (number == 0)
            eventually(lambda n=number: len(posted(discord)) == len(from_discord(room)) == n)
            time.sleep(0.2)
        discord.write(DANA, str(number))
        Room(room).say("a", str(number), to="discord:dana")
        monkeypatch.setitem(fake_discord._NAMES, DANA, "renamed")
    assert posted(discord) == [m.body for m in from_discord(room)] == ["0", "1"]


def test_people_are_heard_while_posts_are_limited_and_a_reply_needs_no_history(room, discord):
    with bridging(room, discord):
        discord.write(DANA, "question")
        (asked,) = eventually(lambda: from_discord(room))
        discord.history = False
        Room(room).say("a", "answer", reply_to=asked.id)
        eventually(lambda: posted(discord) == ["answer"])
        discord.history, limited = True, (429, {"retry_after": 3600})
        discord.around = lambda request, act: limited if request.body else act()
        Room(room).say("a", "held up")
        eventually(lambda: "held up" in str([request.body for request in discord.requests]))
        discord.write(DANA, "@Everyone stop!")
        assert eventually(lambda: from_discord(room)[1:])[0].to == ()


@pytest.mark.long
def test_backlogs_come_once_and_in_order_through_limits_and_lost_replies(room, discord):
    chance = random.Random(2)

    def around(request, act):
        discord.nonces.clear()  # as after a long outage
        luck = chance.random()
        if luck < 0.1:
            return 429, {
                "message": "You are being rate limited.",
                "retry_after": 0.01,
                "global": False,
            }
        if luck < 0.15:
            return 502, b"<html>"
        answer = act()
        return None if luck < 0.3 and request.method == "POST" else answer

    with bridging(room, discord):
        pass
    for number in range(230):
        discord.write(DANA, f"in {number // 2}")
    for number in range(20):
        Room(room).say("a", f"out {number // 2}")
    discord.around = around
    with bridging(room, discord):
        eventually(lambda: len(from_discord(room)) >= 230 and len(discord.posts()) >= 20, 60)
        Room(room).say("a", "last")
        eventually(lambda: posted(discord)[-1] == "last")
    assert [m.body for m in from_discord(room)] == [f"in {n // 2}" for n in range(230)]
    assert posted(discord) == [f"out {n // 2}" for n in range(20)] + ["last"]


@posix
@pytest.mark.parametrize("stride", [9, pytest.param(1, marks=pytest.mark.long)])
def test_killed_at_each_step(tmp_path, discord, stride):
    for step in itertools.count(1, stride):
        room = tmp_path / str(step)
        with bridging(room, discord):
            discord.messages.clear()
        for _ in range(2):
            discord.write(DANA, "yes")
        Room(room).say("a", "one\n" * 400 + "two\n" * 200)
        with bridging(
            room, discord, command=actor(fault="kill", step=step, at_renames=True)
        ) as doomed:
            eventually(lambda: doomed.process.poll() or len(discord.posts()) == 2)
            time.sleep(0 if doomed.process.poll() else 0.2)
            survived = doomed.process.poll() is None
        discord.nonces.clear()
        with bridging(room, discord):
            discord.write(DANA, "end")
            Room(room).say("a", "end")
            eventually(
                lambda room=room: everything(room).count("end") == 2 and "end" in posted(discord)
            )
        assert [m.body for m in from_discord(room)] == ["yes", "yes", "end"], step
        assert "\n".join(posted(discord)) == "one\n" * 400 + "two\n" * 200 + "end", step
        if survived:
            assert step > 12
            return


def test_pauses_when_discord_says_that_no_request_is_left(room, discord):
    spent = {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset-After": 0.3}
    discord.around = lambda request, act: (*act(), spent if request.body else {})
    with bridging(room, discord):
        for body in ("one", "two"):
            Room(room).say("a", body)
        eventually(lambda: len(discord.posts()) == 2)
    first, second = (request.time for request in discord.requests if request.body)
    assert second - first >= 0.3


@pytest.mark.parametrize(
    "lacking, words", [("history", "Read Message History"), ("intent", "intent")]
)
def test_silent_failure_is_named_and_loses_nothing(room, discord, lacking, words):
    with bridging(room, discord):
        setattr(discord, lacking, False)
    discord.write(DANA, "waits")
    with bridging(room, discord) as bridge:
        eventually(lambda: words in "".join(bridge.errors))
        Room(room).say("a", "still sent")
        eventually(lambda: posted(discord) == ["still sent"])
        setattr(discord, lacking, True)
        discord.write(DANA, "")  # such as a poll
        discord.write(DANA, "next")
        eventually(lambda: [m.body for m in from_discord(room)] == ["waits", "next"])
        assert "".join(bridge.errors).count(words) == 1


def test_refusals(room, discord):
    def run(*options, **env):
        return agenvo(*arguments(room, discord, *options), env=env)

    refused(run(DISCORD_BOT_TOKEN=""), 2, "DISCORD_BOT_TOKEN")
    refused(run(DISCORD_BOT_TOKEN="wrong"), 1, "rejects the token")
    refused(run("--allow=dana"), 2, "not a name")
    refused(run("--allow=7"), 1, "no user 7")
    refused(agenvo("bridge", room, "discord:7", f"--api={discord.url}"), 2, "--allow is required")
    with bridging(room, discord) as bridge:
        blocked = failure(400, 200000, "Message was blocked by automatic moderation")
        discord.around = lambda request, act: blocked if "rude" in str(request.body) else act()
        Room(room).say("rude", "rude")
        assert "refused this text" in eventually(discord.posts)[0]["content"]
        denied, count = failure(403, 50013, "Missing Permissions"), len(discord.requests)
        discord.around = lambda request, act: denied if request.body else act()
        Room(room).say("a", "kept")
        assert bridge.wait() == 1 and "Send Messages" in bridge.errors[-1]
        assert sum(bool(request.body) for request in discord.requests[count:]) == 1
    discord.around = lambda request, act: act()
    with bridging(room, discord):
        eventually(lambda: posted(discord)[-1] == "kept")


LINES = st.sampled_from(["```py", "```", "word " * 30, "🙂" * 1500, "x" * 2500, "", "- item"])


@given(st.lists(LINES, min_size=1, max_size=30), st.text(min_size=1, max_size=60))
def test_parts_fit_keep_the_text_and_close_their_fences(lines, speaker):
    body = "\n".join(["start", *lines])
    message = Draft(speaker, body, to=[speaker + str(n) for n in range(6)]).seal("")[1]
    parts = parts_of(message)
    assert len(parts) <= MOST_PARTS and all(units(part) <= 2000 for part in parts)
    assert {read_head(part)[1] for part in parts} == {message.id[-12:]}
    texts = [part.partition("\n>>> ")[2] for part in parts]
    for text in texts[:-1]:
        inside = False
        for line in text.split("\n"):
            inside = line != "```" if inside else line.startswith("```")
        assert not inside
    if "(Cut." not in texts[-1]:
        assert re.sub(r"```(py)?|\s", "", "".join(texts)) == re.sub(r"```(py)?|\s", "", body)
