"""Editing a project's settings files while keeping everything that is not ours."""

from __future__ import annotations

import json
import os
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from ..errors import InputError
from ..message import load
from .connection import OUR_HOOK, Handlers

_BEGIN, _END = "# agenvo connect: begin", "# agenvo connect: end"
_BLOCK = re.compile(rf"(?:\r?\n)?{_BEGIN}.*?{_END}(?:\r?\n)?", re.DOTALL)
_UNMANAGED = re.compile(
    r"""^\s*(\[\s*mcp_servers\s*\.\s*["']?agenvo["']?\s*[].]|mcp_servers\s*[=.]|agenvo\s*=\s*\{)""",
    re.MULTILINE,
)


class Project:
    """Collects changes to files under a directory, without making them."""

    def __init__(self, root: str) -> None:
        self._root = root
        self.changes: dict[str, bytes | None] = {}

    def read(self, name: str) -> bytes | None:
        """Return a file as it would be after the changes so far."""
        return self.changes[name] if name in self.changes else self._stored(name)

    def _stored(self, name: str) -> bytes | None:
        try:
            with open(os.path.join(self._root, name), "rb") as file:
                return file.read()
        except FileNotFoundError:
            return None
        except OSError as error:
            raise InputError(f"can't read {name}: {error.strerror}; nothing was changed") from None

    def put(self, name: str, data: bytes | None) -> None:
        self.changes[name] = data
        if data == self._stored(name):
            del self.changes[name]

    def _put_or_drop(self, name: str, data: bytes, empty: bool) -> None:
        linked = os.path.islink(os.path.join(self._root, name))
        self.put(name, None if empty and not linked else data)

    @contextmanager
    def json(self, name: str) -> Iterator[dict[str, Any]]:
        data = self.read(name) or b""
        try:
            before, settings = (load(data if data.strip() else b"{}") for _ in range(2))
            if not isinstance(settings, dict):
                raise ValueError("it is not an object")
            yield settings
        except (ValueError, TypeError, AttributeError) as error:
            raise InputError(
                f"{name} is not plain JSON of the usual shape ({error}); "
                "mend it or take out its comments, and retry: nothing was changed"
            ) from None
        if settings != before:
            indent = re.search(rb"\n([ \t]+)", data)
            text = json.dumps(
                settings, indent=indent[1].decode() if indent else 2, ensure_ascii=False
            )
            text = (text + "\n").replace("\n", "\r\n" if b"\r\n" in data else "\n")
            self._put_or_drop(name, text.encode(errors="backslashreplace"), not settings)

    def set_hooks(self, name: str, wanted: Handlers) -> None:
        """Make these our hooks in a settings file."""
        with self.json(name) as settings:
            _set_hooks(settings, wanted)

    def has_hooks(self, name: str) -> bool:
        return bool(OUR_HOOK.search((self.read(name) or b"").decode(errors="replace")))

    def connected_as(self, name: str) -> tuple[str, str, str | None] | None:
        """Return the room, the speaker and the cursor that our hooks in a settings file name."""
        text = (self.read(name) or b"").decode(errors="replace")
        for literal in re.findall(r'"(?:[^"\\]|\\.)*"', text):
            if OUR_HOOK.search(literal):
                with suppress(ValueError, KeyError):
                    words = shlex.split(json.loads(literal), posix=os.name != "nt")
                    options = dict(word.split("=", 1) for word in words if "=" in word)
                    return words[words.index("hook") + 1], options["--as"], options.get("--cursor")
        return None

    def set_server(self, name: str, server: dict[str, Any] | None) -> None:
        with self.json(name) as settings:
            _set_entry(settings, "mcpServers", "agenvo", server)

    def set_member(self, name: str, section: str, key: str, member: str, wanted: bool) -> None:
        """Put `member` in the list `settings[section][key]`, or take it out."""
        with self.json(name) as settings:
            members = settings.get(section, {}).get(key, [])
            if wanted != (member in members):
                others = [each for each in members if each != member]
                _set_entry(settings, section, key, [*others, member] if wanted else others)

    def toml_block(self, name: str, lines: list[str]) -> None:
        """Make `lines` our marked block of a TOML file; no lines means no block."""
        text = (self.read(name) or b"").decode(errors="surrogateescape")
        if "\0" in text:
            raise InputError(f"{name} is not UTF-8; save it so and retry: nothing was changed")
        if not lines and _BEGIN not in text:
            return
        found = _BLOCK.search(text)
        head, tail = (text[: found.start()], text[found.end() :]) if found else (text, "")
        if lines and _UNMANAGED.search(head + tail):
            raise InputError(
                f"{name} has its own agenvo or inline mcp_servers entry; "
                "take that out and retry: nothing was changed"
            )
        newline = "\r\n" if "\r\n" in text else "\n"
        # A client may have added tables of its own before our end mark.
        inner = found and re.search(r"(?ms)^\[(?!mcp_servers\.agenvo\]).*(?=^# agenvo)", found[0])
        tail = (inner[0] if inner else "") + tail
        block = newline.join([_BEGIN, *lines, _END, ""]) if lines else ""
        text = head + (newline if head and (block or tail) else "") + block + tail
        self._put_or_drop(name, text.encode(errors="surrogateescape"), not text.strip())


def _set_entry(settings: dict[str, Any], section: str, key: str, value: object) -> None:
    """Set `settings[section][key]`. An empty value removes it, and the section if that empties."""
    if value:
        settings.setdefault(section, {})[key] = value
    elif settings.get(section, {}).pop(key, None) is not None and not settings[section]:
        del settings[section]


def _set_hooks(settings: dict[str, Any], wanted: Handlers) -> None:
    for event in dict.fromkeys([*settings.get("hooks", {}), *wanted]):
        before = settings.get("hooks", {}).get(event, [])
        if not isinstance(before, list) and event not in wanted:
            continue
        ours = wanted.get(event)
        groups = []
        for group in before:
            handlers = group.get("hooks", [])
            kept = [each for each in handlers if not OUR_HOOK.search(each.get("command", ""))]
            if kept or not handlers:
                groups.append(group if kept == handlers else {**group, "hooks": kept})
            elif ours:
                groups.append(ours)  # in its old place: Codex ties trust to the position
                ours = None
        if ours:
            groups.append(ours)
        if groups != before:
            _set_entry(settings, "hooks", event, groups)
