"""A served room, through all that a network does."""

import json
import os
import shutil
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from proxies import (
    Cutter,
    Last,
    answering,
    certificate,
    forwarding,
    listening,
    splice,
    tls_with_prefix,
)
from support import (
    Running,
    actor,
    agenvo,
    bodies,
    connect,
    eventually,
    everything,
    fill,
    id_at,
    lines,
    place,
    posix,
    refused,
    snapshot,
)
from web import SECRET, Served, serving

from agenvo import Refused, Room, StoreError, ids
from agenvo.doors.web import exchange
from agenvo.inbox import Inbox
from agenvo.message import Draft
from agenvo.net.connection import Connection
from agenvo.served import client
from agenvo.served import listener as served_listener


def port_of(address):
    return int(address.rpartition(":")[2])


@pytest.fixture
def cutter(address):
    cutter = Cutter(port_of(address))
    with listening(cutter) as port:
        cutter.address = f"http://127.0.0.1:{port}"
        yield cutter


def test_eight_writers_through_cuts_and_restarts_lose_and_double_nothing(room, monkeypatch):
    monkeypatch.setenv("AGENVO_TOKEN", SECRET)
    monkeypatch.setattr(client, "RESTART_SECONDS", 30)
    with ExitStack() as stack:
        server = stack.enter_context(Served(room, token=SECRET))
        cutter = Cutter(server.port, chance=0.12)
        address = f"http://127.0.0.1:{stack.enter_context(listening(cutter))}"
        follower = stack.enter_context(Running("hear", address, "--all", "--follow"))
        said, enough = [], threading.Event()

        def write(name):
            own = Room(address)
            while not enough.is_set():
                said.append(own.say(name, "the same each time").id)

        with ThreadPoolExecutor(8) as pool:
            writers = [pool.submit(write, f"writer {number}") for number in range(8)]
            try:
                for goal in (80, 160, 240):
                    eventually(lambda goal=goal: len(said) > goal, 60)
                    server.process.kill()
                    server.wait()
                    server = stack.enter_context(Served(room, server.port, SECRET))
                eventually(lambda: len(said) > 320, 60)
            finally:
                enough.set()
        assert [writer.result() for writer in writers] and cutter.cuts > 30
        stored = [message.id for message in Room(room).hear(None, all=True)]
        assert sorted(said) == stored == [follower.json()["id"] for _ in stored]
        assert [message.id for message in Room(address).hear(None, all=True)] == stored


def post(server, key, **fields):
    fields = {"speaker": "a", "body": "once", **fields}
    with server.open("/messages", fields, **{"Idempotency-Key": key}) as response:
        assert response.status == 201
        return json.load(response)


def test_repeated_post_stores_one_message_across_servers(in_store):
    with Served(in_store) as other:
        post(other, "warm", body="earlier")
        with Served(in_store) as server, ThreadPoolExecutor(6) as pool:
            first, *rest = pool.map(lambda _: post(server, "k"), range(6))
        with Served(in_store) as restarted:
            assert [*rest, post(restarted, "k"), post(other, "k")] == [first] * 7
        assert list(first) == ["version", "id", "speaker", "created_at", "body"]
        post(other, "k", body="another text")
        post(other, "k", speaker="b")
        post(other, "another key")
    assert everything(in_store) == ["earlier", "once", "another text", "once", "once"]


def test_server_killed_with_a_place_claimed_stores_the_message_once(room):
    Room(room).say("a", "first")
    with Served(room) as other:
        post(other, "warm", body="second")
        with Served(room, command=actor(dies_claiming=True)) as doomed, pytest.raises(OSError):
            post(doomed, "k")
        assert everything(room) == ["first", "second"]
        post(other, "k")
    Room(room).say("a", "last")
    assert everything(room) == ["first", "second", "once", "last"]


