"""What other programs and people leave in a room."""

import json
import os
import random
import socket
import sys
import time
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import agenvo, bodies, connect, everything, fill, framed, lines, place, posix, record
from web import Served

from agenvo import Room, ids
from agenvo.message import MAX_BYTES, Damaged, compact, decode
from agenvo.store import open_store

ID = "0197d8b2-0a91-7a20-86b2-31ce95b5dd54"
GOOD = record(ID, "naïve 😀\n")
PRETTY = json.dumps(json.loads(GOOD), indent=2, ensure_ascii=False)
# Every character at which str.splitlines breaks; other splitters know only some of them.
BREAKS = "a\n\v\f\r\x1c\x1d\x1e\x85\u2028\u2029z"


@pytest.mark.parametrize(
    "data",
    [
        GOOD,
        GOOD + b"\r\n",
        GOOD.replace(b',"body"', b',\n"body"'),
        PRETTY.replace("\n", "\r\n").encode(),
        PRETTY.encode("utf-8-sig"),
        PRETTY.encode("utf-16"),
    ],
)
def test_message_saved_by_an_editor_is_still_one_compact_line(room, data):
    place(room, message_id=ID, data=data)
    done = agenvo("hear", room, "--as", "b")
    assert (
        done.stdout
        == json.dumps(json.loads(GOOD), separators=(",", ":"), ensure_ascii=False).encode() + b"\n"
    )


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"garbage",
        b"[]",
        b"{}",
        GOOD[:-9],
        GOOD + GOOD,
        record(ID, "x").replace(b'"x"', b'"\xe9"'),
        record(ID, 7),
        record(ID, "\ud800"),
        record(ID, "\ud800").replace(b"ud800", b"uD800"),
        record(ID, "x", n=float("nan")),
        record(ID, "x", version=True),
        record(ID[:-1] + "5", "x"),
        GOOD[:-1] + b',"deep":' + b"[" * 500_000 + b"}",
    ],
    ids=lambda data: repr(data[-20:]),
)
def test_damaged_file_between_two_good_ones(room, data):
    place(room, "before", "0" * 8 + ID[8:])
    bad = place(room, message_id=ID, data=data, age=60)
    place(room, "after")
    done = agenvo("hear", room, "--as", "b")
    assert bodies(done) == ["before", "after"]
    assert bad.name in done.err and done.err.count("\n") == 1


@given(st.integers(0, len(GOOD)), st.binary(max_size=4), st.integers(0, 4))
def test_mangled_bytes_are_a_message_or_named_as_damaged(at, noise, cut):
    try:
        message = decode(f"{ID}.other.json", GOOD[:at] + noise + GOOD[at + cut :])
    except Damaged as damage:
        assert str(damage)
    else:
        assert b"\n" not in message.line and json.loads(message.line)["id"] == ID


def records(data):
    return [json.loads(line) for line in data.decode().splitlines()]


@given(st.text(st.sampled_from(BREAKS + '\\"u2é😀')), st.booleans(), st.sampled_from([b"", b"\n"]))
def test_any_stored_text_is_one_line_with_the_same_value(text, ascii, end):
    data = record(ID, text, text, ascii, **{f"x{text}": [text]}) + end
    assert records(decode(ID, data).line) == [json.loads(data)]


@given(st.text(st.sampled_from(BREAKS + '\\"u2é😀'), min_size=1), st.integers(0, 9))
def test_long_body_is_encoded_like_a_short_one(text, offset):
    times = 70_000 // len(text)
    fields = {"a": {"body": text}, "body": "x" * offset + text * times, text: [None]}
    assert compact(fields) == compact([fields])[1:-1]


@pytest.mark.parametrize("character", "\x85\u2028\u2029")
def test_raw_line_break_is_escaped_and_nothing_else_changes(character):
    data = record(ID, f"\\{character}", ascii=False)[:-1] + b', "n":1e999}'
    escape = json.dumps(character)[1:-1]
    assert decode(ID, data).line == data.replace(character.encode(), escape.encode())


def test_commands_store_and_print_one_line_for_each_record(room, project):
    name = "a\x85\u2028\u2029z"
    place(room, data=record(ID, name, name, ascii=False), message_id=ID)
    (said,) = records(agenvo("say", room, "--as", name, "--stdin", stdin=BREAKS).stdout)
    assert records(next(room.glob(said["id"] + "*")).read_bytes()) == [said]
    assert [m["body"] for m in records(agenvo("hear", room, "--all").stdout)] == [name, BREAKS]
    assert [row["speaker"] for row in records(agenvo("who", room).stdout)] == [name]
    connect(project, "claude", room, "--as", name)
    assert len(records(agenvo("status").stdout)) == 1


def test_server_sends_one_line_for_each_record(room):
    place(room, "a\u2028z", ascii=False)
    with Served(room) as served:
        with served.open("/messages", {"speaker": BREAKS, "body": BREAKS}) as response:
            assert records(response.read())[0]["body"] == BREAKS
        for path in ("/messages?all=1", "/who"):
            with served.open(path) as response:
                assert len(records(response.read())) == 2
        with served.open("/events?all=1&last=2") as response:
            events = (line[6:] for line in response if line.startswith(b'data: {"version"'))
            assert [records(next(events))[0]["body"] for _ in range(2)] == ["a\u2028z", BREAKS]


