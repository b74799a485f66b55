import json
import random
import select
import shutil
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import islice

import pytest
from prometheus_client.parser import text_string_to_metric_families
from support import agenvo, eventually, everything, fill, id_at, mangled, place, refused
from web import Served, events, following, raw

from agenvo import Room, hub
from agenvo.doors.web import exchange, open_server, server
from agenvo.query import Query


@pytest.fixture
def served(room):
    with Served(room) as running:
        yield running
    assert not running.errors


def texts(messages):
    return [message["body"] for message in messages]


def metrics(served):
    with served.open("/metrics") as response:
        families = text_string_to_metric_families(response.read().decode())
    return {(s.name, *sorted(s.labels.values())): s.value for f in families for s in f.samples}


def test_say_hear_and_who(in_store):
    with Served(in_store) as served:
        with served.open("/messages", {"speaker": "研", "body": "one", "to": ["b"]}) as response:
            assert response.status == 201 and response.headers["X-Request-Id"]
            first = json.load(response)
        assert [m.fields for m in Room(in_store).hear("b")] == [first]
        second = Room(in_store).say("c", "two + 2", fyi=True)
        for query, wanted in [
            ("as=b&after=&wait=0", ["one", "two + 2"]),
            (f"as=b&after={first['id']}", ["two + 2"]),
            (f"all&before={second.id}", ["one"]),
            (f"all=true&id={second.id}", ["two + 2"]),
            ("as=%E7%A0%94", ["two + 2"]),
            ("as=b&for-me=1", ["one"]),
            ("as=b&from=c&from=x&grep=%2B+2", ["two + 2"]),
            ("as=b&limit=1", ["one"]),
            ("as=b&last=1", ["two + 2"]),
            (f"as=b&after={second.id}&wait=0.1", []),
        ]:
            assert texts(served.get(f"/messages?{query}")) == wanted
        assert served.get("/who") == Room(in_store).who()
        threading.Timer(0.3, Room(in_store).say, ["c", "three"]).start()
        assert texts(served.get(f"/messages?as=b&after={second.id}&wait=25")) == ["three"]


def test_room_data_needs_the_token_in_the_header(served, room):
    place(room, "private")
    for path in ("/messages?all", "/events", "/who", "/metrics", f"/who?token={served.token}"):
        for wrong in ("", "Bearer", "Bearer é", f"Basic {served.token}", f"Bearer {served.token}x"):
            with served.open(path, Authorization=wrong, Cookie=f"token={served.token}") as response:
                assert response.status == 401 and b"private" not in response.read()
    with served.open("/messages", {"speaker": "a", "body": "x"}, Authorization="") as response:
        assert response.status == 401 and everything(room) == ["private"]
    for path in ("/", "/health"):
        with served.open(path, Authorization="") as response:
            assert response.status == 200 and str(room).encode() not in response.read()
            assert "default-src 'none'" in response.headers["Content-Security-Policy"]


def test_chosen_token_is_not_printed_and_a_taken_port_is_explained(room):
    with Served(room, token="chosen-token") as served:
        assert served.get("/who") == [] and "chosen-token" not in served.banner
        refused(agenvo("serve", room, "--port", served.port), 1, "--port")


def test_bad_requests_get_a_4xx_and_a_json_reason(served, room):
    post = f"POST /messages HTTP/1.1\r\nAuthorization: Bearer {served.token}\r\n"
    get = "GET %s HTTP/1.1\r\nAuthorization: Bearer " + served.token + "\r\n\r\n"
    cases = [
        (get % "/../pyproject.toml", 404),
        (get % "/messages", 400),
        (get % "/messages?as=a&after=last", 400),
        (get % "/messages?as=a&wait=nan", 400),
        (get % "/messages?as=a&as=b", 400),
        (get % "/messages?as=%ff", 400),
        (get % "/messages?all=maybe", 400),
        (get % "/events?aftre=x", 400),
        ("DELETE /messages HTTP/1.1\r\n\r\n", 405),
        ("nonsense\r\n\r\n", 400),
        ("GET / HTTP/9.9\r\n\r\n", 400),
        ("GET / HTTP/1.1\r\n" + f"A: {'x' * 9000}\r\n" * 50 + "\r\n", 431),
        (post + "\r\n", 411),
        (post + "Transfer-Encoding: chunked\r\n\r\n0\r\n\r\n", 400),
        (post + "Content-Length: -1\r\n\r\n", 400),
        (post + "Content-Length: 99999999\r\n\r\n", 413),
        (post + "Content-Length: 9\r\n\r\n{}", 400),
    ]
    for body in ("{", "[]", '{"speaker":"a"}', '{"speaker":"a","body":"x","id":"mine"}'):
        cases.append((f"{post}Content-Length: {len(body)}\r\n\r\n{body}", 400))
    for request, status in cases:
        head, _, body = raw(served.port, request.encode()).partition(b"\r\n\r\n")
        assert int(head[9:12]) == status, request[:80]
        assert json.loads(body)["error"] and json.loads(body)["request_id"].encode() in head
    assert not room.exists()


def test_mangled_posts_are_stored_or_refused(served, room):
    chance, stored = random.Random(1), 0
    sample = {"speaker": "a", "body": "x", "to": ["b"], "reply_to": id_at(0), "fyi": True}
    with closing(served.connect()) as connection:
        for _ in range(300):
            connection.request("POST", "/messages", mangled(sample, chance), served.headers)
            with connection.getresponse() as response:
                assert response.status in (201, 400) and json.load(response)
                stored += response.status == 201
    assert len(everything(room)) == stored


