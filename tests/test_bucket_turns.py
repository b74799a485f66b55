"""Taking turns in an object store: in a crowd, from afar, under limits, and in races."""

import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from s3 import Relay, holding, old_actor, operator, speak_at_once
from support import Running, actor, agenvo, bodies, eventually, everything, lines, posix, refused

from agenvo import Room, StoreError, ids
from agenvo.errors import Outage
from agenvo.store.objects import claims, marks, speaking
from agenvo.store.objects.bucket import Bucket

LARGE = "x" * 100_000


@pytest.fixture
def path(minio, tmp_path):
    """The path of a room in which "first" was said."""
    Room(minio.room(tmp_path.name)).say("a", "first")
    return tmp_path.name


@pytest.fixture
def before(monkeypatch):
    """Return a way to have something happen once, just before a request that names `part`."""

    def arrange(method, part, event):
        real, events = getattr(Bucket, method), [event]

        def request(self, path, *arguments, **options):
            if part in path and events:
                events.pop()()
            return real(self, path, *arguments, **options)

        monkeypatch.setattr(Bucket, method, request)

    monkeypatch.setattr(claims, "_LEAST_PATIENCE", 0)
    return arrange


def assert_all_heard(location, writers, says):
    heard = list(Room(location).hear("a"))
    for number in range(writers):
        assert [m.body for m in heard if m.speaker == f"w{number}"] == list(map(str, range(says)))


@pytest.mark.long
def test_sixteen_writers_share_turns(minio, relay, path):
    relay.set(delay=0.02)
    assert len(speak_at_once(relay.room(path), 16, 4)[1]) == 64
    requests = relay.set()
    assert len(requests) <= 15 * 64
    assert len({request for request in requests if request.endswith(".done")}) <= 64 / 3
    assert_all_heard(minio.room(path), 16, 4)


@pytest.mark.parametrize("skew", [0, 60])
def test_far_writer_lands_beside_a_busy_near_one(minio, relay, path, skew):
    with Running(minio.room(path), "near", command=actor(says=1000, pause=0.05, skew=skew)):
        eventually(lambda: len(everything(minio.room(path))) > 1)
        relay.set(delay=0.15)
        said = Room(relay.room(path)).say("far", "from afar")
        assert len(relay.set()) <= 20
        assert ids.seconds(said.id) < time.time() + skew
    assert everything(minio.room(path)).count("from afar") == 1


def test_writer_stopped_in_mid_upload_delays_nobody(minio, relay, path):
    relay.set(stall=True)
    body = "x" * 25_000_000
    with ThreadPoolExecutor() as pool, Relay(minio) as other:
        slow = pool.submit(Room(relay.room(path)).say, "slow", body)
        try:
            eventually(lambda: "stalled" in relay.set(stall=True))
            Room(other.room(path)).say("a", "meanwhile")
            assert len(other.set()) == 6
        finally:
            relay.set()
        said = slow.result()
    assert [each.split()[0] for each in relay.set() if f"/{said.file}" in each] == ["COPY"]
    assert everything(minio.room(path)) == ["first", "meanwhile", body]
    assert holding(minio.room(path), "xxx") == [said.file]


def test_slow_upload_lands_in_a_busy_room_and_keeps_ids_to_the_clock(minio, relay, path):
    relay.set(trickle=4_000_000)
    room, said = Room(minio.room(path)), []
    command = "say", relay.room(path), "--as", "slow", "-"
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(agenvo, *command, stdin="x" * 2_000_000)
        while not slow.done():
            said.append(room.say("a", "quick"))
            assert ids.seconds(said[-1].id) <= time.time()
            time.sleep(0.05)
    (large,) = lines(slow.result())
    assert [m.id for m in room.hear("b")][1:] == sorted([large["id"], *(m.id for m in said)])
    assert sum("PUT" in request and ".slow.json" in request for request in relay.set()) <= 4


def test_one_write_a_second_to_a_key_costs_no_retry(minio, relay, path):
    relay.set(once_a_second=True)
    room = Room(relay.room(path))
    for _ in range(12):
        room.say("a", "swordfish")
        requests = relay.set(once_a_second=True)
        assert len(set(requests)) == len(requests)
    assert len(speak_at_once(relay.room(path), 4, 3)[1]) == 12
    assert_all_heard(minio.room(path), 4, 3)
    relay.set()
    room.say("a", "later")
    assert not [each for each in holding(minio.room(path), "swordfish") if each.startswith("~")]


@pytest.mark.parametrize("fault", ["once_a_second", "create_only"])
def test_refusal_to_write_a_key_again_is_a_lost_claim(relay, path, before, fault):
    relay.set(**{fault: True})
    room = Room(relay.room(path))
    before("create", ".claim", lambda: room.say("b", "second"))
    room.say("a", "earlier")
    assert sum(r.startswith("PUT") and r.endswith(".claim") for r in relay.set()) == 2
    assert everything(relay.room(path)) == ["first", "earlier", "second"]


def test_room_works_where_overwrites_are_refused(minio, relay):
    relay.set(create_only=True)
    room = Room(relay.room("kept"))
    said = [room.say("a", body) for body in ("small", LARGE, "deleted")]
    operator(minio.room("kept")).delete(said[-1].file)
    room.say("a", "last")
    assert everything(minio.room("kept")) == ["small", LARGE, "last"]


