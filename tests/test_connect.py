import json
import re
import subprocess
import sys

import pytest
from support import agenvo, framed, place, posix, refused

CLIENTS = ["claude", "codex", "gemini"]
THEIRS = {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "make lint"}]}]}, "é": 1}
FILES = {
    ".claude/settings.json": {**THEIRS, "permissions": {"allow": ["Bash"], "deny": []}},
    ".mcp.json": {"mcpServers": {"other": {"command": "x", "env": {"KEY": "their-secret"}}}},
    ".codex/hooks.json": THEIRS,
    ".gemini/settings.json": {"hooks": {"disabled": []}, "theme": "dark"},
}


@pytest.fixture
def project(tmp_path):
    (folder := tmp_path / "project").mkdir()
    return folder


def connect(project, *arguments):
    return agenvo("connect", *arguments, cwd=project)


def snapshot(project):
    return {str(p.relative_to(project)): p.read_bytes() for p in project.rglob("*") if p.is_file()}


def furnish(project):
    for name, settings in FILES.items():
        (project / name).parent.mkdir(exist_ok=True)
        text = json.dumps(settings, indent=4, ensure_ascii=False) + "\n"
        (project / name).write_bytes(text.encode())
    (project / ".codex/config.toml").write_bytes(b'# mine\r\nmodel = "x"\r\n[tui]\r\na = 1\r\n')


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize("furnished", [False, True])
def test_idempotent_and_removable_without_a_trace(project, client, furnished):
    if furnished:
        furnish(project)
    before = snapshot(project)
    dry = connect(project, client, "room", "--as", "a", "--dry-run")
    assert "would write" in dry.out and "--as=a" in dry.out and "their-secret" not in dry.out
    assert snapshot(project) == before
    assert "trust" in connect(project, client, "room", "--as", "a").out
    connected = snapshot(project)
    assert "nothing to change" in connect(project, client, "room", "--as", "a").out
    connect(project, client, "elsewhere", "--as", "b", "--audit", "log", "--wait", 5)
    assert b"--as=a" not in b"".join(snapshot(project).values())
    connect(project, client, "room", "--as", "a")
    assert snapshot(project) == connected
    assert connect(project, client, "--remove").returncode == 0
    assert snapshot(project) == before and (furnished or not list(project.iterdir()))


@posix
def test_written_commands_work_from_anywhere_with_awkward_names(project, tmp_path):
    room = project / "it's a $(room)"
    for client, file in zip(
        CLIENTS, [".claude/settings.json", ".codex/hooks.json", ".gemini/settings.json"]
    ):
        connect(project, client, room.name, f'--as=-{client} `x` "😀"')
        place(room, "hello")
        name = "AfterTool" if client == "gemini" else "PostToolUse"
        (group,) = json.loads((project / file).read_text())["hooks"][name]
        (handler,) = group["hooks"]
        event = json.dumps({"hook_event_name": name}).encode()
        done = subprocess.run(
            handler["command"], shell=True, input=event, capture_output=True, cwd="/"
        )
        context = json.loads(done.stdout)["hookSpecificOutput"]["additionalContext"]
        assert framed(context)[0]["body"] == "hello" and f"-{client} `x`" in context
        assert handler["timeout"] == (60_000 if client == "gemini" else 60)
    if sys.version_info >= (3, 11):
        import tomllib

        server = tomllib.loads((project / ".codex/config.toml").read_text())["mcp_servers"][
            "agenvo"
        ]
        assert '--as=-codex `x` "😀"' in server["args"] and "XDG_STATE_HOME" in server["env_vars"]


def test_shared_skill_stays_until_its_last_client_goes(project):
    for client in ("codex", "gemini"):
        connect(project, client, "room", "--as", client)
    skill = project / ".agents/skills/agenvo-room/SKILL.md"
    connect(project, "codex", "--remove")
    assert skill.read_text() == agenvo("skill").out
    connect(project, "gemini", "--remove")
    assert not list(project.iterdir())


def test_tables_that_codex_added_inside_our_block_are_kept(project):
    connect(project, "codex", "room", "--as", "a")
    path = project / ".codex/config.toml"
    path.write_text(
        path.read_text().replace("# agenvo connect: end", "[x]\ny = 1\n# agenvo connect: end")
    )
    connect(project, "codex", "--remove")
    assert path.read_text() == "[x]\ny = 1\n"


@pytest.mark.parametrize(
    "client, name, text",
    [
        ("claude", ".mcp.json", '{"a": 1,}'),
        ("claude", ".claude/settings.json", '{"hooks": {"Stop": 7}}'),
        ("gemini", ".gemini/settings.json", "// a comment\n{}"),
        ("codex", ".codex/config.toml", '[mcp_servers.agenvo]\ncommand = "mine"\n'),
    ],
)
def test_file_that_cannot_be_edited_safely_changes_nothing(project, client, name, text):
    (project / name).parent.mkdir(exist_ok=True)
    (project / name).write_text(text)
    refused(connect(project, client, "room", "--as", "a"), 2, name, "nothing was changed")
    assert snapshot(project) == {name: text.encode()}


def test_no_secret_reaches_a_project_file(project, minio):
    for secret in (
        {"secret_access_key": "s"},
        {"aws_token": "s"},
        {"endpoint": "http://u:p@127.0.0.1:1"},
    ):
        refused(connect(project, "claude", minio.room(**secret), "--as", "a"), 2, "credential")
        refused(connect(project, "codex", "r", "--as", "a", "--audit", minio.room(**secret)), 2)
    assert not snapshot(project)
    assert connect(project, "claude", location := minio.room(), "--as", "a").returncode == 0
    assert location in (project / ".mcp.json").read_text()


def test_skill_has_the_front_matter_that_clients_need():
    found = re.match(r"---\nname: agenvo-room\ndescription: (.+)\n---\n", agenvo("skill").out)
    assert len(found[1]) <= 1024 and ": " not in found[1]
