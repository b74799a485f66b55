from collections import defaultdict
from zlib import crc32

import pytest
from client import Client
from support import agenvo

THINNED = ("test_situations.py", "test_repositories.py")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """CI has time for each situation with Claude Code, and a fixed third of the other clients."""
    cases = defaultdict(list)
    for item in items:
        given = dict(item.callspec.params) if hasattr(item, "callspec") else {}
        if item.path.name in THINNED and given.pop("kind", "claude") != "claude":
            cases[f"{item.originalname} {given}"].append(item)
    for case, others in cases.items():
        for place, item in enumerate(others if len(others) > 3 else ()):
            if (crc32(case.encode()) + place) % 3:
                item.add_marker(pytest.mark.long)


@pytest.fixture
def start(tmp_path, room):
    """Return a client that is connected as `w`, or with `name=None`, one that is not."""
    (project := tmp_path / "project").mkdir()
    clients = []

    def connected(kind, *options, name="w", trusted=()):
        clients.append(client := Client(kind, tmp_path, project, trusted))
        if name:
            client.agenvo("connect", client.way.name, room, "--as", name, *options)
        return client

    yield connected
    for client in clients:
        client.close()


@pytest.fixture
def call(room):
    def say(body):
        """Call on w as a person would, and return what they are told."""
        done = agenvo("say", room, "--as", "lead", "--to", "w", body)
        assert done.returncode == 0
        return done.err

    return say
