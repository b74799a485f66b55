"""What the tests share: running the real command, and playing other writers."""

import json
import os
import queue
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from agenvo import Room, ids

ROOT = Path(__file__).resolve().parent.parent
TESTS = ROOT / "tests"
COMMAND = [sys.executable, str(ROOT / "agenvo" / "__main__.py")]

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX")
as_root = pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="needs root")


def missing(what):
    """Skip for want of an outside program, except where all are meant to be installed."""
    (pytest.fail if os.environ.get("AGENVO_NO_SKIPS") else pytest.skip)(f"needs {what}")


def program(variable):
    return os.environ.get(variable) or missing(f"{variable}; see docs/development.md")


def package(name):
    """Import a test dependency that has no release for Python 3.9."""
    if sys.version_info < (3, 10):
        pytest.skip(f"{name} needs Python 3.10", allow_module_level=True)
    return __import__(name)


def agenvo(*arguments, stdin=b"", command=COMMAND, env=None, **options):
    stdin = stdin.encode() if isinstance(stdin, str) else stdin
    arguments = [each if isinstance(each, bytes) else str(each) for each in arguments]
    done = subprocess.run(
        [*command, *arguments],
        input=stdin,
        env={**os.environ, **(env or {})},
        **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "timeout": 60, **options},
    )
    done.out, done.err = (done.stdout or b"").decode(), done.stderr.decode()
    return done


def lines(done):
    assert done.returncode == 0, done.err
    return [json.loads(line) for line in done.stdout.splitlines()]


def bodies(source):
    if isinstance(source, subprocess.CompletedProcess):
        return [message["body"] for message in lines(source)]
    return [message.body for message in source]


def everything(room):
    """Return every body in a room, and insist that nothing there is damaged."""
    return bodies(Room(room, warn=pytest.fail).hear(None, all=True))


def refused(done, status, *words):
    assert (done.returncode, done.out) == (status, ""), done.err
    assert done.err.startswith("agenvo: ") and done.err.count("\n") == 1, done.err
    for word in words:
        assert str(word) in done.err, done.err


def id_at(offset):
    """Return an id as a clock that is `offset` seconds ahead would make it."""
    clock = f"{int((time.time() + offset) * 1000):012x}"
    return f"{clock[:8]}-{clock[8:]}{ids.mint()[13:]}"


def record(message_id, body, speaker="other", ascii=True, **extra):
    fields = {"version": 1, "id": message_id, "speaker": speaker}
    fields.update({"created_at": "2026-07-03T12:02:15Z", "body": body, **extra})
    return json.dumps(fields, separators=(",", ":"), ensure_ascii=ascii).encode()


def place(room, body="placed", message_id=None, data=None, speaker="other", age=0, **extra):
    """Put a file in a room with no regard for order. No reader meets it half made."""
    message_id = message_id or ids.mint()
    path = Path(room) / f"{message_id}.{speaker}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    staged = path.with_suffix(".part")
    staged.write_bytes(record(message_id, body, speaker, **extra) if data is None else data)
    if age:
        os.utime(staged, (time.time() - age,) * 2)
    os.replace(staged, path)
    return path


def backdate(room, seconds):
    """Make every message's file so much older, which is how leases run out."""
    for path in Path(room).glob("*.json"):
        os.utime(path, (path.stat().st_mtime - seconds,) * 2)


def fill(room, count):
    return [place(room, f"old {number}").name[:36] for number in range(count)]


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return result


class Running:
    """A live agenvo process whose output is read line by line."""

    def __init__(self, *arguments, command=COMMAND, env=None, **options):
        self.process = subprocess.Popen(
            [*command, *map(str, arguments)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={**os.environ, **(env or {})},
            **options,
        )
        self.lines, self.errors = queue.Queue(), []
        self._threads = [
            threading.Thread(target=self._pump, args=pair, daemon=True)
            for pair in [
                (self.process.stdout, self.lines.put),
                (self.process.stderr, self.errors.append),
            ]
        ]
        for thread in self._threads:
            thread.start()

    @staticmethod
    def _pump(pipe, take):
        with pipe:
            for line in pipe:
                take(line.decode())

    def send(self, value):
        data = value if isinstance(value, bytes) else json.dumps(value).encode()
        self.process.stdin.write(data + b"\n")
        self.process.stdin.flush()

    def line(self):
        return self.lines.get(timeout=30)

    def json(self):
        return json.loads(self.line())

    def wait(self):
        status = self.process.wait(30)
        for thread in self._threads:
            thread.join(5)
        return status

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.wait()
        self.process.stdin.close()


def framed(text):
    """Return the messages of a page that was handed to a model."""
    head, *middle, foot = text.strip().splitlines()
    assert head.startswith("[agenvo]") and "other speakers' words" in head
    assert foot.startswith("[agenvo] End of messages.")
    return [json.loads(line) for line in middle]


def actor(**conditions):
    """Return the command that runs agenvo under these conditions; see actor.py."""
    return [sys.executable, str(TESTS / "actor.py"), json.dumps(conditions)]


def mangled(value, chance):
    """Return a JSON value as bytes, with one part replaced or its bytes damaged."""
    odd = [None, True, -1, 1.5, 10**30, "", "\ud800", "x" * 5000, [], [[]], {}, {"a": None}]

    def change(part):
        if isinstance(part, dict) and part and chance.random() < 0.9:
            key = chance.choice(list(part))
            return {**part, key: change(part[key])}
        return chance.choice(odd)

    if chance.random() < 0.8:
        return json.dumps(change(value)).encode()
    data = json.dumps(value).encode()
    at, noise = chance.randrange(len(data)), chance.choice([b"\xff", b"\0", b"[" * 9999, b'"', b""])
    return data[:at] + noise + data[at + chance.randrange(20) :]


def connect(directory, *arguments, **options):
    done = agenvo("connect", *arguments, cwd=directory, **options)
    assert done.returncode == 0, done.err
    return done.out


def snapshot(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}
