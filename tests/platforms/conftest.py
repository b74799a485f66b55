import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from support import ROOT, TESTS, program

collect_ignore = [] if os.name == "nt" else ["on_windows"]  # test_wine.py runs those


@pytest.fixture(scope="session")
def tools():
    """What tests/platforms/run has installed."""
    return Path(program("AGENVO_PLATFORMS"))


@pytest.fixture
def shared():
    """A folder that any user can reach, with the one file, the package and the actor in it."""
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).chmod(0o755)
        bundle = [sys.executable, "-m", "agenvo.bundle", folder / "agenvo.pyz"]
        subprocess.run(bundle, cwd=ROOT, check=True)
        shutil.copytree(ROOT / "agenvo", folder / "agenvo")

        shutil.copytree(TESTS, folder / "tests")
        subprocess.run(["chmod", "-R", "a+rX", folder], check=True)
        yield folder


@pytest.fixture
def root(tools, shared):
    """Return a maker of Debian roots, `minimal` or `whole`, that any user can reach."""

    def make(name):
        if not (shared / name).exists():
            shutil.copytree(tools / name, shared / name, symlinks=True)
        return shared / name

    return make
