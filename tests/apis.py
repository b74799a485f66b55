"""A JSON API on loopback, and a scripted chat model behind one."""

import json
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Request(NamedTuple):
    method: str
    path: str
    headers: object
    body: object
    time: float


class Api:
    """`answer` returns a status, a value and perhaps headers; or None, to hang up."""

    def __init__(self):
        api, self.requests = self, []

        class Handler(BaseHTTPRequestHandler):
            protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

            def do_GET(self):
                data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                body = json.loads(data) if data else None
                request = Request(self.command, self.path, self.headers, body, time.perf_counter())
                api.requests.append(request)
                if not (answer := api.answer(request)):
                    self.close_connection = True
                    return
                status, value, headers = (*answer, {})[:3]
                data = value if isinstance(value, bytes) else json.dumps(value).encode()
                self.send_response(status)
                for name, each in {"Content-Length": len(data), **headers}.items():
                    self.send_header(name, str(each))
                self.end_headers()
                self.wfile.write(data)

            do_POST = do_GET

            def log_message(self, *_):
                pass

        class Server(ThreadingHTTPServer):
            def handle_error(self, request, address):
                api.errors.append(sys.exc_info()[1])

        self.errors = []
        self._server = Server(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_address[1]}"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        assert [each for each in self.errors if not isinstance(each, OSError)] == []


def said(text=None, *calls, finish="stop", **more):
    """Return a completion. Each call is a tool's name and its arguments."""
    message = {"role": "assistant", "content": text, **more}
    for number, (name, arguments) in enumerate(calls):
        arguments = arguments if isinstance(arguments, str) else json.dumps(arguments)
        function = {"name": name, "arguments": arguments}
        call = {"id": f"c{number}", "type": "function", "function": function}
        message.setdefault("tool_calls", []).append(call)
    usage = {"prompt_tokens": 100, "completion_tokens": 7}
    return 200, {"choices": [{"message": message, "finish_reason": finish}], "usage": usage}


def error(status, message, headers=None, **more):
    return status, {"error": {"message": message, **more}}, headers or {}


class Chat(Api):
    """Each step is an answer, a text, or a function of the body. The last one repeats."""

    def __init__(self, *script, props=None):
        super().__init__()
        self.script, self.props, self.spec = list(script), props, f"{self.url}/v1#m"

    def answer(self, request):
        if request.path == "/props":
            return 200, self.props
        step = self.script.pop(0) if len(self.script) > 1 else self.script[0]
        step = step(request.body) if callable(step) else step
        return said(step) if isinstance(step, str) else step

    def results(self):
        """Return what the tools gave, as of the last request."""
        return [m["content"] for m in self.requests[-1].body["messages"] if m["role"] == "tool"]

    def offered(self):
        return [tool["function"]["name"] for tool in self.requests[0].body.get("tools", ())]
