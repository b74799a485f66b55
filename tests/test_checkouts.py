"""The room and the name belong to a checkout: through worktrees, copies, moves and losses."""

import json
import os
import shutil
from pathlib import Path

import pytest
from sessions import Server, delivered, entries, git, release_1, repository, settings_of, text_of
from support import COMMAND, ROOT, agenvo, connect, everything, lines, posix

from agenvo import Room

pytestmark = posix


def notice(output):
    return (output or {}).get("systemMessage", "")


def test_each_worktree_has_its_own_name_in_one_room(project, tmp_path, started):
    for path in (tmp_path / "w1", project / "inner", tmp_path / "unconnected"):
        git(project, "worktree", "add", path)
    (deep := tmp_path / "w1/a/b").mkdir(parents=True)
    connect(project, "claude", "--as", "lead")
    assert "Note" not in connect(deep.parent, "claude", "--as", "w1")
    places = [project, tmp_path / "w1", deep, project / "inner", tmp_path / "unconnected", tmp_path]
    for place, name in zip(places, ["lead", "w1", "w1", None, None, None]):
        session = started(place)
        assert session.name() == name
        session.kill()
        with Server(place) as server:
            assert bool(server.ask("tools/list")["tools"]) == bool(name)
    with Server(deep) as server:
        server.call("say", body="from w1", to=["lead"])
    assert delivered(started(project).prompt()) == ["from w1"]
    assert f"claude in {project} is 'lead'" in connect(project / "inner", "codex", "--as", "lead")


@pytest.mark.parametrize("dotfiles", [False, True])
def test_connecting_at_home_reaches_no_project(room, started, dotfiles):
    home = repository(Path.home()) if dotfiles else Path.home()
    (home / "notes").mkdir(parents=True)
    connect(home, "claude", room, "--as", "a")
    assert [started(each).name() for each in (home / "notes", home)] == [None, "a"]
    connect(home, "codex", room, "--as", "b")
    assert not (home / ".agents").exists()


def test_plain_directory_covers_what_is_below_it_except_repositories(tmp_path, room, started):
    (below := tmp_path / "plain/below").mkdir(parents=True)
    connect(below.parent, "claude", room, "--as", "a")
    assert started(repository(below / "repository")).name() is None
    git(below.parent, "init")
    assert git(below.parent, "status", "--porcelain") == "?? below/\n"
    assert started(below).name() == "a"


def test_remove_works_from_below_a_plain_directory(tmp_path, room):
    (below := tmp_path / "plain/below").mkdir(parents=True)
    connect(below.parent, "claude", room, "--as", "a")
    connect(below, "claude", "--remove")
    assert list(below.parent.iterdir()) == [below]


def test_unconnected_directory_starts_no_python_and_gets_no_tools(project, tmp_path, started):
    connect(project, "claude", "--as", "a")
    broken = {"PYTHONHOME": os.devnull}
    session = started(tmp_path, env=broken)
    assert (session.prompt("x" * 500_000), session.err) == (None, "")
    assert "no longer runs" in notice(started(project, env=broken).prompt())
    with Server(tmp_path) as server:
        assert "instructions" not in server.about and server.ask("tools/list") == {"tools": []}
        assert "not connected" in server.call("say", body="hello")


def test_awkward_names_stay_text(tmp_path, started):
    name = '-w `x` "😀"'
    project = repository(tmp_path / "it's a $(dir) é *")
    connect(project, "claude", f"--as={name}")
    assert started(project).name() == name


@pytest.mark.parametrize("how", ["copy", "clone"])
def test_copy_is_not_connected(project, tmp_path, started, how):
    connect(project, "claude", "--as", "a")
    if how == "copy":
        shutil.copytree(project, tmp_path / "other")
    else:
        git(tmp_path, "clone", project, "other")
    assert started(tmp_path / "other").prompt() is None
    connect(tmp_path / "other", "claude", "--as", "b")
    assert started(tmp_path / "other").name() == "b"
    connect(tmp_path / "other", "claude", "--remove")
    assert started(project).name() == "a"


