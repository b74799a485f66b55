"""What is particular to object stores."""

import signal
import sys
import threading
import tracemalloc

import pytest
from s3 import KEY, SECRET, Endpoint, holding, operator
from support import (
    COMMAND,
    Running,
    agenvo,
    bodies,
    eventually,
    everything,
    id_at,
    lines,
    record,
    refused,
)

from agenvo import InputError, Room, StoreError, ids
from agenvo.store.objects import bucket, marks
from agenvo.store.uri import Uri

NOWHERE = Endpoint()
NOWHERE.port = 1


def put(location, message_ids, body="old"):
    objects = operator(location)
    for message_id in message_ids:
        objects.write(f"{message_id}.other.json", record(message_id, body))


@pytest.mark.long
def test_requests_do_not_grow_with_the_room(minio, relay):
    location = relay.room("counted")
    put(minio.room("counted"), [ids.mint() for _ in range(1100)])
    Room(location).say("a", "first")
    for number in range(69):
        relay.set()
        said = Room(location).say("a", str(number))
        assert len(relay.set()) == 6
    done = agenvo("hear", location, "--as", "b", "--last", 20)
    assert bodies(done) == list(map(str, range(49, 69))) and len(relay.set()) <= 30
    done = agenvo("hear", location, "--as", "b", "--after", said.id)
    assert (lines(done), done.err, len(relay.set())) == ([], "", 1)
    assert len(everything(minio.room("counted"))) == 1170


@pytest.mark.parametrize("fault", ["no_start_after", "reverse", "undeclared"])
def test_service_that_ignores_start_after_or_lists_in_any_order(relay, fault):
    location = relay.room(bucket="open", skip_signature="true")
    room = Room(location)
    room.store._bucket.skips_ahead = fault != "undeclared"
    relay.set(**{fault: True})
    said = [room.say("a", str(number)) for number in range(25)]
    put(location, [future := id_at(600)], "ahead")
    assert room.say("a", "reply").id > future
    assert bodies(room.hear("b", said[22].id)) == ["23", "24", "ahead", "reply"]
    assert list(room.hear("b", id=said[1].id)) == [said[1]]
    assert bodies(room.hear("b", last=3)) == ["24", "ahead", "reply"]


@pytest.mark.parametrize("last", [None, 2])
def test_listing_that_misses_an_older_name_is_not_trusted(relay, last):
    room = Room(relay.room())
    said = [room.say("a", "older"), room.say("a", "newer")]
    relay.set(hide=said[0].id)
    assert list(room.hear("b", last=last)) == said


def test_lost_reply_does_not_double_a_message(relay):
    location = relay.room()
    relay.set(drop=0.3)
    for number in range(20):
        Room(location).say("a", str(number))
    assert len(relay.set()) > 130
    assert everything(location) == list(map(str, range(20)))


def test_server_that_ignores_conditions_is_refused_every_time(relay):
    location = relay.room()
    relay.set(no_conditions=True)
    for _ in range(2):
        done = agenvo("say", location, "--as", "a", "hi")
        refused(done, 1, "create-if-absent")
        assert "may still appear" not in done.err
    assert everything(location) == []


def test_hear_needs_no_write_access_and_say_no_delete(minio):
    Room(minio.room("r", "public")).say("a", "hi")
    reader = minio.room("r", "public", skip_signature="true")
    assert bodies(agenvo("hear", reader, "--as", "b")) == ["hi"]
    refused(agenvo("say", reader, "--as", "b", "no"), 1, "refused")
    assert lines(agenvo("say", minio.room(bucket="open", skip_signature="true"), "--as", "b", "hi"))


def test_rooms_inside_rooms_are_apart(minio):
    for path in ("outer", "outer/inner", "outer/~agenvo", "outer/inner", "outer"):
        Room(minio.room(path)).say("a", path)
    assert everything(minio.room("outer")) == ["outer"] * 2


