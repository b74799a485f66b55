"""Which process is which, and whether it still runs.

A process is named by `PID@START@SPACE`: its id, when it started, and the boot and pid namespace
in which that id holds. So a reused id is not taken for it. Linux tells this in /proc, and other
POSIX systems through ps. On Windows no process can be named, and '' stands for any.
"""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

HAS_PROC = os.name == "posix" and os.path.exists("/proc/self/stat")
_SHELLS = ("sh", "bash", "dash", "zsh", "fish", "ksh", "ash", "csh", "tcsh", "pwsh", "nu")
_EXITING, _SIGKILL = 0x4, 0x100  # among its flags, and among its pending signals
_asked: dict[int, Process | None] = {}
_here = ""


class Process:
    def __init__(self, pid: int, parent: int, start: str, program: str, terminal: bool) -> None:
        self.pid, self.parent, self.program, self.terminal = pid, parent, program, terminal
        self.stopped = False
        self.name = f"{pid}@{start}@{_space()}"

    def arguments(self) -> list[str]:
        if not HAS_PROC:
            return _ps(f"-p{self.pid}", "args").split()[1:]
        return os.fsdecode(_read(f"/proc/{self.pid}/cmdline")).split("\0")[1:-1]

    def directory(self) -> str | None:
        """Return where it works: '' if that is not ours to see, and None if nothing tells."""
        return _link(f"/proc/{self.pid}/cwd") if HAS_PROC else None


def find(pid: int) -> Process | None:
    """Return the process with this id, unless there is none, or it has ended."""
    if not HAS_PROC:
        return _find_with_ps(pid) if os.name == "posix" else None
    program, _, rest = _read(f"/proc/{pid}/stat").partition(b"(")[2].rpartition(b")")
    fields = rest.decode().split()
    if not fields or fields[0] in "ZX":
        return None
    # A large process that was killed takes a while to give its memory back.
    if int(fields[6]) & _EXITING or int(fields[28]) & _SIGKILL:
        return None
    process = Process(pid, int(fields[1]), fields[19], os.fsdecode(program), fields[4] != "0")
    process.stopped = fields[0] == "T"
    return process


def own_name() -> str:
    process = find(os.getpid())
    return process.name if process else f"{os.getpid()}@@"


def runs(name: str) -> bool:
    """Whether the process is seen to run, or this system can't tell."""
    if not name or os.name != "posix":
        return True
    process = find(int(name.partition("@")[0]))
    return process is not None and process.name == name


def suspended(name: str) -> bool:
    process = find(int(name.partition("@")[0])) if name else None
    return process is not None and process.stopped


def out_of_sight(name: str) -> bool:
    """Whether the process is of this boot but of another pid namespace, as from a sandbox."""
    boot, _, namespace = name.rpartition("@")[2].partition("/")
    our_boot, _, our_namespace = _space().partition("/")
    return boot == our_boot and namespace != our_namespace


def ancestors() -> Iterator[Process]:
    """Yield our parent, its parent, and so on."""
    pid = os.getppid()
    while pid and (process := find(pid)):
        yield process
        pid = process.parent


def starter() -> Process | None:
    """Return the program that started us, looking past any shell in between."""
    return next((each for each in ancestors() if each.program not in _SHELLS), None)


def starter_has_ended() -> bool:
    """Whether the line above us breaks off at a process that is dying, and still has its files."""
    if not HAS_PROC or starter():
        return False
    return [os.getppid(), *(each.parent for each in ancestors())][-1] != 0


def everyone() -> Iterator[Process]:
    """Yield all processes, where /proc lists them."""
    for name in os.listdir("/proc") if HAS_PROC else ():
        if name.isdecimal() and (process := find(int(name))):
            yield process


def called(program: str) -> Iterator[Process]:
    """Yield the processes of one program."""
    if HAS_PROC:
        yield from (process for process in everyone() if process.program == program)
    elif os.name == "posix":
        for line in _ps(f"-U{os.getuid()}", "pid", "comm").splitlines():
            pid, _, path = line.strip().partition(" ")
            if os.path.basename(path.strip()) == program and (process := find(int(pid))):
                yield process


def _space() -> str:
    global _here
    if HAS_PROC and not _here:
        boot = _read("/proc/sys/kernel/random/boot_id")[:8].decode()
        namespace = _link("/proc/self/ns/pid").rpartition("[")[2].strip("]")
        _here = f"{boot}/{namespace}"
    return _here


def _read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""


def _link(path: str) -> str:
    try:
        return os.readlink(path)
    except OSError:
        return ""


def _find_with_ps(pid: int) -> Process | None:
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        _asked.pop(pid, None)
        return None
    except PermissionError:
        pass
    if pid not in _asked:  # a waker asks ten times a second
        fields = _ps(f"-p{pid}", "state", "ppid", "tty", "lstart", "comm").split(None, 8)
        _asked[pid] = None
        if len(fields) == 9 and fields[0][0] != "Z":
            program = os.path.basename(fields[8].strip()).lstrip("-")
            start, terminal = "-".join(fields[4:8]), "?" not in fields[2]
            process = Process(pid, int(fields[1]), start, program, terminal)
            process.stopped, _asked[pid] = fields[0][0] == "T", process
    return _asked[pid]


def _ps(which: str, *columns: str) -> str:
    import subprocess

    command = ["ps", "-ww", which, *(f"-o{column}=" for column in columns)]
    plain = {"PATH": "/bin:/usr/bin", "LC_ALL": "C", "TZ": "UTC"}
    try:
        return os.fsdecode(subprocess.run(command, capture_output=True, env=plain).stdout)
    except OSError:
        return ""
