"""File systems that this machine lacks, played by patching `os` in the current process."""

import errno
import os
import random
import time


def slow(seconds, calls=("write",)):
    """Make these calls on files take so long."""

    def slowed(real):
        def call(first, *rest, **options):
            time.sleep(seconds * (first not in (1, 2)))
            return real(first, *rest, **options)

        return call

    for name in calls:
        setattr(os, name, slowed(getattr(os, name)))


def rename_by_handle(meanwhile):
    """As on Windows: open the source, and rename the open file, whatever its name is by then."""
    real = os.replace

    def replace(source, target, src_dir_fd=None, dst_dir_fd=None):
        handle = os.open(source, os.O_PATH, dir_fd=src_dir_fd)
        try:
            meanwhile()
            while os.fstat(handle).st_nlink:
                path = os.readlink(f"/proc/self/fd/{handle}")
                try:
                    return real(path, target, dst_dir_fd=dst_dir_fd)
                except FileNotFoundError:
                    if path == os.readlink(f"/proc/self/fd/{handle}"):
                        break
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
        finally:
            os.close(handle)

    def link(*_, **__):
        raise OSError(errno.ENOTSUP, "agenvo makes no links there")

    os.replace, os.link = replace, link


def lose_rename_replies(chance, seed):
    """As on NFS: a rename happens and reports failure, and its target is cached as missing."""
    rename, stat, missing, dice = os.replace, os.stat, set(), random.Random(seed)

    def replace(source, target, **folders):
        rename(source, target, **folders)
        if dice.random() < chance:
            missing.add(target if ".agenvo" not in target and target != "order" else None)
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))

    def cached_stat(path, **options):
        if path in missing:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
        return stat(path, **options)

    os.replace, os.stat = replace, cached_stat
