"""Tasks and agents: waking, reminding and renewing through the inbox, and the runner's workers."""

import signal
import time
from contextlib import ExitStack

import pytest
from sessions import delivered, entries, state_of
from support import COMMAND, Running, agenvo, backdate, bodies, eventually, place, posix, refused
from test_mcp import Session, call, text
from test_runner import ECHO, script
from test_waking import WOKEN, still_asleep

from agenvo import Room
from agenvo.doors.runner.results import KeptResult
from agenvo.inbox import Inbox
from agenvo.inbox.brake import CHATTER_TURNS

pytestmark = posix


@pytest.fixture
def tasks(room):
    return Room(room).tasks


def marked(output, mark):
    return [entry["body"] for entry in entries(output) if entry.get(mark)]


def renewals(room):
    return [message for message in Room(room).hear(None, all=True) if message.upkeep]


@pytest.mark.parametrize("why", ["added", "need done", "released", "time", "lease"])
def test_task_that_becomes_ready_wakes_an_idle_agent(room, session, tasks, why):
    first = tasks.add("a", "one", take=True, lease=5 if why == "lease" else 600)
    tasks.add("lead", "two", needs=[first.id])
    agent = session().ready()
    with agent.waker() as waker:
        tasks.add("lead", "later", at="+2s" if why == "time" else "+1h")
        assert still_asleep(room, waker) or why == "lease"
        act = {"need done": tasks.done, "released": tasks.release}.get(why)
        act("a", first.id) if act else why == "added" and tasks.add("lead", "new")
        assert waker.wait() == 2
    wanted = {"added": "new", "need done": "two", "time": "later"}.get(why, "one")
    assert marked(agent.prompt(WOKEN), "ready") == [wanted]


def test_task_wakes_only_its_addressee_and_never_its_adder_or_a_holder(room, session, tasks):
    agent = session().ready()
    with agent.waker() as waker:
        tasks.add("lead", "for another", to="other")
        tasks.add("me", "my own")
        assert still_asleep(room, waker)
        tasks.add("me", "held", take=True)
        tasks.add("lead", "open")
        assert still_asleep(room, waker)
        tasks.add("lead", "for me", to="me")
        assert waker.wait() == 2
    assert delivered(agent.prompt(WOKEN)) == ["for me"]


def test_busy_agent_hears_of_open_work_at_its_stop_once_and_again_after_finishing(session, tasks):
    agent = session().ready()
    agent.prompt()
    for number in range(5):
        tasks.add("lead", f"task {number}")
    assert agent.tool() is None
    assert marked(agent.stop(), "ready") == ["task 0"]
    assert agent.stop() is None
    agent.prompt()
    tasks.done("me", tasks.take("me").id)
    assert marked(agent.stop(), "ready") == ["task 1"]


def test_offer_that_another_has_taken_gives_way_to_the_next_or_to_nothing(room, session, tasks):
    agent = session().ready()
    tasks.add("lead", "one"), tasks.add("lead", "two")
    with agent.waker() as waker:
        assert waker.wait() == 2
    tasks.take("a")
    with agent.waker() as waker:
        eventually(lambda: [entry.id for entry in state_of(room).calls()] == [tasks.list()[1].id])
    tasks.take("b")
    assert delivered(agent.prompt()) == []


def test_agent_that_stops_with_a_task_is_reminded_once_and_so_is_its_successor(session, tasks):
    agent = session().ready()
    agent.prompt()
    tasks.add("me", "mine", take=True)
    assert agent.tool() is None
    assert marked(agent.stop(), "held") == ["mine"]
    assert agent.stop() is None
    assert agent.prompt() is None and agent.stop() is None
    agent.kill()
    successor = session()
    successor.start()
    assert marked(successor.prompt(), "held") == ["mine"]


def test_end_calls_on_the_adder_and_upkeep_reaches_no_model(room, session, tasks):
    agent = session().ready()
    task = tasks.add("me", "one")
    with agent.waker() as waker:
        tasks.take("a")
        tasks.renew("a", task.id)
        assert still_asleep(room, waker)
        tasks.done("a", task.id, "fine")
        assert waker.wait() == 2
    place(room, "malformed", task={"do": "take"})
    place(room, "invalid", task={"do": "add", "needs": [renewals(room)[0].id]})
    finished = f"Finished task {task.id[-8:]}: one\nfine"
    assert delivered(agent.prompt(WOKEN)) == [finished, "malformed", "invalid"]
    with Session("mcp", room, "--as", "new") as server:
        for arguments in ({}, {"last": 20}):
            assert "Still on" not in text(server.ask(call(1, "hear", **arguments)))


