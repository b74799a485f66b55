"""The page, in real Chromium."""

import re
import sys

import pytest
from playwright.sync_api import expect
from support import Running, agenvo, everything, fill, place
from web import Served, chromium

from agenvo import Room

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        opened, problems = context.new_page(), []
        opened.on("pageerror", lambda error: problems.append(error))
        opened.on("console", lambda note: "Policy" in note.text and problems.append(note.text))
        opened.on("request", lambda sent: "//127.0.0.1:" in sent.url or problems.append(sent.url))
        yield opened
        assert not problems


def visit(page, served):
    page.goto(served.link)
    expect(page.locator("#status")).to_have_text("Live")
    return page.locator(".body")


def test_say_appears_live_and_a_reply_by_keyboard_reaches_hear(page, in_store):
    with Served(in_store) as served:
        shown = visit(page, served)
        assert served.token not in page.url
        asked = agenvo("say", in_store, "--as", "author", "-q", "Ship it?").out.strip()
        expect(shown).to_have_text(["Ship it?"])
        page.fill("#speaker", "person")
        page.focus("#scroller")
        for key in ("k", "r", "y", "Shift+Enter", "j", "Enter"):
            page.keyboard.press(key)
        (reply,) = Room(in_store).hear("author", wait=20)
        assert (reply.body, reply.speaker, reply.to) == ("y\nj", "person", ("author",))
        assert reply.reply_to == asked
        expect(page.locator("#body")).to_have_value("")
        expect(page.locator("#roster .name")).to_have_text(["person", "author"])
        page.click(".quote")
        expect(page.locator("article").first).to_be_focused()


def test_restart_loses_and_doubles_nothing_and_keeps_the_draft(page, room):
    place(room, "before")
    with Served(room, token="same") as served:
        shown = visit(page, served)
        place(room, "live")
        expect(shown).to_have_count(2)
    expect(page.locator("#status")).to_have_text("Reconnecting")
    place(room, "while down")
    page.fill("#speaker", "person")
    page.fill("#body", "draft")
    page.click("#send")
    expect(page.locator("#unsent")).to_contain_text("draft is kept")
    with Served(room, served.port, token="same"):
        expect(shown).to_have_text(["before", "live", "while down"])
        page.click("#send")
        expect(shown).to_have_text(["before", "live", "while down", "draft"])
        expect(page.locator("#roster small").last).to_contain_text("3 said")
    with Served(room, served.port) as again:
        page.fill("#token", again.link)
        page.keyboard.press("Enter")
        place(room, "new token")
        expect(shown).to_have_text(everything(room))


def test_html_stays_text(page, room):
    evil = '<img src=x onerror="window.pwned=1"><script>window.pwned=1</script>'
    first = Room(room).say(evil, f"{evil} `{evil}`\n```{evil}\n{evil}\n```", to=[evil])
    place(room, "odd fields", to={"a": 1}, reply_to=[7], created_at=evil, fyi="x")
    with Served(room) as served:
        shown = visit(page, served)
        Room(room).say("__proto__", evil, reply_to=first.id)
        expect(shown).to_have_count(3)
        expect(shown.last).to_have_text(evil)
        expect(page.locator("#roster .name").last).to_have_text(evil)
        page.fill("#search", "<img src=x")
        expect(page.locator("mark")).to_have_count(4)
        assert page.locator("main img, aside img, body script").count() == 0
        assert page.evaluate("window.pwned") is None


def test_opens_on_the_latest_loads_older_and_searches_everything(page, room):
    fill(room, 150)
    with Served(room) as served:
        shown = visit(page, served)
        expect(shown).to_have_count(60)
        expect(shown.last).to_be_in_viewport()
        for count in (120, 150):
            page.click("#older")
            expect(shown).to_have_count(count)
        expect(shown).to_have_text(everything(room))
        expect(page.locator("#older")).to_be_hidden()
        page.focus("#scroller")
        page.keyboard.press("/")
        page.keyboard.type("OLD 7")
        expect(shown).to_have_count(11)
        place(room, "no match")
        place(room, "old 7 again")
        expect(shown).to_have_count(12)


def test_code_diffs_and_folding_fit_a_narrow_screen(page, room):
    place(
        room, "See:\n```py\nx = " + "1" * 200 + "\n```\n--- a/x\n+++ b/x\n@@ -1 +1 @@\n-a\n+b\nOK?"
    )
    place(room, "word\n" * 300 + "the end", speaker="n" * 64)
    page.set_viewport_size({"width": 360, "height": 640})
    with Served(room) as served:
        shown = visit(page, served)
        expect(page.locator("pre")).to_have_count(2)
        expect(page.locator(".removed, .added")).to_have_text(["-a", "+b"])
        expect(shown.last).not_to_contain_text("the end")
        page.click(".fold")
        expect(shown.last).to_contain_text("the end")
        assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_another_site_can_neither_read_nor_post(page, room, tmp_path):
    place(room, "private")
    site = ["-u", "-m", "http.server", "0", "--bind", "127.0.0.1", "--directory", tmp_path]
    with Served(room) as served, Running(*site, command=[sys.executable]) as other:
        visit(page, served)
        page.goto(re.search(r"http://[\d.:]+/", other.line())[0])
        outcomes = page.evaluate(
            """async ([base, token]) => {
                const body = JSON.stringify({speaker: "site", body: "posted"});
                const headers = {authorization: "Bearer " + token};
                const tries = await Promise.allSettled([
                    fetch(base + "/messages?all", {credentials: "include"}),
                    fetch(base + "/messages?all", {headers}),
                    fetch(base + "/messages", {method: "POST", body, headers}),
                    fetch(base + "/messages", {method: "POST", body, mode: "no-cors"}),
                ]);
                return tries.map((each) => each.value?.status ?? 0);
            }""",
            [f"http://127.0.0.1:{served.port}", served.token],
        )
        with served.open("/metrics") as response:
            assert b'route="/messages",status="401"' in response.read()
    assert outcomes == [0] * 4 and everything(room) == ["private"]
