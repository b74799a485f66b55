"""A scripted model behind the vendors' streaming APIs, on loopback."""

import json
import os
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

OURS = ("say", "hear", "task", "who", "join")
FAIL = object()  # a step: the API refuses the request


def anthropic(number, step, _):
    if isinstance(step, str):
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": step}
    else:
        name = f"mcp__agenvo__{step[0]}" if step[0] in OURS else step[0]
        block = {"type": "tool_use", "id": f"toolu_{number}", "name": name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(step[1])}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"m{number}", "type": "message", "role": "assistant", "model": "mock"}
    reason = "end_turn" if isinstance(step, str) else "tool_use"
    return [
        {"type": "message_start", "message": {**message, "content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage},
        {"type": "message_stop"},
    ]


def openai(number, step, _):
    if isinstance(step, str):
        item = {"type": "message", "role": "assistant"}
        item["content"] = [{"type": "output_text", "text": step}]
    elif isinstance(step[1], str):  # a tool that takes free text
        item = {"type": "custom_tool_call", "call_id": f"c{number}", "name": step[0]}
        item["input"] = step[1]
    else:
        namespace, _, name = step[0].rpartition(".")
        item = {"type": "function_call", "call_id": f"c{number}", "name": name}
        item["arguments"] = json.dumps(step[1])
        if namespace or name in OURS:
            item["namespace"] = namespace or "mcp__agenvo"
    return [
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": f"r{number}"}},
    ]


def google(_, step, __=None):
    if isinstance(step, str):
        part = {"text": step}
    else:
        name = f"mcp_agenvo_{step[0]}" if step[0] in OURS else step[0]
        part = {"functionCall": {"name": name, "args": step[1]}}
    return [
        {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}
    ]


def chat(number, step, request):
    """Chat completions. Each client has its own prefix for our tools. A list is calls at once."""
    if isinstance(step, str):
        delta, reason = {"content": step}, "stop"
    else:
        offered = [tool.get("function", {}).get("name", "") for tool in request.get("tools", [])]
        delta, reason = {"tool_calls": []}, "tool_calls"
        for index, (tool, arguments) in enumerate(step if isinstance(step, list) else [step]):
            # OpenCode and Copilot CLI have a `task` of their own, which starts a subagent.
            ours = [name for name in offered if "agenvo" in name and name.endswith(tool)]
            ours = [] if tool in offered else ours
            function = {"name": ours[0] if ours else tool, "arguments": json.dumps(arguments)}
            call = {"index": index, "id": f"c{number}-{index}", "type": "function"}
            if isinstance(arguments, str):  # a tool that takes free text
                call.update(type="custom", custom={"name": tool, "input": arguments})
            else:
                call["function"] = function
            delta["tool_calls"].append(call)
    chunk = {"id": f"r{number}", "object": "chat.completion.chunk", "created": 1, "model": "mock"}
    size = len(json.dumps(request)) // 4  # Qwen Code keeps only a compaction that saves tokens
    usage = {"prompt_tokens": size, "completion_tokens": 1, "total_tokens": size + 1}
    return [
        {**chunk, "choices": [{"index": 0, "delta": {"role": "assistant", **delta}}]},
        {**chunk, "choices": [{"index": 0, "delta": {}, "finish_reason": reason}], "usage": usage},
    ]


APIS = {
    "/v1/messages?": anthropic,
    "/v1/responses": openai,
    ":streamGenerateContent": google,
    "/chat/completions": chat,
}


class Model(ThreadingHTTPServer):
    """Each step of `script` is a text, a (tool, arguments), FAIL, or a function that returns one.

    When the script has run out, `usually(request)` gives the step.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.script, self.requests, self.times = [], [], []
        self.usually = lambda _: os.urandom(8).hex()  # Gemini CLI stops a model that repeats itself
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def answer(self, request):
        if not json.loads(request).get("tools"):
            return "aside"  # a client's own errand, such as naming the conversation
        self.times.append(time.perf_counter())
        step = self.script.pop(0) if self.script else self.usually(request)
        self.requests.append(request)
        return step() if callable(step) else step


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = self.rfile.read(int(self.headers["Content-Length"])).decode()
        with suppress(ConnectionError):  # the turn was interrupted
            self._answer(request)

    def _answer(self, request):
        api = next((api for path, api in APIS.items() if path in self.path), None)
        if ":generateContent" in self.path:
            summary = google(0, "<state_snapshot>a summary</state_snapshot>")[0]
            self._json(200, summary)
        elif not api:
            self.send_error(404)
        elif (step := self.server.answer(request)) is FAIL:
            error = {"type": "invalid_request_error", "message": "scripted failure", "code": 400}
            self._json(400, {"type": "error", "error": error})
        else:
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            for event in api(len(self.server.requests), step, json.loads(request)):
                named = f"event: {event['type']}\n" if "type" in event else ""
                self.wfile.write(f"{named}data: {json.dumps(event)}\n\n".encode())
            if api is chat:
                self.wfile.write(b"data: [DONE]\n\n")

    def _json(self, status, value):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())

    def log_message(self, *_):
        pass
