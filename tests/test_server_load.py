"""The server with large messages, many connections, faults of its own, and odd requests."""

import json
import re
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from email.utils import parsedate_to_datetime
from pathlib import Path

import pytest
from support import eventually, everything
from web import SECRET, Served, raw, serving

from agenvo import Room
from agenvo.doors.web import budget, server
from agenvo.reader import Reader

linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
AUTHORIZED = f"HTTP/1.1\r\nAuthorization: Bearer {SECRET}\r\n"


def peak_megabytes(served):
    return (
        int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{served.process.pid}/status").read_text())[1])
        / 1000
    )


@linux
@pytest.mark.parametrize(("late", "start"), [(False, ""), (True, ""), (False, "🙂\x1b")])
@pytest.mark.long
def test_large_message_is_in_memory_once_for_all_streams(room, late, start):
    body = json.dumps({"speaker": "a", "body": start + "x" * 30_000_000}, ensure_ascii=False)
    with Served(room, token=SECRET) as served, ExitStack() as stack:

        def stream():
            connection = stack.enter_context(
                socket.create_connection(("127.0.0.1", served.port), 30)
            )
            connection.sendall(f"GET /events {AUTHORIZED}\r\n".encode())
            return stack.enter_context(connection.makefile("rb"))

        early = [stream() for _ in range(0 if late else 200)]
        assert all(each.readline() for each in early)
        served.open("/messages", body.encode()).close()
        Room(room).say("a", "which pushes it out of the ring")
        for each in early or [stream() for _ in range(200)]:
            assert b"xxxx" in each.read(10_000)
        assert peak_megabytes(served) < 300


@linux
@pytest.mark.long
def test_large_posts_at_once_stay_within_the_budget(room):
    body = json.dumps({"speaker": "a", "body": "x" * 30_000_000}).encode()
    with Served(room) as served, ThreadPoolExecutor(24) as pool:

        def post(_):
            try:
                response = served.open("/messages", body)
            except ConnectionError:
                return 503  # on a slow machine, it was refused long before it was all sent
            with response:
                while response.read(1 << 20):
                    pass
                return response.status

        statuses = list(pool.map(post, range(24)))
        assert set(statuses) <= {201, 503}
        assert 2 <= statuses.count(201) == len(list(room.glob("*.json")))
        assert peak_megabytes(served) < 600


@pytest.mark.parametrize("framing", ["Content-Length: 33000000", "Transfer-Encoding: chunked"])
def test_post_beyond_the_budget_gets_503_and_small_ones_pass(room, monkeypatch, framing):
    monkeypatch.setattr(budget, "WAIT_SECONDS", 0.1)
    large = json.dumps({"speaker": "a", "body": "x" * (3 << 20)})
    post = f"POST /messages {AUTHORIZED}Content-Length: {len(large)}\r\n\r\n{large}".encode()
    with serving(room) as port:
        with ExitStack() as stack:
            for _ in range(2):
                holder = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
                holder.sendall(f"POST /messages {AUTHORIZED}{framing}\r\n\r\nfffff\r\n".encode())
                holder.sendall(b" " * 100_000)
            eventually(lambda: b"Retry-After" in raw(port, post)[:2000])
            assert Room(f"http://127.0.0.1:{port}", token=SECRET).say("a", "small")
        eventually(lambda: raw(port, post).startswith(b"HTTP/1.1 201"))


def test_connections_get_503_while_no_thread_can_start_and_no_place_is_lost(
    room, monkeypatch, capfd
):
    monkeypatch.setattr(server, "MAX_CONNECTIONS", 40)

    def fail(_):
        raise RuntimeError("can't start new thread")

    with serving(room) as port:
        with monkeypatch.context() as patch:
            patch.setattr(threading.Thread, "start", fail)
            for _ in range(700):
                assert raw(port, b"GET /health HTTP/1.1\r\n\r\n").startswith(b"HTTP/1.1 503")
        assert raw(port, b"GET /health HTTP/1.1\r\n\r\n").startswith(b"HTTP/1.1 200")
    assert not capfd.readouterr().err


def test_fault_in_the_watcher_fails_health_and_loses_no_message(address, room, monkeypatch):
    def health():
        return raw(int(address.rpartition(":")[2]), b"GET /health HTTP/1.1\r\n\r\n")[9:12]

    with closing(Room(address).hear("b", follow=True)) as heard:
        with monkeypatch.context() as patch:
            patch.setattr(Reader, "wait", lambda _: 1 / 0)
            eventually(lambda: health() == b"503")
            threading.Timer(0.3, Room(room).say, ["a", "during"]).start()
            assert next(heard).body == "during"
        eventually(lambda: health() == b"200")
        threading.Timer(0.1, Room(room).say, ["a", "after"]).start()
        assert next(heard).body == "after"


@pytest.mark.parametrize(
    "head",
    [
        "Content-Length : 24",
        "Content-Length\t: 24",
        " Content-Length: 24",
        "A: b\r\n Content-Length: 24",
        "A: b\rContent-Length: 24",
        "Nonsense\r\nContent-Length: 24",
        "Content-Length: 0\r\nContent-Length: 24",
        "Content-Length: 24\r\nTransfer-Encoding: chunked",
        "Transfer-Encoding: gzip, chunked",
        "Transfer-Encoding : chunked",
    ],
)
def test_head_that_could_be_read_in_two_ways_ends_the_connection(room, head):
    with serving(room) as port:
        answer = raw(
            port, f"GET /health HTTP/1.1\r\n{head}\r\n\r\nGET /health HTTP/1.1\r\n\r\n".encode()
        )
    assert answer.startswith(b"HTTP/1.1 400") and answer.count(b"HTTP/1.1 400") == 1
    assert b"HTTP/1.1 200" not in answer


def test_chunked_body_absolute_target_and_date(room):
    chunks = 'f;note=1\r\n{"speaker":"a",\r\nB\r\n"body":"x"}\r\n0\r\nTrailer: 1\r\n\r\n'
    post = f"POST http://example.invalid:1/messages {AUTHORIZED}Transfer-Encoding: chunked\r\n\r\n"
    with serving(room) as port:
        answer = raw(port, (post + chunks + "GET HTTP://h?x HTTP/1.1\r\n\r\n").encode()).decode()
        assert re.findall(r"HTTP/1.1 (\d+)", answer) == ["201", "200"]
        assert parsedate_to_datetime(re.search("Date: (.*)\r", answer)[1]).year > 2020
        for bad in ("+f" + chunks[1:], "e" + chunks[1:], chunks[:30]):
            assert raw(port, (post + bad).encode()).startswith(b"HTTP/1.1 400")
        endless = b"100000\r\n%s\r\n" % (b" " * (1 << 20)) * 33
        assert raw(port, post.encode() + endless).startswith(b"HTTP/1.1 413")
    assert everything(room) == ["x"]
