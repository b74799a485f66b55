"""Command prefixes for sandboxes. Each has a read-only root, and one shared folder at its own path.

As a program, it is gVisor's prefix: sandboxes.py ROOT SHARED COMMAND...
"""

import json
import os
import sys
import tempfile


def bubblewrap(root, shared):
    """As an ordinary user, who is root inside."""
    user = ["setpriv", "--reuid=4321", "--regid=4321", "--clear-groups"]
    apart = ["--unshare-all", "--uid", "0", "--gid", "0", "--die-with-parent", "--clearenv"]
    mounts = ["--ro-bind", root, "/", "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
    return [*user, "bwrap", *apart, *map(str, [*mounts, "--bind", shared, shared])]


def gvisor(root, shared):
    return [sys.executable, __file__, str(root), str(shared)]


def _run_in_gvisor(root, shared, *command):
    def mount(kind, destination, source="none", *options):
        return {"type": kind, "destination": destination, "source": source, "options": options}

    spec = {
        "ociVersion": "1.0.0",
        "root": {"path": root, "readonly": True},
        "process": {"args": command, "cwd": "/", "user": {"uid": 0, "gid": 0}},
        "mounts": [
            mount("proc", "/proc"),
            mount("tmpfs", "/dev"),
            mount("tmpfs", "/tmp"),
            mount("bind", shared, shared, "rbind", "rw"),
        ],
        "linux": {"namespaces": [{"type": each} for each in ("pid", "mount", "ipc", "network")]},
    }
    bundle = tempfile.mkdtemp(dir=shared)
    with open(os.path.join(bundle, "config.json"), "w") as file:
        json.dump(spec, file)
    options = ["--root", bundle, "--network=none", "--ignore-cgroups"]
    name = "box" + os.urandom(8).hex()
    os.execvp("runsc", ["runsc", *options, "run", "--bundle", bundle, name])


if __name__ == "__main__":
    _run_in_gvisor(*sys.argv[1:])
