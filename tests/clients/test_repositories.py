"""The real clients in real repositories: worktrees, subdirectories, moves, and other projects."""

import json
import shutil
import sys
import time

import pytest
from client import KINDS
from sessions import git
from support import ROOT, agenvo, eventually, everything, lines

from agenvo import Room

every_client = pytest.mark.parametrize("kind", list(KINDS))


@pytest.fixture
def main(start, tmp_path):
    """The clients' project, as a repository that tracks settings of its own."""
    project = tmp_path / "project"
    for name in (".claude/settings.json", ".mcp.json", ".codex/hooks.json"):
        (project / name).parent.mkdir(exist_ok=True)
        (project / name).write_text('{"mcpServers": {}}' if "mcp" in name else '{"hooks": {}}')
    git(project, "init", "-b", "main")
    git(project, "add", ".")
    git(project, "commit", "-m", "first")
    return project


def speakers(room):
    return {each.body: each.speaker for each in Room(room).hear(None, all=True)}


def test_three_worktrees_keep_their_names_through_commits_and_merges(start, main, tmp_path):
    places = {"lead": main, "w1": tmp_path / "w1", "w2": main / ".claude/worktrees/w2"}
    (main / ".git/info/exclude").write_text("worktrees/\n")
    for name in ("w1", "w2"):
        git(main, "worktree", "add", "-b", name, places[name])
    clients = [start(kind, name=None, trusted=places.values()) for kind in ("claude", "codex")]
    terminals, room = {}, main / ".git/agenvo"
    for client in clients:
        for name, client.project in places.items():
            client.agenvo("connect", client.kind, "--as", f"{client.kind}-{name}")
            terminals[f"{client.kind}-{name}"] = client, client.terminal()
    for name, place in places.items():
        assert git(place, "status", "--porcelain") == ""
        (place / name).write_text(name)
        git(place, "add", "-A")
        git(place, "commit", "-m", name)
    for name, (_, terminal) in terminals.items():
        terminal.ask(("say", {"body": name, "fyi": True}), "done", prompt=f"TERMINAL-{name}.")
    git(main, "merge", "--no-edit", "w1", "w2")
    git(places["w1"], "merge", "main")
    assert "agenvo" not in git(main, "log", "-p")
    for name, (client, _) in terminals.items():
        stops = client.stops()
        client.model.script = [("say", {"body": f"{name} again", "fyi": True}), "done"]
        Room(room).say("person", f"{'.' * 50}FOR-{name}.", to=name)
        assert f"TERMINAL-{name}." in client.seen(f"FOR-{name}.")
        eventually(lambda: client.stops() > stops and not client.model.script)  # noqa: B023
    said = speakers(room)
    assert all(said[name] == said[f"{name} again"] == name for name in terminals)
    wanted = {name: ["idle", 0, True, []] for name in terminals}
    fields = "state", "unheard", "wakeable", "problems"
    eventually(
        lambda: wanted == {a["speaker"]: [a[f] for f in fields] for a in lines(agenvo("status"))}
    )


@every_client
def test_subdirectory_finds_its_checkouts_connection(start, main, room, kind):
    (deep := main / "a/b").mkdir(parents=True)
    client = start(kind, trusted=[deep])
    client.project = deep
    Room(room).say("person", "JOB")
    client.ask(("say", {"body": "answer"}))
    assert client.saw("JOB") and speakers(room)["answer"] == "w"
    assert git(main, "status", "--porcelain") == ""


@every_client
def test_unconnected_worktree_is_unaffected(start, main, room, tmp_path, kind):
    git(main, "worktree", "add", other := tmp_path / "other")
    client = start(kind, trusted=[other])
    client.project = other
    Room(room).say("person", "JOB")
    terminal = client.terminal()
    terminal.ask(client.way.shell("true"), "done")
    assert not client.saw("JOB") and not client.saw("agenvo")
    screen = terminal.screen().lower()
    assert not any(word in screen for word in ("mcp issues", "mcp offline", "failed", "hook error"))
    assert lines(agenvo("status"))[0]["problems"][0]["problem"] == "its hooks have never run"


def test_codex_starts_with_no_warning_from_us(start, main, tmp_path):
    client = start("codex", trusted=[tmp_path])
    for client.project in (main, tmp_path):
        terminal = client.terminal()
        terminal.ask()
        terminal.press("F2")
        time.sleep(1)
        screen = terminal.screen()
        # The one that is left is about the scripted model.
        assert "metadata" in screen.lower() and "1 of 1" in screen, screen


def test_status_notices_that_codexs_hooks_are_not_approved(start, room):
    client = start("codex")
    unapproved = [word for word in client.way.headless if "bypass" not in word]
    Room(room).say("person", "JOB")
    agenvo(
        command=["env", "-i", *map("=".join, client.env.items()), *unapproved],
        stdin="Go.",
        cwd=client.project,
    )
    (agent,) = lines(agenvo("status"))
    assert client.model.requests and not client.saw("JOB")
    assert agent["unheard"] == 1 and "/hooks" in agent["problems"][0]["remedy"]
    client.ask()
    assert lines(agenvo("status"))[0]["problems"] == []


@every_client
def test_server_gets_the_variables_of_a_bucket(start, kind):
    keys = ["AWS_SECRET_ACCESS_KEY", "AWS_CONTAINER_AUTHORIZATION_TOKEN", "AZURE_STORAGE_SAS_TOKEN"]
    given = {**dict.fromkeys(keys, "made-up"), "AWS_ROLE_SESSION_NAME": "name"}
    client = start(kind)
    client.env.update(given, AWS_EC2_METADATA_DISABLED="true")
    client.terminal().ask()
    ours = [pid for pid, line in client.processes().items() if "__main__.py mcp" in line]
    with open(f"/proc/{ours[0]}/environ") as file:
        assert {f"{name}={value}" for name, value in given.items()} < set(file.read().split("\0"))


@every_client
def test_person_is_told_when_the_room_and_then_the_program_has_gone(start, room, tmp_path, kind):
    copy = shutil.copytree(ROOT / "agenvo", tmp_path / "copy/agenvo")
    client = start(kind, name=None)
    program = [sys.executable, copy / "__main__.py"]
    client.agenvo("connect", client.way.name, room, "--as", "w", command=program)
    terminal = client.terminal()
    terminal.ask()
    shutil.rmtree(room)
    terminal.ask(("say", {"body": "lost"}), "done")
    terminal.shows("no messages can be delivered: the room", 10)
    assert not room.exists()
    shutil.rmtree(copy)
    terminal.ask()
    terminal.shows("install it again", 10)
    terminal.kill()
    terminal = client.terminal()
    terminal.ask()
    terminal.shows("install it again", 10)


@pytest.mark.parametrize("kind", ["claude", "codex"])
def test_moved_project_goes_on_where_it_was(start, main, tmp_path, kind):
    client = start(kind, name=None, trusted=[other := tmp_path / "other"])
    client.agenvo("connect", kind, "room", "--as", "w")
    client.ask()
    Room(main / "room").say("person", "JOB")
    client.project = main.rename(other)
    client.ask(("say", {"body": "answer"}))
    assert client.saw("JOB") and everything(other / "room") == ["JOB", "answer"]
    assert not main.exists()


def test_running_claude_keeps_the_server_that_connect_gave_its_user(start, room):
    client = start("claude", name=None)
    terminal = client.terminal()
    client.agenvo("connect", "claude", room, "--as", "w")
    terminal.ask()
    terminal.quit()
    assert "agenvo" in json.loads((client.home / ".claude.json").read_text())["mcpServers"]
