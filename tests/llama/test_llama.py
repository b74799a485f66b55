"""A real model under llama.cpp. It tests the wire format, and not judgment."""

import os
import socket
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.request import urlopen

from support import agenvo, eventually, refused

from agenvo import Room

TEMPLATE = Path(__file__).with_name("tools.jinja")


@contextmanager
def llama(*options):
    tools = Path(os.environ["AGENVO_LLAMA"])
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [tools / "bin/llama-server", "-m", tools / "model.gguf", "--offline", "--jinja"]
    command += ["--host", "127.0.0.1", "--port", port, "-np", 1, "--temp", 0, "-n", 40, *options]

    def is_ready():
        assert server.poll() is None
        with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/health"):
            return True

    with subprocess.Popen(list(map(str, command))) as server:
        try:
            eventually(is_ready, 60)
            yield f"http://127.0.0.1:{port}/v1#smol"
        finally:
            server.kill()


def turn(room, spec, *options):
    return agenvo("run", room, "--as=bot", "--once", "--model", spec, *options, timeout=240)


def test_it_calls_a_tool_and_answers_in_the_room(room):
    asked = Room(room).say("person", "Announce that the tests pass.", to="bot")
    with llama("-c", 2048, "--chat-template-file", TEMPLATE) as spec:
        done = turn(room, spec)
    assert done.returncode == 0 and "2 requests" in done.err and "tokens in" in done.err
    by_tool, reply = Room(room).hear("person")
    assert "tests pass" in by_tool.body and "announced" in reply.body
    assert (reply.to, reply.reply_to) == (("person",), asked.id)


def test_template_without_tools_is_named_and_a_small_context_is_fitted(room):
    Room(room).say("person", "What is the capital of France? " + "Thank you. " * 1500, to="bot")
    with llama("-c", 1536) as spec:
        Room(room).say("other", "Say hello.", to="second")
        refused(agenvo("run", room, "--as=second", "--once", "--model", spec), 1, "can't use tools")
        done = turn(room, spec, "--max-steps=0")
    assert done.returncode == 0 and "1 request" in done.err
    assert list(Room(room).hear("person", senders="bot"))
