"""A served room beside the same directory, waiters under asyncio, and the server's memory."""

import asyncio
import json
import os
import random
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from inbox import quiet_hook
from timing import ONE_FILE, OURS, WORK, call, command, peak_megabytes, race, room_of, row, spread
from web import SECRET, Served

from agenvo import AsyncRoom, Room, tokens


def serve(path):
    os.environ["AGENVO_TOKEN"] = tokens.derive(SECRET, tokens.Grant("me"))
    return Served(path, token=SECRET, command=[OURS])


def served():
    large = b"x" * 10_000_000
    for count in (10, 100_000):
        path, _ = room_of(count, "-served")
        with serve(path) as server:

            def beside(work, make, rounds=60, places=(server.address, path), count=count):
                far, near = race(*map(make, places), rounds=rounds)
                row(f"room of {count:,}: {work}", far, "its directory", near, True)

            def say(place, program=(OURS,), text=b"hi"):
                return command(*program, "say", place, "--as=me", "-q", "-", stdin=text, expect=1)

            beside("`say`", say)
            beside("`say`, one file", lambda place: say(place, [ONE_FILE]))
            beside("library `say`", lambda at: call(lambda room=Room(at): room.say("me", "hi")))  # noqa: B008
            beside("`hear` of all", lambda at: command(OURS, "hear", at, "--all"), 5)
            beside("`task add`", lambda at: command(OURS, "task", "add", at, "--as=me", "job"), 20)
            beside("`say` of 10 MB", lambda place: say(place, text=large), 5)
        with serve(path := room_of(count, "-served-own", speaker="me")[0]) as server:
            for event in ("PostToolUse", "Stop"):
                far, near = race(
                    *(quiet_hook(at, event) for at in (server.address, path)), rounds=60
                )
                row(f"room of {count:,}: quiet {event}", far, "its directory", near, True)
    with serve(path := room_of(10_000, "-served")[0]) as server:
        following(server.address, Room(server.address))
        for name, location in (("directory", path), ("served room", server.address)):
            times = asyncio.run(waking(location, Room(path)))
            row(f"start of `say` to the last of 1,000 asyncio waiters, {name}", times)


def following(address, room):
    follow, times = [OURS, "hear", address, "--as=other", "--last=1", "--follow"], []
    with subprocess.Popen(follow, stdout=subprocess.PIPE) as follower:
        try:
            follower.stdout.readline()
            for _ in range(300):
                time.sleep(random.uniform(0.005, 0.05))
                began = time.perf_counter()
                assert room.say("me", "hi").line + b"\n" == follower.stdout.readline()
                times.append(time.perf_counter() - began)
        finally:
            follower.kill()
    row("start of a served `say` to a served follower's line", spread(times))


async def waking(location, writer):
    room, times = AsyncRoom(location), []
    hearings = [room.hear(str(number), last=0, follow=True) for number in range(1000)]
    for pause in [5] + [0.2] * 20:
        waiters = asyncio.gather(*(hearing.__anext__() for hearing in hearings))
        await asyncio.sleep(pause)
        began = time.perf_counter()
        said = writer.say("me", "to all")
        assert {message.id for message in await waiters} == {said.id}
        times.append(time.perf_counter() - began)
    return f"median {statistics.median(times) * 1000:.0f} ms, most {max(times) * 1000:.0f} ms"


def load():
    def drain(response, size=1 << 60):
        while size > 0 and (piece := response.read(min(size, 1 << 20))):
            size -= len(piece)
        return response.status

    for text, name in (("x" * 30_000_000, "ASCII"), ("x" * 29_999_996 + "🙂", "with an emoji")):
        body = json.dumps({"speaker": "a", "body": text}, ensure_ascii=False).encode()
        with serve(WORK / f"streams {name}") as server, ExitStack() as stack:
            streams = [stack.enter_context(server.open("/events")) for _ in range(200)]
            with ThreadPoolExecutor(200) as pool:
                readers = [pool.submit(drain, each, 30_000_000) for each in streams]
                assert drain(server.open("/messages", body)) == 201
                assert all(each.result() == 200 for each in readers)
            row(f"30 MB, {name}, to 200 streams", f"{peak_megabytes(server.process.pid)} MB")
        with serve(WORK / f"posts {name}") as server, ThreadPoolExecutor(24) as pool:
            statuses = pool.map(lambda data: drain(server.open("/messages", data)), [body] * 24)
            stored = list(statuses).count(201)
            peak = peak_megabytes(server.process.pid)
            row(f"24 posts of 30 MB at once, {name}", f"{peak} MB, {stored} stored")
