"""What is peculiar to OpenCode 1 and 2."""

import json
import time

import pytest
from support import eventually
from test_situations import entries, new_conversation

from agenvo import Room

both = pytest.mark.parametrize("kind", ["opencode", "opencode2"])


def configure(client, **more):
    name = ".config/opencode/opencode.json"
    client.write(name, {**json.loads((client.home / name).read_text()), **more})


def through_service(client, monkeypatch):
    monkeypatch.setattr(client.way, "headless", ("opencode2", "run"))


@both
def test_it_is_woken_after_esc_and_in_the_conversation_that_was_prompted_last(start, call, kind):
    client = start(kind)
    terminal = client.terminal()
    terminal.interrupt(start=lambda: terminal.type("OLD-THREAD"))
    assert call("AFTER-ESC") == "" and client.seen("AFTER-ESC")
    time.sleep(2)
    new_conversation(client, terminal)
    terminal.ask(prompt="NEW-THREAD")
    assert call("AFTER-NEW") == "" and "OLD-THREAD" not in client.seen("AFTER-NEW")
    time.sleep(2)
    terminal.quit()
    client.terminal("--continue").ask()
    assert call("AFTER-RESUME") == "" and "NEW-THREAD" in client.seen("AFTER-RESUME")


@both
def test_turn_that_a_refused_tool_ends_confirms_nothing(start, call, kind):
    client = start(kind, "--no-wake")
    configure(client, permission={"bash": "ask"})
    terminal = client.terminal()
    call("JOB")
    client.model.script = [client.way.shell("touch file")]
    terminal.type("Begin.")
    terminal.shows("Permission required")
    terminal.press("Escape")
    time.sleep(2)
    terminal.ask()
    assert '"repeat":true' in entries(client.model.requests[-1], "JOB")[-1]


@both
def test_fyi_during_the_answer_costs_no_step(start, room, kind):
    client = start(kind)
    client.ask(lambda: (Room(room).say("lead", "NEWS", fyi=True), "done")[1])
    client.ask()
    assert ["NEWS" in request for request in client.model.requests] == [False, True]


def test_nudge_and_page_keep_the_agent_that_the_person_chose(start, call):
    client = start("opencode")
    configure(client, agent={"careful": {"mode": "primary", "prompt": "CAREFUL-AGENT"}})
    client.terminal("--agent", "careful").ask()
    client.model.script = [lambda: (call("IN-TURN"), ("who", {}))[1]]
    call("JOB")
    client.seen("IN-TURN")
    assert ["CAREFUL-AGENT" in request for request in client.model.requests] == [True] * 3


def test_conversation_whose_terminal_was_closed_is_not_woken(start, call):
    client = start("opencode2")
    terminal = client.terminal()
    terminal.ask(prompt="OLD-THREAD")
    terminal.quit()
    assert "no session" in call("JOB")
    client.terminal().ask(prompt="NEW-THREAD")
    assert "OLD-THREAD" not in client.seen("JOB") and len(client.model.requests) == 2


def test_run_in_the_service_frees_the_name_though_a_terminal_is_open(start, call, monkeypatch):
    client = start("opencode2")
    through_service(client, monkeypatch)
    client.terminal()
    call("FIRST")
    client.ask()
    assert client.saw("FIRST") and "no session" in call("SECOND")


def test_service_does_not_keep_the_name_of_whoever_started_it(start, room, monkeypatch):
    client = start("opencode2")
    through_service(client, monkeypatch)
    client.env["AGENVO_AS"] = "twin"
    client.ask()
    del client.env["AGENVO_AS"]
    client.ask(("say", {"body": "hi"}))
    assert [each["speaker"] for each in Room(room).who()] == ["w"]


def test_checkout_can_be_connected_while_the_service_runs(start, room, tmp_path, monkeypatch):
    client = start("opencode2")
    through_service(client, monkeypatch)
    client.project = tmp_path / "other"
    client.project.mkdir()
    client.ask()
    assert "agenvo_say" not in client.model.requests[0]
    client.agenvo("connect", "opencode", room, "--as", "late")
    client.ask(("say", {"body": "hi"}))
    assert [each["speaker"] for each in Room(room).who()] == ["late"]


def test_it_is_woken_after_the_service_has_unloaded_the_project(start, call):
    client = start("opencode2")
    configure(client, experimental={"location_idle_timeout": "5 seconds"})
    client.terminal().ask()

    def serves():
        return any(" mcp " in line for line in client.processes().values())

    assert serves()
    eventually(lambda: not serves(), 150)  # it looks once a minute
    for marker in ("FIRST", "SECOND"):
        assert call(marker) == "" and "agenvo_say" in client.seen(marker)
        time.sleep(2)
    assert '"repeat"' not in "".join(entries(client.model.requests[-1], "FIRST"))
