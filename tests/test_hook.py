"""The hook, on events that the three clients really sent (see tests/clients)."""

import json
import os
import random
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from agenvo.cursor import Cursor
from support import (
    COMMAND,
    TESTS,
    Running,
    agenvo,
    eventually,
    fill,
    framed,
    mangled,
    place,
    posix,
)

from agenvo import Room
from agenvo.doors.hook import NUDGE
from agenvo.doors.hook.wake import MAX_WAKES

EVENTS = json.loads((TESTS / "hook_events.json").read_text())
STOPS = {client: events.get("Stop") or events["AfterAgent"] for client, events in EVENTS.items()}
CLAUDE = EVENTS["claude"]
TOOL = CLAUDE["PostToolUse"]


def hook(room, event, *options, **rest):
    done = agenvo("hook", room, "--as", "me", *options, stdin=json.dumps(event), **rest)
    assert (done.returncode, done.err) == (0, "")
    return json.loads(done.out) if done.out else None


def delivered(output):
    if not output:
        return []
    text = output.get("reason") or output["hookSpecificOutput"]["additionalContext"]
    assert len(text.encode()) < 9000
    return [entry["body"] for entry in framed(text)]


@pytest.mark.parametrize("client", EVENTS)
def test_each_event_gets_exactly_the_output_that_it_takes(anywhere, client):
    for name, event in EVENTS[client].items():
        if name in ("SessionEnd", "SubagentStop"):
            continue
        Room(anywhere).say("other", name)
        output = hook(anywhere, event)
        assert delivered(output) == [name]
        if name in ("Stop", "AfterAgent"):
            assert list(output) == ["decision", "reason"] and output["decision"] == "block"
        else:
            assert list(output) == ["hookSpecificOutput"]
            assert output["hookSpecificOutput"]["hookEventName"] == name
        assert hook(anywhere, event) is None


def test_events_that_cannot_deliver_use_nothing_up(room):
    place(room, "kept")
    for event in (
        {**TOOL, "agent_id": "a1"},
        {**TOOL, "hook_event_name": "PreToolUse"},
        CLAUDE["SubagentStop"],
        CLAUDE["SessionEnd"],
    ):
        assert hook(room, event) is None
    assert delivered(hook(room, TOOL)) == ["kept"]


def test_only_a_call_blocks_a_stop(room):
    place(room, "fyi", fyi=True)
    place(room, "for another", to=["x"])
    assert hook(room, STOPS["codex"]) is None
    place(room, "call", to=["me"])
    assert delivered(hook(room, STOPS["codex"])) == ["fyi", "for another", "call"]


@pytest.mark.parametrize(
    "client, options, env, blocks",
    [
        ("claude", ["--max-blocks", 20], {}, 8),
        ("claude", [], {"CLAUDE_CODE_STOP_HOOK_BLOCK_CAP": "2"}, 2),
        ("codex", ["--max-blocks", 10], {}, 10),
        ("gemini", [], {}, 8),
    ],
)
def test_loop_guard_lets_the_agent_stop_and_loses_nothing(room, client, options, env, blocks):
    for number in range(blocks + 1):
        place(room, str(number))
        output = hook(room, {**STOPS[client], "stop_hook_active": number > 0}, *options, env=env)
        assert delivered(output) == [str(number)] * (number < blocks)
    assert delivered(hook(room, STOPS[client], *options, env=env)) == [str(blocks)]


def test_blocks_by_other_hooks_count_towards_claudes_cap(room):
    for number in range(8):
        assert hook(room, {**STOPS["claude"], "stop_hook_active": number > 0}) is None
    place(room, "ninth")
    assert hook(room, {**STOPS["claude"], "stop_hook_active": True}) is None
    assert delivered(hook(room, CLAUDE["UserPromptSubmit"])) == ["ninth"]


def started(room, event, *options, **rest):
    running = Running("hook", room, "--as", "me", *options, **rest)
    running.send(event)
    running.process.stdin.close()
    return running


def test_stop_can_wait_for_a_reply_without_holding_the_cursor(room):
    with started(room, STOPS["gemini"], "--wait", 60) as waiting:
        place(room, "aside", fyi=True)
        assert delivered(hook(room, TOOL)) == ["aside"]
        place(room, "reply")
        assert delivered(waiting.json()) == ["reply"]


def test_parallel_hooks_and_mcp_deliver_each_message_once(room):
    fill(room, 400)
    ask = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "hear"}}

    def take(number):
        if number % 2:
            return delivered(hook(room, TOOL))
        reply = json.loads(agenvo("mcp", room, "--as", "me", stdin=json.dumps(ask)).out)
        text = reply["result"]["content"][0]["text"]
        return [] if text == "No new messages." else delivered({"reason": text})

    with ThreadPoolExecutor(8) as pool:
        heard = [body for page in pool.map(take, range(16)) for body in page]
    assert sorted(heard) == sorted(f"old {number}" for number in range(400))


