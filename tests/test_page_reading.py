"""Finding things in the page, and keeping one's place."""

import threading
import time
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect
from support import everything, fill, place
from web import Served, visit

from agenvo import Room

NOTE_PRESS = """addEventListener("pointerdown", ({target}) => {
    window.hit = target.closest("button")?.querySelector(".name").textContent;
}, {once: true})"""


@contextmanager
def chatter(room, pause):
    done = threading.Event()

    def talk():
        number = 0
        while not done.wait(pause):
            Room(room).say("abc"[(number := number + 1) % 3], f"chat {number}")

    (thread := threading.Thread(target=talk)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def numbers(shown):
    return [int(text.split()[1]) for text in shown.all_inner_texts()]


def test_opens_on_the_latest_and_loads_older(page, room):
    fill(room, 150)
    with Served(room) as served:
        shown = visit(page, served)
        expect(shown).to_have_count(60)
        expect(shown.last).to_be_in_viewport()
        for count, former in ((120, 90), (150, 30)):
            page.click("#older")
            expect(shown).to_have_count(count)
            expect(page.get_by_text(f"old {former}", exact=True)).to_be_in_viewport()
        expect(shown).to_have_text(everything(room))
        expect(page.locator("#older")).to_be_hidden()


@pytest.mark.long
def test_hit_reply_and_own_link_open_the_context_which_pages_both_ways(page, room):
    said = fill(room, 500)
    Room(room).say("a", "answer 500", reply_to=said[40])
    with Served(room) as served:
        shown, target = visit(page, served), page.locator(".target .body")
        expect(page.locator(".quote")).to_contain_text("old 40")
        page.click(".quote")
        expect(target).to_have_text("old 40")
        page.go_back()
        expect(page.get_by_text("answer 500")).to_be_in_viewport()
        page.fill("#search", "OLD 123")
        page.click(".hit")
        expect(page.locator(".target mark")).to_be_in_viewport()
        assert numbers(shown) == list(range(93, 154))
        page.go_back()
        page.click(".hit")
        page.click("#older")
        expect(shown.first).to_have_text("old 33")
        Room(room).say("a", "live 501")
        for last in (213, 273, 333, 393, 453, 501):
            page.click("#newer")
            expect(shown.last).to_contain_text(str(last))
        assert numbers(shown) == list(range(202, 502))
        Room(room).say("a", "live 502")
        expect(shown.last).to_have_text("live 502")
        page.click(f"[id='{said[250]}'] .own")
        page.reload()
        expect(target).to_have_text("old 250")
        expect(target).to_be_in_viewport()
        page.click("#latest")
        expect(page.get_by_text("live 502")).to_be_in_viewport()
        assert numbers(shown) == list(range(443, 503)) and "#" not in page.url
        page.goto(f"{served.address}/#message={said[0][:-4]}0000")
        expect(page.locator("#missing")).to_contain_text("not in this room")


@pytest.mark.long
def test_search_covers_names_and_shows_each_match(page, room):
    Room(room).say("Needleman", "by name")
    Room(room).say("a", "to a name", to=[*map(str, range(30)), "needle"])
    Room(room).say("a", "line\n" * 500 + "a NEEDLE past the fold")
    Room(room).say("a", "x " * 100_000 + "a needle far beyond")
    Room(room).say("a", "[hidden](http://needle.invalid)")
    Room(room).say("a", "no match")
    with Served(room) as served:
        visit(page, served)
        page.focus("#scroller")
        page.keyboard.press("/")
        page.keyboard.type("needle")
        expect(page.locator(".hit mark")).to_have_count(5)
        for number in range(5):
            page.locator(".hit").nth(number).click()
            expect(page.locator(".target mark")).to_be_in_viewport()
            page.go_back()
        Room(room).say("a", "another needle")
        expect(page.locator(".hit")).to_have_count(6)


def test_search_in_an_outage_and_sending_in_a_search(page, room):
    place(room, "before")
    with Served(room, token="same") as served:
        shown = visit(page, served, "person")
    page.fill("#search", "bef")
    expect(page.locator("#no-hits")).to_contain_text("The search failed")
    page.fill("#search", "")
    expect(shown).to_be_visible()
    page.fill("#search", "befo")
    expect(page.locator("#no-hits")).to_contain_text("The search failed")
    with Served(room, served.port, token="same"):
        expect(page.locator(".hit")).to_have_count(1)
        page.fill("#body", "question")
        page.keyboard.press("Enter")
        expect(shown).to_have_text(["before", "question"])
        Room(room).say("a", "answer")
        expect(page.get_by_text("answer", exact=True)).to_be_in_viewport()
        expect(page.locator("#search")).to_have_value("")


@pytest.mark.long
def test_unfolding_keeps_the_place_however_much_arrives(page, room):
    place(room, "```diff\n" + "".join(f"+line {number}\n" for number in range(500)) + "```")
    with Served(room) as served:
        shown = visit(page, served)
        page.click(".fold")
        line = page.get_by_text("+line 20", exact=True)
        before = line.bounding_box()
        Room(room).say("a", "new 0")
        expect(shown).to_have_count(2)
        assert line.bounding_box() == before
        for number in range(1, 700):
            Room(room).say("a", f"new {number}")
        expect(page.locator("#newer")).to_be_visible()
        assert line.bounding_box() == before
        page.keyboard.press("l")
        expect(page.get_by_text("new 699")).to_be_in_viewport()
        assert (found := numbers(shown)) == list(range(found[0], 700))


@pytest.mark.long
def test_choosing_a_message_holds_the_view_and_escape_keeps_the_reply(page, room):
    fill(room, 50)
    with Served(room) as served:
        shown = visit(page, served)
        page.focus("#scroller")
        page.keyboard.press("k")
        for number in range(50, 90):
            Room(room).say("a", f"new {number}")
        expect(shown).to_have_count(90)
        expect(page.get_by_text("old 49")).to_be_in_viewport()
        for key in ("r", "x", "Escape", "l"):
            page.keyboard.press(key)
        expect(shown.last).to_be_in_viewport()
        expect(page.locator("#body")).to_have_value("x")
        expect(page.locator("#replying")).to_contain_text("old 49")


@pytest.mark.long
def test_no_click_is_lost_in_a_busy_room(page, room):
    for name in "abc":
        Room(room).say(name, "hello\n" * 20)
    with Served(room) as served, chatter(room, 0.05):
        visit(page, served)
        expect(page.locator("#roster li")).to_have_count(3)
        for number in range(10):
            in_roster = page.locator("#roster button").nth(number % 3).bounding_box()
            if number % 2:
                page.mouse.move(in_roster["x"] + 50, in_roster["y"] + 15)
            else:  # a name in the transcript, which may move until the button is down
                box = page.evaluate(
                    "[...document.querySelectorAll('.who')].at(-1).getBoundingClientRect().toJSON()"
                )
                page.mouse.move(box["x"] + 3, box["y"] + 8)
            page.evaluate(NOTE_PRESS)
            page.mouse.down()
            time.sleep(0.25)
            page.mouse.up()
            if hit := page.evaluate("window.hit"):
                expect(page.locator("#to .name")).to_have_text([hit])
                page.click("#to .chip button")
            assert hit == "abc"[number % 3] or not number % 2