@pytest.mark.parametrize("wait", [0, 5])
def test_task_action_whose_reply_is_lost_happens_once(cutter, room, wait):
    tasks, cutter.lose_once = Room(cutter.address).tasks, True

    def lossy(action, *arguments, **options):
        cutter.lose_replies_to = b"POST /tasks"
        task = action(*arguments, **options)
        assert cutter.lose_replies_to is None
        return task

    one, two = lossy(tasks.add, "lead", "one"), lossy(tasks.add, "lead", "two")
    assert lossy(tasks.take, "w", wait=wait).text == "one"
    assert lossy(tasks.release, "w", one.id).state == "ready"
    assert lossy(tasks.take, "w").id == one.id
    assert lossy(tasks.done, "w", one.id, "fine").result == "fine"
    assert lossy(tasks.drop, "lead", two.id).state == "dropped"
    assert len(everything(room)) == 7
    with pytest.raises(Refused):
        tasks.done("w", one.id, "fine")


def test_say_that_gave_up_in_doubt_can_be_repeated_by_another_command(cutter, room, monkeypatch):
    monkeypatch.setattr(client, "DOUBT_SECONDS", 0.1)
    cutter.lose_replies_to = b"POST"
    with pytest.raises(StoreError, match="may have been stored; it is safe to repeat"):
        Room(cutter.address).say("a", "unsure")
    cutter.lose_replies_to = None
    for body in ("other", "unsure"):
        lines(agenvo("say", cutter.address, "--as=a", body))
    assert everything(room) == ["unsure", "other"]
    lines(agenvo("say", cutter.address, "--as=a", "unsure"))
    assert everything(room) == ["unsure", "other", "unsure"]


def test_waiting_take_that_gave_up_in_doubt_can_be_repeated(cutter, room, monkeypatch):
    monkeypatch.setattr(client, "DOUBT_SECONDS", 0.1)
    tasks = Room(cutter.address).tasks
    first, _ = tasks.add("lead", "one"), tasks.add("lead", "two")
    cutter.lose_replies_to = b"POST /tasks/take"
    with pytest.raises(StoreError, match="may have been stored; it is safe to repeat"):
        tasks.take("w", wait=0.1)
    cutter.lose_replies_to = None
    assert lines(agenvo("task", "take", cutter.address, "--as=w", "--wait=5"))[0]["id"] == first.id
    assert [task.state for task in tasks.list()] == ["held", "ready"]


@posix
@pytest.mark.parametrize("taken_over", [False, True])
def test_result_that_the_server_refuses_waits_for_the_next_start(room, tmp_path, taken_over):
    tasks, go = Room(room).tasks, tmp_path / "go"
    task = tasks.add("lead", "one")
    work = "--as=w", "--tasks", "--once", "--", "sh", "-c"
    script = f"touch {go}.1; until [ -e {go} ]; do sleep 0.02; done; echo long work"
    with ExitStack() as stack:
        with Served(room, token=SECRET) as old:
            env = {"AGENVO_TOKEN": SECRET}
            worker = stack.enter_context(Running("run", old.address, *work, script, env=env))
            eventually(go.with_suffix(".1").exists)
        new = stack.enter_context(Served(room, old.port))
        go.touch()
        assert worker.wait() == 1 and "is kept" in "".join(worker.errors)
        if taken_over:
            tasks.drop("lead", task.id, force=True)
        done = agenvo("run", new.address, *work, "false", env={"AGENVO_TOKEN": new.token})
    assert done.returncode == 0 and not list(tmp_path.rglob("*.result"))
    if taken_over:
        (aside,) = tmp_path.rglob("*.unsaid")
        assert aside.read_text() == "long work" and str(aside) in done.err
    else:
        assert tasks.get(task.id).result == "long work"


@posix
def test_address_without_its_scheme_makes_no_directory(tmp_path):
    (here := tmp_path / "here").mkdir()
    for typed in (
        "127.0.0.1:1",
        "localhost:1/a",
        "a.invalid:1",
        "box:9876",
        "http:/h",
        " http://h",
        "http//h",
        "<http://h>",
    ):
        refused(agenvo("say", typed, "--as=a", "x", cwd=here), 2, "like http://host:9876")
    assert not list(here.iterdir())
    for name in ("./localhost:1", "localhost:1", "job:1234", "run.2027-01-04T10:30"):
        lines(agenvo("say", name, "--as=a", "x", cwd=here))


