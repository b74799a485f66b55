"""A running `agenvo serve`, and a browser to look at it with."""

import http.client
import json
import re
import shutil
import socket
import threading
from contextlib import contextmanager

from support import COMMAND, Running, missing

from agenvo import Room
from agenvo.doors.web import open_server
from agenvo.hub import Follower

SECRET = "made-up-for-tests-0123456789-abcdefgh"


@contextmanager
def serving(room):
    """Serve a room from this process, which is quicker to start. Give the port."""
    with open_server(Room(room), "127.0.0.1", 0, SECRET) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


class Served(Running):
    def __init__(self, room, port=0, token=None, command=COMMAND):
        env = {"AGENVO_TOKEN": token or ""}
        super().__init__("serve", room, "--port", port, env=env, command=command)
        self.banner = self.line()
        self.port = int(re.search(r"http://127.0.0.1:(\d+)/", self.banner)[1])
        self.token = token or self.banner.strip().split("#token=")[1]
        self.address = f"http://127.0.0.1:{self.port}"
        self.link = f"http://127.0.0.1:{self.port}/#token={self.token}"
        self.headers = {"Authorization": f"Bearer {self.token}"}

    def connect(self):
        # Longer than a large post may wait for its share of the budget.
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=90)

    def open(self, path, body=None, method=None, **headers):
        connection = self.connect()
        data = body if body is None or isinstance(body, bytes) else json.dumps(body)
        headers = {**self.headers, "Connection": "close", **headers}
        connection.request(method or ("GET" if body is None else "POST"), path, data, headers)
        return connection.getresponse()

    def get(self, path):
        with self.open(path) as response:
            assert response.status == 200, response.read()
            return [json.loads(line) for line in response]


def raw(port, data):
    with socket.create_connection(("127.0.0.1", port), 30) as connection:
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        return connection.makefile("rb").read()


def following(hub, listener):
    """Yield a follower's batches, with an empty one before each wait."""
    follower = Follower(listener)
    while not follower.over:
        news = follower.from_hub(hub)
        yield from follower.from_room() if news is None else [news]
        yield []
        hub.wait(follower.version, follower.pause(1))


def events(response):
    """Yield the messages of a server-sent event stream."""
    for line in response:
        if line.startswith(b"id: "):
            named = line[4:].strip().decode()
        elif line.startswith(b"data: "):
            message = json.loads(line[6:])
            assert message["id"] == named
            yield message


LOOPBACK_ONLY = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


def chromium_path():
    return shutil.which("chromium") or shutil.which("chromium-browser") or missing("chromium")


@contextmanager
def open_browser(name="chromium"):
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=20_000)
    with sync_playwright() as playwright:
        if name == "firefox":
            assert [each for _, each in socket.if_nameindex()] == ["lo"], "use tests/platforms/run"
            path = shutil.which("firefox-esr")
            browser = playwright.firefox.launch(channel="moz-firefox", executable_path=path)
        else:
            options = {"executable_path": chromium_path(), "args": [LOOPBACK_ONLY]}
            browser = playwright.chromium.launch(**options)
        try:
            yield browser
        finally:
            browser.close()


def visit(page, served, name=None):
    """Open the page, perhaps under a name. Return its messages' bodies."""
    page.goto(served.link)
    page.wait_for_selector("#status[data-state=live]")
    if name:
        page.fill("#speaker", name)
    return page.locator("#messages .body")
