"""HTTP/1.1's framing (RFC 9112), for the client and the server.

The standard library's takes longer to import than a whole say may, and passes malformed heads.
"""

from __future__ import annotations

import re

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Protocol

    class Source(Protocol):
        def readline(self, most: int, /) -> bytes: ...

        def read1(self, most: int, /) -> bytes: ...


HEAD_BYTES = 1 << 16
PIECE_BYTES = 1 << 18
_NAME = b"!#$%&'*+-.^_`|~0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"


class Malformed(Exception):
    """What came is not HTTP. The text says why."""


class CutShort(Malformed):
    """The connection ended in the middle."""


def read_line(source: Source) -> bytes:
    line = source.readline(HEAD_BYTES)
    if not line.endswith(b"\n"):
        raise CutShort("it ends too soon") if len(line) < HEAD_BYTES else Malformed("it is endless")
    return line[:-1].removesuffix(b"\r")


def read_fields(source: Source) -> dict[str, str]:
    """Return the header fields by their names in lower case. Repeated ones are joined."""
    fields: dict[str, str] = {}
    size = 0
    while line := read_line(source):
        name, colon, value = line.partition(b":")
        if not (name and colon) or name.strip(_NAME) or b"\r" in value or b"\0" in value:
            raise Malformed("a header must be 'Name: value', with no space before the colon")
        if (size := size + len(line)) > 2 * HEAD_BYTES:
            raise Malformed("it is endless")
        key, text = name.decode().lower(), value.strip(b" \t").decode("latin-1")
        fields[key] = f"{fields[key]}, {text}" if key in fields else text
    return fields


def is_chunked(fields: dict[str, str]) -> bool:
    coding = fields.get("transfer-encoding")
    if coding is not None and (coding.lower() != "chunked" or "content-length" in fields):
        raise Malformed("Transfer-Encoding must be chunked, and without a Content-Length")
    return coding is not None


def length(fields: dict[str, str]) -> int | None:
    size = fields.get("content-length")
    if size is not None and not (size.isascii() and size.isdigit() and len(size) < 20):
        raise Malformed("Content-Length must be one whole number")
    return None if size is None else int(size)


def exactly(source: Source, size: int) -> Iterator[bytes]:
    while size:
        if not (piece := source.read1(min(size, PIECE_BYTES))):
            raise CutShort("the body is shorter than it says")
        size -= len(piece)
        yield piece


def chunks(source: Source) -> Iterator[bytes]:
    """Yield the pieces of a chunked body. A chunk's last one comes once its end has been read."""
    while True:
        found = re.fullmatch(rb"([0-9a-fA-F]{1,15})(?:[ \t]*;[^\r]*)?", read_line(source))
        if not found:
            raise Malformed("a chunk must begin with its size")
        if not (left := int(found[1], 16)):
            read_fields(source)
            return
        for piece in exactly(source, left):
            if not (left := left - len(piece)) and read_line(source):
                raise Malformed("a chunk is longer than it says")
            yield piece
