"""The say command: body sources and bad input."""

import os
import re
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import COMMAND, Running, agenvo, bodies, everything, lines, posix, refused

import agenvo as library


def test_prints_the_stored_message(room):
    done = agenvo("say", room, "--as", "Claude Code", "Draft", "is ready.")
    (message,) = lines(done)
    assert (room / f"{message['id']}.ClaudeCode.json").read_bytes() + b"\n" == done.stdout
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d+Z", message["created_at"])
    quiet = agenvo("say", "-q", room, "--as=研", "x", "--to", "a", "--to=b c", "--fyi")
    assert b'"to":["a","b c"],"fyi":true}' in (room / f"{quiet.out.strip()}._.json").read_bytes()


@pytest.mark.parametrize(
    "arguments, body",
    [
        (["-"], "x\n"),
        (["--file", "-"], "x\n"),
        (["-b", "-"], "x\n"),
        (["--body=@-"], "x\n"),
        (["--stdin", "a"], "a\nx\n"),
        (["--", "-"], "-"),
        (["a", "-", "b"], "a - b"),
        (["- fix tests"], "- fix tests"),
        (["--- a/x.py"], "--- a/x.py"),
        (["---"], "---"),
        (["-1 on this"], "-1 on this"),
        (["-1", "on", "this"], "-1 on this"),
        (["-broken build"], "-broken build"),
        (["-fix\nthis"], "-fix\nthis"),
        (["-h is missing"], "-h is missing"),
        (["--stdin is broken"], "--stdin is broken"),
        (["-b", "- item", "-b", "", "-b", "--nope"], "- item\n\n--nope"),
        (["--body=--", "-b=-h"], "--\n-h"),
        (["--", "-h", "--", "--as"], "-h -- --as"),
        (["@reviewer", "look"], "@reviewer look"),
    ],
)
def test_text_is_stored_exactly(room, arguments, body):
    assert bodies(agenvo("say", room, "--as", "a", *arguments, stdin="x\n")) == [body]


@pytest.mark.parametrize(
    "arguments, words",
    [
        (["-broken", "build"], ["put -- before"]),
        (["use", "-h", "there"], ["put -- before"]),
        (["-h"], ["nothing was sent"]),
        (["--std"], ["--std"]),
        (["--body", "@reviewer look"], ["'reviewer look'", "as a word"]),
        (["-f", "."], ["'.'"]),
        ([], ["nothing to say"]),
        ([""], ["empty"]),
        (["--stdin"], ["empty"]),
        (["-b", "", "--stdin"], ["empty"]),
        (["-", "--stdin"], ["only once"]),
        (["x", "--as", "b"], ["twice"]),
        (["x", "--to"], ["needs a value"]),
        (["x", "--to", "--fyi"], ["needs a value"]),
        (["x", "--reply-to", "last"], ["message id"]),
        pytest.param([b"caf\xe9"], ["0xe9", "offset 3"], marks=posix),
        pytest.param(["-f", "/dev/zero"], ["32 MiB"], marks=posix),
    ],
)
def test_bad_input_is_one_line_and_leaves_nothing(room, arguments, words):
    refused(agenvo("say", room, "--as", "a", *arguments), 2, *words)
    assert not room.exists()


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16-le", "utf-16-be", "utf-32"])
def test_body_file_as_people_save_it(room, tmp_path, codec):
    text = "naïve\r\n研究\r\n"
    data = (("\ufeff" if codec.endswith("e") else "") + text).encode(codec)
    (path := tmp_path / "body.txt").write_bytes(data)
    done = agenvo("say", room, "--as", "a", f"-f{path}", "--stdin", stdin=data)
    assert bodies(done) == [f"{text}\n{text}"]


def test_body_that_is_not_text_names_source_and_byte(room, tmp_path):
    (path := tmp_path / "latin.txt").write_bytes(b"caf\xe9!")
    refused(agenvo("say", room, "--as", "a", "-f", path), 2, "latin.txt", "0xe9", "offset 3")
    refused(agenvo("say", room, "--as", "a", "-", stdin=b"ok \xff"), 2, "stdin", "0xff")


def test_message_past_the_limit(room):
    refused(agenvo("say", room, "--as", "a", "-", stdin=b"x" * (32 << 20)), 2, "32 MiB")
    assert not room.exists()


def test_any_text_round_trips_whatever_the_locale(tmp_path_factory):
    text = st.text(st.characters(blacklist_categories=["Cs"], min_codepoint=1), min_size=1)
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}

    @settings(max_examples=25)
    @given(text, text)
    def check(speaker, body):
        room = tmp_path_factory.mktemp("room")
        lines(agenvo("say", room, f"--as={speaker}", "--", body, env=locale))
        (heard,) = lines(agenvo("hear", room, "--all", env=locale))
        assert (heard["speaker"], heard["body"]) == (speaker, body)

    check()


def test_open_stdin_is_left_alone(room):
    with Running("say", room, "--as", "a", "hi") as process:
        assert process.wait() == 0


def test_every_spelling_is_one_room(tmp_path):
    room, home = tmp_path / "a room", {"HOME": str(tmp_path), "USERPROFILE": str(tmp_path)}
    uri = room.as_uri()[len("file://") :]
    spellings = [
        "~/a room",
        "a room/",
        f"file://{uri}",
        f"fs://{uri}",
        f"file://localhost{uri}/x/..",
    ]
    for spelling in spellings:
        lines(agenvo("say", spelling, "--as", "a", "hi", env=home, cwd=tmp_path))
    assert len(everything(room)) == len(spellings) and os.listdir(tmp_path) == ["a room"]


@pytest.mark.parametrize(
    "location, word",
    [("", "empty"), ("file://host/a/b", "host"), ("fs://./a", "host"), ("fs:///", "no directory")],
)
def test_bad_rooms(tmp_path, location, word):
    refused(agenvo("say", location, "--as", "a", "hi", cwd=tmp_path), 2, word)
    assert not os.listdir(tmp_path)


@posix
def test_failed_output_says_that_the_message_is_stored(room):
    script = 'exec "$@" >&-'
    done = agenvo("say", room, "--as", "a", "hi", command=["sh", "-c", script, "sh", *COMMAND])
    refused(done, 1, "don't resend")
    assert everything(room) == ["hi"]


def test_help_and_version():
    for arguments in (["-h"], ["say", "--help"], ["help", "say"]):
        done = agenvo(*arguments)
        assert done.returncode == 0 and "<<'EOF'" in done.out
    assert agenvo("-V").out == agenvo("--version").out == f"agenvo {library.__version__}\n"
    refused(agenvo(), 2, "say, hear")
    refused(agenvo("shout\x1b[2J"), 2, "unknown command")


@pytest.mark.parametrize("command", [["say", "hi"], ["hear"]])
def test_plain_say_and_hear_load_only_a_short_list(room, command):
    def loaded(*arguments):
        done = subprocess.run([COMMAND[0], "-X", "importtime", *arguments], capture_output=True)
        assert done.returncode == 0
        return {line.split("|")[-1].strip() for line in done.stderr.decode().splitlines()}

    library.Room(room).say("other", "hi")
    extra = loaded(COMMAND[1], command[0], room, "--as", "a", *command[1:])
    extra -= loaded("-c", "import argparse, json")
    allowed = "__future__ errno gc agenvo errors files ids message query room store local"
    allowed += " folder access hints order mounts token staged trail"
    allowed += " cli parser output say hear listener reader printer"
    assert {name.rpartition(".")[2] for name in extra} <= set(allowed.split())
