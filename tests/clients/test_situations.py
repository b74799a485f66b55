"""Everyday situations in which a message must still reach the model, with the real clients."""

import json
import re
import shlex
import sys
import time

import pytest
from client import KINDS
from model import FAIL
from sessions import state_of
from support import COMMAND, Running, eventually, everything

from agenvo import Room
from agenvo.clients import WAKE_SECONDS

every_client = pytest.mark.parametrize("kind", list(KINDS))
wakeable = pytest.mark.parametrize("kind", [kind for kind in KINDS if KINDS[kind].wakeable])


def long(value):
    """A second form of a case, for which CI has no time."""
    return pytest.param(value, marks=pytest.mark.long)


def entries(request, marker):
    """Return the text around each mention, without the client's layers of escaping."""
    return re.findall(r'\{"id":[^{}]*?' + marker, request.replace("\\", "").replace("&quot;", '"'))


def reaches(client, terminal, marker):
    """Return the first request with the marker: by a wake, or else at the next prompt."""
    if not client.way.wakeable:
        terminal.ask()
    request = client.seen(marker)
    time.sleep(1.5)
    return request


def new_conversation(client, terminal):
    terminal.type(client.way.clear)
    time.sleep(3)


@every_client
def test_second_terminal_takes_nothing_is_told_and_can_take_over(start, call, kind):
    client = start(kind)
    first = client.terminal()
    first.ask(prompt="FIRST-TERMINAL")
    second = client.terminal()
    second.ask(prompt="SECOND-TERMINAL")
    second.shows("another session is 'w'")
    second.ask(lambda: (call("JOB-ONE"), ("hear", {}))[1], "done")
    assert "FIRST-TERMINAL" in reaches(client, first, "JOB-ONE")
    assert not any("JOB-ONE" in r for r in client.model.requests if "SECOND-TERMINAL" in r)
    second.ask(("join", {}), "done")
    call("JOB-TWO")
    assert "SECOND-TERMINAL" in reaches(client, second, "JOB-TWO")
    first.ask()
    first.shows("another session is 'w'")
    assert "JOB-TWO" not in client.model.requests[-1]


@every_client
def test_second_terminal_can_choose_another_name(start, call, room, kind):
    client = start(kind)
    first = client.terminal()
    first.ask(prompt="FIRST-TERMINAL")
    second = client.terminal()
    script = ("join", {"name": "helper"}), ("say", {"body": "hello"}), "done"
    second.ask(*script, prompt="SECOND-TERMINAL")
    assert Room(room).who()[0]["speaker"] == "helper"
    Room(room).say("lead", "." * 50 + "FOR-HELPER", to="helper")
    assert "SECOND-TERMINAL" in reaches(client, second, "FOR-HELPER")
    call("." * 50 + "FOR-W")
    assert "FIRST-TERMINAL" in reaches(client, first, "FOR-W")


@every_client
def test_opening_and_closing_without_a_prompt_uses_nothing_up(start, call, kind):
    client = start(kind, "--no-wake")
    assert "no session" in call("KEPT")
    client.terminal().quit()
    assert not client.model.requests
    client.ask()
    assert len(entries(client.model.requests[0], "KEPT")) == 1


@every_client
@pytest.mark.parametrize("when", ["prompt", "tool"])
def test_interrupted_turn_is_offered_again(start, call, kind, when):
    client = start(kind, "--no-wake")
    terminal = client.terminal()
    if when == "prompt":
        call("JOB")
    script = [lambda: (call("JOB"), ("who", {}))[1]] if when == "tool" else []
    terminal.interrupt(*script, start=lambda: terminal.type("Begin."))
    assert "JOB" in client.model.requests[-1] and not client.stops()
    terminal.ask()
    assert '"repeat":true' in entries(client.model.requests[-1], "JOB")[-1]
    terminal.ask()
    assert len({len(entries(request, "JOB")) for request in client.model.requests[-2:]}) == 1


@wakeable
def test_failed_turn_is_tried_again_unasked(start, call, kind):
    client = start(kind)
    client.terminal().ask()
    client.model.script = list(client.way.nudged)
    client.model.usually = lambda _: FAIL
    call("JOB")
    client.seen("JOB")
    time.sleep(1)
    client.model.script = list(client.way.nudged)
    client.model.usually = lambda _: "finished"
    eventually(lambda: client.stops() == 2, 60)
    assert '"repeat":true' in entries(client.model.requests[-1], "JOB")[-1]


