"""Running a team from the page: being called on, the roster, and the board."""

import json
import os
import signal
import subprocess
import time
from contextlib import contextmanager
from urllib.request import Request, urlopen

import pytest
from playwright.sync_api import expect
from support import connect, eventually, fill, posix
from web import LOOPBACK_ONLY, SECRET, Served, chromium_path, visit

from agenvo import InputError, Room, tokens

NOTING = """window.notes = [];
window.Notification = class extends EventTarget {
    static permission = "default";
    static requestPermission = async () => (Notification.permission = "granted");
    constructor(title, {body}) { super(); notes.push(`${title}: ${body}`); }
};
document.hasFocus = () => !window.away;"""


@pytest.mark.long
def test_calls_stand_out_count_notify_and_wait(page, room):
    opened = Room(room)
    opened.say("a", "earlier")
    page.add_init_script(NOTING)
    with Served(room) as served:
        shown = visit(page, served, "Dana")
        page.evaluate("window.away = true")
        opened.say("a", "unasked", to="Dana")
        expect(page).to_have_title("(1) room · agenvo")
        page.check("#notify")
        opened.say("a", "for another", to="b")
        call = opened.say("b", "Approve?", to=["c", "Dana"])
        expect(page).to_have_title("(2) room · agenvo")
        expect(page.locator(".for-me .body")).to_have_text(["unasked", "Approve?"])
        expect(page.locator(".first-unread .body")).to_have_text("unasked")
        expect(page.locator("#waiting p")).to_have_text(["Approve?", "unasked"])
        assert page.evaluate("notes") == ["b in room: Approve?"]
        page.evaluate("window.away = false; dispatchEvent(new Event('focus'))")
        expect(page).to_have_title("room · agenvo")
        page.click("#waiting a")
        page.keyboard.press("r")
        page.keyboard.type("Yes.\n")
        expect(page.locator("#waiting p")).to_have_text(["unasked"])
        assert next(opened.hear("b", call.id)).reply_to == call.id
        expect(shown).to_have_count(5)
        page.goto("about:blank")
        opened.say("a", "overnight", to="Dana")
        fill(room, 70)
        visit(page, served)
        expect(page).to_have_title("(1) room · agenvo")
        page.fill("#body", "hello")
        page.click("#send")
        expect(shown.last).to_have_text("hello")
        page.click("#first-unread")
        expect(page.locator(".first-unread .body")).to_have_text("overnight")
        expect(page.locator(".first-unread")).to_be_in_viewport()
        page.click("#latest")
        expect(page).to_have_title("room · agenvo")


@pytest.mark.long
def test_link_to_an_old_message_marks_nothing_as_read(page, room):
    old = fill(room, 100)[0]
    with Served(room) as served:
        visit(page, served, "Dana")
        eventually(lambda: page.evaluate("Object.keys(localStorage).join().includes('read Dana')"))
        page.goto("about:blank")
        Room(room).say("a", "unseen", to="Dana", fyi=True)
        page.goto(f"{served.address}/#message={old}")
        expect(page.locator(".target .body")).to_have_text("old 0")
        expect(page).to_have_title("(1) room · agenvo")


class Tab:
    """A tab of a Chromium that Playwright does not drive, since that keeps every tab in front."""

    def __init__(self, address):
        from websockets.sync.client import connect

        self._opening = connect(address, max_size=None)
        self._socket = self._opening.__enter__()

    def send(self, method, **parameters):
        self._socket.send(json.dumps({"id": 1, "method": method, "params": parameters}))
        while "id" not in (answer := json.loads(self._socket.recv(30))):
            pass
        return answer["result"]

    def value(self, expression):
        return self.send("Runtime.evaluate", expression=expression, returnByValue=True)[
            "result"
        ].get("value")


@contextmanager
def plain_chromium(folder):
    command = [chromium_path(), "--headless", "--remote-debugging-port=0", LOOPBACK_ONLY]
    command += [f"--user-data-dir={folder}", "--disable-background-networking", "--no-first-run"]
    command += ["--no-sandbox"] * (os.geteuid() == 0)
    tabs = []
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, start_new_session=True) as process:
        try:
            port_file = folder / "DevToolsActivePort"
            port = eventually(lambda: port_file.exists() and port_file.read_text().split(), 60)[0]

            def open_tab(link):
                with urlopen(Request(f"http://127.0.0.1:{port}/json/new", method="PUT")) as answer:
                    tabs.append(tab := Tab(json.load(answer)["webSocketDebuggerUrl"]))
                tab.send("Page.navigate", url=link)
                eventually(
                    lambda: tab.value("document.getElementById('status')?.textContent") == "Live"
                )
                return tab

            yield open_tab
        finally:
            for tab in tabs:
                tab._opening.__exit__(None, None, None)
            os.killpg(process.pid, signal.SIGKILL)


