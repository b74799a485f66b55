"""The one file, a wheel and a git URL each give the whole product."""

import json
import os
import shutil
import subprocess
import sys
import zipapp
import zipfile
from pathlib import Path

import pytest
from support import ROOT, agenvo, bodies, connect, lines, missing, posix, program
from web import Served

OUTSIDE = dict(os.environ)  # with the real home, where pip may have its settings


def run(*command, **options):
    options.setdefault("env", OUTSIDE)
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, **options)


def bundle(path, python=sys.executable, cwd=ROOT, **env):
    run(python, "-m", "agenvo.bundle", path, cwd=cwd, env={**os.environ, **env})
    return path


@pytest.fixture(scope="module")
def one_file(tmp_path_factory):
    return bundle(tmp_path_factory.mktemp("bundle") / "agenvo.pyz")


def does_its_job(command, folder):
    def use(*arguments, **options):
        return agenvo(*arguments, command=command, cwd=folder, **options)

    lines(use("say", "room", "--as", "a", "--to", "c", "hi"))
    assert bodies(use("hear", "room", "--as", "b")) == ["hi"]
    assert use("skill").out == agenvo("skill").out
    use("run", "room", "--as", "c", "--once", "--", sys.executable, "-c", "print('pong')")
    assert use("connect", "claude", "room", "--as", "b").returncode == 0
    server = json.loads((Path.home() / ".claude.json").read_text())["mcpServers"]["agenvo"]
    ask = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "hear"}}
    line = [server["command"], *server["args"]]
    assert "pong" in agenvo(command=line, stdin=json.dumps(ask), cwd=folder).out
    assert use("connect", "pi", "room", "--as", "d").returncode == 0
    with Served(folder / "room", command=command) as served, served.open("/app.js") as response:
        assert b"stayConnected" in response.read()


def test_one_file_is_the_whole_product(one_file, tmp_path):
    does_its_job([sys.executable, "-I", "-S", str(one_file)], tmp_path)


def test_one_file_runs_on_other_pythons(one_file, tmp_path):
    others = os.environ.get("AGENVO_PYTHONS") or missing("AGENVO_PYTHONS")
    for number, python in enumerate(others.split(os.pathsep)):
        (folder := tmp_path / str(number)).mkdir()
        does_its_job([python, "-I", "-S", str(one_file)], folder)


def test_one_file_reaches_a_bucket(one_file, minio):
    command, location = [sys.executable, str(one_file)], minio.room()
    agenvo("say", location, "--as", "a", "hi", command=command)
    assert bodies(agenvo("hear", location, "--as", "b", command=command)) == ["hi"]


@posix
def test_one_file_needs_no_home_no_tmp_and_no_writable_root(one_file, tmp_path, mount):
    script = """
        mount --bind "$0" "$0" && cd "$0" && cp "$1" agenvo && mount -o remount,ro,bind / &&
        ! touch /var/tmp/agenvo-test 2>/dev/null &&
        env -i "$2" -I -S agenvo say room --as a hi &&
        env -i PATH="${2%/*}" ./agenvo hear room --as b
    """
    done = agenvo(tmp_path, one_file, sys.executable, command=[*mount, "sh", "-c", script])
    assert bodies(done) == ["hi", "hi"]


def test_one_file_starts_from_bytecode(one_file, tmp_path):
    with zipfile.ZipFile(one_file) as whole, zipfile.ZipFile(tmp_path / "b.pyz", "w") as broken:
        for name in whole.namelist():
            broken.writestr(name, "syntax error" if name.endswith(".py") else whole.read(name))
    assert lines(
        agenvo(
            tmp_path / "b.pyz", "say", tmp_path / "r", "--as", "a", "hi", command=[sys.executable]
        )
    )


def test_one_file_is_a_library_and_rebuilds_itself(one_file, tmp_path):
    again = bundle(tmp_path / "again", cwd=tmp_path, PYTHONPATH=str(one_file))
    assert again.read_bytes() == one_file.read_bytes()
    show = "import agenvo; print(agenvo.__file__)"
    found = run(sys.executable, "-c", show, cwd=tmp_path, env={**OUTSIDE, "PYTHONPATH": str(again)})
    assert Path(found.stdout.decode().strip()).is_relative_to(again)


def test_one_file_runs_under_another_first_line_and_unpacked(one_file, tmp_path):
    zipapp.create_archive(one_file, tmp_path / "moved.pyz", "/some/where/else/bin/python3 -I")
    shutil.unpack_archive(one_file, tmp_path / "unpacked", "zip")
    for copy in ("moved.pyz", "unpacked"):
        done = agenvo("skill", command=[sys.executable, "-I", "-S", tmp_path / copy])
        assert done.out == agenvo("skill").out


def test_one_file_is_reproducible(one_file, tmp_path):
    shutil.copytree(ROOT / "agenvo", tmp_path / "agenvo", copy_function=shutil.copyfile)
    for seed in "12":
        again = bundle(tmp_path / "again", cwd=tmp_path, PYTHONHASHSEED=seed, TZ="Asia/Tokyo")
        assert again.read_bytes() == one_file.read_bytes()


@posix
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_outside_the_checkout(one_file, tmp_path, source):
    project, work, venv = tmp_path / "project", tmp_path / "work", tmp_path / "venv"
    shutil.copytree(ROOT / "agenvo", project / "agenvo", ignore=shutil.ignore_patterns("*.pyc"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, project)
    if source == "wheel":
        run(sys.executable, "-m", "build", "--wheel", project)
        (target,) = project.glob("dist/*.whl")
    else:
        git = ["git", "-C", project, "-c", "user.name=test", "-c", "user.email=test@example.com"]
        for step in (["init"], ["add", "."], ["commit", "-m", "test"]):
            run(*git, *step)
        target = f"git+{project.as_uri()}"
    run(sys.executable, "-m", "venv", venv)
    run(venv / "bin/pip", "install", target)
    shutil.rmtree(project)
    work.mkdir()
    does_its_job([str(venv / "bin/agenvo")], work)
    frozen = run(venv / "bin/pip", "freeze").stdout.splitlines()
    assert len(frozen) == 1 and list(venv.rglob("agenvo/py.typed"))
    assert bundle(work / "pyz", venv / "bin/python", work).read_bytes() == one_file.read_bytes()


@pytest.mark.long
@posix
def test_connection_survives_a_reinstall_on_another_python(tmp_path, project, started):
    first, second = program("AGENVO_PYTHONS").split(os.pathsep)
    shutil.copytree(ROOT / "agenvo", (source := tmp_path / "source") / "agenvo")
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    run(sys.executable, "-m", "build", "--wheel", source)
    venv, link = tmp_path / "venvs/agenvo", tmp_path / "agenvo"
    link.symlink_to(venv / "bin/agenvo")

    def install(python):  # as pipx does it
        run(python, "-m", "venv", "--clear", venv)
        run(venv / "bin/pip", "install", "--no-index", *source.glob("dist/*.whl"))

    install(first)
    connect(project, "claude", "--as", "a", command=[link])
    install(second)
    assert started(project).name() == "a"
