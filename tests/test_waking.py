"""Waking an idle session, and the brake on agents that wake each other."""

import json
import os
import shutil
import sys
import time

import pytest
from sessions import delivered, state_of, text_of
from support import agenvo, eventually, everything, place, posix

from agenvo import Room, ids
from agenvo.clients.client import NUDGE
from agenvo.inbox import Inbox
from agenvo.inbox.brake import CHATTER_TURNS

pytestmark = posix
WOKEN = f"<task-notification>\n</task-notification>\nStop hook blocking error: {NUDGE}"


def still_asleep(room, waker):
    """Whether the waker has read to the room's end, and has not nudged."""
    newest = list(Room(room, warn=str).hear(None, all=True))[-1].id
    eventually(lambda: state_of(room).position == newest)
    time.sleep(0.4)
    return waker.process.poll() is None


def test_only_a_call_wakes_and_the_turn_that_follows_delivers(room, session):
    agent = session().ready()
    with agent.waker() as waker:
        place(room, data=b"no message")
        place(room, "note", fyi=True)
        assert still_asleep(room, waker)
        place(room, "wake up")
        assert (waker.wait(), waker.errors) == (2, [NUDGE + "\n"])
    assert delivered(agent.prompt(WOKEN)) == ["wake up", "note"]


@pytest.mark.parametrize("how", ["end", "kill", "newer waker"])
def test_waker_leaves_when_it_is_no_longer_needed(session, how):
    agent = session().ready()
    with agent.waker() as waker:
        assert waker.process.poll() is None
        if how == "newer waker":
            with agent.waker("prompt"):
                assert waker.wait() == 0
        agent.send("SessionEnd") if how == "end" else agent.kill()
        assert (waker.wait(), waker.errors) == (0, [])


def test_waker_outlasts_its_cursor_file_and_its_room(room, session):
    agent = session().ready()
    with agent.waker() as waker:
        place(room, fyi=True)
        assert still_asleep(room, waker)
        shutil.rmtree(room)
        os.unlink(Inbox(Room(room), "me").cursor.path)
        place(room, "job")
        assert waker.wait() == 2
    assert delivered(agent.prompt(WOKEN)) == ["job"]


def test_waker_repeats_nothing_and_misses_nothing_when_the_room_is_away(room, session, tmp_path):
    agent = session().ready()
    place(room, "done")
    agent.prompt(), agent.stop()
    with agent.waker() as waker:
        place(room, "note", fyi=True)
        assert still_asleep(room, waker)
        place(room, "job")
        assert waker.wait() == 2
    with agent.waker("prompt") as waker:
        assert still_asleep(room, waker)  # its last nudge has yet to be answered
        away = room.rename(tmp_path / "away")
        room.mkdir()
        assert agent.prompt(WOKEN)["decision"] == "block"
        time.sleep(1.5)
        assert waker.process.poll() is None
        away.replace(room)
        assert waker.wait() == 2
    assert delivered(agent.prompt(WOKEN)) == ["job", "note"]


def test_claude_is_woken_after_esc_at_the_end_of_its_allowance_of_blocks(room, session):
    agent = session().ready()
    agent.prompt()
    for _ in range(7):
        place(room)
        assert agent.stop()
    with agent.waker("prompt") as waker:
        place(room)
        assert waker.wait() == 2


def test_headless_claude_is_not_kept_waiting(session):
    agent = session(env={"CLAUDE_CODE_ENTRYPOINT": "sdk-cli"})
    with agent.begin("SessionStart", "--waker", "--wake", 600) as waker:
        assert waker.wait() == 0


def test_second_sessions_waker_wakes_only_once_the_name_is_free(room, session):
    first, second = session().ready(), session().ready()
    with second.waker() as waker:
        place(room)
        assert still_asleep(room, waker)
        first.kill()
        assert waker.wait() == 2


def test_busy_claude_is_nudged_only_when_its_turn_turns_out_to_be_over(room, session, tmp_path):
    agent = session(env={"CLAUDE_CONFIG_DIR": str(tmp_path)}).ready()
    (status := tmp_path / f"sessions/{agent.process.pid}.json").parent.mkdir()
    status.write_text('{"status":"busy"}')
    agent.prompt()
    with agent.waker("prompt") as waker:
        place(room)
        assert still_asleep(room, waker)
        status.write_text('{"status":"idle"}')
        assert waker.wait() == 2


def test_nudge_that_comes_too_late_starts_no_turn(room, session):
    agent = session().ready()
    assert agent.prompt(WOKEN) is None  # with wakers only at stops, its turn is needed for one
    with agent.waker("prompt"):
        assert agent.prompt(WOKEN)["decision"] == "block"
        assert agent.prompt(f"{WOKEN}\n<task-notification>another") is None
        assert agent.prompt(f"What does this mean: {NUDGE}") is None


def test_failed_turn_is_tried_again_after_a_pause(room, session):
    agent = session().ready()
    place(room, "job")
    agent.prompt(WOKEN)
    agent.send("StopFailure")
    assert state_of(room).sessions[0].not_before > state_of(room).sessions[0].since
    with agent.waker("StopFailure") as waker:
        assert waker.wait() == 2 and time.time() - state_of(room).sessions[0].since >= 1
    assert delivered(agent.prompt(WOKEN)) == ["job"]


