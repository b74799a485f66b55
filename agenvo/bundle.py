"""`python -m agenvo.bundle PATH` writes the whole product as one executable zipapp."""

from __future__ import annotations

import argparse
import importlib.util
import io
import marshal
import os
import re
import subprocess
import sys
import zipfile
from collections.abc import Iterator
from importlib import resources
from typing import Any

from .errors import report
from .files import replace_file
from .one_file import package_of

_COMPILE = """
import marshal, sys
sources = marshal.loads(sys.stdin.buffer.read()).items()
codes = [marshal.dumps(compile(source, name, "exec")) for name, source in sources]
sys.stdout.buffer.write(marshal.dumps(codes))
"""
_TUNING = re.compile("PYTHON(?!HOME)")
_SHIPPED = (".py", ".typed", ".md", ".html", ".css", ".js", ".svg")


def build() -> bytes:
    """Return the archive. The same sources and Python version give the same bytes."""
    files = dict(_walk(resources.files("agenvo"), "agenvo"))
    files["__main__.py"] = files["agenvo/one_file.py"]
    files.update(_bytecode({name: files[name] for name in sorted(files) if name.endswith(".py")}))
    buffer = io.BytesIO()
    buffer.write(b"#!/usr/bin/env python3\n")
    # Stored, not deflated: it starts sooner, and on a Python that has no zlib.
    with zipfile.ZipFile(buffer, "a") as archive:
        for name in sorted(files):
            entry = zipfile.ZipInfo(name)
            entry.create_system, entry.external_attr = 3, 0o100644 << 16
            archive.writestr(entry, files[name])
    return buffer.getvalue()


def _walk(folder: Any, path: str) -> Iterator[tuple[str, bytes]]:
    for entry in folder.iterdir():
        if entry.name.startswith((".", "__pycache__")):
            continue
        if entry.is_dir():
            yield from _walk(entry, f"{path}/{entry.name}")
        elif entry.name.endswith(_SHIPPED):
            yield f"{path}/{entry.name}", entry.read_bytes()


def _bytecode(sources: dict[str, bytes]) -> dict[str, bytes]:
    """Return `__main__.pyc`, and the entries that it imports the package from."""
    codes, magic = _compile(sources), importlib.util.MAGIC_NUMBER
    # An unchecked hash-based .pyc (PEP 552); other Pythons fall back on the source.
    header = magic + b"\1\0\0\0" + importlib.util.source_hash(sources["__main__.py"])
    entries = {"__main__.pyc": header + codes.pop("__main__.py")}
    packages: dict[str, dict[str, object]] = {}
    for file, code in codes.items():
        name = file.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        packages.setdefault(package_of(name), {})[name] = file, magic, code
        if file.endswith("/__init__.py"):
            packages.setdefault(name, {})
    for package, modules in packages.items():
        entries[f"bytecode/{package}"] = marshal.dumps(modules, 2)  # which every Python reads
    return entries


def _compile(sources: dict[str, bytes]) -> dict[str, bytes]:
    # In a fresh interpreter, since marshal's output depends on which strings are interned.
    compiled = subprocess.run(
        [sys.executable, "-S", "-c", _COMPILE],
        input=marshal.dumps(sources, 2),
        stdout=subprocess.PIPE,
        env={name: value for name, value in os.environ.items() if not _TUNING.match(name)}
        | {"PYTHONHASHSEED": "0"},
        check=True,
    )
    return dict(zip(sources, marshal.loads(compiled.stdout)))


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m agenvo.bundle", description=__doc__)
    parser.add_argument("path", metavar="PATH", help="the file to write, such as agenvo.pyz")
    path = parser.parse_args().path
    try:
        replace_file(path, build(), 0o777)
        os.chmod(path, (mode := os.stat(path).st_mode) | (mode & 0o444) >> 2)
    except OSError as error:
        report(f"can't write {path}: {error.strerror}; name a file in a directory of yours")
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
