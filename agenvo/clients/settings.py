"""Editing settings files while keeping everything that is not ours."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from ..errors import InputError, StoreError
from ..files import read_file, remove_file, replace_file
from ..message import load
from . import NAME_VARIABLE
from .launcher import Handlers

_OUR_HOOK = re.compile(
    rf" '?hook'? ('?--connected=|.*--as=.* --as-env={NAME_VARIABLE}\b)", re.DOTALL
)
_OUR_SERVER = re.compile(rf"--connected=|--as-env={NAME_VARIABLE}")
_COMMENT = re.compile(r"(?m)^# agenvo connect: (begin|end)\r?\n?")
# Our table, or one under it: a blank line before, the header, and the lines up to its last value.
_TABLE = re.compile(
    r"(?m)(?:^\r?\n)?^\[mcp_servers\.agenvo[].].*\n?"
    r"(?:(?:[ \t]*(?:#.*|\r)?\n)*[ \t]*[^\s#[].*\n?)*"
)
_UNMANAGED = re.compile(
    r"""^\s*(\[\s*mcp_servers\s*\.\s*["']?agenvo["']?\s*[].]|mcp_servers\s*[=.]|agenvo\s*=\s*\{)""",
    re.MULTILINE,
)


class Settings:
    """Collects changes to files, by their full paths. None stands for no file."""

    def __init__(self) -> None:
        self.changes: dict[str, bytes | None] = {}
        self.seen: dict[str, bytes | None] = {}  # all that were looked at, as they were then

    def read(self, name: str) -> bytes | None:
        """Return a file as it would be after the changes so far."""
        if name not in self.seen:
            self.seen[name] = _stored(name)
        return self.changes.get(name, self.seen[name])

    def listing(self, folder: str) -> list[str]:
        """Return the files that would be left in a folder."""
        names = os.listdir(folder) if os.path.isdir(folder) else []
        return [name for name in names if self.read(os.path.join(folder, name)) is not None]

    def put(self, name: str, data: bytes | None) -> None:
        self.read(name)
        self.changes[name] = data
        if data == self.seen[name]:
            del self.changes[name]

    def apply(self, last: list[str]) -> None:
        for path in self.changes:
            if os.path.exists(path) and not os.access(path, os.W_OK):
                raise StoreError(f"{path} is read-only; allow writing, and retry")
        for path in sorted(self.changes, key=last.__contains__):
            if _stored(path) != self.seen[path]:
                raise StoreError(f"another program has just changed {path}; try again")
            try:
                _store(path, self.changes[path])
            except OSError as error:
                problem = f"can't write {path}: {error.strerror}; mend that and retry"
                raise StoreError(problem) from None

    def _put_or_drop(self, name: str, data: bytes, empty: bool) -> None:
        self.put(name, None if empty and not os.path.islink(name) else data)

    @contextmanager
    def json(self, name: str) -> Iterator[dict[str, Any]]:
        data = self.read(name) or b""
        try:
            before, settings = (load(data if data.strip() else b"{}") for _ in range(2))
            if not isinstance(settings, dict):
                raise ValueError("it is not an object")
            yield settings
        except InputError:
            raise
        except (ValueError, TypeError, AttributeError) as error:
            raise InputError(
                f"{name} is not plain JSON of the usual shape ({error}); "
                "mend it or take out its comments, and retry: nothing was changed"
            ) from None
        if settings != before:
            self._put_or_drop(name, lay_out(settings, data), not settings)

    def set_hooks(self, name: str, wanted: Handlers) -> None:
        """Make these our hooks in a settings file."""
        with self.json(name) as settings:
            _set_hooks(settings, wanted)

    def set_server(self, name: str, server: dict[str, Any] | None) -> None:
        """Make this our MCP server, keeping what the user has added to it."""
        with self.json(name) as settings:
            old = settings.get("mcpServers", {}).get("agenvo", {})
            if old and not _OUR_SERVER.search(str(old)):
                if server:
                    raise _own_entry(name)
            elif server and "env" in server:
                env = {**server["env"], **old.get("env", {})}
                _set_entry(settings, "mcpServers", "agenvo", {**old, **server, "env": env})
            else:
                _set_entry(settings, "mcpServers", "agenvo", server and {**old, **server})

    def set_member(self, name: str, section: str, key: str, member: str, wanted: bool) -> None:
        """Put `member` in the list `settings[section][key]`, or take it out."""
        with self.json(name) as settings:
            members = settings.get(section, {}).get(key, [])
            if not isinstance(members, list):
                raise ValueError(f"{key} is not a list")
            if wanted != (member in members):
                others = [each for each in members if each != member]
                _set_entry(settings, section, key, [*others, member] if wanted else others)

    def set_toml_server(self, name: str, server: dict[str, Any] | None) -> None:
        """Like `set_server`. Codex rewrites this file, so only our table's content marks it."""
        before = (self.read(name) or b"").decode(errors="surrogateescape")
        if "\0" in before:
            raise InputError(f"{name} is not UTF-8; save it so and retry: nothing was changed")
        text = _COMMENT.sub("", before)
        table = next((each for each in _TABLE.finditer(text) if _OUR_SERVER.search(each[0])), None)
        if server is None:
            text = _TABLE.sub("", text) if table else before
        elif not table and _UNMANAGED.search(text):
            raise _own_entry(name)
        else:
            start, end = table.span() if table else (len(text), len(text))
            lines = [f"{key} = {_toml(value)}" for key, value in server.items()]
            # A value that is not ours begins at its key, and runs up to the next.
            values = re.split(r"(?m)^(?=[\w-]+ *=)", table[0])[1:] if table else []
            lines += [each.rstrip() for each in values if each.split("=")[0].strip() not in server]
            lines = [*([""] if start else []), "[mcp_servers.agenvo]", *lines, ""]
            text = text[:start] + ("\r\n" if "\r\n" in text else "\n").join(lines) + text[end:]
        if text != before:
            self._put_or_drop(name, text.encode(errors="surrogateescape"), not text.strip())


def _own_entry(name: str) -> InputError:
    return InputError(
        f"{name} has an agenvo server, or an inline table of servers, that connect did not write; "
        "rename that or take it out, and retry: nothing was changed"
    )


def _toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def lay_out(settings: object, like: bytes) -> bytes:
    """Return JSON with the indentation and line ends that a file has."""
    indent = re.search(rb"\n([ \t]+)", like)
    text = json.dumps(settings, indent=indent[1].decode() if indent else 2, ensure_ascii=False)
    text = (text + "\n").replace("\n", "\r\n" if b"\r\n" in like else "\n")
    return text.encode(errors="backslashreplace")


def _stored(path: str) -> bytes | None:
    try:
        return read_file(path)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise InputError(f"can't read {path}: {error.strerror}; nothing was changed") from None


def _store(path: str, data: bytes | None) -> None:
    if data is None:
        remove_file(path)
        _remove_empty_folders(os.path.dirname(path))
        return
    os.makedirs(os.path.dirname(path), exist_ok=True)
    # A client may later put its own secrets in a file that we made.
    replace_file(path, data, 0o600 if path.endswith((".json", ".toml")) else 0o666)


def _remove_empty_folders(folder: str) -> None:
    """Remove those that may be ours: up to the nearest hidden one, such as `.claude`."""
    parts = folder.split(os.sep)
    hidden = [depth for depth, part in enumerate(reversed(parts[-4:]), 1) if part.startswith(".")]
    with suppress(OSError):
        for _ in range(hidden[0] if hidden else 0):
            os.rmdir(folder)
            folder = os.path.dirname(folder)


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
            kept = [each for each in handlers if not _OUR_HOOK.search(each.get("command", ""))]
            if kept or not handlers:
                groups.append(group if kept == handlers else {**group, "hooks": kept})
            elif ours:
                groups.append(ours)  # in its old place: Codex ties trust to the position
                ours = None
        if ours:
            groups.append(ours)
        if groups != before:
            _set_entry(settings, "hooks", event, groups)