@pytest.mark.long
def test_waits_ride_out_an_outage(room, monkeypatch):
    monkeypatch.setenv("AGENVO_TOKEN", SECRET)
    with Served(room, token=SECRET) as server:
        address, port = server.address, server.port
    hear = Running("hear", address, "--as=b", "--wait=60")
    with hear, Running("task", "take", address, "--as=b", "--wait=60") as take:
        eventually(lambda: hear.errors and take.errors)
        Room(room).tasks.add("a", "meanwhile")
        with Served(room, port, SECRET):
            assert hear.json()["body"] == take.json()["text"] == "meanwhile"
            assert hear.wait() == take.wait() == 0
        assert ["still trying" in line for line in hear.errors + take.errors] == [True, True]


@pytest.mark.long
def test_runners_wait_for_a_server_that_starts_late(room, monkeypatch):
    monkeypatch.setenv("AGENVO_TOKEN", SECRET)
    with Served(room, token=SECRET) as server:
        Room(room).say("a", "call", to="r")
    task = Room(room).tasks.add("a", "job", to="w")
    runner = Running("run", server.address, "--as=r", "--from-start", "--", "echo", "answer")
    with runner, Running("run", server.address, "--as=w", "--tasks", "--", "echo", "ok") as worker:
        eventually(lambda: runner.errors and worker.errors)
        with Served(room, server.port, SECRET):
            eventually(
                lambda: "answer" in everything(room) and Room(room).tasks.get(task.id).result
            )


def test_reply_that_a_proxy_finds_too_large_is_set_aside(address, room, tmp_path):
    def handle(front):
        def up(data):
            if b"xxxxxxxx" in data:
                front.sendall(b"HTTP/1.1 413 X\r\nContent-Length: 0\r\n\r\n")
                return Last()
            return data

        splice(front, port_of(address), up)

    Room(room).say("a", "call", to="r")
    with listening(handle) as port:
        done = agenvo("run", f"http://127.0.0.1:{port}", "--as=r", "--once", "--", "echo", "x" * 99)
    assert done.returncode == 0 and "could not be said" in everything(room)[-1]
    assert [path.read_text() for path in tmp_path.rglob("*.unsaid")] == ["x" * 99]


def test_agent_does_not_make_a_served_room_anew(address, room):
    Room(room).say("a", "first")
    (inbox := Inbox(Room(address), "b")).open()
    room.rename(room.with_name("away"))
    with pytest.raises(StoreError, match="has gone"):
        inbox.say(Draft("b", "into the void"))
    assert not room.exists()


def test_repeated_take_never_takes_another_task(room):
    tasks = Room(room).tasks
    first, _ = tasks.add("a", "one"), tasks.add("a", "two")
    with Served(room) as server:
        for status in (200, 409):
            with server.open("/tasks/take", {"speaker": "z"}, **{"Idempotency-Key": "k"}) as answer:
                assert answer.status == status
            if status == 200:
                tasks.done("z", first.id)
    assert [task.state for task in tasks.list()] == ["ready"]


@posix
@pytest.mark.parametrize("waiting", [False, True])
def test_wait_on_a_stopped_server_ends_after_one_try_too_many(room, monkeypatch, waiting):
    allowed, real = [], Connection.request

    def request(self, method, route, headers, body, seconds):
        allowed.append(seconds)
        real(self, method, route, headers, body, min(seconds, 1) if stopped else seconds)

    monkeypatch.setattr(Connection, "request", request)
    with Served(room) as served:
        stopped, listener = False, Room(served.address, token=served.token).listener("b", wait=0.5)
        while waiting and listener.wait() and listener.seconds_left > 0.2:
            assert not list(listener.poll())
        served.process.send_signal(signal.SIGSTOP)
        os.waitpid(served.process.pid, os.WUNTRACED)
        stopped, allowed[:] = True, []
        time.sleep(max(0, listener.seconds_left) if waiting else 0)
        with listener, pytest.raises(StoreError, match="does not answer"):
            list(listener.poll())
    assert allowed == [10]


def test_connection_that_falls_silent_is_replaced(address, room, monkeypatch):
    monkeypatch.setattr(served_listener, "SILENCE_SECONDS", 0.5)
    streams = []

    def handle(front):
        def up(data):
            streams.extend([front] * (b'"endless":true' in data))
            return data

        splice(
            front, port_of(address), up, lambda data: b"" if streams == [front] and mute else data
        )

    with listening(handle) as port, Room(f"http://127.0.0.1:{port}").listener("b", wait=10) as it:
        mute = False
        while not streams:
            assert not list(it.poll()) and it.wait()
        mute, heard = True, []
        Room(room).say("a", "hello")
        while not heard:
            heard = bodies(it.poll())
            assert it.wait()
    assert heard == ["hello"] and len(streams) == 2


