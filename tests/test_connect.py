"""What connect writes, and leaves alone. test_checkouts.py has what then happens."""

import json
import re
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from sessions import git, release_1, repository, settings_of
from support import COMMAND, agenvo, connect, missing, posix, program, refused, snapshot

from agenvo import Room, StoreError, installation
from agenvo.clients import NAMES, dialect
from agenvo.clients.launcher import Launcher
from agenvo.clients.project_files import SKILLS
from agenvo.clients.settings import Settings

OLDER = ["claude", "codex", "gemini"]
THEIRS = {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "make lint"}]}]}, "é": 1}
SERVERS = {"mcpServers": {"other": {"command": "x", "env": {"KEY": "their-secret"}}}}
FILES = {
    ".claude/settings.json": {**THEIRS, "permissions": {"allow": ["Bash"], "deny": []}},
    ".claude.json": SERVERS,
    ".mcp.json": SERVERS,
    ".codex/hooks.json": THEIRS,
    ".gemini/settings.json": {"hooks": {"disabled": []}, "theme": "dark"},
    ".qwen/settings.json": {**THEIRS, **SERVERS},
    ".copilot/mcp-config.json": SERVERS,
}
FURNITURE = {
    **{name: json.dumps(each, indent=4, ensure_ascii=False) + "\n" for name, each in FILES.items()},
    ".codex/config.toml": '# mine\r\nmodel = "x"\r\n[tui]\r\na = 1\r\n',
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())


def changes(directory):
    return git(directory, "status", "--porcelain", "--untracked-files=all")


@pytest.mark.parametrize("client", NAMES)
@pytest.mark.parametrize("furnished", [False, True])
def test_idempotent_and_removable_without_a_trace(tmp_path, room, client, furnished):
    (project := tmp_path / "project").mkdir()
    write(home := Path.home(), FURNITURE if furnished else {})
    before = snapshot(home)
    dry = connect(project, client, room, "--as", "a", "--dry-run")
    assert "would write" in dry and "their-secret" not in dry
    assert (snapshot(home), snapshot(project), room.exists()) == (before, {}, False)
    assert dialect(client).TRUST in connect(project, client, room, "--as", "a")
    connected = snapshot(home)
    assert "nothing to change" in connect(project, client, room, "--as", "a")
    options = "--audit", tmp_path / "log", "--wait", 5, "--no-wake"
    assert "replaces 'a'" in connect(project, client, f"{room}2", "--as", "b", *options)
    assert snapshot(home) == connected  # so a client asks for no second approval
    connect(project, client, "--remove")
    assert snapshot(home) == before and not list(project.iterdir())
    assert "nothing to change" in connect(project, client, "--remove")


@pytest.mark.parametrize("client", NAMES)
def test_git_shows_nothing_though_client_files_are_tracked_and_the_room_is_inside(tmp_path, client):
    keep = {".gitignore": "!.claude/**\n!.agents/**\n"}
    project = repository(tmp_path / "project", {**FURNITURE, **keep})
    git(project, "worktree", "add", worktree := tmp_path / "w1")
    room = "talk [1] *"
    for checkout in (project, worktree):
        connect(checkout, client, room, "--as=a", "--audit=logs/audit", "--cursor=mine.json")
        for place in (room, "logs/audit"):
            agenvo("say", place, "--as", "b", "hello", cwd=checkout)
        assert changes(checkout) == ""
        connect(checkout, client, "--remove")
        assert changes(checkout) == ""
    (project / "talk 1 x").write_text("")
    assert "talk 1 x" in changes(project)


def test_room_that_git_cannot_ignore_is_refused(tmp_path):
    project = repository(tmp_path / "project", {".gitignore": "!*/\n!*.json\n"})
    refused(agenvo("connect", "claude", "room", "--as=a", cwd=project), 2, "! rule")
    refused(agenvo("connect", "claude", "--as=a", "--cursor=README", cwd=project), 2, "ignore")
    refused(agenvo("connect", "claude", "README", "--as=a", cwd=project), 2, "not a directory")
    assert "agenvo" not in (project / ".git/info/exclude").read_text()
    assert changes(project) == "" and not snapshot(Path.home())


