"""What a room's file system is good for, as far as Linux names it."""

from __future__ import annotations

import errno
import os

# They copy to rename, or answer from a cache that nothing refreshes. A plain FUSE mount is known by
# its source.
_UNFIT = "rclone s3fs gcsfuse goofys geesefs mountpoint-s3 blobfuse blobfuse2 ossfs cosfs"
# Every change to these goes through this kernel, which tells inotify of it.
_LOCAL = "ext2 ext3 ext4 xfs btrfs zfs bcachefs f2fs tmpfs ramfs"


class UnfitMount(OSError):
    """The file system can't keep the promise. `strerror` has the cause and the remedy."""


def lists_from_cache(fd: int) -> bool:
    """Whether a listing may be an old one, until a change is made through the mount.

    Raise UnfitMount if not even that helps.
    """
    if os.major(os.fstat(fd).st_dev):
        return False  # it is on a disk
    kind = _kind(fd)
    if kind in _UNFIT.split():
        raise UnfitMount(
            errno.ENOTSUP,
            f"it is on a mount by {kind}, which hides or reorders others' messages; use the "
            "store's own URI, such as s3://bucket/room, or agenvo serve, or sshfs",
        )
    return kind == "sshfs"


def tells_every_change(fd: int) -> bool:
    return _kind(fd) in _LOCAL.split()


def _kind(fd: int) -> str:
    """Return the type of an open directory's file system, or '' if that can't be told."""
    try:
        with open(f"/proc/self/fdinfo/{fd}", "rb") as file:
            number = file.read().partition(b"mnt_id:")[2].split()[0]
        with open("/proc/self/mountinfo", "rb") as file:
            line = next(line for line in file if line.startswith(number + b" "))
        kind, source = os.fsdecode(line.partition(b" - ")[2]).split()[:2]
    except (OSError, IndexError, StopIteration, ValueError):
        return ""
    return source if kind == "fuse" and source in _UNFIT.split() else kind.removeprefix("fuse.")
