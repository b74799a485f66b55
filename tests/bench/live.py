"""The library, waiting listeners, and writers in a crowd."""

import json
import random
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

from support import Running, actor, everything
from timing import NATIVE, OURS, WORK, call, command, race, room_of, row, show, spread

from agenvo import Room


def native_calls():
    """The original's say and quiet hear at their cheapest: in a room of 10."""
    path, said = room_of(10)
    return (
        command(NATIVE, "say", WORK / "native-say", "--as", "me", "hi", expect=1),
        command(NATIVE, "hear", path, "--as", "me", "--after", said[-1], expect=0),
    )


def beside_native(work, say, hear):
    """Each of our rounds is ten calls in a row, as a process that stays up makes them."""
    for name, ours, native in zip(("`say`", "quiet `hear`"), (say, hear), native_calls()):
        ten, theirs = race(call(lambda: [ours() for _ in range(10)]), native, rounds=60)  # noqa: B023
        row(f"{work} {name}", ten / 10, "native", theirs)


def library():
    for count in (10, 100_000):
        path, said = room_of(count)
        speaking, listening = Room(room_of(count, "-busy")[0]), Room(path)

        def hear(listening=listening, after=said[-1]):
            assert not list(listening.hear("me", after))

        beside_native(f"room of {count:,}:", lambda room=speaking: room.say("me", "hi"), hear)


def cpu_seconds(pid):
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


def waking():
    room, chance = Room(room_of(10_000, "-followed")[0]), random.Random(1)
    for name, program, count in (("inotify", [OURS], 400), ("polling", actor(poll_only=True), 100)):
        follow = [*program, "hear", room.name, "--as", "me", "--last", "1", "--follow"]
        with subprocess.Popen(follow, stdout=subprocess.PIPE) as follower:
            try:
                follower.stdout.readline()
                acknowledged, begun = [], []
                for _ in range(count):
                    time.sleep(chance.uniform(0.005, 0.1))
                    began = time.perf_counter()
                    said = room.say("other", "hi")
                    done = time.perf_counter()
                    assert follower.stdout.readline() == said.line + b"\n"
                    acknowledged.append(time.perf_counter() - done)
                    begun.append(time.perf_counter() - began)
                time.sleep(1)
                before = cpu_seconds(follower.pid)
                time.sleep(10)
                idle = (cpu_seconds(follower.pid) - before) / 10
            finally:
                follower.kill()
        row(f"{name}: acknowledgement to follower's line", spread(acknowledged))
        row(f"{name}: start of `say` to follower's line", spread(begun))
        row(f"{name}: idle follower", f"{idle:.2%} of a core")


def cost_of_following(path, count):
    """Return a follower's CPU time for each message, with its idling in between."""
    room = Room(path)
    with Running("hear", path, "--as", "follower", "--last", 1, "--follow", command=[OURS]) as ours:

        def converse(count):
            for _ in range(count):
                said = room.say("me", "hi")
                assert ours.json()["id"] == said.id
                time.sleep(0.15)  # longer than the follower sleeps
            return cpu_seconds(ours.process.pid)

        ours.line()
        settled = converse(10)
        return (converse(count) - settled) / count


def following():
    small, large = (cost_of_following(room_of(size, "-busy")[0], 100) for size in (100, 100_000))
    row("a follower's CPU for each message, room of 100,000", large, "room of 100:", small, True)


def writers():
    for count in (1, 8, 32):
        path, each = WORK / f"crowd{count}", 9600 // count
        with ExitStack() as stack:
            crowd = [
                stack.enter_context(Running(path, number, command=actor(says=each, gate=True)))
                for number in range(count)
            ]
            assert all(writer.line() == "ready\n" for writer in crowd)
            began = time.perf_counter()
            for writer in crowd:
                writer.send(b"go")
            times = [took for writer in crowd for took in json.loads(writer.lines.get(timeout=600))]
            rate = len(times) / (time.perf_counter() - began)
        assert len(everything(path)) == len(times) == 9600
        row(
            f"{count} library writers",
            f"{rate:.0f} a second; {spread(times)}, most {show(max(times))}",
        )