def test_unread_body_is_not_taken_for_a_request(served):
    inner = b"GET /health HTTP/1.1\r\n\r\n"
    answer = raw(served.port, b"POST /messages HTTP/1.1\r\nContent-Length: 24\r\n\r\n" + inner)
    assert answer.count(b"HTTP/1.1 ") == 1


def test_streams_that_join_and_resume_under_load_get_each_message_once(served, room):
    said = fill(room, 5)

    def listen(number):
        heard = []
        while len(heard) < 305:
            resume = {"Last-Event-ID": heard[-1]} if heard else {}
            with served.open("/events", **resume) as response:
                take = min(3 + 40 * number, 305 - len(heard))
                heard += [message["id"] for message in islice(events(response), take)]
        return heard

    with ThreadPoolExecutor(10) as pool:
        listeners = pool.map(listen, range(10))
        said += [Room(room).say("a", f"line\n\ndata: {number}\r").id for number in range(300)]
        assert list(listeners) == [said] * 10
    eventually(lambda: metrics(served)["agenvo_open_streams",] == 0)


def test_stream_filters_and_outlives_the_room(served, room):
    place(room, "old")
    place(room, "ahead", id_at(600))
    with served.open("/events?as=b&last=1") as response:
        stream = events(response)
        assert next(stream)["body"] == "ahead"
        Room(room).say("b", "own")
        Room(room).say("a", "live")
        assert next(stream)["body"] == "live"
        eventually(lambda: metrics(served)["agenvo_messages_seen_total",] == 4)
        shutil.rmtree(room)
        Room(room).say("a", "anew")
        assert next(stream)["body"] == "anew"
    assert "going back" in eventually(lambda: served.errors).pop()


def test_listener_that_falls_off_the_ring_catches_up(room, monkeypatch):
    monkeypatch.setattr(hub, "RING_MESSAGES", 3)
    with closing(hub.Hub(Room(room).listen, print)) as shared:
        shared.wait(0, 20)
        batches = following(shared, Room(room).listen(Query("b", last=0), 20))
        assert next(batches) == []
        said = [Room(room).say("a", str(number)) for number in range(10)]
        eventually(lambda: shared.seen == 10)
        assert next(filter(None, batches)) == said


def test_listener_that_falls_off_the_ring_of_a_remade_room_starts_over(room, monkeypatch):
    monkeypatch.setattr(hub, "RING_MESSAGES", 3)
    Room(room).say("a", "first")
    with closing(hub.Hub(Room(room).listen, print)) as shared:
        shared.wait(0, 20)
        place(room, "ahead", id_at(600))
        eventually(lambda: shared.seen == 1)
        time.sleep(0.3)  # the hub has to be waiting on the old room to notice the new one
        batches = following(shared, Room(room).listen(Query("b", last=0), 5))
        assert next(batches) == []
        shutil.rmtree(room)
        said = [Room(room).say("a", str(number)) for number in range(10)]
        eventually(lambda: shared.seen == 11)
        assert next(filter(None, batches), None) == said


def test_deleted_message_is_not_sent_from_memory(served, room):
    first = Room(room).say("a", "first")
    secret = Room(room).say("a", "secret" * 100_000)
    eventually(lambda: metrics(served)["agenvo_messages_seen_total",] == 2)
    (room / secret.file).unlink()
    assert served.get(f"/messages?all&after={first.id}&wait=1.2") == []
    assert not list(Room(served.address, token=served.token).fetch([secret.file]))


def test_metrics(served):
    served.open("/messages", {"speaker": "a", "body": "x"}).close()
    served.open("/made-up").close()
    with served.open("/events") as response:
        assert next(events(response))
        found = metrics(served)
    assert found["agenvo_http_requests_total", "/messages", "201"] == 1
    assert found["agenvo_http_requests_total", "404", "other"] == 1
    assert found["agenvo_http_request_seconds_bucket", "+Inf", "/messages"] == 1
    assert found["agenvo_messages_said_total",] == found["agenvo_open_streams",] == 1


def test_connections_and_slow_clients_are_bounded(room, monkeypatch):
    monkeypatch.setattr(server, "MAX_CONNECTIONS", 2)
    monkeypatch.setattr(exchange, "PATIENCE_SECONDS", 1)
    for _ in range(8):
        place(room, "x" * (4 << 20))
    with open_server(Room(room), "127.0.0.1", 0, "t") as running, ExitStack() as stack:
        threading.Thread(target=running.serve_forever, daemon=True).start()
        stack.callback(running.shutdown)
        address = running.server_address
        dribbler, deaf = (stack.enter_context(socket.create_connection(address, 20)) for _ in "12")
        deaf.sendall(b"GET /events HTTP/1.1\r\nAuthorization: Bearer t\r\n\r\n")
        with socket.create_connection(address, 20) as third:
            assert third.recv(99).startswith(b"HTTP/1.1 503")
        for _ in range(100):
            dribbler.send(b"G")
            if select.select([dribbler], [], [], 0.2)[0]:
                break
        else:
            pytest.fail("each byte bought more time")
        assert dribbler.recv(99).startswith(b"HTTP/1.1 408")
        eventually(lambda: b"agenvo_open_streams 0" in running.metrics.render(0))
        eventually(lambda: running._places._value == 2)