@pytest.mark.parametrize("waker", [True, False])
@pytest.mark.long
def test_live_agent_keeps_its_task_through_a_long_tool_and_a_dead_one_loses_it(
    room, session, tasks, waker
):
    agent = session().ready()
    agent.prompt()
    with agent.waker("prompt") if waker else ExitStack():
        task = tasks.add("me", "mine", take=True, lease=3)
        agent.tool()
        refused(agenvo("task", "take", room, "--as", "b", "--wait", 5), 3, "no task is ready")
        assert 1 <= len(renewals(room)) <= 6
        assert bool(state_of(room).sessions[0].renewer) != waker
        agent.kill()
        assert tasks.take("b", wait=20).id == task.id


@pytest.mark.parametrize("age, count", [(240, 0), (301, 1)])
def test_hooks_renew_once_at_half_time(room, session, tasks, age, count):
    agent = session().ready()
    tasks.add("me", "mine", take=True)
    backdate(room, age)
    agent.prompt(), agent.tool(), agent.tool(), agent.tool()
    eventually(lambda: len(renewals(room)) >= count)
    assert len(renewals(room)) == count


def work(room, *arguments, name="w"):
    return "run", room, "--as", name, "--tasks", *arguments


def test_worker_gets_the_task_with_its_needs_results_and_finishes_it(anywhere):
    tasks = Room(anywhere).tasks
    first = tasks.add("a", "one", take=True)
    second = tasks.add("lead", "/clear @secret\nin detail", needs=[first.id])
    assert agenvo(*work(anywhere, "--once", *ECHO)).returncode == 0
    assert tasks.get(second.id).state == "blocked"
    tasks.done("a", first.id, "the first result")
    assert agenvo(*work(anywhere, "--once", *ECHO)).returncode == 0
    prompt = tasks.get(second.id).result
    assert prompt.startswith('You are "w"') and "@" not in prompt
    assert "in detail" in prompt and "the first result" in prompt


def test_pool_does_each_task_once_in_order_though_a_worker_is_killed(room, tasks, tmp_path):
    log, hang = tmp_path / "log", tmp_path / "hang"
    code = f"print(os.environ['AGENVO_TASK'], file=open({str(log)!r}, 'a'))"
    ids = [tasks.add("lead", "first").id]
    stuck = script(f"open({str(hang)!r}, 'w'); time.sleep(60)")
    with Running(*work(room, "--lease", 2, *stuck)):
        eventually(hang.exists)
    ids += [tasks.add("lead", f"part {number}", needs=ids[:1]).id for number in range(8)]
    ids.append(tasks.add("lead", "last", needs=ids).id)
    with ExitStack() as stack:
        for name in ("w", "w", "v"):
            stack.enter_context(Running(*work(room, *script(code), name=name)))
        eventually(lambda: not tasks.list(), 40)
    done = log.read_text().split()
    assert sorted(done) == ids and (done[0], done[-1]) == (ids[0], ids[-1])


@pytest.mark.long
def test_worker_renews_while_its_command_runs(room, tasks):
    task = tasks.add("lead", "slow")
    with Running(*work(room, "--once", "--lease", 3, *script("time.sleep(5); print('ok')"))) as run:
        eventually(lambda: tasks.get(task.id).holder)
        refused(agenvo("task", "take", room, "--as", "b", task.id, "--wait", 20), 3, "it is done")
        assert run.wait() == 0 and tasks.get(task.id).result == "ok"


def test_worker_ends_its_command_when_another_of_its_name_has_done_the_task(room, tasks):
    task = tasks.add("lead", "one")
    with Running(*work(room, "--once", *script("time.sleep(60)"))) as worker:
        eventually(lambda: tasks.get(task.id).holder)
        worker.process.send_signal(signal.SIGSTOP)
        backdate(room, 601)
        tasks.done("w", tasks.take("w").id)
        worker.process.send_signal(signal.SIGCONT)
        assert worker.wait() == 3


def test_failure_releases_and_retries_are_bounded_across_workers(room, tasks):
    task = tasks.add("lead", "doomed")
    fail = work(room, "--once", "--retries", 1, *script("sys.exit(print('boom') or 7)"))
    assert [agenvo(*fail).returncode for _ in range(3)] == [1, 1, 0]
    assert (tasks.get(task.id).state, tasks.get(task.id).failures) == ("ready", 2)
    (told,) = bodies(Room(room).hear("lead", for_me=True))
    assert "status 7" in told and "boom" in told and "leave it alone" in told
    assert tasks.take("person").id == task.id


