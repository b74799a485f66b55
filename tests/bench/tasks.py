"""Tasks, beside a plain say and beside Backlog.md; and finding and pruning."""

import random
import re
import shutil
import subprocess

from timing import OURS, WORK, call, command, race, room_of, row

from agenvo import Room

TASKS = 1000
PEER = "backlog.md@1.52.0"
WORDS = "fix test parser cache login index schema retry upload docs".split()  # noqa: SIM905


def titles():
    chance = random.Random(TASKS)
    return [" ".join(chance.choices(WORDS, k=6)) for _ in range(TASKS)]


def backlog():
    """Return the peer's command, in a project with our tasks. It gets no network and no home."""
    peers, project = WORK / "peers", WORK / "backlog"
    install = ["npm", "install", "--silent", "--ignore-scripts", "--prefix", peers, PEER]
    subprocess.run(install, check=True)
    (program,) = peers.glob("node_modules/backlog.md-linux-*/backlog")
    subprocess.run(["git", "init", "-q", project], check=True)
    bare = "env", "-i", "-C", project, "PATH=/usr/bin:/bin", f"HOME={WORK}/nowhere"
    start = "unshare", "--map-root-user", "--net", *bare, program
    command(*start, "init", "demo", "--defaults", "--integration-mode", "none")()
    command(*start, "task", "create", "TITLE")()
    (first,) = (project / "backlog/tasks").iterdir()
    text = first.read_text()
    first.unlink()
    for number, title in enumerate(titles(), 1):
        own = re.sub(r"(?im)^(id: task-)1$", rf"\g<1>{number}", text).replace("TITLE", title)
        if number % 4 == 0:
            own = own.replace("dependencies: []", f"dependencies:\n  - task-{number - 1}")
        first.with_name(f"task-{number} - {title.replace(' ', '-')}.md").write_text(own)
    return start


def with_tasks(messages):
    """Return a room with so many messages and our tasks, of which each fourth needs another."""
    path, added = room_of(messages, "-tasks")[0], []
    for number, title in enumerate(titles(), 1):
        added.append(Room(path).tasks.add("lead", title, needs=added[-1:] * (number % 4 == 0)).id)
    return path


def tasks():
    peer, numbers = backlog(), iter(range(1, TASKS, 4))

    def claim():
        return command(*peer, "task", "edit", next(numbers), "-s", "In Progress", "-a", "@me")()

    theirs = {
        "list --ready": command(*peer, "task", "list", "--ready", "--plain"),
        "take": claim,
        "add": command(*peer, "task", "create", "one more"),
    }
    for messages in (0, 100_000):
        path = with_tasks(messages)
        ours = {
            "list --ready": command(OURS, "task", "list", path, "--ready"),
            "take": command(OURS, "task", "take", path, "--as", "me", expect=1),
            "add": command(OURS, "task", "add", path, "--as", "lead", "one more", expect=1),
        }
        say = command(OURS, "say", path, "--as", "other", "hi", expect=1)
        where = f"{TASKS:,} tasks and {messages:,} other messages"
        for work, job in ours.items():  # another's say comes before each
            took, plain = race(job, say, rounds=40)
            row(f"`task {work}`, {where}", took, "our `say`", plain, True)
            if not messages:
                took, other = race(job, theirs[work], rounds=9)
                row(f"`task {work}`, {where}", took, "Backlog.md", other)
        assert ours["list --ready"].output.count(b"\n") > 700
    assert theirs["list --ready"].output.count(b"\n") > 700

    def uncached():
        shutil.rmtree(WORK / "cache")
        return ours["list --ready"]()

    board = Room(path).tasks
    fresh, library, plain = race(uncached, call(lambda: board.take("me")), say, rounds=3)
    row("`task list --ready` there, with no cache", fresh, "our `say`", plain, True)
    row("the library's `take` there", library, "our `say` command", plain, True)


def finding():
    path, said = room_of(100_000, "-finding")
    hear = OURS, "hear", path, "--all"
    jobs = {
        "`--id`, by its last digits": command(*hear, "--id", said[500][-10:], expect=1),
        "`--thread` of a recent message": command(*hear, "--thread", said[-100], expect=1),
        "`--thread` of the first": command(*hear, "--thread", said[0], expect=1),
        "`--since`, with nothing since": command(*hear, "--since", "0s", expect=0),
        "`--to`": command(*hear, "--to", "nobody", expect=0),
        "`--unanswered`, repeated": command(*hear, "--unanswered", expect=0),
        "`prune --dry-run`": command(OURS, "prune", path, "--older-than=0s", "--dry-run", expect=1),
    }
    *times, plain = race(*jobs.values(), command(*hear, expect=100_000), rounds=5)
    for work, took in zip(jobs, times):
        row(work, took, "our plain `hear`", plain, True)
    row(
        "`prune` of all", command(OURS, "prune", path, "--older-than=0s")(), "the same", plain, True
    )
