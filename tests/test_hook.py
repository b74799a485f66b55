"""The hook: its answers to each client, and what it does when things go wrong."""

import json
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from sessions import EVENTS, delivered, entries, state_of
from support import COMMAND, agenvo, eventually, fill, mangled, place, posix

from agenvo import Room
from agenvo.inbox import Inbox

every_client = pytest.mark.parametrize("client", EVENTS)
CLAUDE = EVENTS["claude"]


def raw(room, event, *options, **rest):
    return agenvo("hook", room, "--as", "me", *options, stdin=json.dumps(event), **rest)


@every_client
def test_each_event_gets_exactly_the_output_that_it_takes(anywhere, session, client):
    agent = session(client, room=anywhere)
    agent.start()
    Room(anywhere).say("other", "kept")
    assert agent.start() is None
    assert delivered(agent.prompt()) == ["kept"]
    Room(anywhere).say("other", "tool")
    output = agent.tool()
    assert delivered(output) == ["tool"] and list(output) == ["hookSpecificOutput"]
    assert output["hookSpecificOutput"]["hookEventName"] == agent.event("tool")["hook_event_name"]
    Room(anywhere).say("other", "stop")
    output = agent.stop()
    assert delivered(output) == ["stop"] and output["decision"] == "block" and len(output) == 2
    assert [agent.stop(), agent.prompt(), agent.tool()] == [None] * 3


def test_client_is_told_or_recognised_and_never_guessed(room):
    Inbox(Room(room), "me").open()
    place(room, "kept")
    imitation = {"hook_event_name": "Stop", "session_id": "s", "timestamp": "2027-01-01T00:00:00Z"}
    done = raw(room, imitation, "--wake", 600, timeout=20)
    assert (done.returncode, done.out) == (0, "") and "--client" in done.err
    assert delivered(json.loads(raw(room, imitation, "--client", "codex").out)) == ["kept"]


def test_events_that_cannot_deliver_use_nothing_up(room, session):
    agent = session().ready()
    place(room, "kept")
    assert agent.tool(agent_id="a1") is None
    assert [agent.send(name) for name in ("PreToolUse", "SubagentStop", "SessionEnd")] == [None] * 3
    (entry,) = entries(agent.prompt())
    assert entry["body"] == "kept" and "repeat" not in entry


def test_only_a_call_blocks_a_stop_and_it_comes_first(room, session):
    agent = session("codex").ready()
    place(room, "fyi", fyi=True)
    place(room, "for another", to=["x"])
    assert agent.stop() is None
    place(room, "call", to=["me"])
    assert delivered(agent.stop()) == ["call", "fyi", "other to x: for another"]


@pytest.mark.parametrize(
    "client, options, env, blocks",
    [
        ("claude", ["--max-blocks", 20], {}, 8),
        ("claude", [], {"CLAUDE_CODE_STOP_HOOK_BLOCK_CAP": "2"}, 2),
        ("codex", ["--max-blocks", 3], {}, 3),
        ("gemini", ["--max-blocks", 3], {}, 3),
    ],
)
def test_limit_on_blocks_lets_the_agent_stop_and_loses_nothing(
    room, session, client, options, env, blocks
):
    agent = session(client, *options, env=env)
    agent.prompt()
    for number in range(blocks + 1):
        place(room, str(number))
        assert delivered(agent.stop()) == [str(number)] * (number < blocks)
        if client == "gemini":
            agent.tool()  # after which it says that no stop hook is active
            agent.blocked = False
    assert delivered(agent.prompt()) == [str(blocks)]


def test_blocks_by_other_hooks_count_towards_claudes_cap(room, session):
    agent = session()
    agent.prompt()
    for number in range(8):
        assert agent.stop(stop_hook_active=number > 0) is None
    place(room, "ninth")
    assert agent.stop(stop_hook_active=True) is None
    assert delivered(agent.prompt()) == ["ninth"]


def test_stop_waits_for_a_call_without_holding_the_cursor(room, session):
    agent = session("gemini")
    agent.prompt()
    with agent.begin("stop", "--wait", 60) as waiting:
        agent.await_waker(waiting)
        place(room, "aside", fyi=True)
        eventually(lambda: state_of(room).entries)
        assert delivered(agent.tool()) == ["aside"]
        assert waiting.process.poll() is None
        place(room, "reply")
        assert delivered(waiting.json()) == ["reply"]


@posix
def test_waiting_stop_ends_with_its_client(session):
    agent = session()
    agent.prompt()
    with agent.begin("stop", "--wait", 600) as waiting:
        agent.await_waker(waiting)
        assert waiting.process.poll() is None
        agent.kill()
        assert waiting.wait() == 0


@pytest.mark.parametrize("how", ["prompt", "esc"])
def test_waiting_stop_that_gemini_has_given_up_on_takes_nothing(room, session, tmp_path, how):
    agent, transcript = session("gemini"), tmp_path / "transcript"
    agent.prompt()
    with agent.begin("stop", "--wait", 600, transcript_path=str(transcript)) as waiting:
        agent.await_waker(waiting)
        if how == "esc":
            transcript.write_text('{"type":"info","content":"Request cancelled."}')
        else:
            agent.prompt()
        assert waiting.wait() == 0 and waiting.lines.empty()
    assert state_of(room).sessions[0].phase == ("idle" if how == "esc" else "busy")


@posix
def test_second_session_does_not_wait_at_its_stop(session):
    session().ready()
    with session().begin("stop", "--wait", 600) as waiting:
        assert waiting.wait() == 0