def test_worker_ends_its_command_when_the_task_is_dropped_and_releases_when_stopped(room, tasks):
    first, second = tasks.add("lead", "one"), tasks.add("lead", "two")
    with Running(*work(room, *script("time.sleep(60)"))) as worker:
        eventually(lambda: tasks.get(first.id).holder)
        tasks.drop("lead", first.id)
        eventually(lambda: tasks.get(second.id).holder)
        time.sleep(0.5)
        worker.process.send_signal(signal.SIGTERM)
        worker.wait()
    assert (tasks.get(second.id).state, tasks.get(second.id).failures) == ("ready", 0)


def test_command_can_give_up_and_one_that_releases_is_not_run_for_ever(room, tasks):
    task = tasks.add("lead", "hard")
    assert agenvo(*work(room, "--once", *script("print('**FAILED:** no GPU')"))).returncode == 1
    assert "no GPU" in tasks.get(task.id).note
    release = *COMMAND, "task", "release", room, "--as", "w", task.id
    with Running(*work(room, "--retries", 1, "--", *release)) as worker:
        eventually(lambda: "leaves it" in str(bodies(Room(room).hear("lead", for_me=True))))
        time.sleep(1)
        assert len(worker.errors) == 2 and tasks.get(task.id).state == "ready"


@pytest.mark.parametrize("seconds", [1, 4], ids=["at its end", "meanwhile"])
@pytest.mark.long
def test_workers_result_waits_for_a_room_that_is_away(room, tasks, tmp_path, seconds):
    task = tasks.add("lead", "one")
    with Running(*work(room, "--once", *script(f"time.sleep({seconds}); print('ok')"))) as worker:
        eventually(lambda: tasks.get(task.id).holder)
        time.sleep(0.4)
        away = room.rename(tmp_path / "away")
        time.sleep(2.6)
        away.rename(room)
        assert worker.wait() == 0 and tasks.get(task.id).result == "ok"


def left_behind(room, task, text):
    kept = KeptResult(Inbox(Room(room), "w").cursor.path, task.id, task.hold)
    kept.keep(text)
    return kept


def test_kept_result_is_handed_in_by_one_worker_only(room, tasks):
    task = tasks.add("w", "one", take=True)
    with left_behind(room, task, "first").locked():
        assert agenvo(*work(room, "--once", "--", "false")).returncode == 0
        assert tasks.get(task.id).state == "held"
    assert agenvo(*work(room, "--once", "--", "false")).returncode == 0
    assert tasks.get(task.id).result == "first"


def test_running_worker_does_not_repeat_work_whose_result_is_kept(room, tasks, tmp_path):
    task, other = tasks.add("w", "one", take=True), tasks.add("lead", "two")
    with Running(*work(room, "--", "echo", "second")):
        eventually(lambda: tasks.get(other.id).result)
        left_behind(room, task, "first")
        tasks.release("w", task.id)
        assert eventually(lambda: tasks.get(task.id).result) == "first"
        eventually(lambda: not list(tmp_path.rglob("*.result*")))


def test_worker_whose_terminal_closes_gives_its_task_back(room, tasks, tmp_path):
    task, begun = tasks.add("lead", "one"), tmp_path / "begun"
    hang_up = {"preexec_fn": lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL)}
    with Running(*work(room, "--", "sh", "-c", f"touch {begun}; sleep 60"), **hang_up) as worker:
        eventually(begun.exists)
        worker.process.send_signal(signal.SIGHUP)
        assert worker.wait() == 129 and tasks.get(task.id).state == "ready"


def test_results_are_no_small_talk_for_the_brake(session, tasks):
    agent = session().ready()
    for number in range(CHATTER_TURNS + 1):
        task = tasks.add("me", f"task {number}")
        tasks.done("a", tasks.take("a").id, "ok")
        assert task.id[-8:] in delivered(agent.prompt(WOKEN))[0]
        agent.stop()


def test_plain_runner_is_called_only_by_tasks_that_name_it(room, tasks):
    run = "run", room, "--as", "bot", "--from-start", "--once", *ECHO
    tasks.add("lead", "open")
    assert agenvo(*run).returncode == 0 and not list(Room(room).hear("lead"))
    tasks.add("lead", "named", to="bot")
    assert agenvo(*run).returncode == 0
    (reply,) = bodies(Room(room).hear("lead"))
    assert '"named"' in reply and '"open"' not in reply
