"""agenvo task, and the same through the library, HTTP and MCP."""

import json
import random
import time
from contextlib import suppress

import pytest
from sessions import git
from support import Running, agenvo, backdate, bodies, connect, lines, mangled, place, refused
from test_mcp import Session, call, cancel, text
from test_original import hear as hear_by_original
from web import Served

from agenvo import InputError, Refused, Room, ids
from agenvo.message import compact
from agenvo.tasks.ledger import Ledger


@pytest.fixture
def task(room):
    return lambda action, *arguments, **more: agenvo("task", action, room, *arguments, **more)


def one(done):
    (record,) = lines(done)
    return record


def test_a_feature_from_adding_to_done(anywhere):
    def task(action, *arguments, **options):
        return agenvo("task", action, anywhere, *arguments, **options)

    schema = one(task("add", "--as", "lead", "The", "schema", "--stdin", stdin="Use UTC."))
    assert schema == {
        "id": schema["id"],
        "title": "The schema",
        "state": "ready",
        "holder": None,
        "needs": [],
        "paths": [],
        "added_by": "lead",
    }
    api = one(task("add", "--as", "lead", "The API", "--needs", schema["id"][-6:]))
    assert (api["state"], api["needs"]) == ("blocked", [schema["id"]])
    refused(task("take", "--as", "b", api["id"]), 3, "waits for", schema["id"][-8:])
    taken = one(task("take", "--as", "a"))
    assert (taken["state"], taken["holder"], taken["text"]) == ("held", "a", "The schema\nUse UTC.")
    for name in "ab":
        refused(task("take", "--as", name, schema["id"]), 3, "held by 'a'")
    refused(task("take", "--as", "b"), 3, "no task is ready")
    for action in ("done", "release", "renew"):
        refused(task(action, "--as", "b", schema["id"]), 3, "not yours", "'a' holds it")
    assert one(task("done", "--as", "a", schema["id"], "In", "db.sql"))["result"] == "In db.sql"
    refused(task("done", "--as", "a", schema["id"]), 3, "it is done")
    assert [each["id"] for each in lines(task("list", "--ready"))] == [api["id"]]
    assert one(task("take", "--as", "b"))["results"][0]["result"] == "In db.sql"
    assert one(task("release", "--as", "b", api["id"]))["state"] == "ready"
    assert [each["state"] for each in lines(task("list", "--all"))] == ["done", "ready"]
    assert one(task("show", schema["id"]))["result"] == "In db.sql"
    told = bodies(agenvo("hear", anywhere, "--as", "lead", "--for-me"))
    assert told == [f"Finished task {schema['id'][-8:]}: The schema\nIn db.sql"]


def test_original_hears_the_bodies(room, original):
    tasks = Room(room).tasks
    added = tasks.add("lead", "The schema")
    tasks.done("a", tasks.take("a").id)
    heard = bodies(hear_by_original(original, room, 3))
    named = f"task {added.id[-8:]}: The schema"
    assert heard == ["The schema", f"Taking {named}", f"Finished {named}"]


def test_dropped_need_is_the_reason_and_a_held_task_is_not_anyones_to_drop(room, task):
    tasks = Room(room).tasks
    first = tasks.add("lead", "one")
    tasks.add("lead", "two", needs=[first.id])
    tasks.take("a")
    refused(task("drop", "--as", "b", first.id), 3, "'a' holds it")
    assert one(task("drop", "--as", "lead", first.id, "Not needed"))["state"] == "dropped"
    assert one(task("list"))["reason"] == f"it needs task {first.id[-8:]}, which was dropped"
    assert bodies(Room(room).hear("a", for_me=True))[-1].endswith("one\nNot needed")
    refused(task("take", "--as", "b", first.id, "--wait", 50), 3, "it is dropped")


