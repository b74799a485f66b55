"""MCP servers on stdio, as a file in the usual `mcpServers` form names them."""

from __future__ import annotations

import json
import os
import re
import shutil
import threading
from collections.abc import Sequence
from typing import Any

from ....errors import InputError, shown
from ....message import load
from .completions import Json
from .link import Link, ServerFailed, after

START_SECONDS = 120.0  # npx may have to download it
_MOST_PAGES = 100
# All else, keys above all, reaches a server only through its own `env`.
_INHERITED = re.compile(
    r"(?i)HOME|LOGNAME|PATH|SHELL|TERM|USER|LANG|LC_\w+|TZ|TMPDIR|XDG_\w+_HOME|SSL_CERT_(FILE|DIR)"
    r"|(HTTPS?|NO)_PROXY|(LOCAL)?APPDATA|COMSPEC|HOME(DRIVE|PATH)|PATHEXT|PROGRAMFILES"
    r"|SYSTEM(DRIVE|ROOT)|TE?MP|USER(NAME|PROFILE)"
)


def servers_in(text: str, path: str, secrets: list[str]) -> list[Server]:
    try:
        whole = load(text.encode())
        listed = (whole["mcpServers"] if "mcpServers" in whole else whole["servers"]).items()
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON, which has no comments: {error}") from None
    except (LookupError, TypeError, AttributeError):
        raise InputError(f'{path} needs an object "mcpServers", with one for each server') from None
    found = []
    for name, settings in listed:
        where = f"the server {shown(name)} in {path}"
        if not isinstance(settings, dict):
            raise InputError(f"{where} must be an object")
        if settings.get("disabled") is True or settings.get("enabled") is False:
            continue
        if not isinstance(settings.get("command"), str):
            remedy = 'only servers on stdio can be used, so give it "disabled": true'
            raise InputError(f"{where} has no command; {remedy}")
        found.append(server := _server(name, settings, where, secrets))
        server.only = settings.get("includeTools")
        server.never = [*settings.get("excludeTools", ()), *settings.get("disabledTools", ())]
    return found


def _server(name: str, settings: Json, where: str, secrets: list[str]) -> Server:
    def expanded(value: object) -> str:
        def variable(found: re.Match[str]) -> str:
            if found[1] not in os.environ and found[2] is None:
                raise InputError(f"{where} needs the variable {found[1]}; set it")
            return os.environ.get(found[1]) or found[2] or ""

        text = value if isinstance(value, str) else json.dumps(value)
        text = re.sub(r"\$\{(\w+)(?::-([^}]*))?\}", variable, text)
        if any(secret in text for secret in secrets):
            raise InputError(f"{where} would get a model's key; give it a key of its own")
        return text

    arguments, variables = settings.get("args") or [], settings.get("env") or {}
    if not (isinstance(arguments, list) and isinstance(variables, dict)):
        raise InputError(f"{where} needs a list as args, and an object as env")
    environment = {key: each for key, each in os.environ.items() if _INHERITED.fullmatch(key)}
    environment.update({key: expanded(each) for key, each in variables.items()})
    folder = os.path.expanduser(expanded(settings.get("cwd") or "."))
    if not os.path.isdir(folder):
        raise InputError(f"{where} has the cwd {shown(folder)}, which is no directory")
    command = os.path.expanduser(expanded(settings["command"]))
    located = os.path.join(folder, command) if os.path.dirname(command) else command
    if not (program := shutil.which(located, path=environment.get("PATH"))):
        raise InputError(f"{where} needs the program {shown(command)}; check its name and PATH")
    return Server(name, [os.path.abspath(program), *map(expanded, arguments)], environment, folder)


class Server:
    """One that has ended, or hangs, is started again at its next call."""

    only: list[str] | None = None  # of its tools
    never: Sequence[str] = ()

    def __init__(
        self, name: str, command: list[str], variables: dict[str, str], folder: str
    ) -> None:
        self.name, self.tools = name, list[Json]()
        self._launch = command, variables, folder
        self._link: Link | None = None
        self._calling = threading.Lock()

    def start(self) -> None:
        late, timer = after(START_SECONDS)
        try:
            link, cursor = self._linked(late), None
            for _ in range(_MOST_PAGES):
                page = link.ask("tools/list", {"cursor": cursor} if cursor else {}, late)
                self.tools += [each for each in page["tools"] if self._offers(each["name"])]
                if not (cursor := page.get("nextCursor")):
                    break
        except (ServerFailed, LookupError, TypeError) as error:
            problem = error if isinstance(error, ServerFailed) else "its list is malformed"
            raise ServerFailed(f"the server {shown(self.name)} gave no tools: {problem}") from None
        finally:
            timer.cancel()

    def _offers(self, tool: object) -> bool:
        wanted = self.only is None or tool in self.only
        return isinstance(tool, str) and wanted and tool not in self.never

    def call(self, tool: str, arguments: Json, cancelled: threading.Event) -> str:
        with self._calling:  # the one before may still be giving up
            request = {"name": tool, "arguments": arguments}
            result = self._linked(cancelled).ask("tools/call", request, cancelled)
        content = result.get("content")
        text = "\n".join(map(_text_of, content if isinstance(content, list) else ()))
        if not text and result.get("structuredContent") is not None:
            text = json.dumps(result["structuredContent"], ensure_ascii=False)
        return f"Error: {text}" if result.get("isError") else text

    def close(self) -> None:
        if self._link:
            self._link.close()

    def _linked(self, cancelled: threading.Event) -> Link:
        if not (self._link and self._link.responds()):
            self.close()
            self._link = Link(*self._launch)
            self._link.greet(cancelled)
        return self._link


def _text_of(part: Any) -> str:
    inner = part.get("resource", part) if isinstance(part, dict) else None
    if not isinstance(inner, dict):
        return ""
    return str(inner.get("text", inner.get("uri") or f"[{part.get('type')} left out]"))