@posix
def test_cursor_stays_when_the_output_fails(room):
    place(room, "kept")
    read, write = os.pipe()
    os.close(read)
    done = agenvo("hook", room, "--as", "me", stdin=json.dumps(TOOL), stdout=write)
    os.close(write)
    assert done.returncode == 0 and done.err
    assert delivered(hook(room, TOOL)) == ["kept"]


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
        done = agenvo("hook", *arguments, stdin=json.dumps(STOPS["claude"]))
        assert (done.returncode, done.out, done.err.count("\n")) == (0, "", 1), arguments


def test_malformed_events_neither_crash_nor_hang(room, tmp_path):
    chance = random.Random(3)
    samples = [event for events in EVENTS.values() for event in events.values()]
    noise = [b"", *(mangled(chance.choice(samples), chance) for _ in range(120))]

    def feed(data):
        place(room)
        done = agenvo("hook", room, "--as", "me", "--audit", tmp_path / "audit", stdin=data)
        assert done.returncode == 0 and "hook failed" not in done.err, done.err
        assert not done.out or delivered(json.loads(done.out))

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(feed, noise))


def test_name_can_come_from_the_environment(room):
    Room(room).say("me", "from the first")
    assert hook(room, TOOL, "--as-env", "WHO") is None
    assert delivered(hook(room, TOOL, "--as-env", "WHO", env={"WHO": "twin"})) == ["from the first"]


def test_audit_trail(room, tmp_path):
    audit = tmp_path / "audit"
    huge = {**TOOL, "tool_name": "Write", "tool_input": {"text": "x" * 9999}, "agent_id": "a1"}
    for event in (CLAUDE["SessionStart"], TOOL, huge, CLAUDE["SubagentStop"], CLAUDE["SessionEnd"]):
        hook(room, event)
        assert not audit.exists() or event is not CLAUDE["SessionStart"]
        hook(room, event, "--audit", audit)
    trail = list(Room(audit).hear(None, all=True))
    assert [m.body.split()[0] for m in trail] == ["start:", "tool", "tool", "handover", "end:"]
    assert all(m.fyi and m.speaker == "me" and len(m.body) < 400 for m in trail)
    assert trail[3].body.endswith(CLAUDE["SubagentStop"]["last_assistant_message"])
    place(room, "still delivered")
    done = agenvo("hook", room, "--as", "me", "--audit", "memory://", stdin=json.dumps(TOOL))
    assert "not audited" in done.err and delivered(json.loads(done.out)) == ["still delivered"]


def waker(room):
    return Cursor(Room(room), "me").notes.get("waker")


def test_claude_is_nudged_and_the_turn_that_follows_delivers(room):
    with started(room, STOPS["claude"], "--wake", 60) as idle:
        eventually(lambda: waker(room))
        place(room, "wake up")
        assert (idle.wait(), idle.errors) == (2, [NUDGE + "\n"])
    assert delivered(hook(room, {**CLAUDE["UserPromptSubmit"], "prompt": NUDGE})) == ["wake up"]


@pytest.mark.parametrize("event", ["UserPromptSubmit", "SessionEnd"])
def test_waker_leaves_when_the_agent_is_no_longer_idle(room, event):
    with started(room, STOPS["claude"], "--wake", 600) as idle:
        eventually(lambda: waker(room))
        hook(room, CLAUDE[event])
        assert (idle.wait(), idle.errors) == (0, [])


def test_wakes_are_bounded_until_a_person_types(room):
    with Cursor(Room(room), "me") as cursor:
        cursor.notes["wakes"] = MAX_WAKES - 1
        cursor.save()
    statuses = []
    for prompt in (NUDGE, NUDGE, "a person's words"):
        hook(room, {**CLAUDE["UserPromptSubmit"], "prompt": prompt})
        place(room)
        with started(room, STOPS["claude"], "--wake", 60) as idle:
            statuses.append(idle.wait())
    assert statuses == [2, 0, 2]


@posix
def test_codex_is_nudged_through_its_queue(room, tmp_path):
    (codex := tmp_path / "codex").write_text(
        f"#!{sys.executable}\nimport sys; print(sys.argv[1:], file=open(sys.argv[0] + '.log', 'w'))"
    )
    codex.chmod(0o755)
    assert hook(room, STOPS["codex"], "--wake", 30, env={"PATH": str(tmp_path)}) is None
    place(room, "$(never in a command)")
    log = tmp_path / "codex.log"
    wanted = ["queue", f"--thread={STOPS['codex']['session_id']}", "--message", NUDGE]
    assert eventually(lambda: log.exists() and log.read_text()) == f"{wanted}\n"


def test_quiet_hook_loads_no_heavy_module(room):
    command = [COMMAND[0], "-X", "importtime", COMMAND[1]]
    done = agenvo("hook", room, "--as", "me", stdin=json.dumps(TOOL), command=command)
    loaded = {line.split("|")[-1].strip() for line in done.err.splitlines()}
    assert "agenvo.cursor" in loaded
    assert not loaded & {"subprocess", "hashlib", "dataclasses", "agenvo.briefing"}
