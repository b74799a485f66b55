import os
import sys

import commands
import connections
import doors
import inbox
import live
import model
import page
import remote
import served
import tasks
from s3 import isolate
from timing import WORK

SECTIONS = {
    "startup": commands.startup,
    "large": commands.large,
    "options": commands.options,
    "library": live.library,
    "waking": live.waking,
    "following": live.following,
    "writers": live.writers,
    "doors": doors.doors,
    "connections": connections.connections,
    "inbox": inbox.inbox,
    "injected": inbox.injected,
    "claude": inbox.claude,
    "tasks": tasks.tasks,
    "finding": tasks.finding,
    "web": doors.web,
    "page": page.page,
    "model": model.model,
    "served": served.served,
    "load": served.load,
    "bucket": remote.bucket,
    "growth": commands.growth,
}

isolate(os.environ)
del os.environ["PYTHONPATH"]  # or the programs under test would load this checkout
os.environ["XDG_STATE_HOME"] = str(WORK / "state")
os.environ["XDG_CACHE_HOME"] = str(WORK / "cache")
os.environ["PATH"] = f"{WORK}/venv/bin{os.pathsep}{os.environ['PATH']}"
for name in sys.argv[1:] or SECTIONS:
    print(f"\n## {name}\n\n| Work | Ours | Beside | Ratio |\n|---|---|---|---|", flush=True)
    SECTIONS[name]()
