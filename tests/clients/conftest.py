import pytest
from client import Client
from support import agenvo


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
