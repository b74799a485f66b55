"""agenvo status answers: why is my agent silent?"""

import json
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from sessions import Server, git, release_1, repository, settings_of
from support import COMMAND, ROOT, Running, agenvo, connect, eventually, lines, place, posix

from agenvo import Room

pytestmark = posix
NO_HOOKS = '{"disableAllHooks": true}'
RIVAL = '{"mcpServers": {"agenvo": {"command": "mine"}}}'


def add_local_server(project):
    settings = json.loads((path := Path.home() / ".claude.json").read_text())
    path.write_text(json.dumps({**settings, "projects": {str(project): json.loads(RIVAL)}}))


def status(*arguments, **options):
    return lines(agenvo("status", *arguments, **options))


def brief(agent):
    return agent["state"], agent["unheard"], agent["wakeable"]


def trouble(agent):
    assert all(each["remedy"] for each in agent["problems"])
    return " | ".join(f"{each['problem']}: {each['remedy']}" for each in agent["problems"])


def test_an_agents_day(project, room, started):
    assert "no agent" in agenvo("status").err
    connect(project, "claude", room, "--as", "w")
    (agent,) = status()
    assert "hooks have never run" in trouble(agent)
    place_of = {"speaker": "w", "room": str(room), "directory": str(project), "client": "claude"}
    assert place_of.items() < agent.items() and brief(agent) == ("not running", 0, False)
    Room(room).say("lead", "job")
    for speaker, options in [("w", {}), ("lead", {"fyi": True}), ("lead", {"to": "other"})]:
        Room(room).say(speaker, "no call", **options)
    assert status()[0]["unheard"] == 1
    session = started(project)
    session.start(), session.prompt()
    assert (brief(*status()), trouble(*status())) == (("working", 1, False), "")
    session.stop()
    assert brief(*status()) == ("idle", 0, False) and "can't be woken" in trouble(*status())
    line = settings_of("claude")["hooks"]["Stop"][0]["hooks"][1]["command"]
    with Running(line, command=["sh", "-c"], env=session.environment()) as waker:
        waker.send(session.event("stop"))
        eventually(lambda: brief(*status()) == ("idle", 0, True))
        assert trouble(*status()) == ""
        session.kill()
        assert waker.process.wait(10) == 0
    Room(room).say("lead", "later")
    assert brief(*status()) == ("not running", 1, False) and "no session" in trouble(*status())


def test_braked(project, room, started):
    connect(project, "claude", room, "--as", "w", "--max-turns", 1)
    session = started(project).ready()
    Room(room).say("lead", "one")
    session.stop(), session.stop()
    Room(room).say("lead", "two")
    for _ in ("before the hook has seen it", "and after"):
        assert brief(*status())[:2] == ("braked", 1) and "1 turns" in trouble(*status())
        session.stop()


def test_namesake_and_second_terminal_are_named(project, room, tmp_path, started):
    git(project, "worktree", "add", worktree := tmp_path / "w1")
    for checkout in (project, worktree):
        connect(checkout, "claude", room, "--as", "w")
    for checkout in (project, project, worktree):
        started(checkout).ready()
    first, second = map(trouble, status())
    assert "1 further session" in first and f"claude in {project} holds this name" in second


@pytest.mark.parametrize(
    "lose, wanted",
    [
        (lambda t: shutil.rmtree(t / "room"), "has gone"),
        (lambda t: shutil.rmtree(t / "copy"), "its agenvo does not run"),
        (lambda t: (t / "state/agenvo/claude.sh").unlink(), "its agenvo does not run"),
        (lambda t: (t / "home/.claude.json").write_text("{}"), ".claude.json no longer has"),
        (lambda t: (t / "home/.claude/settings.json").write_text(NO_HOOKS), "turns all hooks off"),
        (lambda t: (t / "project/.mcp.json").write_text(RIVAL), "another agenvo server"),
        (lambda t: add_local_server(t / "project"), "another agenvo server"),
        (lambda t: (t / "project").rename(t / "other"), "checkout is no longer at"),
        (lambda t: next(t.glob("state/agenvo/*.json")).write_text("{"), "is damaged"),
    ],
)
def test_what_has_broken_is_named(project, room, tmp_path, started, lose, wanted):
    copy = shutil.copytree(ROOT / "agenvo", tmp_path / "copy/agenvo")
    connect(project, "claude", room, "--as", "w", command=[COMMAND[0], copy / "__main__.py"])
    started(project).ready().kill()
    assert trouble(*status()) == ""
    lose(tmp_path)
    assert wanted in trouble(*status()) and wanted in agenvo("status", "--format=text").out