def test_gemini_turn_that_fails_after_it_has_spoken_confirms_nothing(start, call):
    client = start("gemini")
    terminal = client.terminal()
    terminal.ask(lambda: (call("JOB"), "an answer")[1], FAIL)
    assert client.events("AfterAgent")[-1]["prompt_response"] == "an answer"
    terminal.ask()
    assert '"repeat":true' in entries(client.model.requests[-1], "JOB")[-1]


@every_client
def test_killed_client_frees_the_name_and_its_turn_is_offered_again(start, call, kind):
    client = start(kind)
    terminal = client.terminal()
    terminal.ask()
    client.model.script = list(client.way.nudged)
    client.model.script.append(lambda: (terminal.kill(), time.sleep(1), "too late")[2])
    call("JOB")
    if not client.way.wakeable:
        terminal.type("Go on.")
    eventually(lambda: terminal.pid not in client.processes())
    eventually(lambda: not any(" hook " in line for line in client.processes().values()), 10)
    assert "no session" in call("LATER")
    time.sleep(2)
    client.ask()
    request = client.model.requests[-1]
    assert '"repeat":true' in entries(request, "JOB")[0] and entries(request, "LATER")


def test_claude_is_woken_whenever_it_is_idle(start, call):
    client = start("claude")
    terminal = client.terminal()

    def woken(marker):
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
    client.terminal().quit()
    woken("AFTER-ANOTHER-SESSION")
    terminal.quit()
    client.terminal("--continue")
    woken("AFTER-RESUME")


def test_codex_is_woken_or_the_sender_is_told(start, call):
    client = start("codex")
    terminal = client.terminal()
    assert "can be woken; the message waits" in call("BEFORE-ANY-PROMPT")
    terminal.ask()
    assert client.saw("BEFORE-ANY-PROMPT")
    client.ask()
    assert call("AFTER-A-ONE-OFF") == "" and client.seen("AFTER-A-ONE-OFF")
    time.sleep(2)
    terminal.interrupt(start=lambda: terminal.type("Begin."))
    assert "can't be woken" in call("AFTER-ESC")
    terminal.ask()
    assert client.saw("AFTER-ESC")
    terminal.quit()
    client.terminal("resume", "--last").ask()
    assert call("AFTER-RESUME") == "" and client.seen("AFTER-RESUME")


def test_sender_is_told_that_gemini_cannot_be_woken(start, call, room):
    client = start("gemini")
    terminal = client.terminal()
    eventually(lambda: state_of(room, "w").sessions)  # it shows its prompt before its hooks run
    assert "is idle and can't be woken" in call("JOB")
    terminal.ask()
    assert client.saw("JOB")


@wakeable
def test_second_terminal_is_woken_once_the_first_has_gone(start, call, kind):
    client = start(kind)
    first = client.terminal()
    first.ask()
    client.terminal().ask(prompt="SECOND-TERMINAL")
    first.kill()
    assert call("JOB") == "" and "SECOND-TERMINAL" in client.seen("JOB")


def test_message_in_a_long_step_starts_no_further_turn(start, call):
    client = start("claude")
    step = client.way.shell("sleep 4")
    client.terminal().ask(lambda: (call("MEANWHILE"), step)[1], "done")
    time.sleep(3)
    assert [len(entries(request, "MEANWHILE")) for request in client.model.requests] == [0, 1]


@every_client
@pytest.mark.parametrize("pause", [0, long(0.3)])
def test_fifteen_jobs_in_a_row_are_all_done(start, call, kind, pause):
    """With no tool and hardly a pause, which is when Claude Code's own limits are tightest."""
    client = start(kind, *([] if KINDS[kind].wakeable else ["--wait", 30]))
    client.terminal().type("Begin.")
    eventually(lambda: client.model.requests, 30)
    for number in range(15 if pause else 20):
        time.sleep(pause)
        call(f"JOB-{number}.")
        client.seen(f"JOB-{number}.")
    assert '"repeat"' not in "".join(entries(client.model.requests[-1], "JOB"))


@wakeable
def test_waker_does_not_expire_overnight(start, call, kind):
    client = start(kind)
    client.terminal().ask()
    assert WAKE_SECONDS > 30 * 24 * 3600
    if kind == "claude":
        settings = json.loads((client.home / ".claude/settings.json").read_text())
        assert settings["hooks"]["Stop"][-1]["hooks"][-1]["timeout"] > WAKE_SECONDS
    call("JOB")
    client.seen("JOB")


