"""What is peculiar to Copilot CLI."""

import json
import time

import pytest
from model import FAIL
from support import eventually, everything
from test_situations import entries, new_conversation

from agenvo import Room


@pytest.fixture
def plain(start):
    """A client as it is installed, with no experimental features, and so with no extension."""
    client = start("copilot")
    client.write(".copilot/settings.json", {})
    return client


@pytest.mark.parametrize("release", ["1.0.0", "this"])
@pytest.mark.parametrize("name", [None, "pilot"])
def test_copilot_neither_speaks_nor_hears_nor_waits_as_claude(start, room, release, name):
    client = start("copilot", name=name)
    if release == "this":
        client.agenvo("connect", "claude", room, "--as", "w")
    else:
        client.connect_as_release_1_did("claude", room)
    client.ask()  # with nothing to say, Claude's waker would hold this turn for hours
    Room(room).say("lead", "." * 50 + "FOR-CLAUDE", to="w")
    client.ask(("hear", {}), ("say", {"body": "hello"}), "done")
    assert not client.saw("FOR-CLAUDE")
    assert [each.speaker for each in Room(room).hear("lead")] == ([name] if name else [])
    assert "FOR-CLAUDE" in client.agenvo("hear", room, "--as", "w", "--inbox").out


def test_copilot_is_woken_whenever_it_is_idle(start, call):
    client = start("copilot")
    terminal = client.terminal()

    def woken(marker):
        time.sleep(2)
        before = len(client.model.requests)
        assert call(marker) == ""
        client.seen(marker, 10)
        time.sleep(2)
        assert len(client.model.requests) == before + 1

    woken("BEFORE-ANY-PROMPT")
    new_conversation(client, terminal)
    woken("AFTER-CLEAR")
    terminal.interrupt(start=lambda: terminal.type("Begin."))
    woken("AFTER-ESC")
    client.ask()
    woken("AFTER-A-ONE-OFF")
    terminal.press("-l", "HALF-TYPED")
    woken("WHILE-TYPING")
    assert "HALF-TYPED" in terminal.screen() and not client.saw("HALF-TYPED")
    terminal.press("C-u")
    terminal.quit()
    client.terminal("--continue")
    woken("AFTER-RESUME")


def test_copilot_stays_stopped_by_esc_and_its_next_wake_has_the_message(start, call):
    client = start("copilot")
    terminal = client.terminal()
    terminal.ask()
    terminal.interrupt(start=lambda: call("JOB"))
    time.sleep(3)
    assert len(client.model.requests) == 2
    call("LATER")
    assert '"repeat":true' in entries(client.seen("LATER"), "JOB")[-1]


def test_copilot_new_hands_the_name_to_the_visible_conversation(start, call):
    client = start("copilot")
    terminal = client.terminal()
    client.model.script = [client.way.shell("sleep 8")]
    terminal.type("OLD-THREAD")
    client.seen("OLD-THREAD")
    terminal.type("/new")
    time.sleep(3)
    call("DURING-ITS-TURN")
    client.seen("DURING-ITS-TURN")
    eventually(lambda: client.stops() == 2, 30)
    time.sleep(1)
    call("AFTER-ITS-TURN")
    client.seen("AFTER-ITS-TURN")
    assert not any("-ITS-TURN" in r for r in client.model.requests if "OLD-THREAD" in r)


def test_plain_copilot_cannot_be_woken_and_loses_nothing_to_esc_or_a_failure(plain, call):
    terminal = plain.terminal()
    terminal.ask()
    assert "is idle and can't be woken" in call("INTERRUPTED")
    terminal.interrupt(start=lambda: terminal.type("Begin."))
    terminal.ask()
    assert '"repeat":true' in entries(plain.model.requests[-1], "INTERRUPTED")[-1]
    call("FAILED")
    plain.model.script = [FAIL]
    terminal.type("Begin.")
    eventually(lambda: plain.events("ErrorOccurred"))
    time.sleep(1)
    assert "can't be woken" in call("LATER")
    terminal.ask()
    assert '"repeat":true' in entries(plain.model.requests[-1], "FAILED")[-1]


def test_plain_copilot_keeps_a_chosen_name_through_clear(plain, room):
    terminal = plain.terminal()
    terminal.ask(("join", {"name": "helper"}), "done")
    new_conversation(plain, terminal)
    Room(room).say("lead", "." * 50 + "JOB", to="helper")
    terminal.ask(("say", {"body": "hello"}), "done")
    assert plain.saw("JOB") and [each.speaker for each in Room(room).hear("lead")] == ["helper"]


