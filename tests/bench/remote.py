"""A real MinIO behind a relay that adds 20 ms to each round trip, and faults."""

import os
import random
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import opendal
from s3 import Minio, Relay, old_actor, speak_at_once
from support import Running, actor, agenvo, eventually, record
from timing import NATIVE, OURS, WORK, body, command, memory_of, race, row, show

from agenvo import ids

DELAY = 0.02


def fill(location, count):
    operator, chance = opendal.Operator.from_uri(location), random.Random(count)
    files = {
        made: record(made, body(chance), ascii=False) for made in (ids.mint() for _ in range(count))
    }
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda made: operator.write(f"{made}.other.json", files[made]), files))
    return max(files)


def bucket():
    with Minio(os.environ["MINIO"], WORK) as minio, Relay(minio) as relay:
        fill(minio.room("small"), 1000)
        newest = fill(minio.room("large"), 10_000)

        def compare(work, *arguments, expect, rounds):
            jobs = [command(program, *arguments, expect=expect) for program in (OURS, NATIVE)]
            relay.set(delay=DELAY)
            ours, native = race(*jobs, rounds=rounds)
            assert arguments[0] == "say" or jobs[0].output == jobs[1].output
            relay.set()
            counts = [job() and len(relay.set()) for job in jobs]
            row(f"{work} (requests: {counts[0]}; native {counts[1]})", ours, "native", native)

        hear = "hear", relay.room("small"), "--as", "me"
        compare("`hear` of 1,000", *hear, expect=1000, rounds=1)
        row("its peak memory", memory_of(OURS, *hear))
        large = relay.room("large"), "--as", "me"
        compare(
            "quiet `hear --after`, room of 10,000",
            "hear",
            *large,
            "--after",
            newest,
            expect=0,
            rounds=7,
        )
        old = old_actor(WORK)

        def beside_old(work, measure, *arguments):
            results = [measure(program, *arguments) for program in (actor, old)]
            row(work, results[0], f"1.0.0: {results[1]}")

        work = "`hear --last 20`, room of 10,000"
        beside_old(f"{work} with no claims", last_twenty, relay, large)
        compare("`say`, room of 10,000", "say", *large, "hi", expect=1, rounds=15)
        speak_at_once(minio.room("large"), 8, 10)
        beside_old(f"{work} and 80 says", last_twenty, relay, large)
        for work, writers, says, faults in (
            ("1 writer", 1, 30, {}),
            ("16 writers", 16, 10, {}),
            ("1 writer, one write a second to a key", 1, 12, {"once_a_second": True}),
            ("4 writers", 4, 3, {}),
            ("4 writers, one write a second to a key", 4, 3, {"once_a_second": True}),
            ("1 writer, overwrites refused", 1, 12, {"create_only": True}),
        ):
            beside_old(work, crowd, relay, writers, says, faults)
        with Relay(minio) as other:
            beside_old("`say` from 150 ms away, beside 4 says a second", from_afar, relay, other)
            for work, fault in (
                ("at 5 MB/s", {"trickle": 5_000_000}),
                ("that stops", {"stall": 1}),
            ):
                beside_old(f"`say` beside an upload of 25 MB {work}", upload, relay, other, fault)


def say_within(seconds, program, location):
    """Return how long a say took, without the start of its process."""
    try:
        done = agenvo(location, "timed", command=program(says=1), timeout=seconds)
    except subprocess.TimeoutExpired:
        return f"not in {seconds} s"
    return "fails" if done.returncode else show(float(done.out.strip("[]\n")))


def last_twenty(program, relay, room):
    job = command(*program(), "hear", *room, "--last", 20, expect=20)
    relay.set(delay=DELAY)
    return f"{show(job())}, {len(relay.set())} requests"


def used_room(program, relay):
    relay.set()
    agenvo("say", relay.room(path := os.urandom(6).hex()), "--as", "a", "hi", command=program())
    return path


def crowd(program, relay, writers, says, faults):
    location = relay.room(used_room(program, relay))
    time.sleep(1 if "once_a_second" in faults else 0)
    relay.set(delay=DELAY, **faults)
    took, times = speak_at_once(location, writers, says, program)
    requests = len(relay.set())
    if len(times) < writers * says:
        return f"{writers - len(times) // says} of {writers} writers fail"
    return (
        f"{len(times) / took:.1f} says a second, longest {show(max(times))}, "
        f"{requests / len(times):.1f} requests a say"
    )


def from_afar(program, near, far):
    path = used_room(program, near)
    near.set(delay=DELAY)
    far.set(delay=0.15)
    with Running(near.room(path), "near", command=program(says=10_000, pause=0.125)):
        eventually(lambda: near.set(delay=DELAY))
        rounds = 5 if program is actor else 1
        return ", ".join(say_within(10, program, far.room(path)) for _ in range(rounds))


def upload(program, near, slow, fault):
    path = used_room(program, near)
    near.set(delay=DELAY)
    slow.set(**fault)
    (file := WORK / "large-body").write_bytes(b"x" * 25_000_000)
    with Running("say", slow.room(path), "--as", "slow", "-q", "-f", file, command=program()):
        eventually(lambda: any("PUT" in request for request in slow.set(**fault)))
        time.sleep(0.5)
        result = say_within(20, program, near.room(path))
    slow.set()
    return result