@pytest.mark.parametrize("heard_before", [False, True])
def test_moved_checkout_keeps_its_name_its_room_and_its_messages(
    project, tmp_path, started, heard_before
):
    connect(project, "claude", "--as", "a")
    connect(project, "gemini", "--as", "b")
    if heard_before:
        Room(project / ".git/agenvo").say("lead", "heard")
    before = started(project).ready()
    jobs = [f"job {number}" for number in range(9)]
    for job in jobs:
        Room(project / ".git/agenvo").say("lead", job)
    with Server(project) as server:
        other = project.rename(tmp_path / "other")
        assert "has moved or gone" in notice(before.prompt())
        answer = server.call("say", body="hello", to=["b"])
        assert "no session" in answer and "project has moved" in answer
    assert "has moved or gone" in notice(before.prompt())
    assert delivered(started(other).prompt()) == jobs
    assert not project.exists() and everything(other / ".git/agenvo")[-1] == "hello"


def test_new_checkout_at_the_old_path_is_its_own(project, tmp_path, started):
    connect(project, "claude", "--as", "a")
    Room(project / ".git/agenvo").say("lead", "for the old", to="a")
    other = project.rename(tmp_path / "other")
    assert started(repository(project)).name() is None
    connect(project, "claude", "--as", "a")
    Room(project / ".git/agenvo").say("lead", "for the new")
    assert delivered(started(project).prompt()) == ["for the new"]
    (entry,) = entries(started(other).prompt())
    assert entry["body"] == "for the old" and "unanswered" not in entry
    directories = [each["directory"] for each in lines(agenvo("status"))]
    assert directories == [str(other), str(project)]


def test_worktree_of_a_moved_repository_is_told_and_then_follows(project, tmp_path, started):
    git(project, "worktree", "add", worktree := tmp_path / "w1")
    connect(worktree, "claude", "--as", "w1")
    Room(project / ".git/agenvo").say("lead", "job")
    other = project.rename(tmp_path / "other")
    session = started(worktree)
    assert "git worktree repair" in notice(session.prompt())
    git(other, "worktree", "repair")
    assert delivered(session.prompt()) == ["job"]


@pytest.mark.parametrize("written_by", ["connect", "release 1"])
def test_room_that_has_gone_is_told_and_not_made_again(project, room, started, written_by):
    session, file, line = started(project), None, None
    if written_by == "connect":
        connect(project, "claude", room, "--as", "w")
    else:
        files = release_1("claude", room)
        (file := project / ".mcp.json").write_text(files[".mcp.json"])
        line = json.loads(files[".claude/settings.json"])["hooks"]["Stop"][0]["hooks"][0]["command"]
        Room(room).say("lead", "hello")
    assert not notice(session.prompt(command=line))
    shutil.rmtree(room)
    assert "has gone" in notice(session.prompt(command=line))
    with Server(project, file=file) as server:
        assert "nothing was said" in server.call("say", body="lost")
        assert "has gone" in server.call("hear")
        assert not room.exists()
        room.mkdir()
        assert "Said" in server.call("say", body="anew")


def test_program_that_has_gone_is_told_and_never_blocks_or_wakes(project, tmp_path, started):
    copy = shutil.copytree(ROOT / "agenvo", tmp_path / "copy/agenvo")
    connect(project, "claude", "--as", "a", command=[COMMAND[0], copy / "__main__.py"])
    session = started(project)
    assert session.name() == "a"
    shutil.rmtree(copy)  # so Python ends with status 2
    assert "no longer runs" in notice(session.prompt())
    waker = settings_of("claude")["hooks"]["Stop"][0]["hooks"][1]["command"]
    assert [session.tool(), session.stop(), session.stop(command=waker)] == [None] * 3
    assert started(tmp_path).prompt() is None


