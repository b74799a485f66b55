"""Who holds a name, and when a message counts as having reached its model."""

import json
import os
import subprocess
import sys
import time

import pytest
from sessions import EVENTS, delivered, entries, state_of, text_of
from support import COMMAND, ROOT, Running, agenvo, bodies, eventually, lines, place, posix

from agenvo import Room
from agenvo.inbox import Inbox, processes
from agenvo.inbox.page import Style
from agenvo.inbox.seat import Seat
from agenvo.inbox.session import Session

pytestmark = posix
every_client = pytest.mark.parametrize("client", EVENTS)


def repeats(output):
    return [entry["body"] for entry in entries(output) if entry.get("repeat")]


def shell_hear(room, *options):
    done = agenvo("hear", room, "--as", "me", "--inbox", *options)
    assert (done.returncode, done.err) == (0, "")
    return done.out


def test_second_session_takes_nothing_until_the_first_has_gone(room, session):
    first, second = session().ready(), session()
    assert "another session is 'me'" in second.start()["systemMessage"]
    place(room, "for the first")
    assert [second.prompt(), second.tool(), second.stop()] == [None] * 3
    assert delivered(first.prompt()) == ["for the first"]
    first.kill()
    output = second.prompt()
    assert repeats(output) == ["for the first"] and "now 'me'" in output["systemMessage"]


def test_resuming_the_same_conversation_elsewhere_is_a_second_session(room, session):
    first, again = session().ready(), session()
    again.id = first.id
    place(room, "kept")
    again.start("resume")
    assert again.prompt() is None and again.send("SessionEnd") is None
    assert delivered(first.prompt()) == ["kept"]


def test_clear_keeps_the_name(room, session):
    first, second = session().ready(), session().ready()
    first.start("clear")
    place(room, "kept")
    assert second.prompt() is None and delivered(first.prompt()) == ["kept"]


@every_client
@pytest.mark.parametrize("where", ["prompt", "tool", "stop"])
def test_only_a_good_stop_confirms(room, session, client, where):
    agent = session(client).ready()
    agent.prompt()
    place(room, "job")
    assert delivered(getattr(agent, where)()) == ["job"] and agent.tool() is None
    assert repeats(agent.prompt()) == ["job"]  # the turn before never ended
    assert [agent.stop(), agent.prompt()] == [None, None]
    assert state_of(room).after == lines(agenvo("hear", room, "--all"))[-1]["id"]


def test_stop_of_a_later_turn_does_not_confirm_though_its_prompt_was_missed(room, session):
    agent = session().ready()
    place(room, "job")
    agent.prompt()
    agent.turn = "a later one"
    assert repeats(agent.stop()) == ["job"]


def test_prompt_that_joins_a_turn_repeats_nothing(room, session):
    agent = session().ready()
    place(room, "job")
    agent.prompt()
    assert agent.send("prompt", prompt="and hurry") is None


def test_gemini_stop_is_believed_only_if_the_model_spoke_last(room, session, tmp_path):
    agent, transcript = session("gemini").ready(), tmp_path / "transcript"
    place(room, "job")
    agent.prompt()
    assert agent.stop(prompt_response="[no response text]") is None
    assert repeats(agent.prompt()) == ["job"]
    transcript.write_text('{"type":"gemini"}\n{"type":"error"}\n{"$set":{}}\n')
    assert agent.stop(transcript_path=str(transcript)) is None
    assert repeats(agent.prompt()) == ["job"]


def test_gemini_gets_nothing_with_a_failed_tool_or_in_a_subagent(room, session):
    agent = session("gemini").ready()
    agent.prompt()
    place(room, "job")
    assert agent.tool("read_file", tool_response={"error": {"type": "x"}}) is None
    agent.send("BeforeTool", tool_name="invoke_agent")
    assert agent.tool("read_file") is None
    assert delivered(agent.tool("invoke_agent")) == ["job"]
    assert repeats(agent.tool("invoke_agent")) == ["job"]  # one whose start we were not told of


