"""Our files outside a room outlast a power cut, and a cache does not pay for that."""

import os

import pytest
from support import posix

from agenvo import Room
from agenvo.inbox import Inbox

pytestmark = posix


@pytest.fixture
def synced(monkeypatch):
    """Return the list of what is synced from now on: 'file', or a directory's names."""
    events = []

    def sync(fd):
        try:
            events.append(sorted(os.listdir(fd)))
        except NotADirectoryError:
            events.append("file")

    monkeypatch.setattr("agenvo.files.sync", sync)
    return events


def test_cursor_is_synced_then_renamed_then_its_directory_is_synced(room, tmp_path, synced):
    cursor = Inbox(Room(room), "b", str(tmp_path / "cursors" / "c")).cursor
    for _ in range(2):  # the second changes nothing
        with cursor as state:
            state.turns = 1
    assert synced == ["file", ["c", "c.lock"]]


def test_cache_is_not_synced(room, tmp_path, synced):
    Room(room).say("a", "hi")
    synced.clear()
    Room(room).who()
    assert list(tmp_path.glob("cache/agenvo/*")) and not synced