def test_hook_does_not_wait_for_its_input_to_close_or_long_for_the_lock(room, session):
    agent = session().ready()
    place(room, "kept")
    with Inbox(Room(room), "me"), agent.begin("tool") as hook:
        assert hook.wait() == 0 and "in use" in hook.errors[0]
    assert delivered(agent.prompt()) == ["kept"]


def test_outage_holds_up_one_tool_and_is_shown_to_the_person(relay, session):
    agent = session(room=(location := relay.room())).ready()
    Room(location).say("other", "kept")
    relay.set(down=True)
    assert "can't reach" in raw(location, agent.event("tool"), env=agent.environment()).err
    assert 0 < len(relay.set(down=True)) < 8
    assert agent.tool() is None and not relay.set(down=True)
    done = raw(location, agent.event("prompt"), env=agent.environment())
    assert "can't reach" in json.loads(done.out)["systemMessage"]
    relay.set()
    assert delivered(agent.stop()) == ["kept"]


def test_parallel_hooks_deliver_each_message_once(room, session):
    agent = session()
    agent.prompt()
    fill(room, 400)
    with ThreadPoolExecutor(8) as pool:
        pages = pool.map(lambda _: delivered(agent.tool()), range(16))
        heard = [body for page in pages for body in page]
    assert sorted(heard) == sorted(f"old {number}" for number in range(400))


@posix
def test_nothing_is_offered_when_the_output_fails(room, session):
    agent = session()
    agent.prompt()
    place(room, "kept")
    read, write = os.pipe()
    os.close(read)
    done = raw(room, agent.event("tool"), stdout=write, env=agent.environment())
    os.close(write)
    assert done.returncode == 0 and done.err
    assert delivered(agent.stop()) == ["kept"]


def test_every_failure_explains_and_exits_0(room, tmp_path):
    (file := tmp_path / "file").write_text("junk")
    for arguments in (
        [],
        [room],
        [room, "--as", "me", "--bogus"],
        [room, "--as", "me", "--wait", "soon"],
        [room, "--as", "me", "--cursor", file],
        [file, "--as", "me"],
        ["memory://", "--as", "me"],
    ):
        done = agenvo("hook", *arguments, stdin=json.dumps(CLAUDE["Stop"]))
        assert (done.returncode, done.out, done.err.count("\n")) == (0, "", 1), arguments
    told = json.loads(raw(room, CLAUDE["UserPromptSubmit"], "--cursor", file).out)
    assert "damaged" in told["systemMessage"]


@pytest.mark.long
def test_malformed_events_neither_crash_nor_hang(room, tmp_path):
    chance = random.Random(3)
    samples = [(client, event) for client in EVENTS for event in EVENTS[client].values()]
    picked = [chance.choice(samples) for _ in range(120)]
    noise = [("claude", b""), *((client, mangled(event, chance)) for client, event in picked)]

    def feed(case):
        place(room)
        options = ["--as", case[0], "--client", case[0], "--audit", tmp_path / "audit"]
        done = agenvo("hook", room, *options, stdin=case[1])
        assert done.returncode == 0 and "hook failed" not in done.err, done.err
        return delivered(json.loads(done.out or "{}"))

    with ThreadPoolExecutor(2) as pool:
        assert any(list(pool.map(feed, noise)))


def test_name_can_come_from_the_environment(room, session):
    first = session("claude", "--as-env", "WHO").ready()
    twin = session("claude", "--as-env", "WHO", env={"WHO": "twin"}).ready()
    Room(room).say("me", "from the first")
    assert first.tool() is None and delivered(twin.tool()) == ["from the first"]


def test_audit_trail(room, tmp_path):
    audit, tool = tmp_path / "audit", CLAUDE["PostToolUse"]
    huge = {**tool, "tool_name": "Write", "tool_input": {"text": "x" * 9999}, "agent_id": "a1"}
    for event in (CLAUDE["SessionStart"], tool, huge, CLAUDE["SubagentStop"], CLAUDE["SessionEnd"]):
        raw(room, event, "--client=claude")
        assert not audit.exists() or event is not CLAUDE["SessionStart"]
        assert raw(room, event, "--client=claude", "--audit", audit).err == ""
    trail = list(Room(audit).hear(None, all=True))
    assert [m.body.split()[0] for m in trail] == ["start:", "tool", "tool", "handover", "end:"]
    assert all(m.fyi and m.speaker == "me" and len(m.body) < 400 for m in trail)
    assert trail[3].body.endswith(CLAUDE["SubagentStop"]["last_assistant_message"])
    place(room, "still delivered")
    done = raw(room, tool, "--audit", "memory://")
    assert "not audited" in done.err and delivered(json.loads(done.out)) == ["still delivered"]


def test_quiet_hook_loads_no_heavy_module_and_writes_nothing(room, session):
    agent = session("claude", "--client=claude")
    agent.prompt(), agent.tool()
    saved = os.stat(Inbox(Room(room), "me").cursor.path)
    time.sleep(0.02)
    command = [COMMAND[0], "-X", "importtime", COMMAND[1]]
    done = raw(room, agent.event("tool"), command=command, env=agent.environment())
    loaded = {line.split("|")[-1].strip() for line in done.err.splitlines()}
    assert "agenvo.inbox" in loaded
    assert not loaded & {
        "subprocess",
        "hashlib",
        "dataclasses",
        "agenvo.inbox.page",
        "agenvo.views",
    }
    assert os.stat(Inbox(Room(room), "me").cursor.path).st_mtime_ns == saved.st_mtime_ns