def test_settings_come_from_the_environment_too(minio):
    settings = {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{minio.port}", "AWS_REGION": "us-east-1"}
    lines(agenvo("say", "s3://rooms/plain", "--as", "a", "hi", env=settings))
    aliased = minio.room("plain").replace("endpoint=", "aws_endpoint_url=")
    assert everything(aliased) == ["hi"]
    assert Room(aliased).identity == Room(minio.room("plain/")).identity


@pytest.mark.parametrize("command", [["say", "hi"], ["hear"]])
def test_each_failure_is_one_clear_line_without_secrets(minio, command):
    keys = {"access_key_id": KEY, "secret_access_key": SECRET}
    for location, status, words in [
        (minio.room(bucket="absent", **keys), 1, "does not exist"),
        (minio.room(access_key_id=KEY, secret_access_key=SECRET + "x"), 1, "credentials"),
        (minio.room(disable_config_load="true"), 1, "credentials"),
        (minio.room(region=None, **keys), 2, "AWS_REGION"),
        (minio.room(endpoint=f"http://me:{SECRET}@127.0.0.1:1"), 1, "can't reach"),
        (minio.room(endpiont="http://127.0.0.1:1", **keys), 2, "did you mean 'endpoint'"),
        (minio.room(endpoint=""), 2, "empty endpoint"),
        (minio.room() + f"&secret_access_key=a&{SECRET}", 2, "unknown option"),
        (minio.room(skip_signature=SECRET, **keys), 2, "can't open"),
        (f"s3://{KEY}:{SECRET}/x@bucket/room", 2, "malformed"),
        (f"s4://{KEY}:{SECRET}@bucket/room", 2, "unknown scheme"),
        ("webdav://127.0.0.1:1/room", 2, "only if absent"),
        ("memory://room", 2, "vanish"),
    ]:
        done = agenvo(command[0], location, "--as", "a", *command[1:])
        refused(done, status, words)
        assert SECRET not in done.err and KEY not in done.err


def test_usage_error_does_not_echo_a_secret():
    location = NOWHERE.room(secret_access_key=SECRET).replace("//", f"//{KEY}:{SECRET}@", 1)
    for arguments in (
        ["hear", "room", location, "--as", "a"],
        [location],
        ["hear", "room", "--as", "a", "--after", location],
        ["hear", "room", "--as", "a", "--limit", location],
        ["hear", "room", "--as", "a", "--after", "s3://" + "u" * 60 + f":{SECRET}@b/r"],
    ):
        done = agenvo(*arguments)
        refused(done, 2)
        assert SECRET[:8] not in done.err


def test_silent_server_times_out_and_ctrl_c_does_not_wait(relay, monkeypatch):
    relay.set(silent=True)
    with Running("hear", relay.room(), "--as", "a") as process:
        eventually(lambda: relay.set(silent=True))
        process.process.send_signal(signal.SIGINT)
        assert process.wait() == -signal.SIGINT
    monkeypatch.setattr(bucket, "TIMEOUT_SECONDS", 0.2)
    monkeypatch.setattr(bucket, "PATIENCE_SECONDS", 0.5)
    with pytest.raises(StoreError, match="does not answer"):
        Room(relay.room()).say("a", "hi")


@pytest.mark.long
def test_follower_backs_off_and_rides_out_an_outage(minio, relay):
    direct = Room(minio.room("outage"))
    direct.say("a", "before")
    with Running("hear", relay.room("outage"), "--as", "b", "--follow") as follower:
        assert follower.json()["body"] == "before"
        relay.set(down=True)
        direct.say("a", "during")
        eventually(lambda: follower.errors)
        relay.set()
        assert follower.json()["body"] == "during"
    relay.set()
    assert not list(Room(relay.room()).hear("b", wait=2))
    assert len(relay.set()) < 15


def test_reading_ahead_is_bounded(minio):
    location = minio.room()
    put(location, [ids.mint() for _ in range(40)], "x" * (3 << 20))
    put(location, [too_large := ids.mint()], "x" * (33 << 20))
    warnings = []
    tracemalloc.start()
    try:
        assert sum(1 for _ in Room(location, warn=warnings.append).hear("b")) == 40
        assert tracemalloc.get_traced_memory()[1] < 70 << 20
    finally:
        tracemalloc.stop()
    assert too_large in warnings[0]


def test_without_opendal_only_uri_rooms_fail(room):
    bare = [sys.executable, "-S", COMMAND[1]]
    refused(agenvo("hear", NOWHERE.room(), "--as", "a", command=bare), 1, "pip install opendal")
    assert lines(agenvo("say", room.as_uri(), "--as", "a", "hi", command=bare))


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the system keeps the certificates")
@pytest.mark.parametrize("command", [["say", "hi"], ["hear"]])
def test_machine_without_ca_certificates(minio, tmp_path, command):
    bare = {"SSL_CERT_FILE": "/dev/null", "SSL_CERT_DIR": str(tmp_path)}
    done = agenvo(command[0], minio.room(), "--as", "a", *command[1:], env=bare)
    assert done.returncode == 1 and "Traceback" not in done.err
    assert "install ca-certificates" in done.err.splitlines()[-1]


@pytest.mark.parametrize("junk", [b"", b"me\n1 ../outside\nx", b"x" * (2 << 20)], ids=len)
def test_damaged_or_deleted_claims_stop_nobody(minio, junk):
    objects = operator(location := minio.room())
    objects.write("~agenvo/999999999999", junk)
    first = Room(location).say("a", "first")
    objects.write(marks.Mark(first.id, marks.CLAIM).path, junk)
    Room(location).say("a", "second")
    for entry in list(objects.list("~agenvo/")):
        objects.delete(entry.path)
    Room(location).say("a", "third")
    assert everything(location) == ["first", "second", "third"]


@pytest.mark.parametrize("bucket, size", [("rooms", 1), ("rooms", 10_000), ("open", 1)])
def test_deleting_a_message_removes_its_text(minio, bucket, size):
    location = minio.room(bucket=bucket, skip_signature="true" if bucket == "open" else None)
    said = Room(location).say("a", "swordfish" * size)
    assert holding(location, "swordfish") == [said.file]


@pytest.mark.parametrize("allowed", [0, 2])
def test_work_goes_on_when_no_more_threads_can_be_started(minio, monkeypatch, allowed):
    room, start, left = Room(minio.room()), threading.Thread.start, iter(range(allowed))

    def scarce(thread):
        if next(left, None) is None:
            raise RuntimeError("can't start new thread")
        start(thread)

    said = [room.say("a", str(number)) for number in range(5)]
    monkeypatch.setattr(threading.Thread, "start", scarce)
    assert list(room.hear("b")) == said
    assert room.say("a", "more").id > said[-1].id


@pytest.mark.parametrize("name", ["base--usw2-az1--x-s3", "point--usw2-az1--xa-s3"])
def test_directory_bucket_is_refused(name):
    with pytest.raises(InputError, match="general purpose bucket"):
        Room(NOWHERE.room(bucket=name))


@pytest.mark.parametrize(
    "location",
    [
        "s3:///r?aws_bucket=b&aws_endpoint={}&aws_region=x&aws_profile=p&disable_ec2_metadata=true",
        "gcs:///r?google_bucket=b&endpoint={}&google_skip_signature=true&disable_vm_metadata=true",
        "azblob:///r?container_name=b&azure_storage_endpoint={}&azure_storage_account_name=a"
        "&azure_storage_account_key=YQ%3D%3D",
    ],
    ids=lambda location: location.partition(":")[0],
)
def test_options_have_their_aliases(minio, location):
    room = Room(location.format("http://127.0.0.1:1"))
    assert room.identity.endswith("://b/r at 127.0.0.1:1")


def test_credentials_are_known_by_any_name_and_a_key_id_is_none():
    for text in (
        "s3://b/r?aws_access_key_id=x",
        "s3://b/r?aws_sse_customer_key_base64=x",
        "gcs://b/r?service_account_key=x",
        "azblob://b/r?sas_key=x",
        "oss://b/r?access_key_id=x",
        "cos://b/r?secret_id=x",
    ):
        assert Uri(text).secrets == ["x"], text
    for text in (
        "s3://b/r?server_side_encryption_aws_kms_key_id=x",
        "s3://b/r?aws_sse_kms_key_id=x",
        "oss://b/r?server_side_encryption_key_id=x&oidc_token_file=/token",
    ):
        assert not Uri(text).secrets, text