@pytest.mark.parametrize(
    "held, wanted, overlap",
    [
        ("src", "src/a.py", True),
        ("src/a.py", "src/", True),
        ("src\\a.py", "./src//b/../a.py", True),
        (".", "README", True),
        ("README", ".", True),
        ("src", "src2", False),
        ("src/a", "src/b", False),
    ],
)
def test_overlapping_paths_are_not_held_at_once(room, held, wanted, overlap):
    tasks = Room(room).tasks
    first = tasks.add("a", "one", paths=[held], take=True)
    assert tasks.add("lead", "two", paths=[wanted]).state == ("blocked" if overlap else "ready")
    tasks.done("a", first.id)
    assert tasks.take("b").title == "two"


def test_paths_count_from_the_checkout_wherever_they_are_typed(project, task):
    (project / "src").mkdir()
    (project / "src/here.py").touch()
    typed = ["README", "here.py", "./new.py", "../docs", "src/new.py", project / "src"]
    added = task("add", "--as=a", "x", *(f"--path={path}" for path in typed), cwd=project / "src")
    assert one(added)["paths"] == ["README", "src/here.py", "src/new.py", "docs", "src"]
    for path, problem in [
        ("../..", "outside"),
        ("/etc", "outside"),
        ("*.py", "pattern"),
        ("", "empty"),
    ]:
        refused(task("add", "--as=a", "x", f"--path={path}", cwd=project / "src"), 2, problem)


def test_paths_in_any_worktree_count_from_its_own_root(project, task, tmp_path):
    for root in (tmp_path / "sibling", project / "nested"):
        git(project, "worktree", "add", root)
    typed = [f"--path={root}/src/a" for root in (project, tmp_path / "sibling", project / "nested")]
    for directory in (project, tmp_path):
        assert one(task("add", "--as=a", "x", *typed, cwd=directory))["paths"] == ["src/a"]


def test_without_git_paths_count_from_the_connected_directory(room, task, tmp_path):
    (below := tmp_path / "plain/src").mkdir(parents=True)
    connect(below.parent, "claude", room, "--as", "a")
    assert one(task("add", "--as=a", "x", "--path=./a", cwd=below))["paths"] == ["src/a"]


def test_takeover_tells_the_holder_and_refuses_its_late_done(room, task):
    tasks = Room(room).tasks
    first = tasks.add("lead", "one", to="a")
    refused(task("take", "--as", "b"), 3, "no task is ready")
    tasks.take("a")
    backdate(room, 590)
    refused(task("take", "--as", "b", first.id), 3, "held by 'a'")
    backdate(room, 11)
    assert {"state": "held", "holder": "a", "lapsed": True}.items() <= one(task("list")).items()
    assert one(task("take", "--as", "b"))["holder"] == "b"
    assert "no longer yours" in bodies(Room(room).hear("a", for_me=True))[-1]
    refused(task("done", "--as", "a", first.id), 3, "'b' holds it")


def test_hold_tells_two_takes_under_one_name_apart(room, task):
    first = Room(room).tasks.add("a", "one", take=True)
    backdate(room, 601)
    second = one(task("take", "--as", "a"))
    refused(task("done", "--as", "a", first.id, "--hold", first.hold), 3, "taken anew")
    assert one(task("done", "--as", "a", first.id, "--hold", second["hold"]))["state"] == "done"


def test_whoever_must_act_is_called_and_the_next_taker_gets_the_note(room):
    tasks = Room(room).tasks
    first = tasks.add("lead", "one", to="a")
    tasks.add("other lead", "two", needs=[first.id])
    tasks.release("a", tasks.take("a").id, "Half is in branch x.")
    assert bodies(Room(room).hear("lead", for_me=True))[-1].endswith("branch x.")
    assert tasks.take("b", first.id).note == "Half is in branch x."
    tasks.drop("lead", first.id)
    assert bodies(Room(room).hear("other lead", for_me=True))[-1].startswith("Dropped")


def test_lease_that_runs_out_just_after_a_refusal_ends_the_wait(room, monkeypatch):
    tasks, real = Room(room).tasks, Ledger.save
    tasks.add("a", "one", take=True, lease=0.5)
    monkeypatch.setattr(Ledger, "save", lambda self: time.sleep(0.6) or real(self))
    began = time.monotonic()
    assert tasks.take("b", wait=25).title == "one" and time.monotonic() - began < 15


