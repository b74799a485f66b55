"""The hidden folder of a local room, and who may write in it.

It is open to exactly those who may write the room, and is never sticky. After a chmod or chown
of the room that may no longer hold, and in a sticky room nobody but its maker can mend or remove
it. So a speaker who finds it unfit makes the next one (`.agenvo`, `.agenvo.1`, ...), and
everybody uses the last.
"""

from __future__ import annotations

import errno
import os
import stat

from .folder import Folder

FIRST = ".agenvo"
UNFINISHED = ".agenvo-new-"
_MOST = 1000
_ACL = "system.posix_acl_access"
_OWNER, _USER, _OWN_GROUP, _GROUP, _MASK, _OTHERS, _NO_ID = 1, 2, 4, 8, 16, 32, 0xFFFFFFFF


def following(name: str) -> str:
    return f"{FIRST}.{int(name[len(FIRST) + 1 :] or 0) + 1}"


def current(room: Folder) -> str:
    """Return the name of the folder in use, which need not exist yet."""
    name = FIRST
    for _ in range(_MOST):
        if not room.has(following(name)):
            return name
        name = following(name)
    raise OSError(errno.EMLINK, f"too many {FIRST} folders; delete them all")


def open_state(room: Folder, unfit: str = "") -> tuple[str, Folder]:
    """Open the folder in use, making one if there is none, or if it is unfit."""
    for _ in range(10):
        name = current(room)
        try:
            state = Folder(name, room)
        except FileNotFoundError:
            make_shared(room, room, name, "made")
            continue
        except OSError as error:
            if error.errno not in (errno.EACCES, errno.EPERM, errno.ENOTDIR, errno.ELOOP):
                raise
        else:
            if name != unfit and state.writable() and _as_closed_as(state, room.stat()):
                return name, state
            state.close()
        make_shared(room, room, following(name), "made")
    raise OSError(errno.EPERM, f"its file system does not keep the permissions of {FIRST}")


def make_shared(room: Folder, parent: Folder, name: str, first: str) -> None:
    """Make a folder for the room's speakers that holds the empty file `first`, in one step.

    Nothing happens if the name is taken by a folder that holds anything.
    """
    draft = UNFINISHED + os.urandom(8).hex()
    parent.mkdir(draft)
    try:
        with Folder(draft, parent) as folder:
            os.close(folder.create(first))
            _share(folder, room)
        parent.rename(draft, name)
    except FileNotFoundError:
        pass  # another writer took our draft for a leftover; the caller looks again
    except OSError:
        if not parent.has(name):
            raise
    finally:
        parent.discard(draft)


def clear_unfinished(parent: Folder, listing: list[str]) -> None:
    """Remove the drafts of writers who died inside `make_shared`."""
    for name in [name for name in listing if name.startswith(UNFINISHED)]:
        # Renamed first, or a live maker could put a half-emptied draft in place.
        doomed = UNFINISHED + os.urandom(8).hex()
        try:
            parent.rename(name, doomed)
        except OSError:
            continue
        parent.discard(doomed)


def user() -> int:
    return os.geteuid() if hasattr(os, "geteuid") else 0


def _as_closed_as(folder: Folder, room: os.stat_result) -> bool:
    """Whether nobody can write the hidden folder who can't write the room."""
    state = folder.stat()
    if state.st_mode & stat.S_ISVTX:
        return False
    if room.st_mode & stat.S_IWOTH:
        return True
    if state.st_mode & ~room.st_mode & 0o022:
        return False
    if room.st_mode & stat.S_IWGRP and state.st_gid == room.st_gid:
        return True
    if state.st_mode & stat.S_IWGRP:
        # For another group, those bits may only be the mask of an ACL that `_share` set.
        return (_GROUP, room.st_gid) in _read_acl(folder)
    return state.st_uid in (room.st_uid, 0, user())


def _share(folder: Folder, room: Folder) -> None:
    if folder.fd is None or room.fd is None:
        return  # Windows: the folder inherits the room's access list
    model = room.stat()
    group, others = (_rights(model.st_mode >> shift) for shift in (3, 0))
    for owner in (model.st_uid, -1):
        try:
            os.fchown(folder.fd, owner, model.st_gid)
            break
        except OSError:
            continue
    made = folder.stat()
    alike = made.st_gid == model.st_gid
    try:
        os.fchmod(folder.fd, 0o700 | (group if alike else others) << 3 | others)
        if hasattr(os, "setxattr") and group & 2 and not others & 2:
            os.setxattr(folder.fd, _ACL, _acl_like(room))
    except OSError:
        pass  # the file system has no modes, or no ACLs


def _rights(bits: int) -> int:
    """Whoever can't list the room has no business in the hidden folder."""
    return bits & 7 if bits & 5 == 5 else 0


def _read_acl(folder: Folder) -> dict[tuple[int, int], int]:
    import struct

    try:
        stored = os.getxattr(folder.handle, _ACL)
    except (AttributeError, OSError):
        return {}
    return {(tag, who): bits for tag, bits, who in struct.iter_unpack("<HHI", stored[4:])}


def _acl_like(folder: Folder) -> bytes:
    """Return a Linux ACL that names the room's owner, its group, and all that its ACL names."""
    import struct

    room = folder.stat()
    entries = {(_OWN_GROUP, _NO_ID): room.st_mode >> 3, **_read_acl(folder)}
    entries[_GROUP, room.st_gid] = entries[_OWN_GROUP, _NO_ID]
    entries[_OWN_GROUP, _NO_ID] = entries[_OTHERS, _NO_ID] = room.st_mode
    entries[_OWNER, _NO_ID] = entries[_USER, room.st_uid] = entries[_MASK, _NO_ID] = 7
    return struct.pack("<I", 2) + b"".join(
        struct.pack("<HHI", tag, _rights(bits), who) for (tag, who), bits in sorted(entries.items())
    )