@pytest.mark.parametrize(
    "fields, pipe, again",
    [
        ({}, "cat", False),
        ({"agent_id": "a1"}, "cat", True),
        (None, "cat", True),
        *(({}, pipe, True) for pipe in ("head -2; seq 999", "grep agenvo; seq 999", "cut -c-150")),
    ],
)
def test_tools_page_counts_only_if_the_session_is_seen_to_get_it(
    room, session, fields, pipe, again
):
    agent = session("codex").ready()
    agent.prompt()
    place(room, job := "job " * 200)
    page = shell_hear(room)
    assert job in page and shell_hear(room) == ""
    page = subprocess.check_output(pipe, shell=True, input=page, text=True)
    heard = []
    if fields is not None:
        heard += delivered(agent.tool("Bash", tool_response=page, **fields))
    assert heard + delivered(agent.stop()) == [job] * again


def test_wait_that_outlives_its_session_takes_nothing(room, session):
    agent = session("codex").ready()
    with Running("hear", room, "--as", "me", "--inbox", "--for-me", "--wait", 30) as orphan:
        place(room, "note", fyi=True)
        eventually(lambda: state_of(room).entries)
        agent.send("SessionEnd")
        place(room, "job")
        assert "no longer" in orphan.line()
    assert delivered(session().prompt()) == ["job", "note"]


def test_client_killed_while_its_page_is_read_confirms_nothing(room, session, monkeypatch):
    agent = session().ready()
    place(room, "job")
    seat = Seat(Inbox(Room(room), "me"), [processes.find(agent.process.pid).name])
    real = Room.fetch
    monkeypatch.setattr(Room, "fetch", lambda *given: agent.kill() or real(*given))
    seat.hear(lambda *_: True, Style(""), 0, False, bool)
    assert repeats(session().prompt()) == ["job"]


def test_shell_with_no_session_confirms_at_once_and_gets_what_a_dead_one_had(room, session):
    agent = session().ready()
    place(room, "job")
    agent.prompt()
    agent.kill()
    assert '"repeat":true' in shell_hear(room) and shell_hear(room) == ""
    assert delivered(session().prompt()) == []


@pytest.mark.parametrize("how", ["clear", "compact", "startup"])
def test_reminder_has_the_name_and_what_is_unanswered(room, session, how):
    agent, talk = session().ready(), Room(room)
    answered, open_task = (talk.say("lead", body, to="me") for body in ("answered", "open"))
    talk.say("lead", "to everyone")
    talk.say("me", "done", reply_to=answered.id)
    talk.say("me", "on it", reply_to=open_task.id, fyi=True)
    agent.prompt(), agent.stop()
    if how == "startup":
        agent.kill()
        agent = session()
    agent.start(how)
    output = agent.prompt()
    assert [(each["body"], each["unanswered"]) for each in entries(output)] == [("open", True)]
    assert 'You are "me"' in text_of(output) and agent.stop() is None and agent.prompt() is None


def test_compaction_in_mid_turn_is_made_good_before_the_stop(room, session):
    agent = session().ready()
    Room(room).say("lead", "open", to="me")
    agent.prompt(), agent.stop(), agent.prompt()
    agent.start("compact")
    assert delivered(agent.stop()) == ["open"] and agent.stop() is None


def test_geminis_silent_compaction_shows_in_its_token_count(room, session, tmp_path):
    agent, transcript = session("gemini").ready(), tmp_path / "transcript"
    Room(room).say("lead", "open", to="me")
    agent.prompt(), agent.stop(), agent.prompt()
    heard = []
    for size in (400_000, 520_000, 150_000, 160_000):
        transcript.write_text(json.dumps({"type": "gemini", "tokens": {"input": size}}))
        heard.append(delivered(agent.tool(transcript_path=str(transcript))))
    assert heard == [[], [], ["open"], []]


def test_plain_cursor_shares_the_file_without_doubling_or_dropping(room, session, tmp_path):
    cursor = tmp_path / "cursor"
    agent = session("claude", "--cursor", cursor).ready()
    notes = [place(room, str(number), fyi=True) and str(number) for number in range(30)]
    assert agent.stop() is None
    assert bodies(agenvo("hear", room, "--as", "me", "--cursor", cursor, "--limit", 5)) == notes[:5]
    assert bodies(agenvo("hear", room, "--as", "me", "--cursor", cursor)) == notes[5:]
    place(room, "by hook")
    assert delivered(agent.prompt()) == ["by hook"]
    assert bodies(agenvo("hear", room, "--as", "me", "--cursor", cursor)) == []
    assert repeats(agent.prompt()) == ["by hook"]