@posix
@pytest.mark.parametrize("client", NAMES)
def test_users_settings_name_nothing_of_this_machine(project, tmp_path, monkeypatch, client):
    monkeypatch.delenv("XDG_STATE_HOME")
    connect(project, client, "--as", "UNIQUE-NAME")
    written = b"".join(data for name, data in snapshot(Path.home()).items() if name[:6] != ".local")
    for private in (tmp_path, COMMAND[0], COMMAND[1], "UNIQUE-NAME"):
        assert b"--connected" in written and str(private).encode() not in written


def test_users_settings_stay_until_the_last_checkout_goes(project, tmp_path):
    other = repository(tmp_path / "other")
    for checkout in (project, other):
        connect(checkout, "claude", "--as", "a")
    connect(project, "claude", "--remove")
    assert settings_of("claude")["hooks"]
    connect(other, "claude", "--remove")
    assert not snapshot(Path.home())


@pytest.mark.parametrize(
    "client, variable",
    [("claude", "CLAUDE_CONFIG_DIR"), ("codex", "CODEX_HOME"), ("gemini", "GEMINI_CLI_HOME")],
)
def test_settings_go_where_the_clients_variable_says(project, tmp_path, client, variable):
    connect(project, client, "--as", "a", env={variable: str(tmp_path / "else")})
    assert snapshot(tmp_path / "else") and not snapshot(Path.home())


@pytest.mark.parametrize("client", OLDER)
@pytest.mark.parametrize("again", [("--as", "new"), ("--remove",)])
def test_connection_of_release_1_is_cleared(tmp_path, room, client, again):
    compact = {name: "{ }" for name in release_1(client, room) if name.endswith(".json")}
    project = repository(tmp_path / "project", compact)
    write(project, release_1(client, room))
    write(project, {f"{SKILLS[client]}/agenvo-room/SKILL.md": "old"})
    (project / "sub").mkdir()
    connect(project / "sub", client, *again)
    assert changes(project) == ""


def test_committed_connection_of_release_1_is_pointed_out(tmp_path, room):
    skill = {".claude/skills/agenvo-room/SKILL.md": "theirs"}
    project = repository(tmp_path / "project", {**release_1("claude", room), **skill})
    assert "commit this too" in connect(project, "claude", "--as", "a")
    assert changes(project) == " D .claude/settings.json\n D .mcp.json\n"


def test_shared_skill_stays_until_its_last_client_goes(project):
    for client in ("codex", "gemini"):
        connect(project, client, "--as", client)
    connect(project, "codex", "--remove")
    assert (project / ".agents/skills/agenvo-room/SKILL.md").read_text() == agenvo("skill").out
    connect(project, "gemini", "--remove")
    assert not (project / ".agents").exists()


def test_what_codex_adds_around_our_table_is_kept(project):
    write(Path.home(), {".codex/config.toml": 'model = "x"\n'})
    connect(project, "codex", "--as", "a")
    path, theirs = Path.home() / ".codex/config.toml", "\n# note\n[x]\ny = [\n  1,\n]\n"
    path.write_text(f"{path.read_text()}startup_timeout_sec = 20\n")
    path.write_text(f"{path.read_text()}\n[mcp_servers.agenvo.tools.say]\na = 1\n{theirs}")
    assert "nothing to change" in connect(project, "codex", "--as", "a")
    if sys.version_info >= (3, 11):
        import tomllib

        passed = tomllib.loads(path.read_text())["mcp_servers"]["agenvo"]["env_vars"]
        assert {"AWS_CONTAINER_CREDENTIALS_FULL_URI", "https_proxy", "AGENVO_AS"} < set(passed)
    connect(project, "codex", "--remove")
    assert path.read_text() == f'model = "x"\n{theirs}'