def test_one_file_outlives_its_python(project, tmp_path, started):
    (python := tmp_path / "python").symlink_to(os.path.realpath(COMMAND[0]))
    connect(project, "claude", "--as", "a", command=[python, COMMAND[1]])
    python.unlink()
    path = f"{Path(COMMAND[0]).parent}:{os.environ['PATH']}"
    assert started(project, env={"PATH": path}).name() == "a"


def test_connection_that_was_deleted_is_told(project, tmp_path, started):
    connect(project, "claude", "--as", "a")
    shutil.rmtree(tmp_path / "state/agenvo/connections")
    assert "run agenvo connect claude" in notice(started(project).prompt())
    connect(project, "claude", "--remove")
    assert not (project / ".git/agenvo-connections").exists()


def test_two_users_of_one_checkout_keep_their_own(project, tmp_path, started):
    other = {"HOME": str(tmp_path / "home2"), "XDG_STATE_HOME": str(tmp_path / "state2")}
    connect(repository(tmp_path / "elsewhere"), "claude", "--as", "x")
    connect(project, "claude", "--as", "theirs", env=other)
    assert started(project).prompt() is None
    connect(project, "claude", "--as", "mine")
    connect(project, "claude", "--remove", env=other)
    assert started(project).name() == "mine"


def test_client_needs_no_variable_of_ours(project, started):
    connect(project, "claude", "--as", "a")
    assert started(project, env={"XDG_STATE_HOME": ""}).name() == "a"


def test_committed_files_of_release_1_yield_to_the_connection(tmp_path, room, started):
    project = repository(tmp_path / "project", files := release_1("claude", room))
    line = json.loads(files[".claude/settings.json"])["hooks"]["Stop"][0]["hooks"][0]["command"]
    assert 'You are "w"' in text_of(started(project).prompt(command=line))
    connect(project, "claude", room, "--as", "new")
    git(project, "checkout", ".")
    assert started(project).prompt(command=line) is None
    with Server(project, file=project / ".mcp.json") as server:
        assert '"new"' in server.about["instructions"]


@pytest.mark.parametrize("caller", ["copilot-cli", "qwen-cli-mcp-client-agenvo", "cursor-vscode"])
def test_borrower_of_claudes_server_is_not_claude(tmp_path, room, caller):
    project = repository(tmp_path / "project", release_1("claude", room))
    with Server(project, caller, project / ".mcp.json") as server:
        assert server.ask("tools/list")["tools"] == []
        assert "not connected" in server.call("say", body="hello")
        if (name := caller.split("-")[0]) in ("copilot", "qwen"):
            connect(project, name, room, "--as", name)
            server.call("say", body="hello")
            assert [each["speaker"] for each in Room(room).who()] == [name]
    connect(project, "claude", room, "--as", "w")
    with Server(project, caller) as server:
        assert '"w"' not in server.about.get("instructions", "")


@pytest.mark.parametrize("added", [{"timestamp": "2027-01-02"}, {"cursor_version": "3"}])
@pytest.mark.parametrize("seat", ["connected", "named", "unnamed"])
def test_borrower_of_claudes_hooks_takes_nothing_and_never_waits(project, room, added, seat):
    connect(project, "claude", room, "--as", "w")
    Room(room).say("lead", "job")
    arguments = [room, "--as=w", "--client=claude"][: 3 if seat == "named" else 2]
    arguments = ["--connected=claude"] if seat == "connected" else arguments
    for name, options in [("UserPromptSubmit", []), ("Stop", ["--wake=600", "--waker"])]:
        event = json.dumps({"hook_event_name": name, "session_id": "s", "prompt_id": "p", **added})
        done = agenvo("hook", *arguments, *options, stdin=event, cwd=project, timeout=20)
        assert (done.returncode, done.out) == (0, "")


def test_variable_that_a_client_could_not_fill_in_is_no_name(project):
    connect(project, "claude", "--as", "a")
    with Server(project, env={"AGENVO_AS": "$AGENVO_AS"}) as server:
        assert '"a"' in server.about["instructions"]


