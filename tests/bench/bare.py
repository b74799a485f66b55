"""Loops that only list, sort, open, read and print a room's files, to measure `hear` against."""

import os
import sys


def obvious(names, out):
    for name in names:
        with open(name, "rb") as file:
            out.write(file.read() + b"\n")


def tightest(names, out):
    """Three system calls for each file, of which it takes the first 16 KiB on trust."""
    for name in names:
        fd = os.open(name, os.O_RDONLY)
        out.write(os.read(fd, 16384) + b"\n")
        os.close(fd)


if __name__ == "__main__":
    loop, room = sys.argv[1:]
    os.chdir(room)
    with open(1, "wb", 1 << 16) as out:  # as much at a time as hear writes
        globals()[loop]([name for name in sorted(os.listdir()) if name[0] != "."], out)