def test_dead_holder_does_not_block_another_task_with_its_path(room):
    tasks = Room(room).tasks
    tasks.add("dead", "one", paths=["src"], to="dead", take=True)
    second = tasks.add("lead", "two", paths=["src/a"])
    backdate(room, 601)
    assert tasks.take("b", second.id).holder == "b"
    assert [task.state for task in tasks.list()] == ["blocked", "held"]
    tasks.done("b", second.id)
    assert tasks.take("c").title == "one"


@pytest.mark.parametrize("why", ["added", "need done", "released", "time", "lease"])
def test_waiting_take_gets_a_task_as_soon_as_it_is_ready(room, why):
    tasks = Room(room).tasks
    first = tasks.add("a", "one", take=True, lease=3 if why == "lease" else 600)
    tasks.add("lead", "two", needs=[first.id])
    if why == "time":
        tasks.add("lead", "later", at="+2s")
    with Running("task", "take", room, "--as", "b", "--wait", 25) as taker:
        time.sleep(0.8)
        assert taker.process.poll() is None
        act = {"need done": tasks.done, "released": tasks.release}.get(why)
        act("a", first.id) if act else why == "added" and tasks.add("lead", "new")
        wanted = {"added": "new", "need done": "two", "time": "later"}.get(why, "one")
        began = time.monotonic()
        assert taker.json()["title"] == wanted and time.monotonic() - began < 15


def test_text_shows_who_holds_what_and_what_waits_and_steers_no_terminal(room, task):
    tasks = Room(room).tasks
    first = tasks.add("a\x1b[2J", "one\x1b[2J", paths=["src"], take=True)
    second = tasks.add("lead", "two", needs=[first.id], to="b")
    rows = [" ".join(row.split()) for row in task("list", "--format", "text").out.splitlines()]
    assert rows == [
        "ID STATE HOLDER TITLE",
        f"{first.id[-8:]} held a\\u001b[2J one\\u001b[2J",
        "(paths: src)",
        f"{second.id[-8:]} blocked - two",
        f"(waits for {first.id[-8:]}; for b)",
    ]


def test_each_task_is_one_line_whatever_its_title(room, task):
    titles = ['},{"id":', "\\", "é"]
    for title in titles:
        Room(room).tasks.add("lead", f"\r\n {title}\u2028more")
    assert [each["title"] for each in lines(task("list"))] == titles


@pytest.mark.parametrize(
    "arguments, words",
    [
        (["add", "--as=a"], "nothing to say"),
        (["add", "--as=a", " "], "blank"),
        (["add", "--as=a", "x", "--needs", "abcdef"], "no task's id ends in abcdef"),
        (["add", "--as=a", "x", "--lease", "5"], "goes with --take"),
        (["add", "--as=a", "x", "--at", "soon"], "a span"),
        (["take", "--as=a", "abc"], "last six digits"),
        (["take", "--as=a", "--lease=0"], "over 0 seconds"),
        (["done", "--as=a", "01a2e084-d6dc-76f6-820b-cdcbc5a1fa94"], "there is no task"),
        (["list", "--ready", "--all"], "choose one"),
        (["finish"], "unknown action"),
    ],
    ids=str,
)
def test_bad_input_stores_nothing(room, task, arguments, words):
    room.mkdir()
    refused(task(*arguments), 2, words)
    assert not list(room.iterdir())


