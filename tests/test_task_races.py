"""Never two winners, and never a stuck task: in real races, and in every order of messages."""

import random
import shutil
import time
from contextlib import ExitStack
from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import Running, actor, agenvo, backdate, fill, lines, place, refused

from agenvo import InputError, Refused, Room, ids, prune
from agenvo.message import Draft
from agenvo.store.local import folder
from agenvo.views import Cache
from agenvo.views.board import Board

RACES = 1000
LEASE = 4


@pytest.mark.long
def test_eight_takers_with_skewed_clocks_and_kills(anywhere):
    chance, tasks = random.Random(12), Room(anywhere).tasks
    races = RACES // 10 if "://" in anywhere else RACES
    with ExitStack() as stack:

        def start(number):  # two of them have each name
            command = actor(takes=LEASE, skew=(number - 4) * 900)
            return stack.enter_context(Running(anywhere, f"w{number // 2}", command=command))

        takers = [start(number) for number in range(8)]
        assert [taker.line() for taker in takers] == ["ready\n"] * 8
        for race in range(races):
            task, began = tasks.add("lead", f"task {race}"), time.time()
            for taker in chance.sample(takers, 8):
                taker.send(task.id.encode())
            if killed := chance.sample(range(8), 4) * (race % max(5, races // 12) == 0):
                time.sleep(chance.random() * (0.1 if "://" in anywhere else 0.008))
            for number in killed:
                takers[number].process.kill()
                takers[number].wait()
            answers = {
                number: taker.line().strip()
                for number, taker in enumerate(takers)
                if number not in killed or not taker.lines.empty()
            }
            winners = [number for number, answer in answers.items() if answer != "lost"]
            if time.time() - began < LEASE - 1:  # or a takeover was due
                assert len(winners) == 1 or (killed and not winners)
                for number in winners:
                    tasks.done(f"w{number // 2}", task.id, hold=answers[number])
            for number in killed:
                takers[number] = start(number)
            assert [takers[number].line() for number in killed] == ["ready\n"] * len(killed)
    while tasks.list():
        tasks.done("heir", tasks.take("heir", wait=30).id)
    assert [task.state for task in tasks.list(all=True)] == ["done"] * races


@pytest.fixture
def meanwhile(monkeypatch):
    """Return a way to have something happen between an action's first look and its message."""

    def arrange(event):
        real, events = Room.publish, [event]

        def publish(self, *arguments):
            if events:
                events.pop()()
            return real(self, *arguments)

        monkeypatch.setattr(Room, "publish", publish)

    return arrange


@pytest.mark.parametrize("rival", ["a", "b"])
def test_first_message_wins_even_under_one_name(room, meanwhile, rival):
    tasks = Room(room).tasks
    first, second = tasks.add("lead", "one"), tasks.add("lead", "two")
    meanwhile(lambda: tasks.take(rival, first.id))
    assert tasks.take("a").id == second.id


def test_of_two_tasks_with_one_path_only_the_first_is_held(room, meanwhile):
    tasks = Room(room).tasks
    tasks.add("lead", "one", paths=["src"])
    meanwhile(lambda: tasks.take("b"))
    with pytest.raises(Refused, match=r"not added.*overlap.*'b'"):
        tasks.add("a", "two", paths=["src/a.py"], take=True)
    assert [(task.title, task.holder) for task in tasks.list(all=True)] == [("one", "b")]


def test_takeover_fails_if_the_holder_has_shown_life_since(room, meanwhile):
    tasks = Room(room).tasks
    task = tasks.add("a", "one", take=True)
    backdate(room, 601)
    meanwhile(lambda: tasks.renew("a", task.id))
    with pytest.raises(Refused, match="held by 'a'"):
        tasks.take("b", task.id)
    assert not list(Room(room).hear("a", for_me=True))


def test_done_that_is_overtaken_by_a_takeover_is_refused(room, meanwhile):
    tasks = Room(room).tasks
    task = tasks.add("a", "one", take=True)
    backdate(room, 601)
    meanwhile(lambda: tasks.take("a"))
    with pytest.raises(Refused, match="taken anew"):
        tasks.done("a", task.id)
    assert tasks.get(task.id).state == "held"


def test_no_clock_but_the_stores_ends_a_lease(anywhere):
    def take(name, skew, *options):
        return agenvo("task", "take", anywhere, "--as", name, *options, command=actor(skew=skew))

    tasks = Room(anywhere).tasks
    tasks.add("lead", "one")
    lines(take("slow", -86_400))
    refused(take("fast", 86_400), 3, "no task is ready")
    tasks.add("lead", "two")
    lines(take("fast", 86_400 * 9999, "--lease", 1))
    assert lines(take("slow", -86_400, "--wait", 20))[0]["title"] == "two"


def test_prune_that_a_new_task_overtakes_keeps_what_that_needs(room, meanwhile):
    tasks = Room(room).tasks
    old = tasks.add("a", "old", take=True)
    tasks.done("a", old.id, "result")
    tasks.drop("a", tasks.add("a", "spent").id)
    Room(room).say("a", "newest")
    time.sleep(0.002)
    meanwhile(lambda: tasks.add("a", "new", needs=[old.id]))
    prune.older_than(Room(room), time.time(), dry_run=False)
    assert tasks.take("b").results == [{"id": old.id, "title": "old", "result": "result"}]
    assert [task.title for task in tasks.list(all=True)] == ["old", "new"]
    assert sum(message.upkeep for message in Room(room).hear(None, all=True)) == 1


def board_of(room, cached):
    cache = Cache(room.identity, Board)
    if not cached:
        cache.clear()
    return room.view(Board, cache).cards


NAMES = st.sampled_from("ab")
PICK = st.integers(0, 5)
PATHS = st.lists(st.sampled_from(["src", "src/a", "src/b", "docs"]), max_size=1)
STEPS = st.one_of(
    st.tuples(st.just("add"), NAMES, PICK, PATHS),
    st.tuples(st.sampled_from(["take", "take", "over", "done", "release", "drop"]), NAMES, PICK),
    st.tuples(st.sampled_from(["renew", "prune", "forget", "look"]), NAMES, PICK),
)


@given(steps=st.lists(STEPS, min_size=20, max_size=40))
@pytest.mark.long
def test_cached_and_fresh_folds_agree_before_and_after_a_prune(tmp_path_factory, steps):
    """The messages are said blindly, so many don't count. `far` is another machine's board,
    which is never told that anything was deleted."""
    room, added, far = Room(tmp_path_factory.mktemp("room")), [], Board({})
    heard = room.listener(None, all=True)
    for verb, name, pick, *paths in steps:
        task = added[pick % len(added)] if added else ids.mint()
        card, before = far.cards.get(task, {}), dict(far.cards)
        action = {"do": verb, "id": task, "hold": card.get("hold", task), "lease": 600}
        files = room.store.names("")
        if verb == "add":
            action = {"do": "add", "paths": paths[0], "needs": [task] * (pick > 3)}
            action.update({"lease": 600} if pick % 3 == 1 else {})
        elif verb == "over":
            action.update(do="take", over=[card.get("sign", task)[:36]])
        if verb == "prune" and files:
            cutoff = ids.seconds(files[pick * len(files) // 6]) + 0.001
            prune.older_than(room, min(cutoff, time.time()), False)
        elif verb == "forget" and files:
            prune.one(room, files[pick * len(files) // 6][:36], False)
        elif verb not in ("look", "prune", "forget"):
            said = room.publish(Draft(name, f"{verb} {len(added)}", fyi=True, task=action))
            added += [said.id] * (verb == "add")
        for message in heard.poll():
            far.add(message)
        if verb in ("look", "prune", "forget"):
            assert board_of(room, cached=True) == board_of(room, cached=False) == far.cards
        if verb == "prune":
            unfinished = {task: card for task, card in before.items() if "state" not in card}
            assert unfinished.items() <= far.cards.items()
        held = [
            path for card in far.cards.values() if "hold" in card for path in card.get("paths", ())
        ]
        assert not any((a + "/").startswith(b + "/") for a, b in permutations(held, 2))


def test_large_room_is_not_listed_after_says_but_is_after_anything_else(room, monkeypatch):
    fill(room, 300)
    opened, listings, real = Room(room), [], folder.Folder.names
    tasks = opened.tasks
    first = tasks.add("lead", "one")

    def names(self, *arguments, **options):
        listings.append(self.path)
        return real(self, *arguments, **options)

    monkeypatch.setattr(folder.Folder, "names", names)
    for _ in range(5):  # a turn that the machine holds up leaves no hint
        listings.clear()
        opened.say("other", "talk")
        tasks.done("a", tasks.add("a", "two", take=True).id)
        if str(room) not in listings:
            break
    assert str(room) not in listings

    copied = place(room, "copied in", task={"do": "add"})
    assert [task.title for task in tasks.list()] == ["one", "copied in"]
    opened.say("other", "talk")
    copied.unlink()
    opened.say("other", "talk")
    opened.say("other", "talk")
    assert [task.id for task in tasks.list()] == [first.id]


def test_board_follows_a_restore(room, tmp_path):
    tasks = Room(room).tasks
    first = tasks.add("lead", "one")
    shutil.copytree(room, tmp_path / "backup")
    lost = tasks.add("a", "two", take=True)
    tasks.take("a")
    shutil.rmtree(room)
    (tmp_path / "backup").rename(room)
    assert tasks.take("b").id == first.id
    with pytest.raises(InputError, match="no task"):
        tasks.done("a", lost.id)
