"""Rooms to measure in, and measuring side by side."""

import functools
import os
import random
import statistics
import subprocess
import time
from pathlib import Path

from support import record

from agenvo import ids

WORK = Path(os.environ["BENCH_WORK"])
OURS, ONE_FILE = str(WORK / "venv/bin/agenvo"), str(WORK / "agenvo.pyz")
NATIVE, PIPX = os.environ["AGENVO_ORIGINAL"], os.environ["AGENVO_ORIGINAL_PIPX"]
SAMPLE = 'the patch fails in `parse()` — see "line 12"\nplease rerun tests 研究 ok'
WORDS = SAMPLE.split(" ")


def body(chance):
    return " ".join(chance.choices(WORDS, k=int(chance.lognormvariate(3.2, 0.9)) + 1))


@functools.cache
def room_of(count, tag="", **fields):
    """Return a room's path and ids. It is as the original leaves it, with no hidden state."""
    path, chance, made = WORK / f"room-{count}{tag}", random.Random(count), []
    path.mkdir()
    for number in range(count):
        made.append(ids.mint())
        speaker = fields.get("speaker", f"agent{number % 4}")
        data = record(made[-1], body(chance), ascii=False, **{**fields, "speaker": speaker})
        (path / f"{made[-1]}.{speaker}.json").write_bytes(data)
    os.sync()
    return str(path), made


def command(*words, expect=None, stdin=b""):
    """Return a job that runs a command, checks how many lines it prints, and gives its time."""

    def job():
        for _ in range(200):
            began = time.perf_counter()
            done = subprocess.run(list(map(str, words)), input=stdin, stdout=subprocess.PIPE)
            took = time.perf_counter() - began
            assert done.returncode == 0, words
            if expect is None or done.stdout.count(b"\n") == expect:
                job.output = done.stdout
                return took
            assert words[0] in (NATIVE, PIPX), words  # only the original may drop its output
            time.sleep(0.02)
        raise AssertionError(words)

    return job


def call(function):
    def job():
        began = time.perf_counter()
        function()
        return time.perf_counter() - began

    return job


def race(*jobs, rounds):
    """Run the jobs in turn, after one unmeasured round, and return each one's median."""
    times = [[job() for job in jobs] for _ in range(rounds + 1)][1:]
    return [statistics.median(column) for column in zip(*times)]


def show(seconds):
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


def row(work, ours, name="", theirs=None, inverse=False):
    ours_text = ours if isinstance(ours, str) else show(ours)
    if theirs is None:
        print(f"| {work} | {ours_text} | {name} | |", flush=True)
        return
    ratio = f"{ours / theirs:.2f}x the time" if inverse else f"{theirs / ours:.3g}x the speed"
    print(f"| {work} | {ours_text} | {name} {show(theirs)} | {ratio} |", flush=True)


def spread(times):
    cuts = statistics.quantiles(times, n=100)
    return f"median {show(cuts[49])}, p99 {show(cuts[98])}"


def peak_megabytes(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) // 1024


def memory_of(*words):
    """Return a command's peak, read while it still has its last lines to write."""
    peak = 0
    with subprocess.Popen(words, stdout=subprocess.PIPE) as process:
        while process.stdout.read(1 << 16):
            try:
                peak = peak_megabytes(process.pid)
            except IndexError:
                continue
    return f"{peak} MB"