def test_replaced_connection_frees_the_name_in_this_checkout_alone(project, room, started):
    git(project, "worktree", "add", inner := project / "inner")
    for checkout in (project, inner):
        connect(checkout, "claude", room, "--as", "w")
    first, second = started(project).ready(), started(inner).ready()
    assert "1 running session" in connect(project, "claude", room, "--as", "lead")
    Room(room).say("person", "job", to="w")
    assert delivered(second.prompt()) == ["job"] and 'You are "lead"' in text_of(first.prompt())


def test_stop_that_hangs_ends_itself(project):
    connect(project, "claude", "--as", "a")
    hang = (
        "import faulthandler as f, time, agenvo.cli.hook as h; later = f.dump_traceback_later;"
        "f.dump_traceback_later = lambda seconds, **k: later(seconds / 100, **k);"
        "h._serve = lambda *_: time.sleep(600); h.run(['--connected=claude'])"
    )
    event, env = '{"hook_event_name":"Stop"}', {"PYTHONPATH": str(ROOT)}
    done = agenvo("-c", hang, command=COMMAND[:1], stdin=event, cwd=project, env=env, timeout=20)
    assert (done.returncode, done.err) == (1, "")


def test_backup_does_not_take_the_connection_of_a_moved_checkout(project, tmp_path, started):
    connect(project, "claude", "--as", "a")
    shutil.copytree(project, tmp_path / "backup")
    Room(project / ".git/agenvo").say("lead", "job")
    other = project.rename(tmp_path / "other")
    assert "is a copy" in notice(started(tmp_path / "backup").prompt())
    connect(tmp_path / "backup", "claude", "--remove")
    assert delivered(started(other).prompt()) == ["job"]


@pytest.mark.parametrize("seat", ["usual", "second name", "own cursor"])
def test_move_there_and_back_neither_loses_nor_repeats(project, tmp_path, started, seat):
    connect(project, "claude", "--as", "a", *(["--cursor=c"] if seat == "own cursor" else []))
    env = {"AGENVO_AS": "two"} if seat == "second name" else {}
    started(project, env=env).ready().kill()
    for name in ("other", "project", "other"):
        jobs = [f"{number} before {name}" for number in range(7)]
        for job in jobs:
            Room(project / ".git/agenvo").say("lead", job)
        session = started(project := project.rename(tmp_path / name), env=env)
        assert delivered(session.prompt()) == jobs
        session.stop(), session.kill()


def test_second_name_does_not_make_a_gone_room_again(project, room):
    connect(project, "claude", room, "--as", "a")
    room.rmdir()
    with Server(project, env={"AGENVO_AS": "two"}) as server:
        assert "has gone" in server.call("say", body="lost") and not room.exists()


def test_name_that_has_heard_nothing_follows_its_moved_room(project, room, started):
    connect(project, "claude", room, "--as", "a")
    for body in ["call", *"12345"]:
        Room(room).say("lead", body, fyi=body != "call")
    connect(project, "claude", room.rename(f"{room}2"), "--as", "a")
    assert delivered(started(project).prompt())[0] == "call"


def test_say_command_notes_that_a_connected_room_had_gone(project, room):
    connect(project, "claude", room, "--as", "a")
    room.rmdir()
    notes = [agenvo("say", room, "--as", "lead", "hello").err for _ in range(2)]
    assert "had gone" in notes[0] and not notes[1]


@pytest.mark.parametrize("room", [[], ["../room"]])
def test_worktree_of_a_bare_repository(project, tmp_path, started, room):
    git(tmp_path, "clone", "--bare", project, "top/.bare")
    (tmp_path / "top/.git").write_text("gitdir: ./.bare\n")
    git(tmp_path / "top", "worktree", "add", "main")
    connect(tmp_path / "top/main", "claude", *room, "--as", "a")
    assert started(tmp_path / "top/main").name() == "a"