def test_copilots_limit_on_blocks_holds_through_tools(plain, call):
    def job(number):
        return lambda: (call(f"JOB-{number}."), "done")[1]

    plain.ask(*(step for n in range(9) for step in (plain.way.shell("true"), job(n))))
    assert plain.saw("JOB-7.") and not plain.saw("JOB-8.")
    plain.ask()
    assert '"repeat"' not in entries(plain.model.requests[-1], "JOB-8.")[0]


def test_copilot_is_woken_for_what_came_as_autopilot_completed_its_task(start, call):
    client = start("copilot")
    terminal = client.terminal("--autopilot", "--allow-all")
    complete = "task_complete", {"summary": "done"}
    terminal.ask(lambda: (call("JOB"), complete)[1], complete)
    (entry,) = entries(client.model.requests[1], "JOB")
    assert '"repeat"' not in entry


def test_copilot_shows_a_notice_and_delivers_in_one_answer(plain, call):
    first, second = plain.terminal(), plain.terminal()
    first.ask()
    second.ask()
    first.quit()
    call("JOB")
    second.ask()
    second.shows("this session is now 'w'", 5)
    assert plain.saw("JOB") and not plain.saw("this session is now")


@pytest.mark.parametrize("event", ["UserPromptSubmit", "Stop"])
def test_copilot_hears_though_another_hooks_answer_displaces_ours(plain, call, event):
    answer = {"additionalContext": "THEIRS"}
    if event == "Stop":
        answer = {"decision": "block", "reason": "THEIRS"}
    once = f"mkdir once 2>/dev/null && echo '{json.dumps(answer)}' || true"
    hooks = {event: [{"type": "command", "command": once}]}
    (plain.project / ".github/hooks").mkdir(parents=True)
    (plain.project / ".github/hooks/theirs.json").write_text(json.dumps({"hooks": hooks}))
    if event == "Stop":
        plain.ask(lambda: (call("JOB"), "done")[1])
    else:
        call("JOB")
        plain.ask()
    assert plain.saw("THEIRS") and len(entries(plain.model.requests[-1], "JOB")) == 1


def test_copilot_gets_no_repeat_when_its_person_steers(plain, call):
    terminal = plain.terminal()
    call("JOB")
    terminal.ask(lambda: (terminal.type("STEER"), time.sleep(1), ("who", {}))[2], "done")
    assert plain.saw("STEER") and len(entries(plain.model.requests[-1], "JOB")) == 1


def test_another_program_that_runs_copilots_hooks_gets_nothing(plain, call):
    call("JOB")
    hooks = json.loads((plain.home / ".copilot/hooks/agenvo.json").read_text())["hooks"]
    event = json.dumps({"hook_event_name": "UserPromptSubmit", "session_id": "s", "prompt": "Go."})
    command = f"echo '{event}' | {hooks['UserPromptSubmit'][0]['command']}"
    assert plain.agenvo(command=["sh", "-c", command]).out == ""
    assert "JOB" in plain.agenvo(command=["env", "COPILOT_CLI=1", "sh", "-c", command]).out


def test_its_persons_refusal_of_our_tools_stands(start, room, monkeypatch):
    client = start("copilot")
    client.ask(("say", {"body": "allowed"}))
    monkeypatch.setattr(client.way, "headless", (*client.way.headless, "--deny-tool=agenvo"))
    client.ask(("say", {"body": "denied"}))
    assert everything(room) == ["allowed"]


def test_page_beside_autopilots_last_tool_stays_on_offer(start, call, monkeypatch):
    client = start("copilot")
    monkeypatch.setattr(client.way, "headless", (*client.way.headless, "--autopilot"))
    complete = "task_complete", {"summary": "done"}
    client.ask(lambda: (call("JOB"), [client.way.shell("true"), complete])[1])
    assert not client.saw("JOB")
    client.ask(complete)
    assert '"repeat":true' in entries(client.model.requests[-1], "JOB")[0]


def test_page_that_another_hooks_text_cut_comes_again(start, call):
    client = start("copilot")
    theirs = f"echo '{json.dumps({'additionalContext': 'x' * 9000})}'"
    hooks = json.loads((client.home / ".copilot/hooks/agenvo.json").read_text())
    hooks["hooks"]["PostToolUse"].insert(0, {"type": "command", "command": theirs})
    client.write(".copilot/hooks/agenvo.json", hooks)
    client.ask(lambda: (call("y" * 3000 + "JOB"), client.way.shell("true"))[1], "done")
    assert ["JOB" in request for request in client.model.requests] == [False, False, True]