@every_client
@pytest.mark.parametrize("how", ["clear", "compact", long("restart")])
def test_agent_that_forgot_is_reminded_of_its_name_and_its_open_task(start, call, room, kind, how):
    client = start(kind, "--no-wake")
    terminal = client.terminal()
    call("ANSWERED")
    terminal.ask(("say", {"body": "done"}), "ok")
    call("OPEN-TASK")
    terminal.ask()
    if how == "clear":
        new_conversation(client, terminal)
    elif how == "compact":
        terminal.type(client.way.compact)
        time.sleep(5)
    else:
        terminal.quit()
        terminal = client.terminal()
    terminal.ask(prompt="AFTERWARDS")
    request = client.model.requests[-1]
    page = request.rpartition("[agenvo] You are")[2].partition("[agenvo] End")[0]
    assert '"unanswered":true' in entries(page, "OPEN-TASK")[0] and "ANSWERED" not in page
    assert page.replace("\\", "").startswith(' "w"')


def test_codex_new_hands_the_name_to_the_visible_session(start, call):
    client = start("codex")
    terminal = client.terminal()
    terminal.ask(prompt="OLD-THREAD")
    new_conversation(client, terminal)
    call("BEFORE-ITS-PROMPT")  # nothing tells of /new yet, so this may go off screen
    time.sleep(3)
    terminal.ask(prompt="NEW-THREAD")
    assert entries(client.model.requests[-1], "BEFORE-ITS-PROMPT")
    call("AFTER-ITS-PROMPT")
    request = client.seen("AFTER-ITS-PROMPT")
    assert "NEW-THREAD" in request and "OLD-THREAD" not in request


def test_codex_new_beside_another_terminal_is_made_good_when_the_old_thread_ends(start, room):
    client = start("codex")
    terminal = client.terminal()
    terminal.ask(prompt="OLD-THREAD")
    client.terminal()
    new_conversation(client, terminal)
    terminal.ask(prompt="NEW-THREAD")
    Room(room).say("lead", "JOB")
    eventually(lambda: any("JOB" in r and "NEW-THREAD" in r for r in client.model.requests), 90)


def test_codex_that_was_quit_is_not_woken_off_screen(start, call):
    client = start("codex")
    terminal = client.terminal()
    terminal.ask(prompt="OLD-THREAD")
    terminal.quit()
    assert "no session" in call("JOB")
    client.terminal().ask(prompt="NEW-THREAD")
    assert "OLD-THREAD" not in client.seen("JOB") and len(client.model.requests) == 2


def test_codex_keeps_a_chosen_name_through_new(start, room):
    client = start("codex")
    terminal = client.terminal()
    terminal.ask(("join", {"name": "helper"}), "done", prompt="OLD-THREAD")
    new_conversation(client, terminal)
    terminal.ask(("say", {"body": "hello"}), "done", prompt="NEW-THREAD")
    assert Room(room).who()[0]["speaker"] == "helper"
    Room(room).say("lead", "JOB", to="helper")
    assert "OLD-THREAD" not in client.seen("JOB")


def test_gemini_whose_wait_was_cancelled_is_known_to_be_idle(start, call):
    client = start("gemini", "--wait", 600)
    terminal = client.terminal()
    terminal.ask()
    terminal.press("Escape")
    time.sleep(2)
    assert "is idle and can't be woken" in call("JOB")
    terminal.ask()
    assert '"repeat"' not in entries(client.model.requests[-1], "JOB")[0]


def test_sender_is_told_when_claude_has_a_dialog_open(start, call):
    client = start("claude")
    terminal = client.terminal()
    terminal.type("/model")
    time.sleep(2)
    assert "dialog open" in call("JOB")
    terminal.press("Escape")
    client.seen("JOB")


@every_client
def test_running_session_takes_the_connection_that_replaced_its_own(start, call, room, kind):
    client = start(kind)
    terminal = client.terminal()
    terminal.ask()
    connect = "connect", client.way.name
    assert "session(s)" not in client.agenvo(*connect, room, "--as", "w", "--max-turns", 9).out
    assert "1 running" in client.agenvo(*connect, f"{room}2", "--as", "w").out
    assert "no session" in call("JOB")
    terminal.ask(("say", {"body": "from the new seat"}), "done")
    assert (everything(room), everything(f"{room}2")) == (["JOB"], ["from the new seat"])
    Room(f"{room}2").say("lead", "LATER")
    assert "JOB" not in reaches(client, terminal, "LATER")