def test_overtaken_writer_speaks_again_above_the_cursor(minio, path, before):
    room, heard = Room(minio.room(path)), []
    before("create", ".staged", lambda: heard.append(room.say("b", "overtaker")))
    said = room.say("a", "swordfish")
    assert list(room.hear("c", heard[0].id)) == [said]
    assert everything(minio.room(path)) == ["first", "overtaker", "swordfish"]
    assert holding(minio.room(path), "swordfish") == [said.file]


def test_listing_that_misses_a_claim_doubles_nothing(relay, path, before):
    room = Room(relay.room(path))
    (first,) = room.hear("b")

    def another_publishes_it():
        room.say("b", "other")
        relay.set(hide=marks.Mark(first.id, marks.CLAIM).path)

    before("create", ".claim", another_publishes_it)
    room.say("a", "once")
    assert everything(relay.room(path)) == ["first", "once", "other"]


@pytest.mark.parametrize("bucket", ["rooms", "open"])
def test_late_copy_does_no_harm(minio, before, bucket):
    location = minio.room(bucket=bucket, skip_signature="true" if bucket == "open" else None)
    before("copy", ".staged", lambda: Room(location).say("b", "helper"))
    Room(location).say("a", LARGE)
    assert everything(location) == [LARGE, "helper"]


@pytest.mark.parametrize("step", [3, 4], ids=["staged", "claimed"])
def test_say_that_was_killed_can_be_repeated_safely(minio, path, step):
    location = minio.room(path)
    agenvo("say", location, "--as", "a", "once", command=actor(fault="kill", step=step))
    Room(location).say("a", "once", unless_said_after="")
    Room(location).say("a", "last")
    assert everything(location) == ["first", "once", "last"]


@pytest.mark.parametrize("part", [".claim", ".a.json", ".done"])
@pytest.mark.parametrize("again", ["deploy", "other"])
def test_say_that_failed_in_an_outage_is_not_doubled_by_its_repeat(
    minio, path, before, part, again
):
    def fail():
        raise Outage("down")

    room = Room(minio.room(path))
    if part == ".a.json":  # which the staged copy's name ends with too
        before("create", ".claim", lambda: before("create", part, fail))
    else:
        before("create", part, fail)
    with pytest.raises(StoreError, match="may still appear; unless it has, it is safe to repeat"):
        room.say("a", "deploy")
    appeared = "deploy" in everything(minio.room(path))
    assert appeared == (part == ".done")
    Room(minio.room(path)).say("a", again)
    room.say("a", "deploy")
    repeat = [again] if appeared or again == "other" else []
    assert everything(minio.room(path)) == ["first", "deploy", *repeat, "deploy"]


def test_only_one_of_two_repeats_gets_the_message_of_a_failed_say(minio, path, before):
    def fail():
        raise Outage("down")

    room, said = Room(minio.room(path)), []
    before("create", ".claim", fail)
    with pytest.raises(StoreError):
        room.say("a", "taking")
    before("create", ".claim", lambda: said.append(room.say("a", "taking")))
    assert room.say("a", "taking").id != said[0].id


def test_writer_that_was_paused_does_not_wait_as_long_again(minio, path, before, monkeypatch):
    room, real, pauses = Room(minio.room(path)), time.monotonic, []

    def paused_and_overtaken():
        room.say("b", "overtaker")
        monkeypatch.setattr(time, "monotonic", lambda: real() + 40)

    before("create", ".staged", paused_and_overtaken)
    monkeypatch.setattr(Bucket, "pause", lambda _, seconds: pauses.append(seconds))
    said = room.say("a", "late")
    assert sum(pauses) < 2 and ids.seconds(said.id) < time.time() + 2
    assert everything(minio.room(path)) == ["first", "overtaker", "late"]


def test_option_with_two_values_is_refused(minio):
    twice = minio.room() + "&aws_endpoint=http://127.0.0.1:1"
    refused(agenvo("hear", twice, "--all"), 2, "two values for endpoint")


def test_say_has_a_time_limit(minio, path, monkeypatch):
    monkeypatch.setattr(speaking, "LIMIT_SECONDS", 0.3)
    monkeypatch.setattr(claims.Claims, "_advance", lambda *_: None)
    with pytest.raises(StoreError, match=r"^gave up speaking in .* may still appear"):
        Room(minio.room(path)).say("a", "never its turn")


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    return old_actor(tmp_path_factory.mktemp("release_1"))


@posix
@pytest.mark.parametrize("step", [3, 4], ids=["unclaimed", "claimed"])
def test_release_1_is_finished_and_then_stopped_with_an_error(minio, old, step):
    say = "say", (location := minio.room()), "--as", "old"
    lines(agenvo(*say, "first", command=old(skew=60)))
    command = [*old(fault="pause", step=step), *say, "paused"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as paused:
        try:
            assert paused.stderr.readline() == b"reached\n"
            Room(location).say("a", "ours")
            heard = everything(location)
            paused.send_signal(signal.SIGCONT)
            assert paused.wait(30) == (step == 3)
        finally:
            paused.kill()
    assert heard == everything(location) == ["first", *["paused"] * (step == 4), "ours"]
    refused(agenvo(*say, "late", command=old()), 1, "no id is left")
    assert bodies(agenvo("hear", location, "--as", "b", command=old())) == heard
