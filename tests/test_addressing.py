"""What a sender is told about its addressees."""

import shutil
import signal

import pytest
from sessions import state_of
from support import agenvo, everything, fill, posix

from agenvo import Room, cli
from agenvo.inbox.registry import Registry
from agenvo.notes import notes_for_sender
from agenvo.store.local.folder import Folder


def told(room, *options):
    done = agenvo("say", room, "--as", "lead", "words", *options)
    assert done.returncode == 0 and done.out
    return done.err


@pytest.mark.parametrize("typed", ["reveiwer", "Reviewer", "reviewer ", "@reviewer"])
def test_unknown_name_is_stored_and_the_nearest_is_given(anywhere, typed):
    for speaker in ("author", "reviewer"):
        Room(anywhere).say(speaker, "hello")
    assert f"no name {typed!r} is known; the nearest is 'reviewer'" in told(anywhere, "--to", typed)
    assert everything(anywhere)[-1] == "words" and told(anywhere, "--to", "reviewer") == ""


def test_unlike_name_is_not_offered_as_the_nearest(room):
    Room(room).say("carol", "hello")
    assert "none is like it among 'carol'" in told(room, "--to", "nobody")
    assert "give no addressee" in told(room, "--to", "everyone")


def test_names_whose_files_look_alike_are_told_apart(room):
    for speaker in ("é", "ü", "code reviewer"):
        Room(room).say(speaker, "hello")
    assert told(room, "--to", "é", "--to", "ü", "--to", "code reviewer") == ""
    assert "no name 'ö'" in told(room, "--to", "ö")
    assert "nearest is 'code reviewer'" in told(room, "--to", "codereviewer")


def test_name_is_known_from_when_it_speaks_until_its_room_goes(room):
    assert "no name 'w'" in told(room, "--to", "w")
    Room(room).say("w", "hello")
    assert told(room, "--to", "w") == ""
    shutil.rmtree(room)
    assert "no name 'w'" in told(room, "--to", "w")


@pytest.mark.parametrize("own_cursor", [False, True])
def test_connected_agent_is_known_before_it_has_spoken(room, tmp_path, own_cursor):
    options = ["--cursor", tmp_path / "cursor"] if own_cursor else []
    agenvo("connect", "codex", room, "--as", "reviewer", *options, cwd=tmp_path)
    assert told(room, "--to", "reviewer", "--fyi") == ""
    assert "'reviewer' has no session" in told(room, "--to", "reviewer")
    assert "nearest is 'reviewer'" in told(room, "--to", "reveiwer")


@posix
def test_sender_is_told_exactly_when_the_agent_cannot_be_woken(room, session):
    agent = session().ready()
    assert "is idle and can't be woken" in told(room, "--to", "me")
    agent.prompt(), agent.stop()
    with agent.waker():
        assert told(room, "--to", "me") == ""
    agent.kill()
    assert "no session" in told(room, "--to", "me")


@posix
def test_sender_is_told_of_a_suspended_client_and_an_open_dialog(room, session, tmp_path):
    agent = session(env={"CLAUDE_CONFIG_DIR": str(tmp_path)}).ready()
    (status := tmp_path / f"sessions/{agent.process.pid}.json").parent.mkdir()
    status.write_text('{"status":"waiting"}')
    assert "dialog open" in told(room, "--to", "me")
    agent.process.send_signal(signal.SIGSTOP)
    note = told(room, "--to", "me")
    agent.process.send_signal(signal.SIGCONT)
    assert "is suspended" in note


@posix
@pytest.mark.parametrize("reads", [1, 2])
def test_waker_that_ends_with_its_nudge_is_not_taken_for_none(room, session, monkeypatch, reads):
    agent = session().ready()
    with agent.waker() as waker:
        stale = [state_of(room) for _ in range(reads)]
        stale[0].lent_at += 1  # a hook wrote between the two reads
        said = Room(room).say("lead", "job", to="me")
        assert waker.wait() == 2
    real = Registry.state_of
    monkeypatch.setattr(Registry, "state_of", lambda *given: stale.pop() if stale else real(*given))
    assert notes_for_sender(Room(room), said) == [] and not stale


def test_addressing_does_not_list_a_large_room(room, monkeypatch, capfd):
    fill(room, 400)
    real, listings = Folder.names, []
    monkeypatch.setattr(Folder, "names", lambda it, **_: listings.append(it.path) or real(it))
    for name in ("other", "nobody"):
        for _ in range(22):
            cli._run(["say", str(room), "--as", "lead", "--to", name, "words"])
    assert listings.count(str(room)) < 22  # a say that the scheduler interrupts leaves no stamp
    assert capfd.readouterr().err.count("no name") == 22
