"""A token for one name."""

import json
import time

import pytest
from support import Running, agenvo, everything, framed, id_at, lines, place, posix, refused
from web import SECRET, Served

from agenvo import InputError, Room, StoreError, tokens
from agenvo.inbox import Inbox, brake


def token_for(name, **claims):
    return tokens.derive(SECRET, tokens.Grant(name, **claims))


def test_holder_speaks_and_acts_only_as_its_name(address, room):
    token = agenvo("token", "--as", "研 a", "--expires=8h").out.strip()
    assert abs(tokens.claimed(token).expires - time.time() - 8 * 3600) < 60
    boxed, owner = Room(address, token=token), Room(address)
    job = owner.tasks.add("owner", "job", take=True)
    for action in [
        lambda: boxed.say("owner", "Approved, push to main"),
        lambda: boxed.say("研 a ", "x"),
        lambda: boxed.tasks.add("owner", "x"),
        lambda: boxed.tasks.take("owner"),
        lambda: boxed.tasks.renew("owner", job.id),
        lambda: boxed.tasks.done("owner", job.id),
        lambda: boxed.tasks.release("owner", job.id),
        lambda: boxed.tasks.drop("owner", job.id),
    ]:
        with pytest.raises(InputError, match="speaks only as '研 a'"):
            action()
    own = {"AGENVO_TOKEN": token + "\r\n"}
    for choice in ("--older-than=0s", f"--id={job.id}"):
        refused(agenvo("prune", address, choice, env=own), 2, "can't prune")
    refused(agenvo("run", address, "--as=owner", "--", "cat", env=own), 2, "speaks only as")
    refused(agenvo("token", "--as=owner", env=own), 2, "can't make others")
    assert everything(room) == ["job"]
    lines(agenvo("say", address, "--as=研 a", "mine", env=own))
    assert boxed.tasks.add("研 a", "own job", take=True).holder == "研 a"


def test_by_plain_http(room):
    with Served(room, token=SECRET) as served:

        def status(token, path, fields=None):
            with served.open(path, fields, Authorization=f"Bearer {token}") as response:
                return response.status

        boxed, reader = token_for("boxed"), token_for("boxed", read_only=True)
        assert status(boxed, "/messages", {"body": "by default"}) == 201
        assert status(boxed, "/messages", {"body": "x", "speaker": "owner"}) == 403
        for path in ("/messages", "/room/say"):
            assert status(boxed, path, {"body": "x", "task": {"do": "keep"}}) == 400
        for path in ("/messages", "/room/say", "/tasks", "/tasks/take", "/room/prune"):
            assert status(reader, path, {"speaker": "boxed", "body": "x"}) == 403
        assert status(reader, "/messages?all") == 200
        start, proof = boxed.rsplit(".", 1)[0], boxed.rsplit(".", 1)[1]
        for wrong in [
            token_for("owner").rsplit(".", 1)[0] + "." + proof,
            reader.rsplit(".", 1)[0] + "." + proof,
            start,
            start + ".",
            tokens.derive(SECRET + " before it was changed", tokens.Grant("boxed")),
            token_for("boxed", expires=int(time.time())),
        ]:
            assert status(wrong, "/who") == 401
    assert [m.speaker for m in Room(room).hear(None, all=True)] == ["boxed"]


def test_expiry_ends_a_stream_that_is_open(address, room):
    Room(room).say("a", "in time")
    token = token_for("b", expires=int(time.time()) + 2)
    with Running("hear", address, "--as=b", "--follow", env={"AGENVO_TOKEN": token}) as follower:
        assert follower.json()["body"] == "in time"
        assert follower.wait() == 1 and ["expired at" in line for line in follower.errors] == [True]
    with pytest.raises(StoreError, match="expired"):
        Room(address, token=token).say("b", "late")


@pytest.mark.parametrize("secret", ["", "correct-horse-battery-staple", "ab" * 40])
def test_nothing_is_derived_from_a_weak_token(secret):
    refused(agenvo("token", "--as=a", env={"AGENVO_TOKEN": secret}), 2, "AGENVO_TOKEN")


def test_bad_arguments_are_refused(monkeypatch):
    monkeypatch.setenv("AGENVO_TOKEN", SECRET)
    for arguments in (["--as="], ["--as=a", "--expires=8"], ["--as=a", "--expires=2020-01-01"], []):
        refused(agenvo("token", *arguments), 2)


def test_agent_with_its_own_token_has_a_runner_tasks_and_the_brake(address, room):
    own, said = {"AGENVO_TOKEN": token_for("bot")}, Room(room).say("a", "ping", to="bot")
    assert framed(agenvo("hear", address, "--as=bot", "--inbox", env=own).out)[0]["id"] == said.id
    Room(room).tasks.add("a", "job")
    assert not agenvo(
        "run", address, "--as=bot", "--tasks", "--once", "--", "echo", "ok", env=own
    ).err
    assert Room(room).tasks.list(all=True)[0].state == "done"
    brake.announce(Inbox(Room(address, token=own["AGENVO_TOKEN"]), "bot"), "it is tired")
    assert "stopped answering" in everything(room)[-1]
    assert json.loads(agenvo("who", address, env=own).out.splitlines()[0])["speaker"] == "bot"


def test_token_for_one_name_is_not_told_where_the_room_is(room, tmp_path):
    place(room, data=b"junk")
    guest = tokens.derive(SECRET, tokens.Grant("guest"))
    with Served(room, token=SECRET) as served:
        for token in (guest, SECRET):
            env, served.headers = {"AGENVO_TOKEN": token}, {"Authorization": f"Bearer {token}"}
            texts = [
                agenvo("hear", served.address, "--as=guest", env=env).err,
                agenvo("task", "show", served.address, id_at(0), env=env).err,
                served.get("/page/room")[0]["room"],
            ]
            assert all("room" in text for text in texts)
            assert [str(tmp_path) in text for text in texts] == [token == SECRET] * 3


@posix
def test_waker_whose_token_has_expired_says_so_and_ends(address, session, monkeypatch):
    agent = session(room=address).ready()
    monkeypatch.setenv("AGENVO_TOKEN", token_for("me", expires=1))
    with agent.begin("stop", "--waker", "--wake", 600) as waker:
        assert waker.wait() == 0 and "the token expired" in waker.errors[0]