def test_agent_is_not_woken_again_and_again_while_nothing_can_be_delivered(relay, session):
    agent = session(room=(location := relay.room())).ready()
    with agent.waker("prompt") as waker:
        Room(location).say("other", "job")
        assert waker.wait() == 2
    relay.set(down=True)
    event = json.dumps(agent.event("prompt", prompt=WOKEN))
    output = json.loads(agenvo(*agent.arguments, stdin=event, env=agent.environment()).out)
    assert output["decision"] == "block" and "can't reach" in output["reason"]
    (own,) = state_of(location).sessions
    assert own.phase == "idle" and own.not_before > own.since + 1.5
    relay.set()
    with agent.waker("prompt") as waker:
        assert waker.wait() == 2


def test_codex_is_nudged_through_its_queue_until_it_ends(room, session, tmp_path):
    (codex := tmp_path / "codex").write_text(
        f"#!{sys.executable}\nimport sys; print(sys.argv[1:], file=open(sys.argv[0] + '.log', 'a'))"
    )
    codex.chmod(0o755)
    agent = session("codex", "--wake", 60, env={"PATH": str(tmp_path)}).ready()
    place(room, "$(never in a command)")
    log = tmp_path / "codex.log"
    wanted = ["queue", f"--thread={agent.id}", "--message", NUDGE]
    assert eventually(lambda: log.exists() and log.read_text()) == f"{wanted}\n"
    agent.prompt(NUDGE)
    before = state_of(room).sessions[0]
    agent.send("SessionEnd")
    before.not_before = 0
    eventually(lambda: not before.wakeable())


def exchange(room, agent, body="Thanks!", work=False, reply=True):
    """Have another speaker answer the agent. Return whether that kept the agent going."""
    mine = Room(room).say("me", "Thank you!", to="other")
    Room(room).say("other", body, to="me", reply_to=mine.id if reply else None)
    going = text_of(agent.stop())
    if going and agent.client == "gemini":
        agent.send("prompt", prompt=going)
    if going:
        agent.tool(
            "Edit" if work else "Bash", tool_input={"command": "make" if work else "agenvo say"}
        )
    return bool(going)


def notices(room):
    return [body for body in everything(room) if "has stopped answering" in body]


@pytest.mark.parametrize("client", ["claude", "codex", "gemini"])
def test_brake_stops_chatter_tells_everyone_and_keeps_the_messages(room, session, client):
    agent = session(client).ready()
    rounds = [exchange(room, agent) for _ in range(CHATTER_TURNS + 2)]
    assert rounds == [True] * CHATTER_TURNS + [False] * 2 and len(notices(room)) == 1
    say = "say", room, "--as=x", "--to=me"
    assert "stopped answering" in agenvo(*say, "--reply-to", ids.mint(), "Thanks!").err
    assert "stopped answering" not in agenvo(*say, "a new job").err
    assert delivered(agent.stop()) == [*["Thanks!"] * 3, "a new job", *notices(room)]


def test_request_behind_much_small_talk_releases_the_brake(room, session):
    agent = session("codex").ready()
    assert all(exchange(room, agent) for _ in range(CHATTER_TURNS))
    for _ in range(303):
        place(room, "Thanks!", reply_to=ids.mint())
    agent.stop()
    place(room, "a job")
    assert text_of(agent.stop())


def test_persons_replies_at_a_persons_pace_are_no_chatter(room, session):
    agent = session("codex").ready()
    for _ in range(CHATTER_TURNS + 2):
        with Inbox(Room(room), "me") as state:
            state.lent_at -= 90
        assert exchange(room, agent)


@pytest.mark.parametrize("how", [{"work": True}, {"reply": False}, {"body": "x" * 400}])
def test_brake_lets_work_go_on(room, session, how):
    agent = session("codex").ready()
    assert all(exchange(room, agent, **how) for _ in range(CHATTER_TURNS + 2))


@pytest.mark.parametrize("work", [False, True])
def test_agent_that_only_hands_out_jobs_goes_on_while_the_other_works(room, session, work):
    lead, worker = session("codex").ready(), session("codex", speaker="worker").ready()
    going = []
    for _ in range(CHATTER_TURNS + 3):
        Room(room).say("me", "next", to="worker")
        going.append(bool(text_of(worker.stop())))
        worker.tool("Edit" if work else "mcp__agenvo__say")
        Room(room).say("worker", "done", to="me")
        lead.stop()
    assert all(going) == work and all(going[:CHATTER_TURNS])


def test_ceiling_holds_until_a_person_types(room, session):
    agent = session("claude", "--max-turns", 2).ready()
    assert [exchange(room, agent, work=True) for _ in range(2)] == [True, True]
    assert "wait for your next prompt" in agent.stop()["systemMessage"]
    with agent.waker() as waker:
        place(room, "one more")
        assert eventually(lambda: notices(room)) and still_asleep(room, waker)
    assert "2 turns" in json.dumps(notices(room)) and delivered(agent.prompt())[0] == "one more"


def test_stop_does_not_wait_where_a_waker_does(session):
    agent = session("claude", "--wait", 600)
    agent.start(), agent.prompt()
    with agent.waker("prompt"):
        assert agent.stop() is None
