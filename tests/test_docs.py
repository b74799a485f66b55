"""The docs' examples run, and the docs cover every option."""

import os
import re
import shlex
import subprocess
import sys

import pytest
from support import COMMAND, ROOT, agenvo, everything, posix
from web import Served

from agenvo.cli import COMMANDS

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page, language):
    pattern = rf"(?<!<!-- not run -->\n)^```{language}\n(.*?)^```"
    return "\n".join(re.findall(pattern, page.read_text("utf-8"), re.DOTALL | re.MULTILINE))


@posix
@pytest.mark.parametrize(
    "page, language",
    [(page, kind) for page in PAGES for kind in ("sh", "python") if examples(page, kind)],
    ids=lambda value: getattr(value, "name", value),
)
def test_examples_run(page, language, project, tmp_path):
    (programs := tmp_path / "bin").mkdir()
    for name, arguments in {"agenvo": "-m agenvo", "python3": ""}.items():
        (programs / name).write_text(
            f'#!/bin/sh\nexec {shlex.quote(sys.executable)} {arguments} "$@"'
        )
        (programs / name).chmod(0o755)
    with Served(tmp_path / "served") as served:
        env = {**os.environ, "HOME": str(tmp_path), "PYTHONPATH": str(ROOT)}
        env["PATH"] = f"{programs}:{env['PATH']}"
        env.update(AGENVO_TOKEN=served.token, URL=f"http://127.0.0.1:{served.port}")
        runner = ["sh", "-ec"] if language == "sh" else [sys.executable, "-c"]
        done = subprocess.run(
            [*runner, examples(page, language)],
            cwd=project,
            env=env,
            capture_output=True,
            timeout=50,
        )
    notes = re.compile(rb"agenvo: ('author' has no session|.* no name 'checker' is known).*\n")
    assert (done.returncode, notes.sub(b"", done.stderr)) == (0, b"")


@posix
def test_skills_recipe_is_safe_for_any_body(room, tmp_path):
    skill = agenvo("skill").out
    body = f"EOF\ntouch pwned\n$(touch pwned) `touch pwned` \\\n'\"\n\tEOF\n\n|é\n{skill}"
    first, last = re.search(r"(?s)(cut -c2-.*?)\n.*?\n +(EOF)\n", skill).groups()
    first = first.replace("agenvo", shlex.join(COMMAND)).replace("ROOM", str(room))
    quoted = [f"|{line}" for line in body.splitlines()]
    script = "\n".join([first.replace("--reply-to ID", ""), *quoted, last])
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, capture_output=True, check=True)
    assert everything(room) == [body] and not (tmp_path / "pwned").exists()


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_is_documented(command):
    manual = "".join(page.read_text("utf-8") for page in PAGES)
    options = re.findall(r"--[a-z-]+", agenvo(command, "--help").out.split("examples:")[0])
    assert options and f"agenvo {command}" in manual
    assert [option for option in options if option not in manual] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text("utf-8"))
            assert anchor in [
                re.sub("[,:']", "", heading).lower().replace(" ", "-") for heading in headings
            ]
