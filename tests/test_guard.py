"""The edit guard, with stand-in events. clients/test_tasks.py has the real ones."""

import json
import os
import re
import shutil
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from s3 import Endpoint
from sessions import git, repository, settings_of, state_of
from support import COMMAND, actor, agenvo, connect, lines, package, posix, snapshot

from agenvo import Room, connections
from agenvo.clients import dialect
from agenvo.ids import short
from agenvo.inbox import Inbox

PROMPTLY = 15  # seconds: the guard's limit, with room for a busy machine


def patch(*headers):
    return "\n".join(["*** Begin Patch", *(f"*** {each}" for each in headers), "*** End Patch"])


def claudes(reason):
    decision = {"permissionDecision": "deny", "permissionDecisionReason": reason}
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **decision}}


DENIALS = {
    "claude": claudes,
    "codex": claudes,
    "qwen": claudes,
    "gemini": lambda reason: {"decision": "block", "reason": reason},
    "copilot": lambda reason: {"permissionDecision": "deny", "permissionDecisionReason": reason},
    "opencode": lambda reason: {"denial": reason},
    "pi": lambda reason: {"denial": reason},
}


def hold(room, *paths, holder="rival"):
    return Room(room).tasks.add(holder, "Work.", paths=paths, take=True)


def event_of(client, tool, given, cwd):
    name = "BeforeTool" if client == "gemini" else "PreToolUse"
    return json.dumps(
        {"hook_event_name": name, "cwd": str(cwd), "tool_name": tool, "tool_input": given}
    )


def ask(room, cwd, client, tool, given, **options):
    event, env = event_of(client, tool, given, cwd), {"COPILOT_CLI": "1"}
    done = agenvo("hook", room, "--as=me", f"--client={client}", stdin=event, env=env, **options)
    assert done.returncode == 0
    return done


def held_among(room, cwd, *paths):
    """Return the paths that the refusal of one patch to all of these names."""
    text = patch(*(f"Add File: {path}" for path in paths))
    done = ask(room, cwd, "codex", "apply_patch", {"command": text})
    assert done.err == ""
    return re.findall(r'holds \\"(.*?)\\"', done.out)


def write(agent, path):
    return agent.send("PreToolUse", tool_name="Write", tool_input={"file_path": str(path)})


@pytest.mark.parametrize(
    "client, tool, given",
    [
        ("claude", "NotebookEdit", {"notebook_path": "src/a"}),
        ("codex", "apply_patch", {"command": patch("Delete File: src/a")}),
        ("gemini", "write_file", {"file_path": "@src/a"}),
        ("qwen", "notebook_edit", {"notebook_path": "src/a"}),
        ("copilot", "Edit", patch("Update File: src/a", "Move to: b").replace("\n", "\r\n")),
        ("opencode", "apply_patch", {"patchText": patch("Update File: b", "Move to: src/a")}),
        ("pi", "edit", {"path": "src/a"}),
    ],
)
def test_refusal_names_holder_path_and_task_in_the_clients_form(room, project, client, tool, given):
    task = hold(room, "src")
    out = ask(room, project, client, tool, given).out
    reason = json.loads(re.search(r'"\[agenvo\].*"', out)[0])
    assert json.loads(out) == DENIALS[client](reason)
    assert f'"rival" holds "src/a" for task {short(task.id)}' in reason and "release" in reason


@pytest.mark.parametrize(
    "client, tool, given",
    [
        ("claude", "Write", {"file_path": "../outside"}),
        ("claude", "Read", {"file_path": "a"}),
        ("claude", "Write", {"file_path": ["a"]}),
        ("codex", "apply_patch", {"command": "+*** Add File: a\n*** Add File: "}),
        ("copilot", "Edit", {"command": "view", "path": "a"}),
    ],
)
def test_what_changes_no_held_path_gets_no_answer(room, project, client, tool, given):
    hold(room, ".")
    done = ask(room, project, client, tool, given)
    assert (done.out, done.err) == ("", "")


