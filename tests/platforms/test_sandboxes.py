"""One room, shared by the host and by sandboxes with kernels, users and clocks of their own."""

import json

from crowd import run_crowd
from sandboxes import bubblewrap, gvisor
from support import actor

from agenvo import Room


def test_eight_writers_in_gvisor_bubblewrap_and_the_host(root, shared):
    def inside(sandbox):
        python = [*sandbox(root("whole"), shared), "/usr/bin/python3"]
        return lambda **conditions: [*python, f"{shared}/tests/actor.py", json.dumps(conditions)]

    (room := shared / "room").mkdir()
    room.chmod(0o1777)
    Room(room).say("host", "Each follower hears this before the race begins.")
    places = [inside(gvisor), inside(bubblewrap), actor]
    assert run_crowd(room, 60, skew=10, places=places) == [480] * 5
    assert {path.stat().st_uid for path in room.glob("*.json")} == {0, 4321}