@pytest.mark.long
def test_slow_reader_goes_on_after_the_server_has_hung_up(address, room, monkeypatch):
    monkeypatch.setattr(exchange, "PATIENCE_SECONDS", 0.2)
    said = [place(room, "x" * (1 << 20)).name for _ in range(30)]
    for heard in (Room(address).hear("b"), Room(address).fetch(said)):
        first = next(heard)
        time.sleep(0.7)
        assert [message.file for message in [first, *heard]] == said


def test_poll_has_what_was_just_said_and_a_listener_left_unpolled_sleeps(address):
    room = Room(address)
    with room.listener("b", wait=30) as listener:
        for number in range(20):
            assert listener.wait() and not list(listener.poll())
            room.say("a", str(number))
            assert bodies(listener.poll()) == [str(number)]
        assert listener.wait() and not list(listener.poll())
        room.say("a", "pending")
        began, rounds = time.monotonic(), 0
        while time.monotonic() - began < 0.3:
            rounds += listener.wait()
        assert rounds < 8 and bodies(listener.poll()) == ["pending"]


def test_filters_that_need_the_room_also_follow(address):
    room = Room(address)
    root = room.say("a", "root", to="b")
    room.say("a", "aside")
    thread = room.hear(None, all=True, thread=ids.short(root.id), follow=True, limit=2)
    assert next(thread) == root and bodies(room.hear("b", unanswered=True)) == ["root"]
    threading.Timer(
        0.1, lambda: [room.say("a", "no"), room.say("b", "yes", reply_to=root.id)]
    ).start()
    assert bodies(thread) == ["yes"] and not list(room.hear("b", unanswered=True))


@pytest.mark.parametrize("waiting", [False, True])
def test_cursor_goes_back_when_the_room_is_made_anew(address, room, tmp_path, waiting):
    place(room, "ahead", id_at(600))
    command = "hear", address, "--as=b", "--cursor", tmp_path / "cursor"
    with Running(*command, *["--follow"] * waiting) as first:
        assert first.json()["body"] == "ahead"
        time.sleep(0.3)
        shutil.rmtree(room)
        Room(room).say("a", "anew")
        assert (first.json() if waiting else lines(agenvo(*command))[0])["body"] == "anew"
        eventually(lambda: b"ahead" not in agenvo(*command).stdout)
    assert not lines(agenvo(*command))


def test_server_in_front_of_a_served_room(address, room):
    with Served(address, token=SECRET) as front:
        assert post(front, "k") == post(front, "k")
        far = Room(front.address)
        threading.Timer(0.2, far.tasks.add, ["a", "job"]).start()
        assert far.tasks.take("b", wait=20).text == "job"
        assert bodies(far.hear("b")) == ["once", "job"]


def test_each_failure_is_one_clear_line_without_the_token(address, tmp_path):
    seen, elsewhere = [], []
    with ExitStack() as stack, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))

        def at(handle, scheme="http"):
            return f"{scheme}://localhost:{stack.enter_context(listening(handle))}"

        def stranger(status, rest=""):
            response = f"HTTP/1.1 {status} X\r\n{rest}Content-Length: 46\r\n\r\n{SECRET:46}"
            return at(answering(response.encode(), seen))

        moved = f"Location: {at(answering(b'', elsewhere))}\r\n"
        secure = tls_with_prefix(port_of(address), certificate(tmp_path))
        cases = [
            (f"http://127.0.0.1:{closed.getsockname()[1]}", SECRET, 1, "can't reach"),
            (address, SECRET + "x", 1, "the token is wrong"),
            (address, "", 1, "you have no token"),
            (address, f"{SECRET}\r\nX: y", 2, "not a token"),
            (stranger(200), SECRET, 1, "not an agenvo server"),
            (stranger(404), SECRET, 1, "not an agenvo server"),
            (at(answering(b"SSH-2.0-x\r\n", seen)), SECRET, 1, "not an agenvo server"),
            (stranger(307, moved), SECRET, 1, "redirects"),
            (at(secure, "https"), SECRET, 1, "bad certificate"),
            (at(answering(b"HTTP/1.1 400 X\r\n\r\n", []), "https"), SECRET, 1, "not speak https"),
            (address + "/prefix", SECRET, 1, "strip its prefix"),
            (f"{address}/#token={SECRET}", "", 2, "put the token in AGENVO_TOKEN"),
            (address.replace("//", f"//a:{SECRET}@"), "", 2, "put the token in AGENVO_TOKEN"),
            ("http://127.0.0.1:99999", SECRET, 2, "malformed"),
        ]

        def check(case, command):
            location, token, status, words = case
            done = agenvo(command[0], location, "--as=a", *command[1:], env={"AGENVO_TOKEN": token})
            refused(done, status, words)
            assert SECRET not in done.err and "may have been" not in done.err

        with ThreadPoolExecutor(4) as pool:
            for job in [
                pool.submit(check, c, each) for c in cases for each in (["say", "x"], ["hear"])
            ]:
                job.result()
    assert seen and not elsewhere