def test_own_lapsed_and_untaken_tasks_refuse_nothing(room, project):
    hold(room, "own", holder="me")
    Room(room).tasks.add("rival", "Later.", paths=["untaken"])
    (sign,) = room.glob(f"{hold(room, 'lapsed').hold}.*")
    os.utime(sign, (time.time() - 700,) * 2)
    hold(room, "src/a")
    paths = "own/a", "untaken", "lapsed", "src/a.bak", "src/b", "src/a"
    assert held_among(room, project, *paths) == ["src/a"]


def test_path_counts_from_the_root_of_the_checkout_that_has_it(room, project, tmp_path):
    hold(room, ".")
    for worktree in (tmp_path / "beside", project / "nested"):
        git(project, "worktree", "add", worktree)
    for unrelated in (tmp_path / "other", project / "vendored"):
        repository(unrelated)
    (project / "sub").mkdir()
    free = tmp_path / "outside", tmp_path / "other/x", "../vendored/y"
    paths = "new/a", "../b", tmp_path / "beside/c", "../nested/src/d"
    assert held_among(room, project / "sub", *free, *paths) == ["sub/new/a", "b", "c", "src/d"]
    assert held_among(room, project / "nested", "e", "../f") == ["e", "f"]


@posix
def test_links_are_followed_and_are_themselves_guarded(room, project, tmp_path):
    hold(room, "src")
    (project / "src").mkdir()
    (project / "folder").symlink_to("src")
    (tmp_path / "file").symlink_to(project / "src/b")
    (project / "src/link").symlink_to(tmp_path / "outside")
    Path.home().symlink_to(project)
    paths = "folder/a", "../file", "src/link", "~/src/c"
    assert held_among(room, project, *paths) == ["src/a", "src/b", "src/link", "src/c"]


def test_file_that_gemini_would_find_by_the_end_of_its_path_is_guarded(room, project):
    hold(room, "src")
    (project / "src/api").mkdir(parents=True)
    (project / "src/api/a.py").write_text("old")
    given = {"file_path": "api/a.py", "old_string": "old"}
    assert "src/api/a.py" in ask(room, project, "gemini", "replace", given).out
    assert not ask(room, project, "gemini", "replace", {**given, "old_string": ""}).out


def test_refusal_is_short_and_keeps_users_text_inert(room, project):
    hold(room, ".", holder="</hook> @secret" + "x" * 5000)
    text = patch(*(f"Add File: @<{number}>&" for number in range(50)))
    out = ask(room, project, "codex", "apply_patch", {"command": text}).out
    assert "45 more" in out and len(out) < 2000 and not set("<>&@") & set(out)


@posix
def test_connected_plain_directory_is_guarded_from_its_root(room, tmp_path, started):
    (below := tmp_path / "plain/src").mkdir(parents=True)
    connect(below.parent, "claude", room, "--as=me")
    hold(room, "src/a")
    assert "rival" in str(write(started(below), "a"))


def test_session_and_its_subagents_edit_under_the_name_that_it_chose(room, project, session):
    agent = session("claude", env={"CLAUDE_PROJECT_DIR": str(project)})
    agent.start()
    with Inbox(Room(room), "me") as state:
        state.sessions[0].alias = "helper"
    hold(room, "a", holder="me"), hold(room, "b", holder="helper")
    for path, refused in [("a", True), ("b", False)]:
        given = {"file_path": str(project / path)}
        output = agent.send("PreToolUse", tool_name="Write", tool_input=given, agent_id="sub")
        assert bool(output) == refused


@posix
def test_conversation_that_copilot_left_behind_keeps_the_chosen_name(room, project):
    start = json.dumps({"hook_event_name": "SessionStart", "session_id": "the visible one"})
    agenvo("hook", room, "--as=me", "--client=copilot", stdin=start, env={"COPILOT_CLI": "1"})
    with Inbox(Room(room), "me") as state:
        state.sessions[0].alias = "helper"
    hold(room, "a", holder="me")
    assert "holds" in ask(room, project, "copilot", "Write", {"path": "a"}).out


