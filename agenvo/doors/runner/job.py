"""What the keeper is elsewhere: on Windows, a job object holds the command and all that it starts.

The system ends them when the job's one handle is closed, so also when the runner is killed.
"""

from __future__ import annotations

import ctypes
import sys
from ctypes import wintypes

assert sys.platform == "win32"

SUSPENDED = 0x4  # a creation flag: the process can start no child before it is in the job
_EXTENDED_LIMITS = 9
_KILL_ON_CLOSE = 0x2000
_ALL_ACCESS = 0x1FFFFF

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.CreateJobObjectW.restype = _kernel.OpenProcess.restype = wintypes.HANDLE


class _Limits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION, of which we set only the flags."""

    _fields_ = (
        ("times", ctypes.c_int64 * 2),
        ("flags", wintypes.DWORD),
        ("working_set", ctypes.c_size_t * 2),
        ("processes", wintypes.DWORD),
        ("affinity", ctypes.c_size_t),
        ("classes", wintypes.DWORD * 2),
        ("io", ctypes.c_uint64 * 6),
        ("memory", ctypes.c_size_t * 4),
    )


class Job:
    def __init__(self) -> None:
        self._handle = wintypes.HANDLE(_checked(_kernel.CreateJobObjectW(None, None)))
        limits = _Limits(flags=_KILL_ON_CLOSE)
        given = ctypes.byref(limits), ctypes.sizeof(limits)
        _checked(_kernel.SetInformationJobObject(self._handle, _EXTENDED_LIMITS, *given))

    def adopt(self, pid: int) -> None:
        """Take in a process that was made `SUSPENDED`, and let it run."""
        process = wintypes.HANDLE(_checked(_kernel.OpenProcess(_ALL_ACCESS, False, pid)))
        try:
            _checked(_kernel.AssignProcessToJobObject(self._handle, process))
            # ResumeThread needs the thread's handle, which subprocess does not keep.
            ntdll = ctypes.WinDLL("ntdll")
            if status := ntdll.NtResumeProcess(process):
                raise ctypes.WinError(ntdll.RtlNtStatusToDosError(status))
        finally:
            _kernel.CloseHandle(process)

    def close(self) -> None:
        _kernel.CloseHandle(self._handle)


def _checked(result: int | None) -> int:
    if not result:
        raise ctypes.WinError(ctypes.get_last_error())
    return result
