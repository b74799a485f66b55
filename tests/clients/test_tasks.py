"""Tasks with the real clients: the edit guard, waking for work, and the reminder at a stop."""

import shlex
import time

import pytest
from client import KINDS
from support import COMMAND, eventually

from agenvo import Room
from agenvo.ids import short


def hold(client, room, holder, folder):
    """Make a folder with one file, and return the task by which it is held."""
    (client.project / folder).mkdir()
    (client.project / folder / "old.txt").write_text("old\n")
    return Room(room).tasks.add(holder, "Work.", paths=[folder], take=True)


def files(client):
    found = client.project.glob("*/*.txt")
    return {str(path.relative_to(client.project)): path.read_text().strip() for path in found}


def was_told(client, path, task):
    refusal = f'"rival" holds "{path}" for task {short(task.id)}'
    return any(refusal in request.replace("\\", "") for request in client.model.requests)


def patch(*lines):
    return "\n".join(["*** Begin Patch", *lines, "*** End Patch", ""])


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "codex"])  # it only patches
def test_edit_is_refused_only_where_another_name_holds_the_path(start, room, kind):
    client = start(kind)
    way, project = client.way, client.project
    task = hold(client, room, "rival", "held")
    hold(client, room, "helper", "own")
    (project / "own/old.txt").rename(project / "own/mine.txt")
    creations = [way.create(f"{project}/{folder}/new.txt") for folder in ("held", "own")]
    client.ask(
        ("join", {"name": "helper"}),
        *way.change(f"{project}/held/old.txt"),
        *way.change(f"{project}/own/mine.txt"),
        *(way.subagent(*creations) or creations),
        command=way.editing,
    )
    assert files(client) == {"held/old.txt": "old", "own/mine.txt": "new", "own/new.txt": "new"}
    assert was_told(client, "held/old.txt", task) and was_told(client, "held/new.txt", task)


@pytest.mark.parametrize("kind", ["codex", "copilot", "opencode", "opencode2"])
def test_patch_is_refused_whole_if_it_touches_a_held_path(start, room, kind):
    client = start(kind)
    apply = client.way.use_patches(client)
    task = hold(client, room, "rival", "held")
    hold(client, room, "helper", "own")
    change = "@@", "-old", "+new"
    client.ask(
        ("join", {"name": "helper"}),
        apply(patch("*** Add File: own/new.txt", "+new", "*** Update File: held/old.txt", *change)),
        apply(patch("*** Update File: own/old.txt", "*** Move to: held/new.txt", *change)),
        apply(patch("*** Update File: own/old.txt", *change)),
        command=client.way.editing,
    )
    assert files(client) == {"held/old.txt": "old", "own/old.txt": "new"}
    assert was_told(client, "held/old.txt", task) and was_told(client, "held/new.txt", task)


def test_edit_that_passes_still_needs_its_persons_leave(start, room):
    client = start("claude")
    task = hold(client, room, "rival", "held")
    steps = [client.way.create(f"{client.project}/{each}/new.txt") for each in ("held", "free")]
    client.ask(*steps, command=["claude", "-p", "--permission-mode=default"])
    assert was_told(client, "held/new.txt", task) and files(client) == {"held/old.txt": "old"}


def test_two_idle_agents_finish_dependent_tasks_though_one_is_killed(start, room):
    tasks = Room(room).tasks
    claude, codex = start("claude", name="claude"), start("codex", name="codex")
    doomed = claude.terminal()
    codex.terminal().ask()
    added = {}

    def turn(client):
        """At most one task, so each of the others needs a call of its own."""
        yield "task", {"do": "take"}
        if any(task.holder == client.kind for task in tasks.list()):
            yield "task", {"do": "done", "text": f"RESULT-OF-{client.kind}"}
        yield "That is all."

    def claudes_steps():
        yield from turn(claude)
        while tasks.get(added["C"].id).state != "ready":
            yield "Nothing for me."
        # The tool's lease is too long to wait for.
        take = "task", "take", str(room), "--as=claude", "--lease=6", added["C"].id
        yield claude.way.shell(shlex.join([*COMMAND, *take]))
        doomed.kill()
        yield "Too late."

    first, second = claudes_steps(), (step for _ in range(99) for step in turn(codex))
    claude.model.usually, codex.model.usually = lambda _: next(first), lambda _: next(second)
    plan = {"A": "", "B": "A", "C": "B", "D": "B", "E": "CD", "F": "E"}
    named = {"A": ["claude"], "B": ["codex"], "C": ["claude"], "D": ["codex"]}
    gate = tasks.add("lead", "Plan.", take=True)
    for title, needs in plan.items():
        needed = [added[each].id for each in needs] or [gate.id]
        added[title] = tasks.add("lead", title, needs=needed, to=named.get(title, ()))
    tasks.done("lead", gate.id)
    eventually(lambda: time.sleep(0.2) or not tasks.list(), 90)

    titles = {task.id: title for title, task in added.items()}
    actions = [(m.speaker, m.fields.get("task", {})) for m in Room(room).hear("lead")]
    log = [(titles[each["id"]], each["do"], speaker) for speaker, each in actions if each]
    done = sorted((title, speaker) for title, verb, speaker in log if verb == "done")
    assert done == [("A", "claude"), *((title, "codex") for title in "BCDEF")]
    assert [speaker for *what, speaker in log if what == ["C", "take"]] == ["claude", "codex"]
    order = [(title, verb) for title, verb, _ in log]
    for title, needs in plan.items():
        assert all(order.index((each, "done")) < order.index((title, "take")) for each in needs)
    assert codex.saw("RESULT-OF-claude") and doomed.pid not in claude.processes()


def test_claude_that_stops_while_it_holds_a_task_is_reminded_once(start, room):
    client = start("claude")
    terminal = client.terminal()
    terminal.ask(("task", {"do": "add", "text": "UNFINISHED", "take": True}), "a pause", "I know")
    _, before, after = (request.replace("\\", "") for request in client.model.requests)
    assert '"held":true' in after and '"held":true' not in before
    terminal.ask("still at it")
    time.sleep(1)
    assert len(client.model.requests) == 4
    assert [task.holder for task in Room(room).tasks.list()] == ["w"]