def test_cursor_files_of_release_1_open_whole(room, session, tmp_path):
    first, second = (Room(room).say("lead", body).id for body in ("heard", "unheard"))
    owner = {"version": 1, "room": os.path.realpath(room), "speaker": "me", "after": first}
    notes = {"waker": "00ff", "wakes": 10, "blocks": ["a-session", 3]}
    with open(path := Inbox(Room(room), "me").cursor.path, "w") as file:
        json.dump({**owner, "notes": notes}, file)
    assert delivered(session().prompt()) == ["unheard"]
    with open(path, "w") as file:
        json.dump({**owner, "notes": {"reply": ["kept reply", second, second]}}, file)
    for _ in range(2):
        assert agenvo("run", room, "--as", "me", "--once", "--", "false").returncode == 0
    assert [(m.body, m.reply_to) for m in Room(room).hear("lead")] == [("kept reply", second)]


@pytest.mark.parametrize("has_proc", {processes.HAS_PROC, False})
def test_process_is_known_until_it_ends(monkeypatch, has_proc):
    monkeypatch.setattr(processes, "HAS_PROC", has_proc)
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as child:
        time.sleep(0.1)
        found = processes.find(child.pid)
        assert (found.parent, found.arguments()) == (os.getpid(), ["-c", "input()"])
        assert processes.runs(found.name)
        assert found.name in [each.name for each in processes.called(found.program)]
        assert not processes.runs(found.name.replace("@", "@1", 1))  # its id, reused
        child.kill()
    assert not processes.runs(found.name)


@pytest.mark.skipif(not processes.HAS_PROC, reason="needs /proc")
def test_killed_process_has_ended_though_it_has_yet_to_give_its_memory_back():
    code = "held = b'x' * (500 << 20); print(flush=True); input()"
    with Running("-c", code, command=[sys.executable]) as child:
        child.line()
        name = processes.find(child.process.pid).name
        child.process.kill()
        assert not processes.runs(name)


def test_process_that_is_not_ours_to_see_has_no_directory(mount):
    code = f"from agenvo.inbox.processes import find; print(repr(find({os.getpid()}).directory()))"
    done = agenvo("-c", code, command=[*mount, sys.executable], cwd=ROOT)
    assert done.out == "''\n" and processes.find(os.getpid()).directory() == os.getcwd()


@posix
def test_event_from_a_client_that_has_ended_takes_no_name(room):
    reader, writer = os.pipe()
    os.close(reader)
    event = json.dumps({"hook_event_name": "SessionStart"})
    done = agenvo("hook", room, "--as", "me", "--client", "pi", stdin=event, stdout=writer)
    os.close(writer)
    assert done.err == ""
    assert state_of(room).sessions == []


def test_session_that_cannot_be_watched_gives_way_to_one_that_can(room, session):
    with Inbox(Room(room), "me") as state:
        state.admit(Session(client="pi"))
    agent = session().ready()
    place(room, "job")
    assert delivered(agent.prompt()) == ["job"]


@pytest.mark.skipif(not processes.HAS_PROC, reason="needs /proc")
def test_event_from_a_client_that_is_ending_takes_no_name(room):
    """Its first thread has ended, and another still has the hook's output open."""
    client = (
        "import ctypes, os, subprocess, sys, threading, time\n"
        "def hook():\n"
        "    while open(f'/proc/{os.getpid()}/stat').read().split()[2] != 'Z': time.sleep(0.01)\n"
        "    os._exit(subprocess.run(sys.argv[1:]).returncode)\n"
        "threading.Thread(target=hook).start()\n"
        "ctypes.CDLL(None).pthread_exit(None)"
    )
    event = json.dumps({"hook_event_name": "SessionStart"})
    command = [sys.executable, "-c", client, *COMMAND]
    done = agenvo("hook", room, "--as=me", "--client=pi", stdin=event, command=command)
    assert (done.returncode, done.err, state_of(room).sessions) == (0, "", [])
