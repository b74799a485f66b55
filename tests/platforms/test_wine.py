"""Windows CPython under Wine runs the tests of the core, and those in on_windows."""

import os
import shutil
import subprocess

import pytest
from support import ROOT

# Starting a process takes ten times as long here, so each file gives the tests that meet the
# system. The value is an expression for pytest's -k.
SELECTED = {
    "platforms/on_windows": "",
    "test_say.py": "prints_the_stored or as_people_save or open_stdin or every_spelling",
    "test_hear.py": "cursor or follower or position",
    "test_contract.py": "",
    "test_restores.py": "moved_away or None-2100-swap_in or (fast_clock and make_anew)",
    "test_runner.py": "one_reply or no_output or one_of_three or two_runners or deleted_in_mid",
    "test_http.py": "say_hear_and_who or outlives_the_room or taken_port or ring",
    "test_mcp.py": "handshake or waiting_call or end_of_input",
    "test_hook.py": "parallel_hooks or only_a_call or stop_waits",
}


def windows_path(path):
    return "Z:" + str(path).replace("/", "\\")


@pytest.fixture(scope="session")
def wine(tools, tmp_path_factory):
    """Return a function that runs Windows' python.exe, and gives its status and its output."""
    python, folder = tools / "windows", tmp_path_factory.mktemp("wine")
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(folder),
        "TMPDIR": str(folder),
        "LANG": "C.UTF-8",
        "WINEDEBUG": "-all",
        # No .NET and no browser; and Microsoft's C runtime, since Wine's reports locks wrongly.
        "WINEDLLOVERRIDES": "mscoree,mshtml=;ucrtbase=n,b",
        "WINEPATH": ";".join(map(windows_path, [python, python / "Library/bin"])),
        "PYTHONPYCACHEPREFIX": windows_path(folder / "bytecode"),
    }
    detached = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)

    def run(*arguments):
        done = subprocess.run(
            ["wine", python / "python.exe", *arguments],
            cwd=ROOT,
            env=environment,
            input=b"",
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=600,
        )
        return done.returncode, done.stdout.decode(errors="replace")

    (folder / ".wine").mkdir()
    try:
        # Wine's services start here, so that they hold no pipe of a later command.
        for command in (["wineserver", "-p"], ["wineboot", "-i"], ["winecfg", "-v", "win10"]):
            subprocess.run(command, env=environment, timeout=300, check=True, **detached)
        yield run
    finally:
        for option in ("-k", "-w"):
            subprocess.run(["wineserver", option], env=environment, timeout=60, **detached)
        shutil.rmtree(folder)  # 700 MB


@pytest.mark.parametrize("path", SELECTED)
def test_under_wine(wine, path):
    chosen = f"({SELECTED[path] or 'test'}) and not s3"
    options = ["-q", "-o", "addopts=-ra", "-p", "no:cacheprovider", "--tb=short"]
    status, output = wine("-m", "pytest", *options, f"tests/{path}", "-k", chosen)
    assert status == 0 and " passed" in output, output
