"""console.py TYPED COMMAND...: types on this process's console, runs the command there, and prints
what the console then shows, as UTF-8.
"""

import ctypes
import msvcrt
import struct
import subprocess
import sys

COLUMNS, ROWS, KEY_EVENT, ENTER = 200, 200, 1, 13
kernel, count = ctypes.WinDLL("kernel32"), ctypes.c_ulong()


def handle(file):
    return ctypes.c_void_p(msvcrt.get_osfhandle(file.fileno()))


with open("CONIN$", "rb", buffering=0) as keyboard, open("CONOUT$", "wb", buffering=0) as screen:
    assert kernel.SetConsoleScreenBufferSize(handle(screen), ROWS << 16 | COLUMNS)
    for character in sys.argv[1]:
        key = ENTER if character == "\r" else 0
        pressed = struct.pack("HiHHHHI", KEY_EVENT, True, 1, key, 0, ord(character), 0)
        assert kernel.WriteConsoleInputW(handle(keyboard), pressed, 1, ctypes.byref(count))
    subprocess.run(sys.argv[2:], stdin=keyboard, stdout=screen, stderr=screen, timeout=30)
    shown = ctypes.create_unicode_buffer(COLUMNS * ROWS)
    assert kernel.ReadConsoleOutputCharacterW(
        handle(screen), shown, len(shown), 0, ctypes.byref(count)
    )
sys.stdout.buffer.write(shown[: count.value].rstrip().encode())
