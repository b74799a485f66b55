"""MCP, hooks, the runner, HTTP and the page."""

import json
import selectors
import socket
import subprocess
import time
from contextlib import ExitStack, closing, contextmanager
from datetime import datetime

from live import beside_native
from support import TESTS, Running, actor
from timing import OURS, WORK, command, peak_megabytes, race, room_of, row, spread
from web import Served

from agenvo import Room
from agenvo.inbox import Inbox


def caught_up(count, speaker):
    path, said = room_of(count)
    with Inbox(Room(path), speaker) as state:
        state.settle(said[-1], 0)
    return path, said[-1]


@contextmanager
def mcp(path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([OURS, "mcp", path, "--as", "me"], **pipes) as server:

        def use(name, wanted, **arguments):
            params = {"name": name, "arguments": arguments}
            request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
            server.stdin.write(json.dumps(request).encode() + b"\n")
            server.stdin.flush()
            assert wanted in server.stdout.readline()

        yield use


def doors():
    with mcp(WORK / "mcp") as speaking, mcp(caught_up(10, "me")[0]) as listening:
        say, hear = (
            lambda: speaking("say", b"Said", body="hi"),
            lambda: listening("hear", b"No new"),
        )
        beside_native("MCP", say, hear)
    events = json.loads((TESTS / "hook_events.json").read_text())["claude"]
    for count in (10, 100_000):
        path, newest = caught_up(count, "me")
        caught_up(count, "runner")
        hook = OURS, "hook", path, "--as", "me", "--client=claude"
        tool, stop, run, plain = race(
            command(*hook, stdin=json.dumps(events["PostToolUse"]).encode(), expect=0),
            command(*hook, stdin=json.dumps(events["Stop"]).encode(), expect=0),
            command(OURS, "run", path, "--as", "runner", "--once", "--", "true", expect=0),
            command(OURS, "hear", path, "--as", "me", "--after", newest, expect=0),
            rounds=80,
        )
        for work, took in (
            ("hook after a tool", tool),
            ("hook at a stop", stop),
            ("`run --once`", run),
        ):
            row(f"quiet {work}, room of {count:,}", took, "our `hear`", plain, True)


def web():
    path, said = room_of(10)
    with ExitStack() as stack:

        def kept_alive(room, method, target, body, status):
            served = stack.enter_context(Served(room, command=[OURS]))
            connection = stack.enter_context(closing(served.connect()))

            def request():
                connection.request(method, target, body, served.headers)
                response = connection.getresponse()
                assert (response.status, bool(response.read())) == (status, bool(body))

            return request

        beside_native(
            "HTTP",
            kept_alive(WORK / "http", "POST", "/messages", b'{"speaker":"a","body":"hi"}', 201),
            kept_alive(path, "GET", f"/messages?as=me&after={said[-1]}", None, 200),
        )
    for name, pause in (("100 a second", 0.01), ("as fast as one writer can", 0)):
        fan_out(name, pause)


def fan_out(name, pause):
    path = WORK / f"streams{pause}"
    with Served(path, command=[OURS]) as served, ExitStack() as stack:
        selector = stack.enter_context(selectors.DefaultSelector())
        received = [[] for _ in range(200)]
        for chunks in received:
            stream = stack.enter_context(socket.create_connection(("127.0.0.1", served.port)))
            stream.sendall(
                f"GET /events HTTP/1.0\r\nAuthorization: Bearer {served.token}\r\n\r\n".encode()
            )
            assert stream.recv(4096).startswith(b"HTTP/1.1 200")
            selector.register(stream, selectors.EVENT_READ, chunks)
        stack.enter_context(Running(path, "a", command=actor(says=1000, pause=pause)))
        while selector.get_map():
            ready = selector.select(30)
            assert ready
            for key, _ in ready:
                key.data.append((data := key.fileobj.recv(1 << 20), time.time()))
                if data.endswith(b'"body":"999"}\n\n'):
                    selector.unregister(key.fileobj)
        memory = peak_megabytes(served.process.pid)
    delays = []
    for chunks in received:
        partial, heard = b"", []
        for data, when in chunks:
            *whole, partial = (partial + data).split(b"\n")
            for message in (json.loads(line[6:]) for line in whole if line.startswith(b"data: ")):
                heard.append(message["body"])
                said_at = datetime.fromisoformat(message["created_at"].replace("Z", "+00:00"))
                delays.append(when - said_at.timestamp())
        assert heard == list(map(str, range(1000)))
    row(f"200 streams, 1,000 messages, {name}", f"{spread(delays)}; {memory} MB")
