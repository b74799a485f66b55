"""The real clients, set up by `agenvo connect`. Run them with tests/clients/run."""

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from client import KINDS
from support import TESTS, eventually, everything

from agenvo import Room
from agenvo.clients import dialect

CLIENTS = list(KINDS)


def after_saying(room, body, step):
    """A step of the model, during which another speaker says something."""

    def take():
        Room(room).say("person", body)
        return step

    return take


@pytest.mark.parametrize("kind", CLIENTS)
def test_messages_reach_the_model_and_its_say_reaches_the_room(start, room, tmp_path, kind):
    client = start(kind, "--audit", tmp_path / "audit")
    (client.project / "secret.txt").write_text("FILE-CONTENT")
    Room(room).say("person", "AT-START")
    client.ask(
        after_saying(room, "AFTER-TOOL", ("say", {"body": "from the model"})),
        after_saying(room, "BY-HEAR", ("hear", {})),
        after_saying(room, "AT-STOP @secret.txt " + "<é>&" * 380, "done"),
    )
    requests = client.model.requests
    assert len(requests) == 4 and "from the model" in everything(room)
    for number, marker in enumerate(["AT-START", "AFTER-TOOL", "BY-HEAR", "AT-STOP"]):
        echoed = (kind, marker) == ("claude", "AT-STOP")  # Claude itself repeats a stop's reason
        assert marker in requests[number] and requests[-1].count(marker) == 1 + echoed
    assert ("agenvo-room" in requests[0]) == bool(dialect(client.way.name).SKILLS)
    assert "FILE-CONTENT" not in requests[-1]
    assert requests[-1].count("[agenvo] End of messages") == 4 + echoed
    assert "truncated" not in requests[-1].split("AT-STOP")[1].split("End of messages")[0]
    trail = [body.split()[0] for body in everything(tmp_path / "audit")]
    assert trail == ["start:", "tool", "tool"] + ["end:"] * client.way.ends_headless
    if os.environ.get("AGENVO_RECORD"):
        record(client, tmp_path)


def record(client, folder):
    """Keep the client's real events for the hook's own tests."""
    path = TESTS / "hook_events.json"
    known = json.loads(path.read_text()) if path.exists() else {}
    events = {event["hook_event_name"]: event for event in reversed(client.events())}
    for event in events.values():
        event.pop("mcp_context", None)  # like the paths, it tells of the machine
        event.update({key: "/transcript.jsonl" for key in event if "transcript_path" in key})
    known[client.kind] = {**known.get(client.kind, {}), **events}
    path.write_text(json.dumps(known, indent=1, sort_keys=True).replace(str(folder), "") + "\n")


@pytest.mark.parametrize("kind", CLIENTS)
def test_limit_on_blocks_ends_the_turn_and_the_next_one_gets_the_rest(start, room, kind):
    client = start(kind, *([] if KINDS[kind].stop_cap else ["--max-turns", 8]))
    cap = client.way.stop_cap or 8
    client.ask(
        *(after_saying(room, f"ROUND-{number}-", f"answer {number}") for number in range(12))
    )
    assert len(client.model.requests) == cap + 1
    assert all(f"ROUND-{number}-" in client.model.requests[-1] for number in range(cap))
    client.ask()
    request = client.model.requests[-1]
    assert f"ROUND-{cap}-" in request and f"ROUND-{cap - 1}-" not in request


def test_subagent_uses_nothing_up_and_its_handover_is_audited(start, room, tmp_path):
    client = start("claude", "--audit", tmp_path / "audit")
    task = {"description": "look", "prompt": "Look.", "run_in_background": False}
    client.ask(("Agent", task), after_saying(room, "FOR-PARENT", ("who", {})), "HANDED-OVER")
    assert ["FOR-PARENT" in request for request in client.model.requests] == [0, 0, 0, 1]
    assert any("handover" in b and "HANDED-OVER" in b for b in everything(tmp_path / "audit"))
    if os.environ.get("AGENVO_RECORD"):
        client.events = lambda every=client.events(): [  # noqa: B008
            event for event in every if event["hook_event_name"] == "SubagentStop"
        ]
        record(client, tmp_path)


def test_two_clients_in_one_project_talk(start, room):
    author, reviewer = start("claude", name="claude"), start("codex", "--wait", 15, name="codex")
    with ThreadPoolExecutor() as pool:
        review = pool.submit(reviewer.ask, "ready", ("say", {"body": "VERDICT", "to": ["claude"]}))
        eventually(lambda: reviewer.model.requests, 60)
        author.ask(("say", {"body": "DRAFT", "to": ["codex"]}), ("hear", {"wait": 60}))
        review.result()
    assert "DRAFT" in reviewer.model.requests[1] and "VERDICT" in author.model.requests[-1]
    assert everything(room) == ["DRAFT", "VERDICT"]


@pytest.mark.parametrize("kind", CLIENTS)
def test_second_agent_of_a_client_has_its_own_name(start, room, kind):
    client = start(kind)
    client.env["AGENVO_AS"] = "twin"
    Room(room).say("w", "FROM-THE-FIRST")
    client.ask(("say", {"body": "hi"}))
    assert "FROM-THE-FIRST" in client.model.requests[0]
    assert Room(room).who()[0]["speaker"] == "twin"


@pytest.mark.parametrize("kind", CLIENTS)
def test_runner_drives_the_client_and_text_stays_text(start, room, kind):
    client = start(kind, name=None)
    (client.project / "secret.txt").write_text("FILE-CONTENT")
    Room(room).say("person", "/help QUESTION @secret.txt please", to=kind)
    client.model.script = ["the answer"]
    client.agenvo("run", room, "--as", kind, "--once", "--", *client.way.headless)
    (request,) = client.model.requests
    assert "QUESTION" in request and "FILE-CONTENT" not in request
    assert everything(room)[1:] == ["the answer"]


@pytest.mark.parametrize("kind", CLIENTS)
def test_call_longer_than_a_page_reaches_the_model_whole(start, room, kind):
    client = start(kind)
    words = [f"<é{number}w>" for number in range(1500)]
    Room(room).say("person", " ".join(words))
    client.ask()
    request = client.model.requests[-1].replace("\\", "")
    missing = [word for word in words if f"{word[2:-1]}u003e" not in request]
    assert len(missing) < len(client.model.requests)  # a page may end inside a word


@pytest.mark.parametrize("kind", ["claude", "codex", "gemini"])
def test_connection_that_release_1_wrote_still_delivers_and_wakes(start, room, kind):
    client = start(kind, name=None)
    client.connect_as_release_1_did(kind, room)
    terminal = client.terminal()
    terminal.ask(after_saying(room, "BY-HEAR", ("hear", {})), "done")
    for marker in ("LATER-ONE", "LATER-TWO"):
        Room(room).say("person", marker)
        if kind == "gemini":
            terminal.ask()
        assert client.seen(marker).count("BY-HEAR") == 1
        time.sleep(1)