BODIES = "[...document.querySelectorAll('.body')].map((each) => each.textContent)"


@posix
@pytest.mark.long
def test_frozen_tab_catches_up_and_many_tabs_leave_connections_free(room, tmp_path):
    opened = Room(room)
    opened.say("a", "first")
    with Served(room, token=SECRET) as served, plain_chromium(tmp_path / "profile") as open_tab:
        link = f"{served.address}/#token={tokens.derive(SECRET, tokens.Grant('Dana'))}"
        tab = open_tab(link)
        tab.value("setInterval(() => (window.ticked = Date.now()), 10)")
        tab.send("Page.setWebLifecycleState", state="frozen")
        opened.say("a", "a call", to="Dana")
        for number in range(400):
            opened.say("a", str(number))
        time.sleep(0.5)
        assert tab.value("document.hidden && !(Date.now() - window.ticked < 500)")
        assert tab.value(BODIES) == ["first"]
        tab.send("Page.setWebLifecycleState", state="active")
        eventually(lambda: tab.value("document.title") == "(1) room · agenvo")
        eventually(lambda: tab.value(BODIES)[-1] == "399")
        assert (found := list(map(int, tab.value(BODIES)))) == list(range(found[0], 400))
        tabs = [tab, *(open_tab(link) for _ in range(6))]
        opened.say("a", "to all seven")
        eventually(lambda: all(each.value(BODIES)[-1] == "to all seven" for each in tabs))


@pytest.mark.long
def test_roster_has_states_and_silent_agents(page, room, project, started):
    connect(project, "claude", room, "--as=busy")
    connect(project, "codex", room, "--as=silent")
    started(project).ready().prompt()
    Room(room).say("person", "a job", to="silent")
    with Served(room) as served:
        visit(page, served)
        rows = page.locator("#roster li")
        expect(rows.locator(".name")).to_have_text(["busy", "person", "silent"])
        expect(rows.locator(".state:visible")).to_have_text(["working", "not running"])
        expect(rows.last).to_contain_text("1 unheard · has not spoken")


@pytest.mark.long
def test_board_is_live_and_a_person_adds_releases_and_drops(page, room):
    tasks = Room(room).tasks
    schema = tasks.add("lead", "Schema", to="w")

    def column(state):
        return page.locator(f"#tasks-{state} li")

    def twice(state, label):
        (button := column(state).first.get_by_role("button", name=label)).click()
        page.wait_for_timeout(550)
        button.click()

    with Served(room) as served:
        visit(page, served, "Dana")
        page.click("nav [data-view=tasks]")
        expect(column("ready")).to_contain_text(["For w"])
        page.select_option("#needs", label="Schema")
        page.fill("#task-text", "API")
        page.keyboard.press("Shift+Enter")
        page.keyboard.type("with details\n")
        expect(column("blocked")).to_contain_text(["Waits for Schema"])
        tasks.take("w")
        expect(column("held")).to_contain_text(["Held by w"])
        column("held").get_by_role("button", name="Drop").evaluate(
            "(it) => [it.click(), it.click()]"
        )
        twice("held", "Release")
        expect(column("ready")).to_have_count(1)
        told = next(Room(room).hear("w", last=1, for_me=True))
        assert told.speaker == "Dana" and "Stop working on it" in told.body
        tasks.done("x", tasks.take("x").id, "Did it.")
        expect(column("done")).to_contain_text(["Done by x"])
        assert tasks.take("y").text == "API\nwith details"
        expect(column("held")).to_contain_text(["Held by y"])
        twice("held", "Drop")
        expect(column("done")).to_contain_text(["Dropped", "Done by x"])
        column("done").last.locator(".title").click()
        expect(page.locator("article.target")).to_have_attribute("id", schema.id)


def test_token_for_one_name_forces_only_its_own_tasks(address):
    guest = Room(address, token=tokens.derive(SECRET, tokens.Grant("guest"))).tasks
    own, other = guest.add("guest", "own"), Room(address).tasks.add("lead", "other")
    for task in (own, other):
        Room(address).tasks.take("w", task.id)
    for action in (guest.release, guest.drop):
        with pytest.raises(InputError, match="has added"):
            action("guest", other.id, force=True)
    assert guest.release("guest", own.id, force=True).state == "ready"
    assert Room(address).tasks.drop("person", other.id, force=True).state == "dropped"