def test_https_with_a_prefix_directly_and_through_a_proxy(address, tmp_path, monkeypatch):
    seen = []
    for name in ("localhost", "room.invalid"):
        paths = certificate(tmp_path, name)
        monkeypatch.setenv("SSL_CERT_FILE", str(paths[0]))
        secure = listening(tls_with_prefix(port_of(address), paths))
        with secure as port, listening(forwarding(port, seen)) as proxy:
            monkeypatch.setenv("https_proxy", f"http://me:p%40ss@127.0.0.1:{proxy}")
            room = Room(f"HTTPS://{name}:{port}/team/a/")
            assert room.name == f"https://{name}:{port}/team/a"
            threading.Timer(0.2, room.say, ["a", name]).start()
            assert bodies(room.hear("b", wait=20, grep=name)) == [name]
        assert bool(seen) == (name != "localhost")
    assert all(b"Basic bWU6cEBzcw==" in each and SECRET.encode() not in each for each in seen)
    with listening(forwarding(port_of(address), seen)) as proxy:
        monkeypatch.setenv("http_proxy", f"127.0.0.1:{proxy}")
        assert len(Room("http://room.invalid").who()) == 1
    assert seen[-1].startswith(b"POST http://room.invalid/room/who ")


def test_connected_agent_is_known_to_status_and_its_token_is_saved_nowhere(
    address, room, project, tmp_path
):
    token = agenvo("token", "--as=boxed").out.strip()
    own = {"AGENVO_TOKEN": token}
    refused(agenvo("connect", "codex", address, "--as=boss", cwd=project, env=own), 2, "'boxed'")
    for name in ("codex", "gemini"):
        assert token not in connect(project, name, address, "--as=boxed", env=own)
    Room(room).say("a", "needle", to="boxed")
    assert [json.loads(line)["unheard"] for line in agenvo("status").out.splitlines()] == [1, 1]
    assert lines(agenvo("search", "needle", env=own))[0]["room"] == address
    assert "unconfirmed" in agenvo("prune", address, "--older-than=0s").out
    saved = snapshot(tmp_path)
    assert sum(b"AGENVO_TOKEN" in data for data in saved.values()) == 2
    assert not any(each.encode() in data for data in saved.values() for each in (token, SECRET))


def test_status_and_search_keep_a_token_from_a_server_that_it_is_not_for(room, project):
    seen = []
    with serving(room) as port, listening(forwarding(port, seen)) as front:
        connect(
            project, "codex", f"http://127.0.0.1:{front}", "--as=a", env={"AGENVO_TOKEN": SECRET}
        )
        seen.clear()
        for command in (["status"], ["search", "x"]):
            done = agenvo(*command, env={"AGENVO_TOKEN": "that of another server"})
            assert "is not asked" in done.out + done.err and not seen


def test_prune_keeps_the_calls_of_an_agent_on_the_asking_machine(address, room, session):
    fill(room, 2)
    session(room=address).ready()
    for body, fyi in (("call", False), ("chat", True), ("newest", True)):
        Room(room).say("a", body, fyi=fyi)
    for location in (address, room):
        lines(agenvo("prune", location, "--older-than=0s"))
    assert everything(room) == ["old 1", "call", "newest"]
