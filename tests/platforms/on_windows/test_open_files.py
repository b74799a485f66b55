"""On Windows, a file that one program has open can't be replaced, and may not even be read."""

import _winapi
import os
import time
from contextlib import contextmanager

import pytest
from support import bodies, everything

from agenvo import Room, StoreError, connections, files
from agenvo.clients.settings import Settings
from agenvo.inbox import Inbox
from agenvo.inbox.cursor import owner_of
from agenvo.inbox.registry import Registry

READER = 3  # it lets others read and write, as Python's `open` does
REPLACER = 0  # it lets others do nothing


@contextmanager
def held(path, sharing):
    """Keep a file open until agenvo has met that, and waits."""
    handles = [_winapi.CreateFile(str(path), _winapi.GENERIC_READ, sharing, 0, 3, 0, 0)]

    def release(_=None):
        while handles:
            _winapi.CloseHandle(handles.pop())

    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(time, "sleep", release)
            yield
        assert not handles, "nothing waited for the file"
    finally:
        release()


@pytest.fixture
def inbox(room):
    Room(room).say("a", "first")
    (opened := Inbox(Room(room), "b", from_start=True)).open()
    with opened as state:
        state.turns = 1
    return opened


def test_cursor_is_saved_while_another_program_reads_it(inbox, room):
    with held(inbox.cursor.path, READER), inbox as state:
        state.turns = 2
    assert Inbox(Room(room), "b").cursor.look().turns == 2


def test_cursor_that_stays_open_is_an_error_and_leaves_no_draft(inbox, monkeypatch):
    monkeypatch.setattr(files, "_HELD_SECONDS", 0.1)
    with open(inbox.cursor.path), pytest.raises(StoreError, match="cursor"), inbox as state:
        state.turns = 2
    assert not [name for name in os.listdir(files.state_folder()) if name.endswith(".tmp")]


def test_cursor_is_read_and_locked_while_another_program_has_it(inbox):
    with held(inbox.cursor.path, REPLACER):
        assert inbox.cursor.look().turns == 1
    with held(inbox.cursor.path, REPLACER):
        assert owner_of(inbox.cursor.path) == (inbox.room.identity, "b")
    with held(inbox.cursor.path + ".lock", REPLACER), inbox as state:
        assert state.turns == 1


def test_name_stays_known_while_its_card_is_replaced(inbox, tmp_path):
    (card,) = tmp_path.glob("state/agenvo/*.names/*")
    with held(card, REPLACER):
        assert Registry(inbox.room.identity).names() == ["b"]


def test_connection_stays_known_while_it_is_replaced():
    (connection := connections.Connection(key="claude.1", speaker="b")).save()
    with held(connection.path, REPLACER):
        assert [each.speaker for each in connections.everyone()] == ["b"]


@pytest.mark.parametrize("sharing", [READER, REPLACER])
@pytest.mark.parametrize("new", [b"new", None])
def test_clients_settings_change_while_the_client_has_them_open(tmp_path, sharing, new):
    (path := tmp_path / "settings.json").write_bytes(b"old")
    settings = Settings()
    with held(path, sharing):
        settings.put(str(path), new)
        settings.apply([])
    assert (path.read_bytes() if path.exists() else None) == new


def test_token_that_is_open_for_a_moment_makes_no_new_hidden_folder(room):
    Room(room).say("a", "first")
    (token,) = room.glob(".agenvo/order/free,*")
    with held(token, READER):
        Room(room).say("a", "second")
    assert everything(room) == ["first", "second"]
    assert [path.name for path in room.glob(".*")] == [".agenvo"]


def test_message_that_a_scanner_has_open_is_heard(room):
    said = Room(room).say("a", "first")
    with held(room / said.file, REPLACER):
        assert bodies(Room(room, warn=pytest.fail).hear("b")) == ["first"]