@pytest.mark.parametrize(
    "client, name, text",
    [
        ("claude", ".claude.json", '{"a": 1,}'),
        ("claude", ".claude/settings.json", '{"hooks": {"Stop": 7}}'),
        ("claude", ".claude/settings.json", '{"permissions": {"allow": "Bash"}}'),
        ("claude", ".claude.json", '{"mcpServers": {"agenvo": {"command": "mine"}}}'),
        ("gemini", ".gemini/settings.json", "// a comment\n{}"),
        ("codex", ".codex/config.toml", '[mcp_servers.agenvo]\ncommand = "mine"\n'),
    ],
)
def test_file_that_cannot_be_edited_safely_changes_nothing(project, client, name, text):
    write(Path.home(), {name: text})
    before = snapshot(project)
    refused(agenvo("connect", client, "--as", "a", cwd=project), 2, name, "nothing was changed")
    assert (snapshot(Path.home()), snapshot(project)) == ({name: text.encode()}, before)


def test_no_secret_is_saved(project, minio):
    for secret in (
        {"secret_access_key": "s"},
        {"aws_token": "s"},
        {"endpoint": "http://u:p@127.0.0.1:1"},
    ):
        for place in ([minio.room(**secret)], ["--audit", minio.room(**secret)]):
            refused(agenvo("connect", "claude", *place, "--as=a", cwd=project), 2, "credential")
    assert not snapshot(Path.home())


def test_room_is_needed_outside_a_repository(tmp_path):
    refused(agenvo("connect", "claude", "--as", "a", cwd=tmp_path), 2, "name a room")


@pytest.mark.parametrize("shell", ["sh", "bash", "zsh", "fish"])
def test_hook_is_read_alike_by_each_login_shell(project, tmp_path, shell):
    found = shutil.which(shell, path=f"{program('AGENVO_SHELLS')}:/bin") or missing(shell)
    env = {"XDG_STATE_HOME": str(Path.home() / "it's $x é")}
    connect(project, "codex", "--as", "a", "--no-wake", env=env)
    line = settings_of("codex")["hooks"]["UserPromptSubmit"][0]["hooks"][0]["command"]
    event = json.dumps({"hook_event_name": "UserPromptSubmit"})
    assert "You are" in agenvo(line, command=[found, "-c"], stdin=event, cwd=project).out
    shutil.rmtree(env["XDG_STATE_HOME"])
    assert agenvo(line, command=[found, "-c"], stdin=event, cwd=project).returncode == 0


@posix
@pytest.mark.parametrize("client", [*OLDER, "copilot", "qwen"])
def test_hook_for_windows_runs_in_the_clients_shell(project, tmp_path, monkeypatch, client):
    """With PowerShell 7 and bash as they are here; Windows itself is not run."""
    kind, pwsh = dialect(client), f"{program('AGENVO_SHELLS')}/pwsh"
    shell = ["bash", "-c"] if client == "claude" else [pwsh, "-NoProfile", "-Command"]
    connect(project, client, "--as", "é", "--no-wake")
    (link := tmp_path / "Program Files (x86) it's \u2019$x").symlink_to(COMMAND[1])
    name = next(name for name, moment in kind.MOMENTS.items() if moment == kind.TELLS_AT)
    env = {"POWERSHELL_TELEMETRY_OPTOUT": "1", "POWERSHELL_UPDATECHECK": "Off"}
    env["COPILOT_CLI"] = "1"
    Room(project / ".git/agenvo").say("lead", "job")
    for python, wanted in [(COMMAND[0], 'You are "é"'), (str(tmp_path / "gone"), "no longer runs")]:
        monkeypatch.setattr(installation, "lasting_command", lambda p=python: [p, str(link)])
        line = Launcher(kind, windows=True).handlers()[name]["hooks"][0]["command"]
        event = json.dumps({"hook_event_name": name, "prompt": "Go."})
        done = agenvo(line, command=shell, stdin=event, cwd=project, env=env)
        assert done.returncode == 0 and wanted in str(json.loads(done.out))
        assert client == "claude" or "||" not in line  # which PowerShell 5.1 lacks


def test_skill_has_the_front_matter_that_clients_need():
    found = re.match(r"---\nname: agenvo-room\ndescription: (.+)\n---\n", agenvo("skill").out)
    assert len(found[1]) <= 1024 and ": " not in found[1]


