"""agenvo in a process of its own, under conditions that a test sets.

actor.py '{"skew": 10}' say ROOM --as a hi        any command
actor.py '{"says": 100}' ROOM SPEAKER             that many library calls, with bodies 0, 1...
actor.py '{"takes": 5}' ROOM SPEAKER               take each task named on stdin, with that lease

gate, pause        wait for a line before those calls; seconds between them
skew               seconds added to the clock
fault, step        before that system call or request: kill, pause, or a full disk from then on
at_renames         only renames count as steps; nothing else changes what a restart finds
uid, groups, umask who to be
dies_claiming      killed once a message has its place in the order, and before it is published
dies_answering     killed just after a message is published
poll_only          no change notification
no_handles         no directory handles, as on Windows
slow               seconds, and the calls that take so long
lease, hung        seconds for a turn, and for a disk to answer
by_handle          renames are as on Windows, and take up to so many seconds
lost_replies       the chance that a rename reports failure, as on NFS
"""

import errno
import importlib
import json
import os
import random
import signal
import sys
import time

sys.path.insert(0, os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
import disks

from agenvo import Refused, Room, cli
from agenvo.store.local import folder, order, watch
from agenvo.store.objects import bucket

given = json.loads(sys.argv.pop(1))
steps = 0


def stepped(function, needs_space):
    def call(*arguments, **options):
        global steps
        steps += 1
        if steps == given["step"]:
            sys.stderr.write("reached\n")
            if given["fault"] != "full":
                os.kill(os.getpid(), signal.SIGKILL if given["fault"] == "kill" else signal.SIGSTOP)
        if given["fault"] == "full" and steps >= given["step"] and needs_space(*arguments):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return function(*arguments, **options)

    return call


if "skew" in given:
    real = time.time_ns
    time.time_ns = lambda: real() + int(given["skew"] * 1e9)
    time.time = lambda: time.time_ns() / 1e9
if given.get("poll_only"):
    watch._Inotify.start = lambda *_: None
if given.get("no_handles"):
    folder.HANDLES = False
if "slow" in given:
    disks.slow(*given["slow"])
if given.get("dies_claiming"):
    folder.Folder.sync_file = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
if given.get("dies_answering"):
    importlib.import_module("agenvo.store.local").LocalStore._sync = lambda *_: os.kill(
        os.getpid(), signal.SIGKILL
    )
if "lease" in given:
    order.LEASE_SECONDS = given["lease"]
if "hung" in given:
    importlib.import_module("agenvo.files").HUNG_SECONDS = given["hung"]
if "by_handle" in given:
    dice = random.Random(sys.argv[2])
    meanwhile = lambda: time.sleep(given["by_handle"] * dice.random() ** 4)  # noqa: E731
    disks.rename_by_handle(stepped(meanwhile, lambda: False) if "fault" in given else meanwhile)
if "lost_replies" in given:
    disks.lose_rename_replies(given["lost_replies"], sys.argv[2])
if "uid" in given:
    # The other user may not be able to read this Python, or the checkout.
    for name in "agenvo.cli.say agenvo.cli.hear agenvo.store.local shlex heapq binascii".split():  # noqa: SIM905
        importlib.import_module(name)
    os.setgroups(given.get("groups", []))
    os.setgid(given["uid"])
    os.setuid(given["uid"])
if "umask" in given:
    os.umask(given["umask"])
if "fault" in given and "://" in sys.argv[2]:
    bucket.Bucket._call = stepped(bucket.Bucket._call, None)
elif "at_renames" in given:
    os.replace = stepped(os.replace, None)
elif "fault" in given:
    importlib.import_module("agenvo.cli.say")
    importlib.import_module("agenvo.store.local")
    os.open = stepped(os.open, lambda path, flags, *_: flags & os.O_CREAT)
    os.write = stepped(os.write, lambda fd, _: fd > 2)
    for name in ("mkdir", "replace", "fsync"):
        setattr(os, name, stepped(getattr(os, name), lambda *_: True))
    for name in ("listdir", "utime", "unlink", "rmdir", "fchmod", "link"):
        setattr(os, name, stepped(getattr(os, name), lambda *_: False))

if "says" in given:
    room, times = Room(sys.argv[1]), []
    if given.get("gate"):
        print("ready", flush=True)
        sys.stdin.readline()
    for number in range(given["says"]):
        began = time.perf_counter()
        room.say(sys.argv[2], str(number))
        times.append(time.perf_counter() - began)
        time.sleep(given.get("pause", 0))
    print(json.dumps(times))
elif given.get("takes"):
    tasks = Room(sys.argv[1]).tasks
    print("ready", flush=True)
    for line in sys.stdin:
        try:
            print(tasks.take(sys.argv[2], line.strip(), lease=given["takes"]).hold, flush=True)
        except Refused:
            print("lost", flush=True)
else:
    cli.main()
