"""agenvo prune."""

import shutil

import pytest
from s3 import holding, operator
from sessions import delivered
from support import (
    Running,
    actor,
    agenvo,
    bodies,
    eventually,
    everything,
    lines,
    posix,
    refused,
    snapshot,
)
from test_finding import said_ago

from agenvo import Room
from agenvo.inbox import Inbox
from agenvo.inbox.state import Reply

DAY = 86_400


def prune(room, *arguments):
    return lines(agenvo("prune", room, *arguments))[0]


def long_ago(location, *arguments):
    return lines(agenvo(*arguments[:-1], location, *arguments[-1], command=actor(skew=-40 * DAY)))[
        0
    ]


def test_old_messages_go_and_listeners_carry_on(anywhere, room, tmp_path):
    for body in ("old 1", "old 2", "old 3"):
        long_ago(room if anywhere.startswith("http") else anywhere, "say", ["--as=a", body])
    cursor = "hear", anywhere, "--as", "b", "--cursor", tmp_path / "cursor"
    assert bodies(agenvo(*cursor, "--limit", 1)) == ["old 1"]
    assert prune(anywhere, "--older-than", "30d", "--dry-run")["would_delete"] == 2
    assert len(everything(anywhere)) == 3
    with Running("hear", anywhere, "--as", "b", "--follow") as follower:
        assert [follower.json()["body"] for _ in range(3)][-1] == "old 3"
        assert prune(anywhere, "--older-than", "30d")["kept"]["order"] == 1
        Room(anywhere).say("a", "new")
        assert follower.json()["body"] == "new"
        assert bodies(agenvo(*cursor)) == ["old 3", "new"]
        assert prune(anywhere, "--older-than", "30d")["deleted"] == 1
        Room(anywhere).say("a", "newer")
        assert follower.json()["body"] == "newer" and not follower.errors
    assert everything(anywhere) == ["new", "newer"]
    assert [row["count"] for row in Room(anywhere).who()] == [2]
    if anywhere.startswith("s3:"):  # of ten marks, the four of the two oldest messages have gone
        assert sum("_" in each.path for each in operator(anywhere).list("~agenvo/")) == 6


def test_age_goes_by_when_it_was_said_though_ids_were_lifted(room):
    said_ago(room, "old", 40 * DAY, lifted=10**9)
    Room(room).say("a", "recent"), Room(room).say("a", "newest")
    prune(room, "--older-than", "30d")
    assert everything(room) == ["recent", "newest"]


def test_unfinished_tasks_keep_what_they_need(anywhere, tmp_path):
    tasks = Room(anywhere).tasks
    spent, need = tasks.add("a", "spent", take=True), tasks.add("a", "need", take=True)
    tasks.done("a", spent.id), tasks.done("a", need.id, "result")
    held = tasks.add("lead", "held", needs=[need.id], paths=["src"])
    tasks.add("lead", "blocked", paths=["src"])
    tasks.take("b")
    for _ in range(3):
        tasks.renew("b", held.id)
    Room(anywhere).say("a", "newest")
    before = lines(agenvo("task", "list", anywhere, "--all"))
    assert prune(anywhere, "--older-than", "0s")["deleted"] == 5
    assert lines(agenvo("task", "list", anywhere, "--all")) == before[1:]
    shutil.rmtree(tmp_path / "cache")
    assert lines(agenvo("task", "list", anywhere, "--all")) == before[1:]
    assert tasks.get(held.id).results[0]["result"] == "result"
    assert tasks.done("b", held.id).state == "done"
    prune(anywhere, "--older-than", "0s")
    count = len(everything(anywhere))
    assert (
        prune(anywhere, "--older-than", "1h")["deleted"] == 0 and len(everything(anywhere)) == count
    )


@posix
def test_calls_that_an_agent_has_not_confirmed_stay(room, session):
    agent, opened = session().ready(), Room(room)
    opened.say("a", "confirmed")
    agent.prompt(), agent.stop()
    opened.say("a", "offered")
    agent.prompt()
    for body, options in [("unsorted", {}), ("note", {"fyi": True}), ("aside", {"to": "b"})]:
        opened.say("a", body, **options)
    opened.say("me", "newest")
    assert prune(room, "--older-than", "0s")["kept"]["unconfirmed"] == {"me": 2}
    assert everything(room) == ["offered", "unsorted", "newest"]
    assert delivered(agent.prompt()) == ["offered", "unsorted"]