def test_hook_answers_and_audits_in_one_line_for_each_record(room, session, tmp_path):
    agent = session("claude", "--audit", audit := tmp_path / "audit", speaker="m\u2028e").ready()
    place(room, "a\u2028z", ascii=False)
    event = json.dumps(agent.event("tool", tool_input={"text": BREAKS}))
    (answer,) = records(agenvo(*agent.arguments, stdin=event, env=agent.environment()).stdout)
    assert framed(answer["hookSpecificOutput"]["additionalContext"])[0]["body"] == "a\u2028z"
    agent.send("SubagentStop", last_assistant_message=BREAKS)
    trail = [records(path.read_bytes()) for path in sorted(audit.glob("*.json"))]
    assert {len(each) for each in trail} == {1} and trail[-1][0]["body"].endswith(BREAKS)


@pytest.mark.parametrize("written", [0, 1, 30, len(GOOD) - 1])
@pytest.mark.parametrize("options", [[], ["--last", 1]])
def test_nothing_is_delivered_past_a_file_that_is_being_written(room, written, options):
    place(room, "before", "0" * 8 + ID[8:])
    path = place(room, message_id=ID, data=GOOD[:written])
    after = place(room, "after")
    if options:
        after.unlink()
    done = agenvo("hear", room, "--as", "b", *options)
    assert bodies(done) == ["before"] and path.name in done.err
    path.write_bytes(GOOD)
    assert everything(room)[1] == "naïve 😀\n"


@pytest.mark.parametrize("seed", range(3))
def test_reading_many_files_gives_what_each_holds(room, seed):
    chance, held = random.Random(seed), {}
    for _ in range(300):
        size = chance.choice([0, 1, 200, 200, 200, 16383, 16384, 16385, 40_000])
        data = b"}" * size + chance.choice([b"", b"", b"\n"])
        path = place(room, data=data)
        held[path.name] = data
        if chance.random() < 0.1:
            path.unlink()
            held[path.name] = None
    assert list(open_store(str(room)).read(list(held))) == list(held.values())


def test_slow_listener_gets_files_as_they_are_now(room):
    fill(room, 50)
    deleted = place(room, "deleted")
    path = place(room, data=b'{"body":"half of it, up to a }')
    heard = Room(room, warn=pytest.fail).hear("b")
    assert [next(heard).body for _ in range(50)][-1] == "old 49"
    deleted.unlink()
    place(room, "whole", path.name[:36], age=60)
    time.sleep(0.1)
    assert bodies(heard) == ["whole"]


def test_fresh_garbage_and_a_future_date_hold_nothing_back(room):
    place(room, data=b"garbage")
    place(room, data=b"", age=-600)
    place(room, "after")
    assert bodies(agenvo("hear", room, "--as", "b")) == ["after"]


@posix
def test_only_regular_files_are_messages(room, tmp_path, monkeypatch):
    secret = place(tmp_path / "private", "secret")
    room.mkdir()
    monkeypatch.chdir(room)
    os.symlink(secret, secret.name)
    os.symlink("/dev/zero", f"{ids.mint()}.a.json")
    os.mkfifo(f"{ids.mint()}.a.json")
    os.mkdir(f"{ids.mint()}.a.json")
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(f"{ids.mint()}.a.json")
    with open(f"{ids.mint()}.a.json", "wb") as sparse:
        sparse.truncate(1 << 36)
    for name in ("README.md", "zzz.json", f"{ids.mint()}..json", os.fsdecode(b"\xff")):
        if sys.platform == "linux" or name.isascii():
            (room / name).write_text("not a message")
    Room(room).say("a", "real")
    done = agenvo("hear", room, "--as", "b")
    assert bodies(done) == ["real"]
    assert (done.err.count("not a regular file"), done.err.count("32 MiB")) == (5, 1)


@posix
@pytest.mark.parametrize("link", [".agenvo", ".agenvo/order"])
def test_link_in_place_of_hidden_state_leads_nowhere(room, tmp_path, link):
    outside = tmp_path / "outside"
    (outside / "order").mkdir(parents=True)
    (outside / "precious").touch()
    (room / link).parent.mkdir(parents=True, mode=0o700)
    (room / link).symlink_to(outside)
    Room(room).say("a", "hi")
    assert everything(room) == ["hi"]
    assert sorted(path.name for path in outside.rglob("*")) == ["order", "precious"]


def peak_while_hearing(room):
    tracemalloc.start()
    try:
        count = sum(1 for _ in Room(room, warn=lambda _: None).hear("b"))
        return count, tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_hear_holds_one_body_at_a_time(room):
    for _ in range(40):
        place(room, "x" * (1 << 20))
    count, peak = peak_while_hearing(room)
    assert count == 40 and peak < 10 << 20


def test_millions_of_tiny_values_do_not_fill_memory(room):
    place(room, message_id=ID, data=GOOD[:-1] + b',"a":[' + b"{}," * 3_000_000 + b"0]}", age=60)
    count, peak = peak_while_hearing(room)
    assert count == 0 and peak < 60 << 20


def test_message_of_exactly_the_limit_round_trips(room):
    overhead = len(Room(room).say("a", "x").line) - 1
    body = '",[' * 1_000_000
    body += "x" * (MAX_BYTES - overhead - 4_000_000)
    assert len(Room(room).say("a", body).line) == MAX_BYTES
    assert lines(agenvo("hear", room, "--as", "b"))[1]["body"] == body
