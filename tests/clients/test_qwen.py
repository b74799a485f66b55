"""What is peculiar to Qwen Code."""

import json
import shutil
import time

import pytest
from support import eventually, everything

from agenvo import Room


def configure(client, **sections):
    settings = json.loads((client.home / ".qwen/settings.json").read_text())
    client.write(".qwen/settings.json", {**settings, **sections})


@pytest.mark.parametrize("how", ["now", "release_1"])
@pytest.mark.parametrize("name", [None, "q"])
def test_qwen_never_speaks_or_hears_as_claude(start, room, monkeypatch, how, name):
    client = start("qwen", name=name)
    if how == "now":
        client.agenvo("connect", "claude", room, "--as", "w")
    else:
        client.connect_as_release_1_did("claude", room)
    monkeypatch.setattr(client.way, "headless", ("qwen", "--yolo"))  # approves .mcp.json
    Room(room).say("lead", "." * 50 + "FOR-CLAUDE", to="w")
    client.ask(("mcp__agenvo__hear", {}), ("mcp__agenvo__say", {"body": "hello"}), "done")
    assert len(client.model.requests) == 3 and not client.saw("FOR-CLAUDE")
    assert [each.speaker for each in Room(room).hear("lead")] == ([name] if name else [])
    claude = start("claude", name="w" if how == "now" else None)
    claude.ask()
    assert claude.saw("FOR-CLAUDE")


def test_qwen_shows_no_warning_in_an_unconnected_directory(start, tmp_path):
    client = start("qwen")
    client.project = tmp_path / "other"
    client.project.mkdir()
    assert "agenvo" not in client.ask().stderr
    terminal = client.terminal()
    terminal.ask()
    assert "MCP" not in terminal.screen() and "agenvo" not in terminal.screen()
    assert not client.saw("mcp__agenvo") and not client.saw("[agenvo]")


def test_qwen_is_woken_whenever_it_is_idle(start, call):
    client = start("qwen")
    terminal = client.terminal()

    def woken(marker):
        before = len(client.model.requests)
        assert call(marker) == ""
        client.seen(marker, 12)
        time.sleep(2)
        assert len(client.model.requests) == before + 2  # the nudge, and then its page

    woken("BEFORE-ANY-PROMPT")
    terminal.type("/clear")
    time.sleep(3)
    woken("AFTER-CLEAR")
    terminal.interrupt(start=lambda: terminal.type("Begin."))
    woken("AFTER-ESC")
    terminal.quit()
    client.terminal("--continue")
    woken("AFTER-RESUME")


def test_qwen_is_not_woken_again_for_a_nudge_that_its_person_interrupted(start, call):
    client = start("qwen")
    terminal = client.terminal()
    client.model.script = [client.way.shell("tail -f /dev/null")]
    call("JOB")
    eventually(lambda: any("tail -f" in line for line in client.processes().values()), 30)
    terminal.press("Escape")
    time.sleep(4)
    assert "was interrupted" in call("LATER") and len(client.model.requests) == 1
    terminal.ask()
    assert client.saw("JOB") and client.saw("LATER")


def test_qwen_is_nudged_once_though_its_model_is_slow(start, call):
    client = start("qwen")
    client.terminal()
    client.model.script = [lambda: (time.sleep(18), "thinking")[1]]
    call("JOB")
    client.seen("JOB", 40)
    time.sleep(3)
    assert len(client.model.requests) == 2


@pytest.mark.parametrize(
    "agents", [{"crossSessionInbound": "hold"}, {"crossSessionMessaging": False}]
)
def test_sender_is_told_when_qwen_takes_no_messages(start, call, agents):
    client = start("qwen")
    configure(client, agents=agents)
    terminal = client.terminal()
    terminal.ask()
    assert "is idle and can't be woken" in call("JOB")
    terminal.ask()
    assert client.saw("JOB") and not client.saw("calls on you. If it is not shown")


def test_qwens_memory_agent_uses_nothing_up(start, room):
    client = start("qwen", "--no-wake")
    configure(client, memory={})

    def step(request):
        if "memory extraction subagent" in request and not everything(room):
            Room(room).say("lead", "JOB", to="w")
            return "glob", {"pattern": "*"}
        return "done"

    client.model.usually = step
    terminal = client.terminal()
    terminal.ask()
    (event,) = eventually(lambda: client.events("PostToolUse"), 30)
    time.sleep(2)
    assert "agent_id" not in event and not client.saw("JOB")
    terminal.ask(prompt="AFTERWARDS")
    assert "AFTERWARDS" in client.seen("JOB")


def test_qwen_is_woken_past_its_own_cap_which_tools_do_not_reset(start, call):
    client = start("qwen")
    configure(client, stopHookBlockingCap=2)
    client.terminal().ask(
        lambda: (call("FIRST"), "one")[1],
        client.way.shell("true"),
        lambda: (call("SECOND"), "two")[1],
    )
    page = client.seen("SECOND").rpartition("other speakers' words")[2]
    assert "SECOND" in page and "repeat" not in page.partition("End of messages")[0]


def test_qwen_gets_a_page_again_that_it_cut_from_a_tools_result(start, call):
    client = start("qwen")
    configure(client, tools={"truncateToolOutputThreshold": 500})
    body = "." * 2500 + "MIDDLE" + "." * 2500
    client.ask(lambda: (call(body), ("hear", {}))[1], "done")
    messages = json.loads(client.model.requests[-1])["messages"]
    assert [each["role"] for each in messages if "MIDDLE" in str(each)] == ["user"]


def test_qwen_tells_its_person_that_the_room_has_gone(start, call, room):
    client = start("qwen")
    call("JOB")
    client.ask()
    shutil.rmtree(room)
    assert "no messages can be delivered" in client.ask().stderr
    assert not client.saw("no messages can be delivered")
