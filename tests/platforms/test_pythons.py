"""PyPy, and Debian's Python with and without its standard library."""

import pytest
from sandboxes import bubblewrap
from support import Running, agenvo, bodies, lines, refused
from test_packaging import does_its_job

from agenvo import Room

# What pip writes, for the package's entry point.
INSTALLED = "import sys\nfrom agenvo.cli import main\nsys.exit(main())\n"


def test_one_file_is_the_whole_product_on_pypy(shared, tmp_path):
    does_its_job(["pypy3", str(shared / "agenvo.pyz")], tmp_path)


def test_follower_on_pypy_hears_a_speaker_on_pypy(shared, room, tmp_path):
    pypy = ["pypy3", str(shared / "agenvo.pyz")]
    options = ["--as", "b", "--follow", "--limit", 2, "--cursor", tmp_path / "cursor"]
    with Running("hear", room, *options, command=pypy) as follower:
        for body in ("one", "two"):
            lines(agenvo("say", room, "--as", "a", body, command=pypy))
            assert follower.json()["body"] == body
        assert follower.wait() == 0
    Room(room).say("a", "three")
    later = agenvo("hear", room, "--as", "b", "--cursor", tmp_path / "cursor", command=pypy)
    assert bodies(later) == ["three"]


@pytest.fixture
def python_of(root, shared):
    return lambda name: [*bubblewrap(root(name), shared), "--chdir", shared, "/usr/bin/python3"]


def test_python3_minimal_is_told_what_to_install_however_it_starts(python_of, shared):
    (shared / "installed").write_text(INSTALLED)
    for start in (["agenvo.pyz"], ["-m", "agenvo"], ["agenvo/__main__.py"], ["installed"]):
        for arguments in (["--version"], ["say", "room", "--as", "a", "hi"]):
            done = agenvo(*start, *arguments, command=python_of("minimal"))
            refused(done, 1, "module json", "apt-get install python3")


def test_one_file_needs_only_python_and_its_library(python_of, shared):
    (shared / "room").mkdir()
    (shared / "room").chmod(0o1777)
    command = [*python_of("whole"), "agenvo.pyz"]
    lines(agenvo("say", "room", "--as", "a", "hi", command=command))
    assert bodies(agenvo("hear", "room", "--as", "b", command=command)) == ["hi"]
