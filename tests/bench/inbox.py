"""What delivery to agents costs: in time, in requests, and in bytes of a model's context."""

import json
import os
import random
import shutil
import subprocess
import sys

from commands import after_a_change
from remote import fill
from s3 import Minio, Relay
from sessions import EVENTS, text_of
from support import ROOT
from timing import OURS, WORK, body, command, race, room_of, row

from agenvo import Room
from agenvo.inbox import Inbox

RELEASE_1 = "d8784dd"


def hook(path, event, program=(OURS,), speaker="me"):
    given = json.dumps(EVENTS["claude"][event]).encode()
    return command(*program, "hook", path, "--as", speaker, stdin=given)


def quiet_hook(path, event):
    """Return a hook that has been through the room once, and has nothing more to deliver."""
    Inbox(Room(path), "me", from_start=True).open()
    for each in ("UserPromptSubmit", "Stop", event, event):
        (job := hook(path, each))()
    assert not job.output
    return job


def uncached(job):
    def run():
        shutil.rmtree(os.environ["XDG_CACHE_HOME"], ignore_errors=True)
        return job()

    return run


def inbox():
    empty, small, large = (room_of(count, "-inbox")[0] for count in (0, 10, 100_000))
    rooms = {
        "own": room_of(100_000, "-own", speaker="me"),
        "fyi": room_of(100_000, "-fyi", fyi=True),
    }
    for kind, (path, _) in rooms.items():
        for event in ("PostToolUse", "Stop"):
            behind, alone = race(quiet_hook(path, event), quiet_hook(empty, event), rounds=60)
            row(f"quiet {event}, behind 100,000 {kind}", behind, "empty room", alone, True)
    who = [command(OURS, "who", path, expect=4) for path in (large, small)]
    for work, job, rounds in (
        ("the first time", uncached(who[0]), 3),
        ("repeated", who[0], 60),
        ("just after a change", after_a_change(large, who[0]), 10),
    ):
        ours, beside = race(job, who[1], rounds=rounds)
        row(f"`who` of 100,000, {work}", ours, "room of 10", beside, True)

    def say(path, *options):
        return command(
            "sh", "-c", 'exec "$@" 2>/dev/null', "", OURS, "say", path, "--as=a", *options
        )

    for work, name in (("a known name", "agent1"), ("an unknown name", "agnet1")):
        jobs = [say(path, "hi", "--to", name) for path in (large, small)]
        ours, beside, plain = race(*jobs, say(small, "hi"), rounds=60)
        row(f"`say --to` {work}, room of 100,000", ours, "room of 10", beside, True)
        row(f"`say --to` {work}, room of 10", beside, "a plain `say`", plain, True)
    ours, beside, _ = race(*jobs, say(large, "hi"), rounds=10)
    row("`say --to` an unknown name, after others spoke", ours, "room of 10", beside, True)

    with Minio(os.environ["MINIO"], WORK / "inbox-store") as minio, Relay(minio) as relay:
        for name, count in (("few", 10), ("many", 10_000)):
            fill(minio.room(name), count)
        who = [command(OURS, "who", relay.room(name), expect=1) for name in ("many", "few")]
        who[0]()
        relay.set(delay=0.02)
        ours, beside = race(*who, rounds=9)
        relay.set()
        requests = min(who[0]() and len(relay.set()) for _ in range(2))
        row(f"`who` of 10,000 on S3, repeated ({requests} requests)", ours, "of 10", beside, True)
        job = hook(relay.room("many"), "PostToolUse", speaker="other")
        Inbox(Room(relay.room("many")), "other", from_start=True).open()
        job(), relay.set(), job()
        row("quiet hook behind 10,000 own on S3", f"{len(relay.set())} request")


def injected():
    """Five agents say 200 messages, four in five of them to one of the others."""
    archive = subprocess.run(
        ["git", "archive", RELEASE_1, "agenvo"], cwd=ROOT, stdout=subprocess.PIPE
    ).stdout
    subprocess.run(["tar", "x"], input=archive, cwd=WORK, check=True)
    programs = {"now": (OURS,), "1.0.0": (sys.executable, WORK / "agenvo/__main__.py")}
    names = [f"agent{number}" for number in range(5)]
    for every in (1, 10):
        sizes = dict.fromkeys(programs, 0)
        for label, program in programs.items():
            path, chance = WORK / f"injected-{every}-{label}", random.Random(every)
            hooks = [hook(path, "PostToolUse", program, name) for name in names]
            for number in range(201):
                if number:
                    speaker, other = chance.sample(names, 2)
                    Room(path).say(speaker, body(chance), to=[other] if number % 5 else [])
                for job in hooks if number % every == 0 else ():
                    job()
                    sizes[label] += len(text_of(json.loads(job.output or "{}")).encode())
        share = f"{sizes['now'] / sizes['1.0.0']:.2f}x the bytes"
        work = f"bytes injected, with a tool call after every {every}"
        print(f"| {work} | {sizes['now']:,} | 1.0.0 {sizes['1.0.0']:,} | {share} |", flush=True)


def claude():
    paths = os.pathsep.join(str(ROOT / each) for each in ("", "tests", "tests/clients"))
    inside = ["env", f"PYTHONPATH={paths}", sys.executable, ROOT / "tests/bench/wake.py", OURS]
    done = subprocess.run(
        ["sh", ROOT / "tests/clients/run", "--command", *inside], stdout=subprocess.PIPE
    )
    woken, typed = json.loads(done.stdout.splitlines()[-1])
    row("from the start of `say` to an idle Claude's request", woken, "a typed prompt", typed, True)