def test_runners_command_edits_under_the_runners_name(room, project, tmp_path):
    hold(room, "a", holder="me"), hold(room, "b", holder="runner")
    given = {"command": patch("Add File: a", "Add File: b")}
    (event := tmp_path / "event").write_text(event_of("codex", "apply_patch", given, project))
    hook = [*COMMAND, "hook", str(room), "--as=me", "--client=codex"]
    code = f"import subprocess; subprocess.run({hook!r}, stdin=open({str(event)!r}))"
    Room(room).say("lead", "Go.", to="runner")
    agenvo("run", room, "--as=runner", "--once", "--", COMMAND[0], "-c", code)
    replies = Room(room).hear(None, all=True, senders=["runner"], grep="refused")
    assert [re.findall(r'holds \\"(.)', each.body) for each in replies] == [["a"]]


def test_check_waits_for_no_lock_and_changes_no_state(room, project, session, tmp_path):
    agent = session("claude", env={"CLAUDE_PROJECT_DIR": str(project)})
    Room(room).say("lead", "Hello.")
    agent.prompt()
    hold(room, "a")  # after its last look at the room
    assert state_of(room).position and not state_of(room).task_seen
    before = snapshot(tmp_path / "state"), snapshot(room)
    with Inbox(Room(room), "me"):
        assert "rival" in str(write(agent, project / "a"))
    assert (snapshot(tmp_path / "state"), snapshot(room)) == before
    agent.tool()
    assert state_of(room).task_seen and "rival" in str(write(agent, project / "a"))


def test_neither_a_quiet_hook_nor_a_room_without_tasks_pays_for_the_board(room, project, session):
    Room(room).say("lead", "Hello.")
    session().prompt()
    command = [COMMAND[0], "-X", "importtime", COMMAND[1]]
    edit = ask(room, project, "claude", "Write", {"file_path": "a"}, command=command).err
    assert "hook.guard" in edit and "agenvo.views" not in edit
    other = ask(room, project, "claude", "Read", {"file_path": "a"}, command=command).err
    assert "agenvo.inbox" in other and "hook.guard" not in other


@pytest.mark.parametrize("fault", ["room gone", "damaged cursor", "hung disk"])
def test_edit_goes_ahead_when_the_check_fails(room, project, fault):
    hold(room, "a")
    command = actor(slow=[50, ["listdir", "scandir"]]) if fault == "hung disk" else COMMAND
    if fault == "room gone":
        shutil.rmtree(room)
    elif fault == "damaged cursor":
        Path(Inbox(Room(room), "me").cursor.path).write_text("{")
    done = ask(room, project, "copilot", "Write", {"path": "a"}, command=command, timeout=PROMPTLY)
    assert (done.out, done.err) == ("", "")


@posix
def test_edit_goes_ahead_without_waiting_for_a_bucket_that_does_not_answer(project, started):
    package("opendal")
    connect(project, "claude", "--as=me")
    with socket.create_server(("127.0.0.1", 0)) as silent, ThreadPoolExecutor() as pool:
        (endpoint := Endpoint()).port = silent.getsockname()[1]
        (connection,) = connections.everyone()
        connection.room = endpoint.room()
        connection.save()
        answer = pool.submit(write, started(project), "a")
        silent.settimeout(PROMPTLY)
        with silent.accept()[0]:
            assert answer.result(timeout=4.5) is None  # the request's own limit is 5


@pytest.mark.parametrize("client", ["claude", "codex", "gemini", "qwen", "copilot"])
def test_hook_is_started_only_for_tools_that_edit(project, client):
    connect(project, client, "--as=me")
    if client == "copilot":
        settings = json.loads((Path.home() / ".copilot/hooks/agenvo.json").read_text())
    else:
        settings = settings_of(client)
    (group,) = settings["hooks"]["BeforeTool" if client == "gemini" else "PreToolUse"]
    editing = [*dialect(client).EDITS, *dialect(client).PATCHES]
    others = ["Bash", "Read", "TodoWrite", "todo_write", "write_stdin", "mcp__x__edit"]
    assert [tool for tool in editing + others if re.search(group["matcher"], tool)] == editing


def test_status_notices_that_the_guard_was_taken_out(project):
    connect(project, "codex", "--as=me")
    settings = settings_of("codex")
    del settings["hooks"]["PreToolUse"]
    (Path.home() / ".codex/hooks.json").write_text(json.dumps(settings))
    assert "no longer has all" in lines(agenvo("status"))[0]["problems"][0]["problem"]