def test_checkouts_that_have_gone_do_not_pile_up(project, tmp_path):
    git(project, "worktree", "add", tmp_path / "w1")
    for checkout in (tmp_path / "w1", repository(tmp_path / "a"), repository(tmp_path / "b")):
        connect(checkout, "claude", "--as", checkout.name)
    git(project, "worktree", "remove", tmp_path / "w1")
    shutil.rmtree(tmp_path / "a")
    moved = (tmp_path / "b").rename(tmp_path / "c")
    assert [each["directory"] for each in status(cwd=moved)] == [str(tmp_path / n) for n in "ac"]
    connect(project, "claude", "--remove")
    assert len(status()) == 2 and "Forgetting 'a'" in connect(project, "claude", "--prune")
    assert [each["speaker"] for each in status()] == ["b"]


def test_runner_and_release_1_are_shown_and_a_room_narrows_it(tmp_path, room):
    project = repository(tmp_path / "project", release_1("codex", tmp_path / "old"))
    with Running("run", room, "--as", "r", "--", sys.executable, "-c", ""):
        Room(room).say("lead", "hello", fyi=True)
        (agent,) = eventually(lambda: status(room, cwd=project))
        assert (agent["client"], brief(agent)) == ("run", ("idle", 0, True))
        old, _ = status(cwd=project)
    assert old["speaker"] == "w" and "agenvo connect codex" in trouble(old)


def test_nothing_is_written_into_a_large_room(project, room):
    connect(project, "claude", room, "--as", "w")
    for number in range(400):
        place(room, f"job {number}")
    before = sorted(room.rglob("*")), room.stat().st_mtime_ns
    assert status(room)[0]["unheard"] == status()[0]["unheard"] == 400
    assert (sorted(room.rglob("*")), room.stat().st_mtime_ns) == before


def test_bucket_is_checked_and_its_options_are_not_shown(project, minio):
    connect(project, "claude", location := minio.room(), "--as", "w")
    Room(location).say("lead", "job")
    assert status()[0]["unheard"] == 1 and "?" not in agenvo("status").out
    (agent,) = status(env={"AWS_SECRET_ACCESS_KEY": "wrong"})
    assert agent["unheard"] is None and len(agent["problems"]) == 2


def test_who_tells_agents_of_their_peers(project, room, started):
    connect(project, "claude", room, "--as", "w")
    connect(project, "codex", room, "--as", "silent")
    Room(room).say("lead", "job")
    with Server(project) as server:
        lead, silent = map(json.loads, server.call("who").splitlines()[1:])
    assert "state" not in lead and brief(silent) == ("not running", 1, False)
    assert silent["problems"] == ["its hooks have never run"]


def test_names_cannot_steer_the_terminal(project):
    connect(project, "claude", "--as", "w\x1b[2J\n")
    table = agenvo("status", "--format", "text").out
    assert "\x1b" not in table and table.split()[:3] == ["SPEAKER", "CLIENT", "STATE"]
    assert Path(table.splitlines()[1].split()[-1]) == project / ".git/agenvo"


def test_checkout_whose_state_was_deleted_is_told(project, tmp_path):
    connect(project, "claude", "--as", "w")
    shutil.rmtree(tmp_path / "state")
    assert "run agenvo connect claude" in agenvo("status", cwd=project).err


def test_server_that_only_a_repository_names_is_not_called(tmp_path, relay):
    project = repository(tmp_path / "project", release_1("gemini", shlex.quote(relay.room())))
    relay.set()
    (agent,) = status(cwd=project)
    assert (agent["unheard"], relay.set()) == (None, [])
