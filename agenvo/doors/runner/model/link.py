"""One MCP server's process, and JSON-RPC with it."""

from __future__ import annotations

import itertools
import json
import subprocess
import threading
from contextlib import ExitStack, suppress
from queue import Empty, SimpleQueue

from .... import __version__
from ....errors import AgenvoError
from ....files import write_all
from ....message import MAX_BYTES, load
from ..command import started
from .completions import Json

_HANDSHAKE, _STATELESS = "2025-11-25", "2026-07-28"
_META = "io.modelcontextprotocol/"
_CLIENT = {"name": "agenvo", "version": __version__}
_PING_SECONDS = 1.0


class ServerFailed(AgenvoError):
    """The server gave no result."""


class _Refusal(ServerFailed):
    """It answered with an error."""


def after(seconds: float) -> tuple[threading.Event, threading.Timer]:
    late = threading.Event()
    timer = threading.Timer(seconds, late.set)
    timer.daemon = True
    timer.start()
    return late, timer


class Link:
    def __init__(self, command: list[str], variables: dict[str, str], folder: str) -> None:
        self._ending = ExitStack()
        self._process = self._ending.enter_context(started(command, variables, folder))
        self._numbers, self._writing = itertools.count(1), threading.Lock()
        self._waiting: dict[int, SimpleQueue[Json]] = {}
        self._meta: Json = {}
        self._greeted = self._ended = self._doubted = False
        threading.Thread(target=self._read, daemon=True).start()

    def responds(self) -> bool:
        """After a request that it left unanswered, any answer to a ping will do."""
        if self._doubted and not self._ended:
            with suppress(ServerFailed):
                self.ask("ping", {}, after(_PING_SECONDS)[0])
        return self._greeted and not (self._ended or self._doubted)

    def greet(self, cancelled: threading.Event) -> None:
        hello = {"protocolVersion": _HANDSHAKE, "capabilities": {}, "clientInfo": _CLIENT}
        try:
            self.ask("initialize", hello, cancelled)
            self._send({"method": "notifications/initialized"})
        except _Refusal:  # the newest revision has no handshake
            meta = {"protocolVersion": _STATELESS, "clientCapabilities": {}, "clientInfo": _CLIENT}
            self._meta = {"_meta": {_META + key: each for key, each in meta.items()}}
        self._greeted = True

    def ask(self, method: str, params: Json, cancelled: threading.Event) -> Json:
        number = next(self._numbers)
        answers = self._waiting[number] = SimpleQueue()
        try:
            self._send({"id": number, "method": method, "params": {**params, **self._meta}})
            while not cancelled.is_set():
                ended = self._ended
                with suppress(Empty):
                    answer, self._doubted = answers.get(timeout=0.05), False
                    return _result(answer)
                if ended:
                    raise ServerFailed(f"the server has ended, with status {self._status()}")
            self._doubted = True
            self._send({"method": "notifications/cancelled", "params": {"requestId": number}})
            raise ServerFailed("the server does not answer")
        finally:
            del self._waiting[number]

    def _status(self) -> object:
        with suppress(subprocess.TimeoutExpired):
            return self._process.wait(1)
        return "unknown"

    def close(self) -> None:
        assert self._process.stdin
        with suppress(OSError, subprocess.TimeoutExpired):
            self._process.stdin.close()
            self._process.wait(1)
        self._ending.close()

    def _send(self, fields: Json) -> None:
        assert self._process.stdin
        data = json.dumps({"jsonrpc": "2.0", **fields}).encode() + b"\n"
        with self._writing, suppress(OSError, ValueError):  # the reader sees that it has ended
            write_all(self._process.stdin.fileno(), data)

    def _read(self) -> None:
        assert self._process.stdout
        with (
            self._process.stdout,
            open(self._process.stdout.fileno(), "rb", closefd=False) as lines,
        ):
            while (line := lines.readline(MAX_BYTES)).endswith(b"\n"):
                with suppress(ValueError, TypeError, LookupError):  # servers log on stdout too
                    self._receive(load(line))
        self._ended = True

    def _receive(self, message: Json) -> None:
        if "method" not in message:
            self._waiting[message["id"]].put(message)
        elif message["method"] == "ping":
            self._send({"id": message["id"], "result": {}})
        else:
            self._send({"id": message["id"], "error": {"code": -32601, "message": "not offered"}})


def _result(answer: Json) -> Json:
    if isinstance(result := answer.get("result"), dict):
        return result
    error = answer.get("error")
    raise _Refusal(str(error.get("message") if isinstance(error, dict) else error)[:2000])
