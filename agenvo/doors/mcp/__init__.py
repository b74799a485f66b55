"""An MCP server on stdio, for the handshake revisions and the stateless one.

The reading thread answers what needs no room. One worker runs tool calls in the order they
came, and a call that waits gets a thread of its own, so that it blocks nothing.
"""

from __future__ import annotations

import json
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, BinaryIO

from ... import __version__
from ...clients import client_called
from ...errors import AgenvoError, explained, report
from ...message import MAX_BYTES, load
from .definitions import DEFINITIONS
from .tools import Call, Tools

HANDSHAKES = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
STATELESS = "2026-07-28"
_ERRORS_WITHOUT_ID = "2025-11-25"
_META = "io.modelcontextprotocol/"
_SERVER = {"name": "agenvo", "version": __version__}
_UNCONNECTED = {
    "name": "agenvo",
    "description": "This directory has no agenvo room. The command agenvo connect gives it one.",
}
_LONGEST_LINE = 3 * MAX_BYTES  # a client may escape all that is not ASCII

Json = dict[str, Any]
Reply = Callable[[Json], None]


class _Refusal(Exception):
    def __init__(self, code: int, message: str, **data: Any) -> None:
        self.error = {"code": code, "message": message, **({"data": data} if data else {})}


class Server:
    def __init__(self, tools: Tools, write: Callable[[bytes], None]) -> None:
        self._tools = tools
        self._write = write
        self._writing = threading.Lock()
        self._queue: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._calls: dict[str | int, Call] = {}
        self._waiters: list[threading.Thread] = []
        self._client = ""
        self._opened = False
        self._revision = STATELESS

    def serve(self, source: BinaryIO) -> None:
        """Answer requests until the input ends."""
        worker = threading.Thread(target=self._work, daemon=True)
        worker.start()
        while line := source.readline(_LONGEST_LINE):
            if len(line) == _LONGEST_LINE and not line.endswith(b"\n"):
                while (line := source.readline(1 << 20)) and not line.endswith(b"\n"):
                    pass
                self._refuse(None, _Refusal(-32600, "a request is at most 96 MiB"), self._send)
            elif line.strip():
                self._receive(line)
        for call in list(self._calls.values()):
            call.cancelled = call.cancelled or call.waits
        self._queue.put(None)
        worker.join()
        for waiter in self._waiters:
            waiter.join(1)

    def _work(self) -> None:
        while job := self._queue.get():
            job()

    def _send(self, value: object) -> None:
        # ASCII, because an id that we echo may hold a lone surrogate.
        data = json.dumps(value, separators=(",", ":")).encode() + b"\n"
        with self._writing:
            self._write(data)

    def _receive(self, line: bytes) -> None:
        try:
            value = load(line)
        except ValueError as error:
            self._refuse(None, _Refusal(-32700, f"not valid JSON: {error}"), self._send)
            return
        if isinstance(value, list) and value:
            self._queue.put(lambda: self._batch(value))
        else:
            self._handle(value, self._send)

    def _batch(self, requests: list[Any]) -> None:
        """Answer a batch in one piece. Its calls don't wait."""
        replies: list[Json] = []
        for request in requests:
            self._handle(request, replies.append, batched=True)
        try:
            if replies:
                self._send(replies)
        except (AgenvoError, OSError) as error:
            report(str(error))
            for reply in replies:
                self._tools.take_back(reply.get("id"))

    def _handle(self, request: Any, reply: Reply, batched: bool = False) -> None:
        key = request.get("id") if isinstance(request, dict) else None
        key = key if type(key) in (str, int) else None
        try:
            if not isinstance(request, dict) or request.get("jsonrpc") != "2.0":
                raise _Refusal(-32600, "not a JSON-RPC 2.0 message")
            method, params = request.get("method"), request.get("params")
            params = {} if params is None else params
            if method is None and ("result" in request or "error" in request):
                return
            if not isinstance(method, str) or (key is None and "id" in request):
                raise _Refusal(-32600, "a request needs a method, and a string or integer id")
            if key is None:
                if method == "notifications/cancelled" and isinstance(params, dict):
                    self._cancel(params.get("requestId"))
                return
            if not isinstance(params, dict):
                raise _Refusal(-32602, "params must be an object")
            extra = self._era(params)
            if method == "initialize":
                self._meet(params.get("clientInfo"))
            if not self._opened:
                self._opened = True
                self._queue.put(lambda: self._tools.open(self._client))

            def answer(result: Json) -> None:
                reply({"jsonrpc": "2.0", "id": key, "result": {**result, **extra}})

            if method == "tools/call":
                self._start(key, params, answer, batched)
            else:
                answer(self._describe(method, params, bool(extra)))
        except _Refusal as refusal:
            self._refuse(key, refusal, reply)

    def _refuse(self, key: object, refusal: _Refusal, reply: Reply) -> None:
        """No revision allows a null id, and the older ones have no error without an id."""
        if key is None and self._revision < _ERRORS_WITHOUT_ID:
            report(f"a request was passed over: {refusal.error['message']}")
        else:
            reply(_failure(key, refusal))

    def _era(self, params: Json) -> Json:
        """Check a stateless request, and return what its result must carry besides."""
        meta = params.get("_meta")
        if not isinstance(meta, dict) or _META + "protocolVersion" not in meta:
            return {}
        version = meta[_META + "protocolVersion"]
        if version != STATELESS:
            asked = str(version)[:40]
            raise _Refusal(-32022, "unsupported version", supported=[STATELESS], requested=asked)
        if not isinstance(meta.get(_META + "clientCapabilities"), dict):
            raise _Refusal(-32602, f"_meta lacks {_META}clientCapabilities")
        self._meet(meta.get(_META + "clientInfo"))
        return {"resultType": "complete", "_meta": {_META + "serverInfo": _SERVER}}

    def _meet(self, info: object) -> None:
        if isinstance(info, dict) and isinstance(info.get("name"), str):
            self._client = info["name"]

    def _describe(self, method: str, params: Json, stateless: bool) -> Json:
        fresh = {"ttlMs": 0, "cacheScope": "private"}
        if method == "initialize":
            asked = params.get("protocolVersion")
            version = self._revision = asked if asked in HANDSHAKES else HANDSHAKES[-1]
            return {"protocolVersion": version, "serverInfo": _SERVER, **self._about()}
        if method == "server/discover":
            if not stateless:
                raise _Refusal(-32602, f"_meta lacks {_META}protocolVersion")
            return {"supportedVersions": [STATELESS], **self._about(), **fresh}
        if method == "tools/list":
            return {"tools": self._tools.offered_to(self._client), **(fresh if stateless else {})}
        if method == "prompts/list":
            return {"prompts": self._prompts(), **(fresh if stateless else {})}
        if method == "prompts/get":
            content = {"type": "text", "text": _UNCONNECTED["description"]}
            return {"messages": [{"role": "user", "content": content}]}
        if method == "ping":
            return {}
        raise _Refusal(-32601, f"unknown method {method[:80]!r}")

    def _about(self) -> Json:
        if inbox := self._tools.inbox_of(self._client):
            return {"capabilities": {"tools": {}}, "instructions": self._tools.instructions(inbox)}
        return {"capabilities": {"tools": {}, **({"prompts": {}} if self._prompts() else {})}}

    def _prompts(self) -> list[Json]:
        """Some clients warn of a server that offers nothing. A prompt is not shown to the model."""
        warns = client_called(self._client) in ("gemini", "qwen")
        return [_UNCONNECTED] if warns and not self._tools.inbox_of(self._client) else []

    def _start(self, key: str | int, params: Json, answer: Reply, batched: bool) -> None:
        name, arguments = params.get("name"), params.get("arguments")
        arguments = {} if arguments is None else arguments
        if not isinstance(name, str) or name not in DEFINITIONS:
            raise _Refusal(-32602, f"unknown tool; use one of {', '.join(DEFINITIONS)}")
        if isinstance(arguments, str):  # some clients pass on the model's JSON as it came
            with suppress(ValueError):
                arguments = load(arguments.encode() or b"{}")
        if not isinstance(arguments, dict):
            raise _Refusal(-32602, "arguments must be an object")
        if batched:
            arguments.pop("wait", None)

        def send(text: str, failed: bool = False) -> None:
            # Text alone: given structured content too, some clients show the model only that.
            answer({"content": [{"type": "text", "text": text}], "isError": failed})

        meta = params.get("_meta")
        conversation = ""
        if isinstance(meta, dict):
            conversation = str(meta.get("sessionId") or meta.get("ai.opencode/sessionID", ""))
        call = self._calls[key] = Call(key, name, arguments, self._client, conversation, send)

        def job() -> None:
            try:
                self._tools.run(call)
            except Exception as error:
                problem = explained(error) or repr(error)
                try:
                    if call.answered or call.cancelled:
                        report(problem)
                    else:
                        call.failed = True  # a say that was left behind must not answer too
                        send(problem, failed=True)
                except (AgenvoError, OSError):
                    pass  # the client has gone, and the end of the input will follow
            finally:
                self._calls.pop(key, None)

        if batched:
            job()
        elif call.waits:
            self._waiters = [waiter for waiter in self._waiters if waiter.is_alive()]
            self._waiters.append(threading.Thread(target=job, daemon=True))
            self._waiters[-1].start()
        else:
            self._queue.put(job)

    def _cancel(self, key: Any) -> None:
        if type(key) in (str, int):
            if call := self._calls.get(key):
                call.cancelled = True
            if self._client != "opencode":  # version 1 cancels each call that it has got
                self._queue.put(lambda: self._tools.take_back(key))


def _failure(key: object, refusal: _Refusal) -> Json:
    return {"jsonrpc": "2.0", **({} if key is None else {"id": key}), "error": refusal.error}