@pytest.mark.parametrize("where", ["message", "title", "result"])
def test_secret_goes_with_every_copy_on_this_machine(anywhere, tmp_path, where):
    room = Room(anywhere)
    tasks, secret = room.tasks, lambda place: "swordfish" if where == place else place
    first = tasks.add("lead", secret("title"))
    second = tasks.add("lead", "next", needs=[first.id])
    tasks.done("a", tasks.take("a").id, secret("result"))
    room.say("bot", secret("message"))
    with Inbox(room, "bot") as state:  # as a runner that was killed just after it spoke
        state.replies = [Reply(body=secret("message"))]
    doomed = next(room.hear(None, all=True, grep="swordfish"))
    assert prune(anywhere, "--id", doomed.id[-6:], "--dry-run")["would_delete"]
    assert list(room.hear(None, all=True, id=doomed.id))
    assert prune(anywhere, "--id", doomed.id[-6:])["deleted"] == (3 if where == "title" else 1)
    assert tasks.take("b").id == second.id
    assert not [path for path, data in snapshot(tmp_path).items() if b"swordfish" in data]
    assert not anywhere.startswith("s3:") or not holding(anywhere, "swordfish")


def test_moved_room_keeps_unconfirmed_calls_and_leaves_no_title_in_its_old_cache(room, tmp_path):
    opened = Room(room)
    task = opened.tasks.add("a", "swordfish", take=True)
    opened.say("a", "heard")
    agenvo("hear", room, "--as", "w", "--inbox")
    opened.say("a", "important", to="w"), opened.say("a", "newest", fyi=True)
    moved = room.rename(tmp_path / "moved")
    assert prune(moved, "--older-than", "0s")["kept"]["unconfirmed"] == {"w": 1}
    prune(moved, "--id", task.id)
    assert not [path for path, data in snapshot(tmp_path).items() if b"swordfish" in data]
    assert bodies(Room(moved).hear("a", to="a")) == [
        f"Task {task.id[-8:]} has been deleted. Stop working on it."
    ]
    assert '"to":["w"],"body":"important"' in (
        page := agenvo("hear", moved, "--as", "w", "--inbox").out
    )
    assert "earlier" not in page


def test_secret_goes_from_an_open_turn_in_a_bucket(minio):
    def left_open():  # the last two requests go out together, so the kill may come too late
        Room(location := minio.room()).say("a", "first")
        agenvo("say", location, "--as", "a", "swordfish", command=actor(fault="kill", step=5))
        return len(holding(location, "swordfish")) == 2 and location

    location = eventually(left_open)
    doomed = next(Room(location).hear("b", grep="swordfish"))
    prune(location, "--id", doomed.id)
    Room(location).say("a", "last")
    assert not holding(location, "swordfish") and everything(location) == ["first", "last"]


def test_audit_room_gets_no_copy_of_what_is_said(room, session, tmp_path):
    agent = session("claude", "--audit", tmp_path / "audit").ready()
    agent.tool("mcp__agenvo__say", tool_input={"body": "swordfish"})
    agent.tool("Bash", tool_input={"command": "agenvo task done room --as me abcdef swordfish"})
    assert "agenvo task" in everything(tmp_path / "audit")[-1]
    assert "swordfish" not in str(everything(tmp_path / "audit"))


def test_deleted_task_is_the_reason_why_another_is_blocked(room):
    tasks = Room(room).tasks
    first = tasks.add("lead", "one")
    tasks.add("lead", "two", needs=[first.id])
    assert "stay blocked" in agenvo("prune", room, "--id", first.id).err
    assert [task.reason for task in tasks.list()] == [
        f"it needs task {first.id[-8:]}, which was deleted"
    ]


def test_bad_input_deletes_nothing(room, tmp_path):
    said_ago(room, "old", 40 * DAY), Room(room).say("a", "new")
    (room / "notes.txt").write_text("mine")
    before = snapshot(room)
    for arguments in (
        [],
        ["--older-than=30"],
        ["--older-than=2999-01-01"],
        ["--older-than=1d", "--id=abcdef"],
        ["--id=abcdef"],
    ):
        refused(agenvo("prune", room, *arguments), 2)
    refused(agenvo("prune", tmp_path / "typo", "--older-than=1d"), 2, "no room")
    assert snapshot(room) == before and not (tmp_path / "typo").exists()
    prune(room, "--older-than=1d")
    assert (room / "notes.txt").exists()
