"""A connection's own costs: its hooks as a client runs them, and `status`."""

import json
import os
import subprocess
from contextlib import chdir

from support import TESTS
from timing import OURS, WORK, command, race, room_of, row


def connected(name, room, *options):
    (folder := WORK / name / "src/deep/down").mkdir(parents=True)
    for words in (["git", "init", "-q"], [OURS, "connect", "claude", room, "--as", name, *options]):
        if room or words[0] == "git":
            subprocess.run(words, cwd=WORK / name, check=True, stdout=subprocess.DEVNULL)
    return folder


def connections():
    os.environ["CLAUDE_CONFIG_DIR"] = str(WORK / "claude")
    small, large = room_of(10)[0], room_of(100_000)[0]
    inside, outside = connected("small", small), connected("unconnected", None)
    hooks = json.loads((WORK / "claude/settings.json").read_text())["hooks"]
    line = hooks["PostToolUse"][0]["hooks"][0]["command"]
    event = json.loads((TESTS / "hook_events.json").read_text())["claude"]["PostToolUse"]
    given = {"stdin": json.dumps(event).encode(), "expect": 0}
    hook, version = command("sh", "-c", line, **given), command(OURS, "--version", expect=1)
    with chdir(outside):
        row("a hook in an unconnected directory", *beside(hook, "`--version`", version), True)
    with chdir(inside):
        subprocess.run(["sh", "-c", line], input=given["stdin"], capture_output=True)
        named = command(OURS, "hook", small, "--as=small", "--client=claude", **given)
        row("a quiet hook in a connected one", *beside(hook, "naming its room", named), True)
        status = command(OURS, "status")
        row("`status` of one agent", *beside(status, "`--version`", version), True)
        for number in range(19):
            connected(f"large{number}", large)
        row("`status` of 20, room of 100,000", *beside(status, "`--version`", version), True)
        connected("behind", large, "--from-start")
        row("the same, with one 100,000 behind", *beside(status, "`--version`", version, 5), True)


def beside(ours, name, theirs, rounds=60):
    first, second = race(ours, theirs, rounds=rounds)
    return first, name, second
