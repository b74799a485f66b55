"""Prints how long the real Claude Code takes to reach its model: woken, and after Enter."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from client import Client

with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
    (project := Path(folder, "project")).mkdir()
    room, client = f"{folder}/room", Client("claude", Path(folder), project)
    (client.home / ".claude/settings.json").unlink()  # its hooks, which only record events
    client.agenvo("connect", "claude", room, "--as", "w", command=sys.argv[1:])
    terminal, woken, typed = client.terminal(), [], []

    def measure(times, marker, start):
        time.sleep(1)
        began = time.perf_counter()
        start()
        client.seen(marker)
        times.append(client.model.times[-1] - began)

    try:
        for number in range(21):
            say = [sys.argv[1], "say", room, "--as=lead", "--to=w", f"SAID-{number}."]
            speak = partial(subprocess.run, say, stdout=subprocess.DEVNULL, env=client.env)
            measure(woken, say[-1], speak)
            terminal.press("-l", f"TYPED-{number}.")
            measure(typed, f"TYPED-{number}.", lambda: terminal.press("Enter"))
    finally:
        client.close()
print(json.dumps([statistics.median(times[1:]) for times in (woken, typed)]))