@pytest.mark.parametrize("kind", [kind for kind in KINDS if KINDS[kind].subagent()])
@pytest.mark.parametrize("tool", ["hear", long("who"), "shell"])
def test_parent_gets_what_came_during_a_subagent(start, call, room, kind, tool):
    client = start(kind)
    command = shlex.join([*COMMAND, "hear", str(room), "--as", "w", "--inbox"])
    step = client.way.shell(command) if tool == "shell" else (tool, {})
    client.ask(*client.way.subagent(lambda: (call("FOR-PARENT"), step)[1]), prompt="PARENT-PROMPT")
    assert "PARENT-PROMPT" in client.model.requests[-1]
    assert len(entries(client.model.requests[-1], "FOR-PARENT")) == 1
    assert ("FOR-PARENT" in client.model.requests[2]) == (tool != "who")


def test_parent_gets_what_a_codex_subagent_heard(start, call):
    client = start("codex")

    def step(request):
        outputs = [i for i in json.loads(request)["input"] if i["type"] == "function_call_output"]
        if "PARENT-PROMPT" not in request:
            return "handed over" if outputs else (call("FOR-PARENT"), ("hear", {}))[1]
        if not outputs:
            return "multi_agent_v1.spawn_agent", {"message": "SUB-TASK"}
        eventually(lambda: client.events("SubagentStop"))
        return "done"

    client.model.usually = step
    client.ask(prompt="PARENT-PROMPT")
    heard = {"PARENT-PROMPT" in r for r in client.model.requests if entries(r, "FOR-PARENT")}
    assert heard == {True, False}


@every_client
def test_message_arrives_though_a_tool_fails(start, call, kind):
    client = start(kind)
    failing = (
        ("read_file", {"file_path": "missing"}) if kind == "gemini" else client.way.shell("exit 3")
    )
    client.ask(lambda: (call("JOB"), failing)[1], "done")
    assert entries(client.model.requests[-1], "JOB")


@every_client
def test_shell_loop_shares_the_inbox(start, call, room, kind):
    client = start(kind)
    step = client.way.shell(shlex.join([*COMMAND, "hear", str(room), "--as", "w", "--inbox"]))
    client.ask(lambda: (call("ONCE"), step)[1], "done")
    client.ask()
    assert [len(entries(request, "ONCE")) for request in client.model.requests[:2]] == [0, 1]
    assert len(client.model.requests) == 3
    assert '"repeat"' not in "".join(entries(client.model.requests[2], "ONCE"))


@every_client
@pytest.mark.parametrize("name", ["checker", long("w")])
def test_runners_child_has_the_runners_name_in_every_door(start, room, kind, name):
    client = start(kind)
    padding = "." * 50  # what is for others is shown only in part
    if name != "w":
        Room(room).say("lead", padding + "FOR-W", to="w")
    Room(room).say("lead", "QUESTION", to=name)
    client.model.script = [
        lambda: (Room(room).say("lead", "MORE", to=name), ("hear", {}))[1],
        ("say", {"body": "by tool", "fyi": True}),
        "the answer",
    ]
    client.agenvo("run", room, "--as", name, "--once", "--", *client.way.headless)
    request = client.model.requests[-1]
    assert len(entries(request, "QUESTION")) == len(entries(request, "MORE")) == 1
    assert "FOR-W" not in request
    said = [(each.speaker, each.body) for each in Room(room).hear("lead")]
    assert said == [(name, "by tool"), (name, "the answer")]
    if name != "w":
        client.ask()
        assert client.saw("FOR-W")


@every_client
def test_agents_that_thank_each_other_stop_and_the_room_is_told(start, room, kind):
    client = start(kind, *([] if KINDS[kind].wakeable else ["--wait", 30]))

    def step(request):
        count = len(client.model.requests)
        if request.rfind("Thanks") > request.rfind("welcome!"):
            return f"ok {count}"
        return "say", {"body": f"Thanks {count}", "to": ["other"]}

    client.model.usually = step
    client.terminal().type("Begin.")
    other = [sys.executable, "-c", "print('You are welcome!')"]
    with Running("run", room, "--as", "other", "--", *other):
        eventually(lambda: any("has stopped answering" in b for b in everything(room)), 90)
        time.sleep(3)
        count = len(everything(room))
        time.sleep(3)
    assert 15 < count == len(everything(room)) < 26


@wakeable
def test_sender_is_not_told_that_it_sleeps_after_a_failed_turn(start, call, kind):
    client = start(kind)
    terminal = client.terminal()
    terminal.ask()
    client.model.usually = lambda _: FAIL
    terminal.type("FAILING")
    client.seen("FAILING")
    time.sleep(5)
    client.model.usually = lambda _: "finished"
    assert "can't be woken" not in call("JOB") and client.seen("JOB")