def test_malformed_and_invalid_task_messages_are_only_messages(room):
    tasks, chance = Room(room).tasks, random.Random(12)
    held = tasks.add("a", "one", paths=["src"], take=True)
    before, nobody = [task.fields for task in tasks.list(all=True)], ids.mint()
    actions = [
        {"do": "take", "id": held.id, "lease": 5, "over": [nobody]},
        {"do": "done", "id": held.id, "hold": held.hold},
        {"do": "drop", "id": held.id},
        {
            "do": "keep",
            "upto": "00000000-0000-7000-8000-000000000000",
            "tasks": {held.id: {"hold": nobody}},
        },
    ]
    odd = [*actions, None, "add", [], {"do": []}, {"do": "_free"}, {"do": "add", "needs": [nobody]}]
    odd += [
        {"do": "add", key: each} for key in ("paths", "needs", "at") for each in ("x", [".."], [1])
    ]
    for _ in range(300):
        with suppress(ValueError, RecursionError):
            compact(action := json.loads(mangled(chance.choice(actions), chance)))
            odd.append(action)
    for action in odd:
        place(room, "odd", task=action)
    assert [task.fields for task in tasks.list(all=True)] == before
    assert len(list(Room(room).hear("a"))) == len(odd) > 200


def test_library_raises_refused_and_input_errors(room):
    tasks = Room(room).tasks
    with pytest.raises(Refused, match="no room"):
        tasks.take("a")
    for options in ({"paths": [1]}, {"needs": 5}, {"take": "yes"}, {"at": 5}, {"lease": "5"}):
        with pytest.raises(InputError):
            tasks.add("a", "x", **options)


def test_http(room):
    with Served(room) as served:

        def post(path, **fields):
            with served.open(path, fields) as response:
                return response.status, json.loads(response.read())

        status, added = post("/tasks", speaker="lead", text="one\nmore", paths=["src"])
        assert (status, added["title"]) == (201, "one") and served.get("/tasks?ready") == [added]
        assert post("/tasks/take", speaker="a")[1]["text"] == "one\nmore"
        status, error = post("/tasks/take", speaker="b", id=added["id"][-6:])
        assert status == 409 and "held by 'a'" in error["error"]
        assert post("/tasks/renew", speaker="a", id=added["id"], lease=5)[1]["lease"] == 5
        for wrong in (
            {"id": 5},
            {"id": added["id"], "result": 5},
            {"id": added["id"], "stop": 1},
            {},
        ):
            assert post("/tasks/done", speaker="a", **wrong)[0] == 400
        assert post("/tasks/done", speaker="a", id=added["id"], result="fine")[0] == 200
        assert served.get("/tasks") == [] and len(served.get("/tasks?all")) == 1
        assert served.get(f"/tasks?id={added['id']}")[0]["result"] == "fine"
        with served.open("/tasks", Authorization="") as response:
            assert response.status == 401


def test_mcp_tool(room, project):
    tasks = Room(room).tasks
    first = tasks.add("lead", "one <b>\n" + "long " * 5000)
    with Session("mcp", room, "--as", "me", cwd=project) as server:

        def ask(**arguments):
            reply = server.ask(call(1, "task", **arguments))
            assert len(text(reply).encode()) < 9000 and "<" not in text(reply)
            return "ERROR " * reply["result"]["isError"] + text(reply)

        added = ask(do="add", text="two", needs=first.id[-6:], paths=f'["{project}/src", "b"]')
        assert f"blocked: it waits for {first.id[-8:]}" in added
        assert tasks.list()[1].paths == ["src", "b"]
        assert '"cut":"at character' in ask(do="take", id="null")
        assert ask(do="take").startswith("ERROR no task is ready")
        assert ask(do="done", result="x").startswith("ERROR unknown argument")
        assert ask(do="take", text="x").startswith("ERROR take takes no text")
        assert ask(do="done", text="in db.sql") == f"Task {first.id[-8:]} is now done."
        assert [json.loads(line)["title"] for line in ask(do="list").splitlines()[1:]] == ["two"]
        assert '"result":"in db.sql"' in ask(do="take")

        server.send(call(2, "task", do="take", wait=60))
        server.send(cancel(2))
        assert "two" in ask(do="list")
        time.sleep(0.3)
        tasks.add("lead", "three")
        time.sleep(0.5)
        assert tasks.list()[-1].state == "ready"