@pytest.mark.parametrize("room", ["docs", "."])
def test_users_files_beside_a_room_or_a_cursor_stay_in_sight(tmp_path, room):
    project = repository(tmp_path / "project", {"docs/old.md": ""})
    connect(project, "claude", room, "--as", "a", "--cursor", tmp_path / "c")
    connect(project, "codex", "--as", "b", "--cursor", "review")
    agenvo("say", room, "--as", "b", "hello", cwd=project)
    write(project, {"docs/new.json": "", "review.py": ""})
    assert changes(project) == "?? docs/new.json\n?? review.py\n"


@posix
@pytest.mark.parametrize("name", ["SKILL.md", ".gitignore"])
def test_committed_link_is_not_written_through(project, tmp_path, name):
    (folder := project / ".agents/skills/agenvo-room").mkdir(parents=True)
    (folder / name).symlink_to(tmp_path / "outside")
    git(project, "add", "-A"), git(project, "commit", "-m", "link")
    for arguments in (["--as=a"], ["--remove"]):
        connect(project, "codex", *arguments)
        assert changes(project) == "" and not (tmp_path / "outside").exists()


def test_what_the_user_wrote_of_agenvo_is_kept(project):
    hook = {"type": "command", "command": "agenvo hook /r --as me --as-env=AGENVO_AS"}
    own = {"hooks": {"Stop": [{"hooks": [hook]}]}, "mcpServers": {"agenvo": {"command": "mine"}}}
    write(Path.home(), {".gemini/settings.json": json.dumps(own)})
    write(project, {".agents/skills/agenvo-room/SKILL.md": "mine"})
    connect(project, "gemini", "--remove")
    assert settings_of("gemini") == own
    write(Path.home(), {".gemini/settings.json": json.dumps({"hooks": own["hooks"]})})
    connect(project, "gemini", "--as", "a")
    added = settings_of("gemini")
    added["mcpServers"]["agenvo"]["timeout"] = 9
    added["mcpServers"]["agenvo"]["env"]["AWS_PROFILE"] = "work"
    write(Path.home(), {".gemini/settings.json": json.dumps(added)})
    connect(project, "gemini", "--as", "b")
    assert settings_of("gemini") == added
    connect(project, "gemini", "--remove")
    assert settings_of("gemini") == {"hooks": own["hooks"]}
    assert (project / ".agents/skills/agenvo-room/SKILL.md").read_text() == "mine"


@posix
def test_second_state_directory_is_refused(project, tmp_path):
    connect(project, "claude", "--as", "a")
    env = {"XDG_STATE_HOME": str(tmp_path / "another")}
    done = agenvo("connect", "claude", "--as=b", cwd=repository(tmp_path / "b"), env=env)
    refused(done, 2, f"XDG_STATE_HOME={tmp_path / 'state'}")


def test_remove_without_the_clients_variable_says_what_stays(project, tmp_path):
    env = {"CLAUDE_CONFIG_DIR": str(tmp_path / "work")}
    connect(project, "claude", "--as", "a", env=env)
    assert f"stay in {tmp_path / 'work'}" in connect(project, "claude", "--remove")
    connect(project, "claude", "--remove", env=env)
    assert not snapshot(tmp_path / "work")


def test_connect_beside_the_last_remove_keeps_its_settings(project, tmp_path):
    pair = [project, repository(tmp_path / "other")]
    connect(project, "codex", "--as", "a")
    for _ in range(12):
        with ThreadPoolExecutor() as pool:
            list(pool.map(connect, pair, ["codex"] * 2, ["--remove", "--as=a"]))
        assert settings_of("codex")["hooks"]
        pair.reverse()


def test_file_that_changes_meanwhile_is_not_overwritten(tmp_path):
    (files := Settings()).set_server(str(path := tmp_path / "s.json"), {"command": "ours"})
    path.write_text('{"theirs": 1}')
    with pytest.raises(StoreError, match="just changed"):
        files.apply([])
    assert path.read_text() == '{"theirs": 1}'


def test_connection_of_release_1_below_the_root_is_replaced_aloud(project, room):
    write(project / "sub", release_1("claude", room))
    assert f"replaces 'w' in '{room}'" in connect(project, "claude", "--as", "w")
    assert changes(project) == ""
