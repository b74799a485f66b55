import os
import shutil
import subprocess

import pytest
from hypothesis import HealthCheck, settings
from s3 import Minio, Relay, isolate
from sessions import Session, Started, repository
from support import missing, package, program
from web import SECRET, open_browser, serving

from agenvo.doors.runner.model.providers import KEY_VARIABLES, PROVIDERS

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
isolate(os.environ)


@pytest.fixture(autouse=True)
def private_state(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))  # connect writes there
    monkeypatch.setenv("USERPROFILE", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for name in list(os.environ):
        own = name in ("AGENVO_AS", "AGENVO_RUN", "AGENVO_TOKEN", "NO_COLOR", "XDG_CONFIG_HOME")
        if own or name.startswith(
            ("CLAUDE", "CODEX_", "GEMINI_", "COPILOT_", "OPENCODE_", "PI_", "QWEN_", "DISCORD_")
        ):
            monkeypatch.delenv(name)
    for name in KEY_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    for provider in PROVIDERS.values():  # so that no preset leads beyond loopback
        monkeypatch.setenv(provider.base_variable, "http://127.0.0.1:1")


@pytest.fixture
def room(tmp_path):
    return tmp_path / "room"


@pytest.fixture(scope="session")
def original():
    return [program("AGENVO_ORIGINAL")]


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    package("opendal")
    with Minio(program("MINIO"), tmp_path_factory.mktemp("minio")) as server:
        yield server


@pytest.fixture
def relay(minio):
    with Relay(minio) as running:
        yield running


@pytest.fixture
def address(room, monkeypatch):
    """Where a thread serves `room`. Its token is in the environment."""
    monkeypatch.setenv("AGENVO_TOKEN", SECRET)
    with serving(room) as port:
        yield f"http://127.0.0.1:{port}"


def _new_room(request):
    if request.param == "s3":
        return request.getfixturevalue("minio").room()
    return str(request.getfixturevalue("address" if request.param == "served" else "room"))


@pytest.fixture(params=["directory", "s3"])
def in_store(request):
    """The location of a new room, in each store."""
    return _new_room(request)


@pytest.fixture(params=["directory", "s3", "served"])
def anywhere(request):
    """The location of a new room of each kind."""
    return _new_room(request)


@pytest.fixture(scope="module")
def browser():
    with open_browser(os.environ.get("AGENVO_BROWSER", "chromium")) as running:
        yield running


@pytest.fixture
def tab(browser):
    """Return a maker of tabs. Those with no options of their own share a profile."""
    contexts, problems = [browser.new_context()], []

    def make(**options):
        contexts.extend([browser.new_context(**options)] if options else [])
        opened = contexts[-1 if options else 0].new_page()
        opened.on("pageerror", lambda error: problems.append(error))
        opened.on("console", lambda note: "Policy" in note.text and problems.append(note.text))
        opened.on("request", lambda sent: "//127.0.0.1:" in sent.url or problems.append(sent.url))
        return opened

    yield make
    for context in contexts:
        context.close()
    assert not problems


@pytest.fixture
def page(tab):
    return tab()


@pytest.fixture(scope="session")
def mount():
    """A command prefix under which mounts are allowed, and private."""
    prefix = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*prefix, "true"]).returncode:
        missing("unshare, and the right to use it")
    return prefix


@pytest.fixture
def session(room):
    """Return a maker of stand-ins for clients' sessions, by default in `room`."""
    made = []

    def make(*arguments, room=room, **options):
        made.append(Session(room, *arguments, **options))
        return made[-1]

    yield make
    for each in made:
        each.kill()


@pytest.fixture
def started():
    """Return a maker of stand-ins for Claude Code, as `connect` has set it up."""
    made = []

    def make(directory, **options):
        made.append(Started(directory, **options))
        return made[-1]

    yield make
    for each in made:
        each.kill()


@pytest.fixture
def project(tmp_path):
    return repository(tmp_path / "project")
