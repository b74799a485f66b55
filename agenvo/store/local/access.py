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

from .folder import UNFINISHED, Folder
from .mounts import UnfitMount
from .token import ORDER

FIRST = ".agenvo"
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


def open_order(room: Folder) -> Folder:
    with Folder(current(room), room) as hidden:
        return Folder(ORDER, hidden)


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
            if name != unfit and _fits(state, room):
                return name, state
            state.close()
        make_shared(room, room, following(name), "made", must_fit=True)
    raise _no_permissions()


def make_shared(
    room: Folder, parent: Folder, name: str, first: str, must_fit: bool = False
) -> None:
    """Make a folder for the room's speakers that holds the empty file `first`, in one step.

    Nothing happens if the name is taken by a folder that holds anything.
    """
    draft = UNFINISHED + os.urandom(8).hex()
    parent.mkdir(draft)
    try:
        with Folder(draft, parent) as folder:
            folder.touch(first)
            _share(folder, room)
            if must_fit and not _fits(folder, room):
                raise _no_permissions()  # or every say would add one more
        parent.rename(draft, name)
    except FileNotFoundError:
        pass  # another writer took our draft for a leftover; the caller looks again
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


def how_to_share(path: str, write: bool) -> str:
    """Return what a room's owner can do for us, the narrowest way first."""
    if os.name == "nt":
        grant = f'icacls "{path}" /grant USER:(OI)(CI){"M" if write else "RX"}'
        return f"close any program that has its files open, or have its owner run: {grant}"
    from shlex import quote

    path, rights = quote(path), "rwx" if write else "rx"
    ways = f"`chgrp GROUP {path} && chmod g+{rights} {path}`"
    if hasattr(os, "setxattr"):
        ways = f"`setfacl -m u:{user()}:{rights} {path}`, or a group with {ways}"
    widest = "chmod 1777 would let every local user prompt the agents"
    return f"its owner can let you in with {ways}" + (f" ({widest})" if write else "")


def user() -> int:
    return os.geteuid() if hasattr(os, "geteuid") else 0


def _no_permissions() -> UnfitMount:
    return UnfitMount(
        errno.EPERM,
        f"its file system does not keep the owner and mode of {FIRST}; "
        "keep the room on one that does, or use agenvo serve",
    )


def _fits(folder: Folder, room: Folder) -> bool:
    if os.name == "nt":
        return True  # it inherits the room's access list, which the modes don't show
    return folder.writable() and _as_closed_as(folder, room.stat())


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
