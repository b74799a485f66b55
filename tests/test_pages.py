"""What goes on a page: calls first, a new name's start, and what is passed over."""

import re

import pytest
from sessions import delivered, entries, state_of, text_of
from support import agenvo, bodies, fill, place

from agenvo import Room, StoreError
from agenvo.inbox import Inbox
from agenvo.store.local import LocalStore


def test_call_comes_first_and_a_backlog_becomes_a_count(room, session):
    agent = session().ready()
    for number in range(1000):
        place(room, f"note {number}", fyi=True)
    place(room, "note for me", fyi=True, to=["me"])
    place(room, "question", to=["me"])
    output = agent.stop()
    shown = delivered(output)
    assert shown == ["question", "note for me", *(f"note {n}" for n in range(990, 1000))]
    after = re.search(r"990 .*left out: hear with after (\S+)\.", text_of(output))[1]
    assert bodies(agenvo("hear", room, "--all", "--after", after, "--limit", 1)) == ["note 0"]
    assert [agent.stop(), agent.prompt()] == [None, None]


def test_talk_among_others_takes_a_short_line_and_no_page_of_its_own(room, session):
    agent = session().ready()
    place(room, "A long\nreport. " * 500, to=["x"])
    assert agent.tool() is None
    (line,) = text_of(agent.prompt()).splitlines()[1:-1]
    assert line == '{"aside":"other to x: A long report. A long…"}'


def test_no_number_of_calls_becomes_a_count(room, session):
    agent = session("codex").ready()
    fill(room, 1000)
    heard = []
    while page := delivered(agent.stop()):
        heard += page
        assert len(state_of(room).entries) <= 300
    assert heard == [f"old {number}" for number in range(1000)]


@pytest.mark.parametrize("interrupted", [False, True])
def test_call_longer_than_a_page_comes_in_parts(room, session, interrupted):
    agent, body = session("codex").ready(), "".join(f"línea <{n}>\n" for n in range(3000))
    Room(room).say("other", body)
    place(room, "next")
    parts = delivered(agent.prompt())
    if interrupted:
        parts = delivered(agent.prompt())
    while page := delivered(agent.stop()):
        parts += page
    assert len(parts) > 4 and "".join(parts) == body + "next"


def test_very_long_call_is_cut_and_says_where_the_rest_is(room, session):
    agent = session().ready()
    said = Room(room).say("other", "x" * 200_000)
    (entry,) = entries(agent.prompt())
    assert f"--id {said.id}" in entry["cut"] and agent.stop() is None


def test_new_name_starts_at_the_present_with_its_task_and_some_context(anywhere, session):
    room = Room(anywhere)
    task = room.say("lead", "your task", to="me")
    for number in range(12):
        room.say("lead", f"stale order {number}")
    agent = session(room=anywhere)
    shown = entries(agent.prompt())
    assert [e["body"] for e in shown] == [task.body, *(f"stale order {n}" for n in range(7, 12))]
    assert all(entry["earlier"] for entry in shown) and agent.stop() is None


def test_stale_orders_do_not_call_on_a_new_name_unless_it_starts_from_the_start(room, session):
    fill(room, 30)
    assert session().stop() is None
    assert len(delivered(session("claude", "--from-start", speaker="keen").stop())) == 30


def test_inbox_follows_a_room_that_was_moved(room, session, tmp_path):
    agent = session()
    agent.start()
    place(room, "heard")
    agent.prompt(), agent.stop()
    place(room, "unheard")
    moved = room.rename(tmp_path / "moved")
    assert delivered(session(room=moved).stop()) == ["unheard"]
    place(another := tmp_path / "another", "a stale order")
    assert session(room=another).stop() is None


def test_name_begins_when_it_is_connected(room, session, tmp_path):
    place(room, "before")
    assert agenvo("connect", "claude", room, "--as", "me", cwd=tmp_path).returncode == 0
    place(room, "since")
    shown = entries(session().prompt())
    assert [(e["body"], "earlier" in e) for e in shown] == [("since", False), ("before", True)]


@pytest.mark.parametrize("fields", [{"speaker": "me"}, {"fyi": True}, {"to": ["x"]}])
def test_position_passes_what_needs_no_delivery(room, session, fields):
    agent = session().ready()
    newest = [place(room, **fields) for _ in range(50)][-1]
    assert agent.stop() is None and state_of(room).position == newest.name[:36]


def test_quiet_hook_makes_one_request_of_a_bucket(relay, session):
    agent = session(room=(location := relay.room())).ready()
    for fyi in (False, True) * 5:
        Room(location).say("other" if fyi else "me", "words", fyi=fyi)
    agent.stop()
    relay.set()
    assert agent.stop() is None and len(relay.set()) == 1


@pytest.mark.parametrize("mount_point", [False, True])
def test_call_outlasts_a_room_that_is_away_for_a_while(room, session, tmp_path, mount_point):
    agent = session().ready()
    place(room, "job")
    agent.prompt()
    away = room.rename(tmp_path / "away")
    if mount_point:
        room.mkdir()
    assert delivered(told := agent.prompt()) == [] and ("has gone" in str(told)) != mount_point
    assert [agent.tool(), agent.stop()] == [None] * 2
    away.replace(room)
    assert delivered(agent.prompt()) == ["job"]


def test_position_that_is_put_back_during_a_look_leaves_no_gap(room):
    inbox, other = Inbox(Room(room), "me"), Inbox(Room(room), "me")
    place(room, "first")
    inbox.open()
    place(room, "second")
    real = LocalStore.read

    def read(self, wanted):
        monkeypatch.undo()
        with other as state:
            state.position = ""
        return real(self, wanted)

    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(LocalStore, "read", read)
        inbox.serve(lambda _: False, bool)
    assert inbox.serve(lambda state: len(state.calls()) == 2, bool)


def test_deleted_message_is_forgotten(room, session):
    agent = session().ready()
    place(room, "mine", speaker="me")
    path = place(room, "a pasted secret")
    agent.prompt()
    path.unlink()
    assert agent.prompt() is None and agent.stop() is None and not state_of(room).entries


def test_calls_before_an_unreadable_file_arrive_and_none_after_it_is_lost(
    room, session, monkeypatch
):
    inbox = Inbox(Room(room), "me")
    inbox.open()
    names = [place(room, body).name for body in ("before", "unreadable", "after")]
    real = LocalStore.read

    def read(self, wanted):
        for name, data in zip(wanted, real(self, wanted)):
            if name == names[1]:
                raise StoreError("can't read it")
            yield data

    with monkeypatch.context() as patch:
        patch.setattr(LocalStore, "read", read)
        assert inbox.serve(lambda state: state.calls(), lambda state: state.calls())
        assert [entry.file for entry in state_of(room).calls()] == names[:1]
    assert delivered(session().prompt()) == ["before", "unreadable", "after"]
