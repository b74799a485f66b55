"""Many writers and live readers in one room. As a program: crowd.py ROOM MESSAGES_EACH [SKEW]."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
from support import Running, actor, agenvo, eventually, lines

from agenvo import Room

WRITERS = 8


def run_crowd(room, each, skew=0, by_command=False, places=(actor,), **conditions):
    """Check that three kinds of reader get each message once, and each speaker's in order.

    The writers are spread over `places`, which are functions like `actor`. Each has a follower.
    """
    done, ready = threading.Event(), threading.Barrier(WRITERS, timeout=120)

    def write(number):
        clock = {"skew": skew * (number % 3 - 1), **conditions}
        place = places[number * len(places) // WRITERS]
        if by_command:
            for body in range(each):
                lines(agenvo("say", room, "--as", f"w{number}", body, command=place(**clock)))
            return
        with Running(room, f"w{number}", command=place(says=each, gate=True, **clock)) as writer:
            eventually(lambda: writer.lines.qsize() or writer.process.poll() is not None, 120)
            ready.wait()  # or the first to start might be done before the last
            if writer.process.poll() is None:
                writer.send(b"")
            writer.process.wait(1800)
            assert writer.wait() == 0, writer.errors

    def loop(hear):
        heard = []
        while True:
            final = done.is_set()
            heard += hear(heard[-1]["id"] if heard else "")
            if final:
                return heard

    def command(after):
        return lines(agenvo("hear", room, "--as", "r", "--after", after))

    def library(after, opened=Room(room)):  # noqa: B008
        done.wait(0.002)
        return [message.fields for message in opened.hear("r", after)]

    with ExitStack() as stack, ThreadPoolExecutor(10) as pool:
        follow = ["hear", room, "--as", "r", "--follow"]
        followers = [stack.enter_context(Running(*follow, command=place())) for place in places]
        for earlier in Room(room).hear("r"):
            assert all(follower.json()["id"] == earlier.id for follower in followers)
        readers = [pool.submit(loop, hear) for hear in (command, library)]
        try:
            list(pool.map(write, range(WRITERS)))
        finally:
            done.set()
        results = [reader.result() for reader in readers]
        Room(room).say("end", "end")
        results += map(_until_the_end, followers)
    wanted = {f"w{number}": list(map(str, range(each))) for number in range(WRITERS)}
    for heard in results:
        got = {name: [m["body"] for m in heard if m["speaker"] == name] for name in wanted}
        assert got == wanted, f"heard {len(heard)} of {WRITERS * each}"
    return [sum(m["speaker"] in wanted for m in heard) for heard in results]


def _until_the_end(follower):
    return list(iter(lambda: (m := follower.json())["body"] != "end" and m, False))


if __name__ == "__main__":
    print(run_crowd(sys.argv[1], *map(int, sys.argv[2:])), "heard; none lost or doubled")
