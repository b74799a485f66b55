"""Rooms pass both ways between us and the real original."""

import pytest
from support import Running, agenvo, bodies, eventually, everything, fill, lines

from agenvo import Room


def hear(original, room, count, *options):
    def attempt():  # under load, the original sometimes prints nothing
        done = agenvo("hear", room, "--as", "listener", *options, command=original)
        return len(lines(done)) == count and done

    return eventually(attempt)


def test_alternating_in_one_room(original, in_store):
    texts = ["plain", 'quote " \\ / \t \x01 \x7f', "研究 😀 \u2028", "two\nlines\n"] * 2
    for number, text in enumerate(texts):
        command = {"command": original} if (number + number // 4) % 2 else {}
        assert not agenvo("say", in_store, "--as", f"s {number}", "-b", text, **command).returncode
    ours = agenvo("hear", in_store, "--as", "listener")
    assert bodies(ours) == texts
    theirs = hear(original, in_store, 8).stdout
    assert theirs.replace("\u2028".encode(), b"\\u2028") == ours.stdout
    assert bodies(hear(original, in_store, 2, "--after", lines(ours)[5]["id"])) == texts[6:]


def test_original_hears_our_extras_and_ignores_our_hidden_state(original, room):
    fill(room, 300)
    first = Room(room).say("研究员", "one", to="x", fyi=True)
    Room(room).say("b", "two", reply_to=first.id)
    everything(room)
    assert bodies(hear(original, room, 302))[-2:] == ["one", "two"]


def test_body_sources_join_alike(original, room, tmp_path):
    (file := tmp_path / "f").write_text("file\n")
    arguments = ["--stdin", "-f", file, room, "w1", "--as=a", "@w2", "-b", f"@{file}", "-b", "b"]
    for command in ({}, {"command": original}):
        agenvo("say", *arguments, "--", "-w3", stdin="in", **command)
    assert everything(room) == ["w1 @w2 -w3\nfile\n\nb\nfile\n\nin"] * 2


def test_follower_hears_the_original(original, room):
    with Running("hear", room, "--as", "b", "--follow") as follower:
        for number in range(20):
            agenvo(
                "say", room, "--as", "a", number, **({"command": original} if number % 3 else {})
            )
        assert [follower.json()["body"] for _ in range(20)] == list(map(str, range(20)))


@pytest.mark.parametrize("path", ["a%20b/c+d", "x//y/./z/../w/", "p%2Fq", "研究"])
def test_uri_means_the_same_objects(original, minio, tmp_path, path):
    for location in (minio.room(f"{tmp_path.name}/{path}"), f"file://{tmp_path}/{path}"):
        agenvo("say", location, "--as", "a", "theirs", command=original)
        Room(location).say("a", "ours")
        assert everything(location) == bodies(hear(original, location, 2)) == ["theirs", "ours"]
